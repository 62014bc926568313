//! A balance of permits that is topped up at the start of each period.
//!
//! Only `try_take` may be called without the limiter's lock. It never takes the balance below zero.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Limit;
use crate::base::{AtomicI64, AtomicNanos, Nanos, Padded};

/// The balance stays above this, so that no sum overflows.
const LOWEST: i64 = i64::MIN / 4;

#[derive(Debug, Default)]
pub(super) struct Periodic {
    /// Negative while permits of later periods are promised or owed.
    balance: Padded<AtomicI64>,
    /// Zero while the limiter is in its other mode.
    period_end: AtomicNanos,
    began: AtomicNanos,
    /// The limit of the current period, which new settings do not always change.
    allowed: AtomicI64,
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

    pub fn start(&self, limit: &Limit, now: Nanos, balance: i64) {
        self.balance.0.store(balance, Relaxed);
        self.began.store(now, Relaxed);
        self.allowed.store(limit.permits.into(), Relaxed);
        self.period_end.store(now + limit.period.into(), Release);
    }

    /// Returns the last balance.
    pub fn stop(&self) -> i64 {
        self.period_end.store(Nanos::ZERO, Release);
        self.balance.0.swap(0, Relaxed)
    }

    /// Ends a period that would outlast a whole new one. Promises were made on the old timetable,
    /// so one that has any runs on, which is for no longer than their callers would wait.
    pub fn shorten(&self, limit: &Limit, now: Nanos) {
        let latest = now + limit.period.into();
        if self.balance() >= 0 && latest < self.period_end.load(Relaxed) {
            self.period_end.store(latest, Release);
        }
    }

    /// Holds the current period to a lower limit too. Returns whether the limit is lower.
    pub fn lower(&self, limit: &Limit) -> bool {
        let excess = self.allowed.load(Relaxed) - i64::from(limit.permits);
        if excess > 0 {
            self.change(|balance| (balance - excess).max(balance.min(0)));
            self.allowed.store(limit.permits.into(), Relaxed);
        }
        excess > 0
    }

    pub fn roll_over(&self, limit: &Limit, now: Nanos) {
        let (end, period) = (self.period_end.load(Relaxed), Nanos::from(limit.period));
        if now < end {
            return;
        }
        let periods = (now - end).0 / period.0 + 1;
        let permits = i128::from(limit.permits);
        self.change(|balance| {
            (i128::from(balance) + permits * i128::from(periods)).min(permits) as i64
        });
        self.began.store(end + period * (periods - 1), Relaxed);
        self.allowed.store(limit.permits.into(), Relaxed);
        // The balance goes first, or the old period's leftovers could be spent in the new one too.
        self.period_end.store(end + period * periods, Release);
    }

    /// Takes the permits if they are due within `patience`. Either way, says when they are due.
    ///
    /// Unless it `borrows`, they all come from one period, and what was left of the one before is
    /// taken with them. Returns how many that makes.
    pub fn reserve(
        &self,
        limit: &Limit,
        now: Nanos,
        permits: u32,
        patience: Nanos,
        borrows: bool,
    ) -> Result<(Nanos, u64), Nanos> {
        let (permits, whole) = (i64::from(permits), i64::from(limit.permits));
        let price = |balance: i64| match if balance < 0 {
            balance.rem_euclid(whole)
        } else {
            balance
        } {
            left if left < permits && !borrows => permits + left,
            _ => permits,
        };
        let wait_at = |balance| self.wait_at(limit, now, price(balance) - balance, whole as u64);
        let take = |balance: i64| {
            Some(balance - price(balance))
                .filter(|left| *left > LOWEST && wait_at(balance) <= patience)
        };
        let taken = self.balance.0.fetch_update(Relaxed, Relaxed, take);
        taken
            .map(|balance| (wait_at(balance), price(balance) as u64))
            .map_err(wait_at)
    }

    /// The least time until it has had `permits`, for calls whose costs are multiples of `grain`.
    /// What is left over from those in a period is no use to them.
    pub fn wait_for(&self, limit: &Limit, now: Nanos, permits: u64, grain: u32) -> Nanos {
        let usable =
            |permits: i64| permits - permits.max(0) % i64::from(grain.clamp(1, limit.permits));
        let (balance, permits) = (self.balance(), permits.min(-LOWEST as u64) as i64);
        // A debt is paid from whole periods first.
        let (periods_owed, debt) = (
            balance.min(0) / -i64::from(limit.permits),
            balance.min(0) % i64::from(limit.permits),
        );
        let each = usable(limit.permits.into()) as u64;
        match balance {
            0.. => self.wait_at(limit, now, permits - usable(balance), each),
            _ if permits == 0 => self.wait_at(limit, now, -balance, limit.permits.into()),
            _ => {
                let in_first = usable(i64::from(limit.permits) + debt);
                let later = ((permits - in_first).max(0) as u64).div_ceil(each);
                self.start_of(limit, periods_owed as u64 + later) - now
            }
        }
    }

    /// The time until later periods, with so many permits `each`, have brought `missing` permits.
    fn wait_at(&self, limit: &Limit, now: Nanos, missing: i64, each: u64) -> Nanos {
        match u64::try_from(missing) {
            Ok(0) | Err(_) => Nanos::ZERO,
            Ok(short) => self.start_of(limit, short.div_ceil(each) - 1) - now,
        }
    }

    pub fn balance(&self) -> i64 {
        self.balance.0.load(Relaxed)
    }

    pub fn full_at(&self, limit: &Limit) -> Nanos {
        let spent = i64::from(limit.permits) - self.balance();
        self.wait_at(limit, Nanos::ZERO, spent, limit.permits.into())
    }

    /// The start of the next period, or of one that is so many `later`.
    pub fn start_of(&self, limit: &Limit, later: u64) -> Nanos {
        self.period_end.load(Relaxed) + Nanos::from(limit.period) * later
    }

    /// Whether permits that were taken at this moment came from the current period.
    pub fn holds(&self, taken_at: Nanos) -> bool {
        taken_at >= self.began.load(Relaxed)
    }

    pub fn refund(&self, permits: u64) {
        let allowed = self.allowed.load(Relaxed);
        self.change(|balance| balance.max(balance.saturating_add_unsigned(permits).min(allowed)));
    }

    /// Takes the permits whether they are there or not.
    pub fn owe(&self, permits: u32) {
        self.change(|balance| (balance - i64::from(permits)).max(LOWEST));
    }

    /// Goes on with the period and the balance that another limiter had.
    pub fn resume(&self, balance: i64, period_end: Nanos) {
        self.change(|own| own.min(balance));
        self.period_end.store(period_end, Release);
    }

    pub fn drain(&self) {
        self.change(|balance| balance.min(0));
    }

    fn change(&self, to: impl Fn(i64) -> i64) {
        let always = |balance| Some(to(balance));
        let _previous = self.balance.0.fetch_update(Relaxed, Relaxed, always);
    }
}
