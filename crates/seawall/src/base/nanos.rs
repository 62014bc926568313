//! Time as one machine word.

use std::ops::{Add, Mul, Sub};
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::base::AtomicU64;

/// A span, or a moment counted from a clock's origin. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const ZERO: Self = Self(0);
    pub const MILLISECOND: Self = Self(1_000_000);
    pub const SECOND: Self = Self(1_000_000_000);
    /// About 584 years: a moment that no clock reaches, and a span with no end.
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn duration(self) -> Duration {
        Duration::from_nanos(self.0)
    }

    #[inline]
    pub fn finite(self) -> Option<Self> {
        (self != Self::NEVER).then_some(self)
    }

    /// The end of a condition that nothing can foretell: never while it holds, and else long past.
    pub fn never_if(holds: bool) -> Self {
        if holds { Self::NEVER } else { Self::ZERO }
    }

    pub fn scale(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor).round() as u64)
    }
}

impl From<Duration> for Nanos {
    #[inline]
    fn from(duration: Duration) -> Self {
        Self(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX))
    }
}

impl From<Option<Duration>> for Nanos {
    #[inline]
    fn from(limit: Option<Duration>) -> Self {
        limit.map_or(Self::NEVER, Self::from)
    }
}

impl Add for Nanos {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Nanos {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Nanos {
    type Output = Self;

    #[inline]
    fn mul(self, times: u64) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

#[derive(Debug, Default)]
pub(crate) struct AtomicNanos(AtomicU64);

impl AtomicNanos {
    pub fn new(value: Nanos) -> Self {
        Self(AtomicU64::new(value.0))
    }

    #[inline]
    pub fn load(&self, order: Ordering) -> Nanos {
        Nanos(self.0.load(order))
    }

    #[inline]
    pub fn store(&self, value: Nanos, order: Ordering) {
        self.0.store(value.0, order);
    }
}
