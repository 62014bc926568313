//! What it tells the tools that show and check pipelines.

use super::{Pacer, PacerSettings};
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, Figure, PolicyStatus};

impl Describe for Pacer {
    type Settings = PacerSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        settings.listed()
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    /// As for a retry, the waits that a provider asks for are left out.
    fn worst_case(_: &Self::Settings, inside: Bound, _: Explain<'_>) -> Bound {
        inside
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        let help = "The credentials and routes that a provider has told to wait.";
        PolicyStatus {
            summary: format!("{} paused, {} rejected", now.paused_scopes, now.rejected),
            notice: (now.paused_scopes > 0).then_some("paused by the provider"),
            rejected: Some(now.rejected),
            waiting: Some(now.waiting),
            fleet: now.fleet,
            figures: vec![Figure::gauge(
                "pacer.paused.scopes",
                now.paused_scopes,
                help,
            )],
            ..PolicyStatus::default()
        }
    }
}
