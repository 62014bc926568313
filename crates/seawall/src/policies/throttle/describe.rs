//! What it tells the tools that show and check pipelines.

use super::{AdaptiveThrottle, AdaptiveThrottleSettings};
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, Figure, PolicyStatus};

impl Describe for AdaptiveThrottle {
    type Settings = AdaptiveThrottleSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        settings.listed()
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    fn worst_case(_: &Self::Settings, inside: Bound, _: Explain<'_>) -> Bound {
        inside
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        let help = "The share of calls that it now rejects, from 0 to 1.";
        PolicyStatus {
            summary: format!(
                "rejecting {:.0}%, {} rejected",
                now.rejection_rate, now.rejected
            ),
            notice: (now.rejection_rate > 0.0).then_some("throttling calls"),
            rejected: Some(now.rejected),
            figures: vec![Figure::gauge(
                "adaptive.throttle.rejection.ratio",
                now.rejection_rate / 100.0,
                help,
            )],
            ..PolicyStatus::default()
        }
    }
}
