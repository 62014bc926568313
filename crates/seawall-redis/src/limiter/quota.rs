//! One limit's settings, and the spans of time that follow from them.

use std::time::Duration;

use seawall::Limit;

use crate::link::{FOREVER, micros};

#[derive(Clone, PartialEq)]
pub(super) struct Quota {
    pub limit: u64,
    /// In whole microseconds, like the store's clock.
    pub period: Duration,
    pub burst: Option<u64>,
    /// A batch is about what the node uses in this time.
    pub horizon: Duration,
    /// What the last parts of its keys start with. A first limit on requests has nothing there, so
    /// it is the one that a release with a single limit counts.
    pub key_prefix: String,
}

impl Quota {
    pub fn new((index, settings): (usize, &Limit)) -> Self {
        let period = settings.get_period().min(FOREVER).as_nanos().div_ceil(1000);
        let period = Duration::from_micros(period as u64);
        let (limit, burst) = (settings.get_permits(), settings.get_smooth_burst());
        let horizon = match burst {
            Some(burst) => {
                let refill = period.as_secs_f64() * f64::from(burst) / f64::from(limit);
                Duration::from_secs_f64((refill / 4.0).min(0.1))
            }
            None => (period / 10).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        };
        let key_prefix = match (index, settings.get_unit()) {
            (0, None) => String::new(),
            (_, unit) => format!("{}:{}:", unit.unwrap_or("requests"), micros(period)),
        };
        Self {
            limit: limit.into(),
            period,
            burst: burst.map(u64::from),
            horizon,
            key_prefix,
        }
    }

    pub fn capacity(&self) -> u64 {
        self.burst.unwrap_or(self.limit)
    }

    /// The time that earns so many permits.
    pub fn earning(&self, permits: u64) -> Duration {
        times(self.period, permits as f64 / self.limit as f64)
    }
}

pub(super) fn times(span: Duration, factor: f64) -> Duration {
    Duration::from_secs_f64((span.as_secs_f64() * factor).min(FOREVER.as_secs_f64()))
}
