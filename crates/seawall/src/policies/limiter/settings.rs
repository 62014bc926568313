//! What a rate limiter can be told.

use std::time::Duration;

use crate::model::{Checker, ErrorKind, PolicyKind, SettingsError};
use crate::policies::fleet::Store;
use crate::policies::getters;
use crate::time::Clock;

/// The settings of a [`RateLimiter`](crate::RateLimiter). Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct RateLimiterSettings {
    pub(super) limit: u32,
    pub(super) period: Duration,
    pub(super) smooth_burst: Option<u32>,
    pub(super) max_wait: Duration,
    pub(super) drain_on: Vec<ErrorKind>,
    pub(super) shared: Option<Store>,
}

impl Default for RateLimiterSettings {
    fn default() -> Self {
        Self {
            limit: 50,
            period: Duration::from_secs(1),
            smooth_burst: None,
            max_wait: Duration::ZERO,
            drain_on: Vec::new(),
            shared: None,
        }
    }
}

impl RateLimiterSettings {
    /// How many permits there are in each period. The default is 50. A change leaves the current
    /// period's permits as they are.
    #[doc(alias = "limit-for-period")]
    pub fn limit(mut self, permits: u32) -> Self {
        self.limit = permits;
        self
    }

    /// The length of a period. The default is one second. A change applies from the next period,
    /// which then starts within one new period unless its permits have been promised.
    #[doc(alias = "limit-refresh-period")]
    pub fn period(mut self, period: Duration) -> Self {
        self.period = period;
        self
    }

    /// Hands out permits evenly through the period, and saves up at most `burst` of them. With a
    /// burst of 1, no stretch of one period ever passes the limit. By default all of a period's
    /// permits are there at its start.
    pub fn smooth_burst(mut self, burst: impl Into<Option<u32>>) -> Self {
        self.smooth_burst = burst.into();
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
    /// `store`. Periods then follow the store's clock, and a promised permit stays spent if its
    /// caller leaves. By default it is not shared.
    pub fn shared<'a>(mut self, store: impl Into<Option<&'a Store>>) -> Self {
        self.shared = store.into().cloned();
        self
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::RateLimiter, name);
        checker.at_least_one("limit", self.limit);
        checker.not_zero("period", self.period);
        if let Some(burst) = self.smooth_burst {
            checker.require(burst >= 1, "smooth_burst", burst, "a burst of at least 1");
            let refill =
                self.period.as_secs_f64() * f64::from(burst) / f64::from(self.limit.max(1));
            let allowed = "a burst that is saved up within a hundred years";
            checker.require(
                refill <= LONGEST_REFILL.as_secs_f64(),
                "smooth_burst",
                burst,
                allowed,
            );
        }
        checker.finish()
    }
}

/// Keeps a smooth limiter's arithmetic clear of saturation, at which it would stop counting.
const LONGEST_REFILL: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

getters!(listed RateLimiterSettings {
    get_limit => limit: u32,
    get_period => period: Duration,
    get_smooth_burst => smooth_burst: Option<u32>,
    get_max_wait => max_wait: Duration,
    get_drain_on => drain_on: Vec<ErrorKind>,
    get_shared => shared: Option<Store>,
});
