//! Permits that arrive one at a time: the generic cell rate algorithm.
//!
//! The whole state is the moment at which every spent permit will have been earned back. Only
//! `try_take` may be called without the limiter's lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::RateLimiterSettings;
use crate::clock::{AtomicNanos, Nanos};
use crate::sync::{AtomicU64, Padded};

#[derive(Debug, Default)]
pub(super) struct Smooth {
    rested_at: Padded<AtomicU64>,
    /// The time that earns one permit. Zero while the limiter is in its other mode.
    interval: AtomicNanos,
    burst: AtomicU64,
    /// `rested_at` just after the latest promise.
    last_promise: AtomicNanos,
}

impl Smooth {
    #[inline]
    pub fn try_take(&self, now: Nanos, permits: u32) -> bool {
        let interval = self.interval.load(Acquire);
        interval != Nanos::ZERO && self.take(interval, now, permits, Nanos::ZERO).is_ok()
    }

    #[inline]
    fn take(
        &self,
        interval: Nanos,
        now: Nanos,
        permits: u32,
        patience: Nanos,
    ) -> Result<Nanos, Nanos> {
        let free_until = now + interval * self.burst.load(Relaxed);
        let after = |rested_at| Nanos(rested_at).max(now) + interval * permits.into();
        let take = |rested_at| {
            let after = after(rested_at).finite()?;
            (after - free_until <= patience).then_some(after.0)
        };
        let wait = |rested_at| after(rested_at) - free_until;
        let taken = self.rested_at.0.fetch_update(Relaxed, Relaxed, take);
        taken.map(wait).map_err(wait)
    }

    /// Takes the permits if they are due within `patience`. Either way, says when they are due.
    pub fn reserve(&self, now: Nanos, permits: u32, patience: Nanos) -> Result<Nanos, Nanos> {
        let wait = self.take(self.interval.load(Relaxed), now, permits, patience)?;
        if wait != Nanos::ZERO {
            self.last_promise
                .store(now + wait + self.capacity(), Relaxed);
        }
        Ok(wait)
    }

    pub fn start(&self, settings: &RateLimiterSettings, burst: u32, now: Nanos, balance: i64) {
        self.resume(settings.interval(), burst, now, balance, Nanos::ZERO);
    }

    /// Keeps the balance, and the share of the next permit that has been earned.
    pub fn change_pace(&self, settings: &RateLimiterSettings, burst: u32, now: Nanos) {
        let (before, interval) = (self.interval.load(Relaxed).0, settings.interval());
        let rested_at = self.rested_at.0.swap(u64::MAX, Relaxed);
        let earned = (before - (Nanos(rested_at) - now).0 % before) % before;
        let earned = u128::from(earned) * u128::from(interval.0) / u128::from(before);
        let balance = self.balance_at(rested_at, now);
        self.resume(interval, burst, now, balance, Nanos(earned as u64));
    }

    fn resume(&self, interval: Nanos, burst: u32, now: Nanos, balance: i64, earned: Nanos) {
        let spent = u64::try_from(i64::from(burst).saturating_sub(balance)).unwrap_or(0);
        let rested_at = now + (interval * spent - earned);
        self.rested_at.0.store(rested_at.0, Relaxed);
        self.burst.store(burst.into(), Relaxed);
        self.interval.store(interval, Release);
    }

    /// Returns the last balance. A caller that is part-way through `try_take` finds nothing left.
    pub fn stop(&self, now: Nanos) -> i64 {
        let balance = self.balance_at(self.rested_at.0.swap(u64::MAX, Relaxed), now);
        self.interval.store(Nanos::ZERO, Release);
        balance
    }

    pub fn balance(&self, now: Nanos) -> i64 {
        self.balance_at(self.rested_at.0.load(Relaxed), now)
    }

    pub fn full_at(&self) -> Nanos {
        Nanos(self.rested_at.0.load(Relaxed))
    }

    fn balance_at(&self, rested_at: u64, now: Nanos) -> i64 {
        let spent = (Nanos(rested_at) - now)
            .0
            .div_ceil(self.interval.load(Relaxed).0);
        (self.burst.load(Relaxed) as i64).saturating_sub_unsigned(spent)
    }

    /// Takes back the latest promises, unless a later permit has been taken since.
    pub fn refund(&self, permits: u64) {
        let promised = self.last_promise.load(Relaxed);
        let earlier = promised - self.interval.load(Relaxed) * permits;
        if (self
            .rested_at
            .0
            .compare_exchange(promised.0, earlier.0, Relaxed, Relaxed))
        .is_ok()
        {
            self.last_promise.store(earlier, Relaxed);
        }
    }

    pub fn drain(&self, now: Nanos) {
        self.rested_at
            .0
            .fetch_max((now + self.capacity()).0, Relaxed);
    }

    fn capacity(&self) -> Nanos {
        self.interval.load(Relaxed) * self.burst.load(Relaxed)
    }
}

impl RateLimiterSettings {
    /// Rounded up, so that the limit is never passed.
    fn interval(&self) -> Nanos {
        Nanos(Nanos::from(self.period).0.div_ceil(self.limit.into()))
    }
}
