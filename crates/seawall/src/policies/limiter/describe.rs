//! What it tells the tools that show and check pipelines.

use super::{RateLimiter, RateLimiterSettings};
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, PolicyStatus, after_waiting};

impl Describe for RateLimiter {
    type Settings = RateLimiterSettings;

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
        let settings = self.settings();
        let capacity = settings.smooth_burst.unwrap_or(settings.limit);
        PolicyStatus {
            summary: format!("{} permits left, {} rejected", now.available, now.rejected),
            rejected: Some(now.rejected),
            waiting: Some(now.waiting),
            usage: Some((f64::from(capacity) - now.available as f64, capacity)),
            fleet: now.fleet,
            ..PolicyStatus::default()
        }
    }
}
