//! A backoff on its own.

use std::time::Duration;

use super::{Backoff, Step};
use crate::model::{Checker, PolicyKind, SettingsError};
use crate::time::Clock;

/// The endless waits of a [`Backoff`], for a loop of your own.
///
/// ```
/// use std::time::Duration;
/// use seawall::Backoff;
///
/// let mut waits = Backoff::exponential(2.0).max(Duration::from_secs(5)).waits(Duration::from_secs(1))?;
/// let seconds: Vec<_> = waits.by_ref().take(5).map(|wait| wait.as_secs()).collect();
/// assert_eq!(seconds, [1, 2, 4, 5, 5]);
///
/// waits.reset();
/// assert_eq!(waits.next(), Some(Duration::from_secs(1)));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "it only says how long to wait"]
pub struct BackoffWaits {
    backoff: Backoff,
    step: Step,
    clock: Clock,
}

impl Backoff {
    /// Its waits, from `first` on. A backoff that names its own waits does not use that.
    ///
    /// # Errors
    ///
    /// It is out of range, or is [custom](Self::custom) and so needs the outcome of an attempt.
    pub fn waits(self, first: Duration) -> Result<BackoffWaits, SettingsError> {
        let mut checker = Checker::new(PolicyKind::Retry, "waits");
        self.check(&mut checker, ["backoff", "first"], None);
        checker.require(
            !self.is_custom(),
            "backoff",
            format_args!("custom"),
            "one that needs no outcome",
        );
        checker.finish().map(|()| BackoffWaits {
            backoff: self,
            step: Step {
                first: first.into(),
                ..Step::default()
            },
            clock: Clock::system(),
        })
    }
}

impl BackoffWaits {
    /// Takes its randomness from `clock`.
    pub fn with_clock(mut self, clock: &Clock) -> Self {
        self.clock = clock.clone();
        self
    }

    /// Starts again from the first wait.
    pub fn reset(&mut self) {
        self.step = Step {
            first: self.step.first,
            ..Step::default()
        };
    }
}

impl Iterator for BackoffWaits {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.step.number = self.step.number.saturating_add(1);
        self.step.previous = self.backoff.wait(self.step, None, || self.clock.random());
        Some(self.step.previous.duration())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (usize::MAX, None)
    }
}
