//! What an adaptive limit can be told.

use std::time::Duration;

use crate::model::{Checker, PolicyKind, SettingsError};
use crate::policies::getters;
use crate::time::Clock;

/// The settings of an [`AdaptiveLimit`](crate::AdaptiveLimit). Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct AdaptiveLimitSettings {
    initial_limit: Option<u32>,
    pub(super) min_limit: u32,
    pub(super) max_limit: u32,
    pub(super) tolerance: f64,
    pub(super) max_wait: Duration,
    pub(super) max_waiting: u32,
}

impl Default for AdaptiveLimitSettings {
    fn default() -> Self {
        Self {
            initial_limit: None,
            min_limit: 1,
            max_limit: 1000,
            tolerance: 2.0,
            max_wait: Duration::ZERO,
            max_waiting: 1000,
        }
    }
}

impl AdaptiveLimitSettings {
    /// The limit that it starts with, and returns to under light load. The default is 20, or the
    /// nearest number that the other two limits allow.
    pub fn initial_limit(mut self, calls: u32) -> Self {
        self.initial_limit = Some(calls);
        self
    }

    /// The lowest that the limit goes. The default is 1.
    pub fn min_limit(mut self, calls: u32) -> Self {
        self.min_limit = calls;
        self
    }

    /// The highest that the limit goes. The default is 1000.
    pub fn max_limit(mut self, calls: u32) -> Self {
        self.max_limit = calls;
        self
    }

    /// How many times slower than without load calls may get before the limit falls, from 1.2 to
    /// 100. The default is 2.
    pub fn tolerance(mut self, factor: f64) -> Self {
        self.tolerance = factor;
        self
    }

    /// How long a call may wait for a slot, if its deadline allows. By default it does not wait.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.max_wait = wait;
        self
    }

    /// How many calls may wait at once. Further ones are refused. The default is 1000.
    pub fn max_waiting(mut self, calls: u32) -> Self {
        self.max_waiting = calls;
        self
    }

    /// The value of [`initial_limit`](Self::initial_limit).
    pub fn get_initial_limit(&self) -> u32 {
        (self.initial_limit).unwrap_or(self.max_limit.min(20).max(self.min_limit))
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::AdaptiveLimit, name);
        let (min, max) = (self.min_limit, self.max_limit);
        checker.at_least_one("min_limit", min);
        let allowed = format!("at least `min_limit`, which is {min}");
        checker.require(max >= min, "max_limit", max, &allowed);
        if let Some(initial) = self.initial_limit.filter(|_| max >= min) {
            let allowed = format!("from `min_limit` to `max_limit`, which are {min} and {max}");
            let holds = (min..=max).contains(&initial);
            checker.require(holds, "initial_limit", initial, &allowed);
        }
        let holds = (1.2..=100.0).contains(&self.tolerance);
        checker.require(holds, "tolerance", self.tolerance, "from 1.2 to 100");
        checker.room_to_wait(self.max_wait, self.max_waiting);
        checker.finish()
    }
}

getters!(listed AdaptiveLimitSettings {
    get_min_limit => min_limit: u32,
    get_max_limit => max_limit: u32,
    get_tolerance => tolerance: f64,
    get_max_wait => max_wait: Duration,
    get_max_waiting => max_waiting: u32,
});
