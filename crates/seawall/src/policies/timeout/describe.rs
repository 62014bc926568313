//! What it tells the tools that show and check pipelines.

use super::{Timeout, TimeoutSettings};
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, PolicyStatus, least, text};

impl Describe for Timeout {
    type Settings = TimeoutSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        SettingList::default()
            .with("duration", settings.duration)
            .with("idle_timeout", settings.get_idle_timeout())
            .with("adaptive", settings.is_adaptive().then_some(true))
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    fn worst_case(settings: &Self::Settings, inside: Bound, explain: Explain<'_>) -> Bound {
        let Some(limit) = settings.duration else {
            return inside;
        };
        let total = least(Some(limit), inside);
        explain(format_args!(
            "the less of {limit:?} and {} = {}",
            text(inside),
            text(total)
        ));
        total
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        PolicyStatus {
            summary: format!("{} timed out", now.timed_out),
            ..PolicyStatus::default()
        }
    }
}
