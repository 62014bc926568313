//! What it tells the tools that show and check pipelines.

use super::{FaultInjector, FaultInjectorSettings};
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, Figure, PolicyStatus, after_waiting};

impl Describe for FaultInjector {
    type Settings = FaultInjectorSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        settings.listed()
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    fn worst_case(settings: &Self::Settings, inside: Bound, explain: Explain<'_>) -> Bound {
        match settings.active && settings.latency_rate > 0.0 {
            true => after_waiting(settings.latency, None, inside, explain),
            false => inside,
        }
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        let faults = |kind, count| {
            Figure::counter(
                "fault.injector.faults",
                count,
                "Attempts that it failed or held up.",
            )
            .labelled("kind", kind)
        };
        PolicyStatus {
            summary: format!("{} failed, {} held up", now.failures, now.delays),
            notice: now.is_active.then_some("injecting faults"),
            figures: vec![
                Figure::gauge(
                    "fault.injector.active",
                    now.is_active,
                    "1 while it is switched on.",
                ),
                faults("failure", now.failures),
                faults("delay", now.delays),
            ],
            ..PolicyStatus::default()
        }
    }
}
