//! What it tells the tools that show and check pipelines.

use super::{Timeout, TimeoutSettings};
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, PolicyStatus, least, text};

impl Describe for Timeout {
    type Settings = TimeoutSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        settings.listed()
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    fn worst_case(settings: &Self::Settings, inside: Bound, explain: Explain<'_>) -> Bound {
        let limit = settings.get_duration();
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
