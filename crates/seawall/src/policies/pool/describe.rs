//! What it tells the tools that show and check pipelines.

use super::{ThreadPool, ThreadPoolSettings};
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, PolicyStatus, text};

impl Describe for ThreadPool {
    type Settings = ThreadPoolSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        settings
            .listed()
            .with("core_threads", settings.get_core_threads())
            .with("max_threads", settings.get_max_threads())
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    fn worst_case(settings: &Self::Settings, inside: Bound, explain: Explain<'_>) -> Bound {
        let threads = match settings.grow_first {
            true => settings.get_max_threads(),
            false => settings.get_core_threads(),
        };
        let turns = settings.queue_capacity.div_ceil(threads.max(1));
        let total = inside.and_then(|job| job.checked_mul(turns.checked_add(1)?));
        if turns > 0 {
            explain(format_args!(
                "({turns} turns in the queue + 1) × {} = {}",
                text(inside),
                text(total)
            ));
        }
        total
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        PolicyStatus {
            summary: format!(
                "{} running, {} queued, {} rejected",
                now.running, now.waiting, now.rejected
            ),
            rejected: Some(now.rejected),
            waiting: Some(now.waiting),
            occupancy: Some((now.running.into(), now.max_threads)),
            ..PolicyStatus::default()
        }
    }
}
