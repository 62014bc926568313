//! When results are bad enough to open a breaker, or good enough to close it.

use super::Window;
use super::settings::Values;
use super::window::Counts;

/// Which thresholds some results have reached.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Exceeded {
    pub failures: bool,
    pub slow_calls: bool,
}

impl Exceeded {
    pub fn any(self) -> bool {
        self.failures || self.slow_calls
    }
}

impl Values {
    pub(super) fn minimum_in(&self, window: Window) -> u64 {
        match window {
            Window::Calls(size) => self.minimum_calls.min(size).into(),
            Window::Time(_) => self.minimum_calls.into(),
        }
    }

    /// The rule for a breaker that is closed, or ramping up.
    pub(super) fn exceeded(&self, counts: Counts) -> Exceeded {
        let mut exceeded = Exceeded::default();
        if counts.calls >= self.minimum_in(self.window) {
            exceeded = self.rates_exceeded(counts);
        }
        if let Some((failures, _)) = self.failure_threshold {
            exceeded.failures = counts.failed >= failures.into();
        }
        exceeded
    }

    /// Compares the rates of however many calls there are.
    pub(super) fn rates_exceeded(&self, counts: Counts) -> Exceeded {
        let failure_rate = self
            .failure_threshold
            .map_or(self.failure_rate, |(failures, calls)| {
                f64::from(failures) * 100.0 / f64::from(calls)
            });
        Exceeded {
            failures: counts.percent(counts.failed) >= failure_rate,
            slow_calls: counts.percent(counts.slow) >= self.slow_call_rate,
        }
    }

    /// Whether the probes show a recovery, or `None` while that is undecided.
    pub(super) fn has_recovered(&self, probes: Counts) -> Option<bool> {
        let exceeded = self.rates_exceeded(probes);
        match self.success_threshold {
            Some((needed, all)) if probes.failed > (all - needed).into() => Some(false),
            Some((needed, _)) => {
                (probes.calls - probes.failed >= needed.into()).then_some(!exceeded.slow_calls)
            }
            None => {
                let enough = self.minimum_in(Window::Calls(self.probes));
                (probes.calls >= enough).then_some(!exceeded.any())
            }
        }
    }
}
