//! What it tells the tools that show and check pipelines.

use super::CustomGate;
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, PolicyStatus};

impl Describe for CustomGate {
    type Settings = ();

    fn list(_: &Self::Settings) -> SettingList {
        SettingList::default()
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    fn worst_case(_: &Self::Settings, inside: Bound, _: Explain<'_>) -> Bound {
        inside
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        PolicyStatus {
            summary: format!("{} admitted, {} rejected", now.admitted, now.rejected),
            rejected: Some(now.rejected),
            waiting: Some(now.waiting),
            ..PolicyStatus::default()
        }
    }
}
