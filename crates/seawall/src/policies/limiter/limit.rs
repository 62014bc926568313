//! One of a rate limiter's limits.

use std::fmt;
use std::time::Duration;

use crate::base::Nanos;
use crate::model::{Checker, Name, REQUESTS, unit_named};

/// Keeps a smooth limit's arithmetic clear of saturation, at which it would stop counting.
const LONGEST_REFILL: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
const LONGEST_UNIT: usize = 32;

/// So many requests, or so much of a unit, in each period.
///
/// ```
/// use std::time::Duration;
/// use seawall::{Limit, RateLimiter};
///
/// let (minute, day) = (Duration::from_secs(60), Duration::from_secs(86_400));
/// let tokens = Limit::new(10_000, minute).unit("tokens");
/// assert_eq!(tokens.to_string(), "10000 tokens/1m");
///
/// let limits = [Limit::new(60, minute), tokens, Limit::new(1000, day)];
/// let limiter = RateLimiter::builder().limits(limits).build("llm")?;
/// # Ok::<(), seawall::SettingsError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a limit does nothing until a rate limiter has it"]
pub struct Limit {
    pub(super) permits: u32,
    pub(super) period: Duration,
    pub(super) smooth_burst: Option<u32>,
    pub(super) unit: Option<Name>,
}

impl Limit {
    /// So many requests in each `period`. Each call takes its [cost](crate::Call::cost).
    pub fn new(permits: u32, period: Duration) -> Self {
        Self {
            permits,
            period,
            smooth_burst: None,
            unit: None,
        }
    }

    /// Counts this in place of `requests`. Each call takes what its [`Usage`](crate::Usage) says. A
    /// unit has up to 32 lower-case letters, digits, `-` and `_`.
    pub fn unit(mut self, unit: &str) -> Self {
        self.unit = unit_named(unit);
        self
    }

    /// See [`RateLimiterSettings::smooth_burst`](crate::RateLimiterSettings::smooth_burst).
    pub fn smooth_burst(mut self, burst: impl Into<Option<u32>>) -> Self {
        self.smooth_burst = burst.into();
        self
    }

    /// How many permits there are in each period.
    pub fn get_permits(&self) -> u32 {
        self.permits
    }

    /// The length of a period.
    pub fn get_period(&self) -> Duration {
        self.period
    }

    /// The value of [`smooth_burst`](Self::smooth_burst).
    pub fn get_smooth_burst(&self) -> Option<u32> {
        self.smooth_burst
    }

    /// The value of [`unit`](Self::unit), unless it counts requests.
    pub fn get_unit(&self) -> Option<&str> {
        self.unit.as_deref()
    }

    /// The most permits that it ever holds: its burst, or else those of a period.
    pub fn capacity(&self) -> u32 {
        self.smooth_burst.unwrap_or(self.permits)
    }

    /// The time that earns one permit. It is rounded up, so that the limit is never passed.
    pub(super) fn interval(&self) -> Nanos {
        Nanos(Nanos::from(self.period).0.div_ceil(self.permits.into()))
    }

    pub(super) fn check(&self, checker: &mut Checker<'_>) {
        checker.at_least_one("limit", self.permits);
        checker.not_zero("period", self.period);
        if let Some(burst) = self.smooth_burst {
            checker.require(burst >= 1, "smooth_burst", burst, "a burst of at least 1");
            let refill =
                self.period.as_secs_f64() * f64::from(burst) / f64::from(self.permits.max(1));
            let allowed = "a burst that is saved up within a hundred years";
            checker.require(
                refill <= LONGEST_REFILL.as_secs_f64(),
                "smooth_burst",
                burst,
                allowed,
            );
        }
        if let Some(unit) = self.get_unit() {
            let is_word = unit
                .bytes()
                .all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
            let allowed = "in units of up to 32 lower-case letters, digits, `-` and `_`";
            checker.require(
                is_word && (1..=LONGEST_UNIT).contains(&unit.len()),
                "limits",
                unit,
                allowed,
            );
        }
    }
}

/// As a file writes it, such as `60 requests/1m` or `10000 tokens/1m burst 500`.
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SECOND: u128 = 1_000_000_000;
        let spans = [
            (86_400 * SECOND, "d"),
            (3600 * SECOND, "h"),
            (60 * SECOND, "m"),
            (SECOND, "s"),
            (1_000_000, "ms"),
        ];
        let nanos = self.period.as_nanos();
        let (span, letter) = spans
            .into_iter()
            .find(|(span, _)| nanos.is_multiple_of(*span))
            .unwrap_or((1, "ns"));
        write!(
            f,
            "{} {}/{}{letter}",
            self.permits,
            self.get_unit().unwrap_or(REQUESTS),
            nanos / span
        )?;
        self.smooth_burst
            .map_or(Ok(()), |burst| write!(f, " burst {burst}"))
    }
}
