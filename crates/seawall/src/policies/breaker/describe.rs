//! What it tells the tools that show and check pipelines.

use super::{CircuitBreaker, CircuitBreakerSettings};
use crate::model::BreakerState;
use crate::policies::SettingList;
use crate::policies::describe::{Bound, Describe, Explain, Figure, PolicyStatus};

impl Describe for CircuitBreaker {
    type Settings = CircuitBreakerSettings;

    fn list(settings: &Self::Settings) -> SettingList {
        settings
            .listed()
            .with("automatic_half_open", settings.get_automatic_half_open())
            .with("open_wait", settings.get_open_wait())
            .with("probe_interval", settings.get_probe_interval())
    }

    fn max_attempts(_: &Self::Settings) -> Option<u32> {
        Some(1)
    }

    fn worst_case(_: &Self::Settings, inside: Bound, _: Explain<'_>) -> Bound {
        inside
    }

    fn status(&self) -> PolicyStatus {
        let now = self.metrics();
        let state = match now.state {
            BreakerState::Open | BreakerState::ForcedOpen => 1,
            BreakerState::HalfOpen => 2,
            _ => 0,
        };
        PolicyStatus {
            summary: format!(
                "{}, {} of {} failed, {} rejected",
                now.state, now.window_failed, now.window_calls, now.rejected
            ),
            rejected: Some(now.rejected),
            fleet: now.fleet,
            figures: vec![Figure::gauge(
                "circuit.breaker.state",
                state,
                "0 closed, 1 open, 2 half-open.",
            )],
            ..PolicyStatus::default()
        }
    }
}
