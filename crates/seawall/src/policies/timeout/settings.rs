//! What a timeout can be told.

use std::time::Duration;

use crate::model::{Checker, PolicyKind, SettingsError};
use crate::time::Clock;

/// The settings of a [`Timeout`](crate::Timeout).
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct TimeoutSettings {
    /// An adaptive timeout has none.
    pub(super) duration: Option<Duration>,
    idle_timeout: Option<Duration>,
    /// The idle timeout is a preset's, and goes when the user sets a duration.
    is_preset: bool,
}

impl Default for TimeoutSettings {
    fn default() -> Self {
        Self {
            duration: Some(Duration::from_secs(10)),
            idle_timeout: None,
            is_preset: false,
        }
    }
}

impl TimeoutSettings {
    /// The time allowed. The default is 10 seconds. A change applies to calls that start after it.
    /// It covers a body or a stream too, unless you also set an [`idle_timeout`](Self::idle_timeout).
    #[doc(alias = "timeout-duration")]
    pub fn duration(mut self, duration: Duration) -> Self {
        self.duration = Some(duration);
        if self.is_preset {
            self.idle_timeout(None)
        } else {
            self
        }
    }

    /// Lets a body or a stream go on for as long as it flows. The duration then limits the wait for
    /// the answer to begin, and this limits each silence in an upload or a download.
    pub fn idle_timeout(mut self, limit: impl Into<Option<Duration>>) -> Self {
        (self.idle_timeout, self.is_preset) = (limit.into(), false);
        self
    }

    /// In place of a duration, [learns](crate::Timeout#adaptive-timeouts) what the dependency usually
    /// takes, and gives up only on an attempt that is stuck. It belongs inside a retry.
    pub fn adaptive(mut self) -> Self {
        self.duration = None;
        self
    }

    pub(crate) fn of_preset() -> Self {
        let standard = Self::default();
        Self {
            idle_timeout: standard.duration,
            is_preset: true,
            ..standard
        }
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::Timeout, name);
        checker.not_zero("duration", self.duration);
        checker.not_zero("idle_timeout", self.idle_timeout);
        checker.finish()
    }
}

/// # Reading settings
impl TimeoutSettings {
    /// The value of [`duration`](Self::duration), which is `Duration::MAX` if it is adaptive.
    pub fn get_duration(&self) -> Duration {
        self.duration.unwrap_or(Duration::MAX)
    }

    /// The value of [`idle_timeout`](Self::idle_timeout).
    pub fn get_idle_timeout(&self) -> Option<Duration> {
        self.idle_timeout
    }

    /// Whether it is [`adaptive`](Self::adaptive).
    pub fn is_adaptive(&self) -> bool {
        self.duration.is_none()
    }
}
