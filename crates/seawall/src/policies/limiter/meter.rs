//! The permits of one limit, in whichever mode it has.
//!
//! Only `try_take` may be called without the limiter's lock. The mode that is not in use is stopped.

use std::sync::atomic::Ordering::Relaxed;

use super::Limit;
use super::periodic::Periodic;
use super::smooth::Smooth;
use crate::base::{AtomicNanos, Nanos};

#[derive(Debug, Default)]
pub(super) struct Meter {
    periodic: Periodic,
    smooth: Smooth,
    /// Permits that were taken before this stay spent. A refund would undo a drain, or put a new
    /// call on top of a reservation.
    refunds_from: AtomicNanos,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Refund {
    /// The call has taken them only just now, and a stage further in has stopped it.
    NotStarted,
    /// Its operation was started, and has found some time later that it could send nothing.
    NotSent,
    /// The provider has used less than the estimate.
    Settled,
}

/// What has been spent of a limit, in a form that outlives its limiter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spent {
    balance: i64,
    /// The end of the period, or the moment of rest.
    until: Nanos,
}

impl Meter {
    pub fn start(&self, limit: &Limit, now: Nanos, balance: i64) {
        let balance = balance.min(limit.capacity().into());
        match limit.smooth_burst {
            Some(burst) => self.smooth.start(limit, burst, now, balance),
            None => self.periodic.start(limit, now, balance),
        }
    }

    /// Returns the last balance.
    pub fn stop(&self, limit: &Limit, now: Nanos) -> i64 {
        match limit.smooth_burst {
            Some(_) => self.smooth.stop(now),
            None => self.periodic.stop(),
        }
    }

    /// Spent permits stay spent.
    pub fn change(&self, before: &Limit, after: &Limit, now: Nanos, borrows: bool) {
        match (before.smooth_burst, after.smooth_burst) {
            _ if before == after => {}
            (None, None) => {
                self.periodic.shorten(after, now);
                // What was spent beyond a lower limit is not kept count of, so it cannot come back.
                if !borrows && self.periodic.lower(after) {
                    self.end_refunds(now);
                }
            }
            (Some(_), Some(burst)) => {
                self.smooth.change_pace(after, burst, now);
                self.end_refunds(now);
            }
            _ => {
                self.start(after, now, self.stop(before, now));
                self.end_refunds(now);
            }
        }
    }

    /// To be called before any other method, whenever time may have passed.
    pub fn advance(&self, limit: &Limit, now: Nanos) {
        if limit.smooth_burst.is_none() {
            self.periodic.roll_over(limit, now);
        }
    }

    #[inline]
    pub fn try_take(&self, now: Nanos, permits: u32) -> bool {
        if self.periodic.is_current(now) {
            self.periodic.try_take(permits)
        } else {
            self.smooth.try_take(now, permits)
        }
    }

    /// The least time until it has had `permits`, for calls whose costs are multiples of `grain`.
    pub fn wait_for(&self, limit: &Limit, now: Nanos, permits: u64, grain: u32) -> Nanos {
        match limit.smooth_burst {
            Some(_) => self.smooth.wait_for(now, permits),
            None => self.periodic.wait_for(limit, now, permits, grain),
        }
    }

    /// Takes permits that are due within `patience`. Returns their wait, and how many it has charged.
    pub fn reserve(
        &self,
        limit: &Limit,
        now: Nanos,
        permits: u32,
        patience: Nanos,
        borrows: bool,
    ) -> Result<(Nanos, u64), Nanos> {
        let (wait, charged) = match limit.smooth_burst {
            Some(_) => (self.smooth.reserve(now, permits, patience)?, permits.into()),
            None => self
                .periodic
                .reserve(limit, now, permits, patience, borrows)?,
        };
        if wait != Nanos::ZERO {
            self.end_refunds(now);
        }
        Ok((wait, charged))
    }

    /// Takes back the latest promises.
    pub fn cancel(&self, limit: &Limit, permits: u64) {
        match limit.smooth_burst {
            Some(_) => self.smooth.refund(permits),
            None => self.periodic.refund(permits),
        }
    }

    pub fn owe(&self, limit: &Limit, now: Nanos, permits: u32) {
        match limit.smooth_burst {
            Some(_) => self.smooth.owe(now, permits),
            None => self.periodic.owe(permits),
        }
    }

    /// Gives back permits that were taken at `taken_at`.
    pub fn refund(&self, limit: &Limit, now: Nanos, permits: u32, taken_at: Nanos, why: Refund) {
        match limit.smooth_burst {
            _ if why != Refund::NotStarted && taken_at < self.refunds_from.load(Relaxed) => {}
            // It has been earning them back meanwhile, and must not hand out that part twice.
            Some(_) if why == Refund::NotSent => self.smooth.credit(permits, now - taken_at),
            Some(_) => self.smooth.credit(permits, Nanos::ZERO),
            None if self.periodic.holds(taken_at) => self.periodic.refund(permits.into()),
            None => {}
        }
    }

    pub fn drain(&self, limit: &Limit, now: Nanos) {
        self.end_refunds(now);
        match limit.smooth_burst {
            Some(_) => self.smooth.drain(now),
            None => self.periodic.drain(),
        }
    }

    fn end_refunds(&self, now: Nanos) {
        self.refunds_from.store(now + Nanos(1), Relaxed);
    }

    pub fn balance(&self, limit: &Limit, now: Nanos) -> i64 {
        match limit.smooth_burst {
            Some(_) => self.smooth.balance(now),
            None => self.periodic.balance(),
        }
    }

    /// When every spent permit will have been earned back.
    pub fn full_at(&self, limit: &Limit) -> Nanos {
        match limit.smooth_burst {
            Some(_) => self.smooth.full_at(),
            None => self.periodic.full_at(limit),
        }
    }

    /// When the period ends, or a smooth limit is whole again.
    pub fn resets_at(&self, limit: &Limit) -> Nanos {
        match limit.smooth_burst {
            Some(_) => self.smooth.full_at(),
            None => self.periodic.start_of(limit, 0),
        }
    }

    pub fn spent(&self, limit: &Limit, now: Nanos) -> Spent {
        Spent {
            balance: self.balance(limit, now),
            until: self.resets_at(limit),
        }
    }

    /// Counts as spent at least what has been spent of `other`.
    pub fn take_over(&self, limit: &Limit, now: Nanos, other: &Limit, spent: Spent) {
        let used = i64::from(other.capacity()) - spent.balance;
        let balance = (i64::from(limit.capacity()) - used).max(spent.balance.min(0));
        let Ok(excess @ 1..) = u32::try_from(self.balance(limit, now) - balance) else {
            return;
        };
        let is_periodic = limit.smooth_burst.or(other.smooth_burst).is_none();
        if is_periodic && limit.get_period() == other.get_period() {
            self.periodic.resume(balance, spent.until);
        } else {
            self.owe(limit, now, excess);
        }
    }

    /// For a new limiter that takes over from one with the same limit.
    pub fn resume(&self, limit: &Limit, spent: Spent) {
        match limit.smooth_burst {
            Some(_) => self.smooth.delay_rest_to(spent.until),
            None => self.periodic.resume(spent.balance, spent.until),
        }
    }
}
