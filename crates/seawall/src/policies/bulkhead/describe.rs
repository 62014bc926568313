//! What it tells the tools that show and check pipelines.

use super::{Bulkhead, BulkheadSettings};
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, PolicyStatus, after_waiting};

impl Describe for Bulkhead {
    type Settings = BulkheadSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        settings.listed()
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    fn worst_case(settings: &Self::Settings, inside: Bound, explain: Explain<'_>) -> Bound {
        after_waiting(settings.max_wait, settings.shared.as_ref(), inside, explain)
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        let limit = now.max_concurrent_calls;
        PolicyStatus {
            summary: format!("{} running, {} rejected", now.running, now.rejected),
            rejected: Some(now.rejected),
            waiting: Some(now.waiting),
            occupancy: Some((limit.saturating_sub(now.available).into(), limit)),
            fleet: now.fleet,
            ..PolicyStatus::default()
        }
    }
}
