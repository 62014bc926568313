//! What an adaptive limit can be told.

use std::time::Duration;

use crate::model::{Checker, PolicyKind, SettingsError};
use crate::policies::getters;
use crate::time::Clock;

/// The settings of an [`AdaptiveLimit`](crate::AdaptiveLimit). Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct AdaptiveLimitSettings {
    pub(super) initial_limit: Option<u32>,
    pub(super) min_limit: Option<u32>,
    pub(super) max_limit: Option<u32>,
    pub(super) tolerance: f64,
    max_wait: Option<Duration>,
    max_waiting: Option<u32>,
    pub(super) oldest_first: bool,
}

impl Default for AdaptiveLimitSettings {
    fn default() -> Self {
        Self {
            initial_limit: None,
            min_limit: None,
            max_limit: None,
            tolerance: 2.0,
            max_wait: None,
            max_waiting: None,
            oldest_first: false,
        }
    }
}

impl AdaptiveLimitSettings {
    /// The limit that it starts with, and returns to under light load. By default it has none then,
    /// apart from the [maximum](Self::max_limit).
    pub fn initial_limit(mut self, calls: u32) -> Self {
        self.initial_limit = Some(calls);
        self
    }

    /// The lowest that the limit goes. By default it can go below one, by pausing between calls,
    /// which is what many clients of a small service need.
    pub fn min_limit(mut self, calls: u32) -> Self {
        self.min_limit = Some(calls);
        self
    }

    /// The most calls that ever run at once, streams included. By default there is no maximum.
    pub fn max_limit(mut self, calls: u32) -> Self {
        self.max_limit = Some(calls);
        self
    }

    /// How many times slower than without load calls may get before a limit falls, from 1.2 to
    /// 100. The default is 2.
    pub fn tolerance(mut self, factor: f64) -> Self {
        self.tolerance = factor;
        self
    }

    /// How long a call may wait for a slot, if its deadline allows. Waiters are then served by
    /// priority and in order of arrival.
    ///
    /// By default the wait is [automatic](crate::AdaptiveLimit#waiting). If you set an initial or a
    /// maximum limit, the default is not to wait.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.max_wait = Some(wait);
        self
    }

    /// How many calls may wait at once. Further ones are refused. The default is 1000, or 100,000
    /// while the wait is automatic.
    pub fn max_waiting(mut self, calls: u32) -> Self {
        self.max_waiting = Some(calls);
        self
    }

    /// While the wait is automatic, serves the oldest waiter first until one has gone unserved. That
    /// gets every call through a long burst, and makes them all late. By default the newest is first
    /// as soon as the oldest has waited half a second.
    pub fn oldest_first(mut self, is_on: bool) -> Self {
        self.oldest_first = is_on;
        self
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::AdaptiveLimit, name);
        let (min, max) = (self.get_min_limit(), self.get_max_limit());
        checker.at_least_one("min_limit", min);
        let allowed = format!("at least `min_limit`, which is {min}");
        checker.require(max >= min, "max_limit", max, &allowed);
        if let Some(initial) = self.initial_limit.filter(|_| max >= min) {
            let allowed = match self.max_limit {
                Some(max) => format!("from `min_limit` to `max_limit`, which are {min} and {max}"),
                None => allowed,
            };
            checker.require(
                (min..=max).contains(&initial),
                "initial_limit",
                initial,
                &allowed,
            );
        }
        let holds = (1.2..=100.0).contains(&self.tolerance);
        checker.require(holds, "tolerance", self.tolerance, "from 1.2 to 100");
        checker.room_to_wait(self.get_max_wait(), self.get_max_waiting());
        checker.finish()
    }
}

getters!(listed AdaptiveLimitSettings {
    get_tolerance => tolerance: f64,
    get_oldest_first => oldest_first: bool,
});

impl AdaptiveLimitSettings {
    /// The value of [`initial_limit`](Self::initial_limit), or else the maximum.
    pub fn get_initial_limit(&self) -> u32 {
        self.initial_limit.unwrap_or(self.get_max_limit())
    }

    /// The value of [`min_limit`](Self::min_limit), or else 1.
    pub fn get_min_limit(&self) -> u32 {
        self.min_limit.unwrap_or(1)
    }

    /// The value of [`max_limit`](Self::max_limit), or else `u32::MAX`.
    pub fn get_max_limit(&self) -> u32 {
        self.max_limit.unwrap_or(u32::MAX)
    }

    /// The value of [`max_wait`](Self::max_wait), or else zero.
    pub fn get_max_wait(&self) -> Duration {
        self.max_wait.unwrap_or_default()
    }

    /// The value of [`max_waiting`](Self::max_waiting).
    pub fn get_max_waiting(&self) -> u32 {
        (self.max_waiting).unwrap_or(if self.has_automatic_wait() {
            100_000
        } else {
            1000
        })
    }

    /// Whether it decides by itself [how long calls wait](crate::AdaptiveLimit#waiting).
    pub fn has_automatic_wait(&self) -> bool {
        self.max_wait.is_none() && self.initial_limit.is_none() && self.max_limit.is_none()
    }
}
