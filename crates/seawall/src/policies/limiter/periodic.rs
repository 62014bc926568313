//! A balance of permits that is topped up at the start of each period.
//!
//! Only `try_take` may be called without the limiter's lock. It never takes the balance below zero.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::RateLimiterSettings;
use crate::base::{AtomicI64, AtomicNanos, Nanos, Padded};

#[derive(Debug, Default)]
pub(super) struct Periodic {
    /// Negative while permits of later periods are promised.
    balance: Padded<AtomicI64>,
    /// Zero while the limiter is in its other mode.
    period_end: AtomicNanos,
}

impl Periodic {
    #[inline]
    pub fn is_current(&self, now: Nanos) -> bool {
        now < self.period_end.load(Acquire)
    }

    /// For a period that `is_current`. If it has just ended, the permits are the next one's.
    #[inline]
    pub fn try_take(&self, permits: u32) -> bool {
        let take = |balance: i64| Some(balance - i64::from(permits)).filter(|left| *left >= 0);
        self.balance.0.fetch_update(Relaxed, Relaxed, take).is_ok()
    }

    pub fn start(&self, settings: &RateLimiterSettings, now: Nanos, balance: i64) {
        self.balance.0.store(balance, Relaxed);
        self.period_end.store(now + settings.period.into(), Release);
    }

    /// Returns the last balance.
    pub fn stop(&self) -> i64 {
        self.period_end.store(Nanos::ZERO, Release);
        self.balance.0.swap(0, Relaxed)
    }

    /// Ends a period that would outlast a whole new one. Promises were made on the old timetable,
    /// so one that has any runs on, which is for no longer than their callers would wait.
    pub fn shorten(&self, settings: &RateLimiterSettings, now: Nanos) {
        let latest = now + settings.period.into();
        if self.balance() >= 0 && latest < self.period_end.load(Relaxed) {
            self.period_end.store(latest, Release);
        }
    }

    pub fn roll_over(&self, settings: &RateLimiterSettings, now: Nanos) {
        let (end, period) = (self.period_end.load(Relaxed), Nanos::from(settings.period));
        if now < end {
            return;
        }
        let periods = (now - end).0 / period.0 + 1;
        let limit = i128::from(settings.limit);
        self.change(|balance| {
            (i128::from(balance) + limit * i128::from(periods)).min(limit) as i64
        });
        // The balance goes first, or the old period's leftovers could be spent in the new one too.
        self.period_end.store(end + period * periods, Release);
    }

    /// Takes the permits if they are due within `patience`. Either way, says when they are due.
    pub fn reserve(
        &self,
        settings: &RateLimiterSettings,
        now: Nanos,
        permits: u32,
        patience: Nanos,
    ) -> Result<Nanos, Nanos> {
        let wait_at = |balance| self.wait_for(settings, now, i64::from(permits) - balance);
        let take = |balance: i64| {
            let left = balance
                .checked_sub(permits.into())
                .filter(|left| *left > i64::MIN / 2);
            left.filter(|_| wait_at(balance) <= patience)
        };
        let taken = self.balance.0.fetch_update(Relaxed, Relaxed, take);
        taken.map(wait_at).map_err(wait_at)
    }

    /// The time until later periods have brought `missing` permits.
    pub fn wait_for(&self, settings: &RateLimiterSettings, now: Nanos, missing: i64) -> Nanos {
        match u64::try_from(missing) {
            Ok(0) | Err(_) => Nanos::ZERO,
            Ok(short) => self.earned_at(settings, short) - now,
        }
    }

    pub fn balance(&self) -> i64 {
        self.balance.0.load(Relaxed)
    }

    pub fn full_at(&self, settings: &RateLimiterSettings) -> Nanos {
        match u64::try_from(i64::from(settings.limit) - self.balance()) {
            Ok(0) | Err(_) => Nanos::ZERO,
            Ok(spent) => self.earned_at(settings, spent),
        }
    }

    /// The start of the period by which this many more permits have come.
    fn earned_at(&self, settings: &RateLimiterSettings, permits: u64) -> Nanos {
        let later_periods = permits.div_ceil(settings.limit.into()) - 1;
        self.period_end.load(Relaxed) + Nanos::from(settings.period) * later_periods
    }

    /// Takes back the latest promises.
    pub fn refund(&self, settings: &RateLimiterSettings, permits: u64) {
        let limit = settings.limit.into();
        self.change(|balance| balance.max(balance.saturating_add_unsigned(permits).min(limit)));
    }

    pub fn drain(&self) {
        self.change(|balance| balance.min(0));
    }

    fn change(&self, to: impl Fn(i64) -> i64) {
        let always = |balance| Some(to(balance));
        let _previous = self.balance.0.fetch_update(Relaxed, Relaxed, always);
    }
}
