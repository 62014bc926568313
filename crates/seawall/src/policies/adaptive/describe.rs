//! What it tells the tools that show and check pipelines.

use super::{AdaptiveLimit, AdaptiveLimitSettings};
use crate::policies::SettingList;
use crate::policies::describe::{
    Bound, Describe, Explain, Figure, PolicyStatus, after_waiting, text,
};

impl Describe for AdaptiveLimit {
    type Settings = AdaptiveLimitSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        settings
            .listed()
            .with("initial_limit", settings.initial_limit)
            .with("min_limit", settings.min_limit)
            .with("max_limit", settings.max_limit)
            .with(
                "max_wait",
                (!settings.has_automatic_wait()).then(|| settings.get_max_wait()),
            )
            .with("max_waiting", settings.get_max_waiting())
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    fn worst_case(settings: &Self::Settings, inside: Bound, explain: Explain<'_>) -> Bound {
        if settings.has_automatic_wait() {
            explain(format_args!(
                "a wait that only a deadline limits + {} = no limit",
                text(inside)
            ));
            return None;
        }
        after_waiting(settings.get_max_wait(), None, inside, explain)
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        let limit = Some(now.limit).filter(|limit| *limit != u32::MAX);
        let of_limit = limit.map_or(String::new(), |limit| format!(" of {limit}"));
        PolicyStatus {
            summary: format!(
                "{}{of_limit} running, {} rejected",
                now.running, now.rejected
            ),
            rejected: Some(now.rejected),
            waiting: Some(now.waiting),
            occupancy: limit.map(|limit| (now.running.into(), limit)),
            figures: vec![
                Figure::gauge(
                    "adaptive.limit",
                    limit.map_or(f64::INFINITY, f64::from),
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
