//! What it tells the tools that show and check pipelines.

use super::{AdaptiveLimit, AdaptiveLimitSettings};
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, Figure, PolicyStatus, after_waiting};

impl Describe for AdaptiveLimit {
    type Settings = AdaptiveLimitSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        settings
            .listed()
            .with("initial_limit", settings.get_initial_limit())
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    fn worst_case(settings: &Self::Settings, inside: Bound, explain: Explain<'_>) -> Bound {
        after_waiting(settings.max_wait, None, inside, explain)
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        PolicyStatus {
            summary: format!(
                "{} of {} running, {} rejected",
                now.running, now.limit, now.rejected
            ),
            rejected: Some(now.rejected),
            waiting: Some(now.waiting),
            usage: Some((now.running.into(), now.limit)),
            figures: vec![
                Figure::gauge(
                    "adaptive.limit",
                    now.limit,
                    "Calls that may now run at once.",
                ),
                Figure::gauge(
                    "adaptive.limit.running.calls",
                    now.running,
                    "Calls that hold a slot.",
                ),
            ],
            ..PolicyStatus::default()
        }
    }
}
