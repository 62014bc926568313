//! What a rate limiter can be told.

use std::time::Duration;

use super::Limit;
use crate::model::{Checker, ErrorKind, PolicyKind, SettingsError};
use crate::policies::fleet::Store;
use crate::policies::getters;
use crate::time::Clock;

/// The settings of a [`RateLimiter`](crate::RateLimiter). Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct RateLimiterSettings {
    /// There is always a first.
    pub(super) limits: Vec<Limit>,
    pub(super) borrowing: bool,
    pub(super) max_wait: Duration,
    pub(super) drain_on: Vec<ErrorKind>,
    pub(super) shared: Option<Store>,
}

impl Default for RateLimiterSettings {
    fn default() -> Self {
        Self {
            limits: vec![Limit::new(50, Duration::from_secs(1))],
            borrowing: false,
            max_wait: Duration::ZERO,
            drain_on: Vec::new(),
            shared: None,
        }
    }
}

impl RateLimiterSettings {
    /// How many permits there are in each period. The default is 50. A lower limit holds at once, and
    /// a higher one from the next period.
    #[doc(alias = "limit-for-period")]
    pub fn limit(mut self, permits: u32) -> Self {
        self.limits[0].permits = permits;
        self
    }

    /// The length of a period. The default is one second. A change applies from the next period,
    /// which then starts within one new period unless its permits have been promised.
    #[doc(alias = "limit-refresh-period")]
    pub fn period(mut self, period: Duration) -> Self {
        self.limits[0].period = period;
        self
    }

    /// Hands out permits evenly through the period, and saves up at most `burst` of them. With a
    /// burst of 1, no stretch of one period ever passes the limit. By default all of a period's
    /// permits are there at its start.
    pub fn smooth_burst(mut self, burst: impl Into<Option<u32>>) -> Self {
        self.limits[0].smooth_burst = burst.into();
        self
    }

    /// Replaces the limit with up to eight. A call takes from all of them or from none.
    /// [`limit`](Self::limit), [`period`](Self::period) and [`smooth_burst`](Self::smooth_burst) are
    /// about the first. Under new settings, a limit keeps its count if its unit stays the same.
    pub fn limits(mut self, limits: impl IntoIterator<Item = Limit>) -> Self {
        self.limits = Vec::from_iter(limits);
        if self.limits.is_empty() {
            self.limits.push(Limit::new(0, Duration::from_secs(1)));
        }
        self
    }

    /// Lets a costly call gather its permits over several periods, as Resilience4j does, and leaves
    /// the current period alone when the limit is lowered. The provider can then see more than the
    /// limit in one period. It is off by default, and needs a single limit.
    pub fn borrowing(mut self, is_on: bool) -> Self {
        self.borrowing = is_on;
        self
    }

    /// How long a call may wait for its permits, if its deadline allows. One that would wait longer
    /// is refused at once. By default no call waits.
    #[doc(alias = "timeout-duration")]
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.max_wait = wait;
        self
    }

    /// Adds a kind of outcome after which it [drains](crate::RateLimiter::drain), such as the
    /// provider saying that the quota is spent. A classifier can give a value a kind too.
    pub fn drain_on(mut self, kind: impl Into<ErrorKind>) -> Self {
        self.drain_on.push(kind.into());
        self
    }

    /// Makes the limit that of a whole [fleet](crate::fleet): of all the limiters with this name on
    /// `store`. Periods then follow the store's clock, and a reservation cannot be cancelled.
    /// By default it is not shared.
    pub fn shared<'a>(mut self, store: impl Into<Option<&'a Store>>) -> Self {
        self.shared = store.into().cloned();
        self
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::RateLimiter, name);
        let count = self.limits.len();
        checker.require(count <= MOST_LIMITS, "limits", count, "at most 8 limits");
        for (index, limit) in self.limits.iter().enumerate().take(MOST_LIMITS) {
            limit.check(&mut checker);
            let is_alike = |other: &Limit| other.unit == limit.unit && other.period == limit.period;
            let allowed = "limits that differ in their units or their periods";
            checker.require(
                !self.limits[..index].iter().any(is_alike),
                "limits",
                format_args!("{limit}"),
                allowed,
            );
        }
        checker.require(
            !self.borrowing || count == 1,
            "borrowing",
            true,
            "false with several limits",
        );
        if let Some(store) = self.shared.as_ref().filter(|_| !self.has_one_plain_limit()) {
            let allowed = "a store that keeps to several limits and to units";
            checker.require(
                store.backend().has_several_limits(),
                "shared",
                store,
                allowed,
            );
        }
        checker.finish()
    }

    pub(super) fn has_one_plain_limit(&self) -> bool {
        matches!(&self.limits[..], [Limit { unit: None, .. }])
    }

    /// Whether a call of this cost is let take permits that are not there yet.
    pub(super) fn borrows(&self, permits: u32) -> bool {
        self.borrowing && permits > 1 && self.limits[0].smooth_burst.is_none()
    }
}

const MOST_LIMITS: usize = 8;

/// # Reading the first limit
impl RateLimiterSettings {
    /// The value of [`limit`](Self::limit).
    pub fn get_limit(&self) -> u32 {
        self.limits[0].permits
    }

    /// The value of [`period`](Self::period).
    pub fn get_period(&self) -> Duration {
        self.limits[0].period
    }

    /// The value of [`smooth_burst`](Self::smooth_burst).
    pub fn get_smooth_burst(&self) -> Option<u32> {
        self.limits[0].smooth_burst
    }
}

getters!(RateLimiterSettings {
    get_limits => limits: Vec<Limit>,
    get_borrowing => borrowing: bool,
    get_max_wait => max_wait: Duration,
    get_drain_on => drain_on: Vec<ErrorKind>,
    get_shared => shared: Option<Store>,
});
