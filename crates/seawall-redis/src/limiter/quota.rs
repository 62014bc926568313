//! A limiter's settings, and the spans of time that follow from them.

use std::time::Duration;

use seawall::RateLimiterSettings;

use crate::link::FOREVER;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Quota {
    pub limit: u64,
    /// In whole microseconds, like the store's clock.
    pub period: Duration,
    pub burst: Option<u64>,
    /// A batch is about what the node uses in this time.
    pub horizon: Duration,
}

impl Quota {
    pub fn new(settings: &RateLimiterSettings) -> Self {
        let period = settings.get_period().min(FOREVER).as_nanos().div_ceil(1000);
        let period = Duration::from_micros(period as u64);
        let (limit, burst) = (settings.get_limit(), settings.get_smooth_burst());
        let horizon = match burst {
            Some(burst) => {
                let refill = period.as_secs_f64() * f64::from(burst) / f64::from(limit);
                Duration::from_secs_f64((refill / 4.0).min(0.1))
            }
            None => (period / 10).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        };
        Self {
            limit: limit.into(),
            period,
            burst: burst.map(u64::from),
            horizon,
        }
    }
}
