//! What a timeout can be told.

use std::time::Duration;

use crate::model::{Checker, PolicyKind, SettingsError};
use crate::policies::getters;
use crate::time::Clock;

/// The settings of a [`Timeout`](crate::Timeout).
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct TimeoutSettings {
    pub(super) duration: Duration,
}

impl Default for TimeoutSettings {
    fn default() -> Self {
        let duration = Duration::from_secs(10);
        Self { duration }
    }
}

impl TimeoutSettings {
    /// The time allowed. The default is 10 seconds. A change applies to calls that start after it.
    #[doc(alias = "timeout-duration")]
    pub fn duration(mut self, duration: Duration) -> Self {
        self.duration = duration;
        self
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::Timeout, name);
        checker.not_zero("duration", self.duration);
        checker.finish()
    }
}

getters!(listed TimeoutSettings {
    get_duration => duration: Duration,
});
