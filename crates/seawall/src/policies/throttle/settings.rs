//! What an adaptive throttle can be told.

use std::time::Duration;

use crate::model::{Checker, PolicyKind, SettingsError};
use crate::policies::getters;
use crate::time::Clock;

/// The settings of an [`AdaptiveThrottle`](crate::AdaptiveThrottle). Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct AdaptiveThrottleSettings {
    pub(super) window: Duration,
    pub(super) minimum_calls: u32,
    pub(super) failure_rate: f64,
    pub(super) max_rejection_rate: f64,
}

impl Default for AdaptiveThrottleSettings {
    fn default() -> Self {
        Self {
            window: Duration::from_secs(30),
            minimum_calls: 10,
            failure_rate: 10.0,
            max_rejection_rate: 90.0,
        }
    }
}

impl AdaptiveThrottleSettings {
    /// How long results are remembered. The default is 30 seconds. They expire a twentieth of it at
    /// a time.
    pub fn window(mut self, window: Duration) -> Self {
        self.window = window;
        self
    }

    /// How many results the window must hold before any call is refused. The default is 10.
    pub fn minimum_calls(mut self, calls: u32) -> Self {
        self.minimum_calls = calls;
        self
    }

    /// The percentage of failures above which it starts to refuse calls, from 0 to 99. The default
    /// is 10.
    pub fn failure_rate(mut self, percent: f64) -> Self {
        self.failure_rate = percent;
        self
    }

    /// The highest percentage of calls that it refuses. The rest find out whether the dependency
    /// has recovered. The default is 90.
    pub fn max_rejection_rate(mut self, percent: f64) -> Self {
        self.max_rejection_rate = percent;
        self
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::AdaptiveThrottle, name);
        checker.not_zero("window", self.window);
        checker.at_least_one("minimum_calls", self.minimum_calls);
        let (rate, allowed) = (self.failure_rate, "a percentage from 0 to 99");
        checker.require((0.0..=99.0).contains(&rate), "failure_rate", rate, allowed);
        checker.percentage("max_rejection_rate", self.max_rejection_rate);
        checker.finish()
    }
}

getters!(listed AdaptiveThrottleSettings {
    get_window => window: Duration,
    get_minimum_calls => minimum_calls: u32,
    get_failure_rate => failure_rate: f64,
    get_max_rejection_rate => max_rejection_rate: f64,
});
