//! A node's share of a rate limit, for when the store is out of reach.

use std::time::Instant;

use seawall::fleet::Ruling;

use super::quota::{Quota, times};

#[derive(Clone)]
pub(super) struct LocalShare {
    /// What is left of this period's share.
    pub left: u64,
    /// Permits that waiting calls have been promised from the shares of later periods.
    promised_ahead: u64,
    /// In smooth mode, when every spent permit will have been earned back.
    refilled_at: Instant,
    /// A random offset, so that nodes use different periods when they outnumber the permits.
    phase: u64,
}

impl LocalShare {
    pub fn new(now: Instant) -> Self {
        Self {
            left: 0,
            promised_ahead: 0,
            refilled_at: now,
            phase: fastrand::u32(..).into(),
        }
    }

    /// The node's share of period `number`: the limit divided by the nodes, rounded down. If that
    /// is zero, the node gets one permit every few periods.
    pub fn of_period(&self, number: u64, quota: &Quota, nodes: u32) -> u64 {
        match quota.limit / u64::from(nodes) {
            0 => {
                let periods = u64::from(nodes).div_ceil(quota.limit);
                (number + self.phase).is_multiple_of(periods).into()
            }
            share => share,
        }
    }

    /// Promises from an earlier outage are forgotten, since they have come due by now.
    pub fn begin_outage(&mut self, left: u64) {
        (self.left, self.promised_ahead) = (left, 0);
    }

    pub fn has_promised(&self) -> bool {
        self.promised_ahead > 0
    }

    /// In smooth mode, a faster quota earns back what has been spent that much sooner.
    pub fn change_quota(&mut self, now: Instant, before: &Quota, after: &Quota) {
        let interval = |quota: &Quota| quota.period.as_secs_f64() / quota.limit as f64;
        let debt = self.refilled_at.saturating_duration_since(now);
        self.refilled_at = now + debt.min(times(debt, interval(after) / interval(before)));
    }

    /// Begins a period with `permits`, after `skipped` others. Returns how many were promised.
    pub fn begin_period(&mut self, permits: u64, skipped: u64) -> u64 {
        let ahead = (self.promised_ahead).saturating_sub(permits.saturating_mul(skipped));
        let promised = ahead.min(permits);
        (self.left, self.promised_ahead) = (permits - promised, ahead - promised);
        promised
    }

    pub fn take_in_period(
        &mut self,
        call: Call,
        ends: Instant,
        quota: &Quota,
        nodes: u32,
    ) -> Ruling {
        if call.cost <= self.left {
            self.left -= call.cost;
            return Ruling::Granted;
        }
        let short = self.promised_ahead + call.cost - self.left;
        let later_periods = match quota.limit / u64::from(nodes) {
            0 => short.saturating_mul(u64::from(nodes).div_ceil(quota.limit)),
            share => short.div_ceil(share),
        };
        let ruling = call.ruling_at(ends + times(quota.period, (later_periods - 1) as f64));
        if matches!(ruling, Ruling::Promised(_)) {
            (self.left, self.promised_ahead) = (0, short);
        }
        ruling
    }

    pub fn take_smoothly(&mut self, call: Call, burst: u64, quota: &Quota, nodes: u32) -> Ruling {
        let earning = |permits: u64| {
            let periods = permits as f64 * f64::from(nodes) / quota.limit as f64;
            times(quota.period, periods)
        };
        let debt = self.refilled_at.saturating_duration_since(call.now);
        let room = earning((burst / u64::from(nodes)).saturating_sub(call.cost));
        let ruling = call.ruling_at(call.now + debt.saturating_sub(room));
        if !matches!(ruling, Ruling::Refused(_)) {
            self.refilled_at = call.now + debt + earning(call.cost);
        }
        ruling
    }

    pub fn available_smoothly(&self, now: Instant, burst: u64, quota: &Quota, nodes: u32) -> u64 {
        let periods = (self.refilled_at - now).div_duration_f64(quota.period);
        let spent = (periods * quota.limit as f64 / f64::from(nodes)).ceil() as u64;
        (burst / u64::from(nodes)).max(1).saturating_sub(spent)
    }

    /// A call has used so many permits more than it took, or fewer.
    pub fn correct(&mut self, permits: i64, now: Instant, quota: &Quota, nodes: u32) {
        let (amount, debt) = (
            permits.unsigned_abs(),
            self.refilled_at.saturating_duration_since(now),
        );
        let earning = quota.earning(amount.saturating_mul(nodes.into()));
        match (quota.burst, permits) {
            (Some(_), ..0) => self.refilled_at = now + debt.saturating_sub(earning),
            (Some(_), 0..) => self.refilled_at = now + debt + earning,
            (None, ..0) => self.left += amount,
            (None, 0..) => {
                self.promised_ahead += amount.saturating_sub(self.left);
                self.left = self.left.saturating_sub(amount);
            }
        }
    }

    pub fn drain(&mut self, now: Instant, quota: &Quota) {
        self.left = 0;
        let refill = quota.burst.unwrap_or(0) as f64 / quota.limit as f64;
        self.refilled_at = self.refilled_at.max(now + times(quota.period, refill));
    }
}

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub cost: u64,
    pub now: Instant,
    /// The last moment for which it would take a promise.
    pub until: Instant,
}

impl Call {
    fn ruling_at(self, due: Instant) -> Ruling {
        if due <= self.now {
            Ruling::Granted
        } else if due <= self.until {
            Ruling::Promised(due - self.now)
        } else {
            Ruling::Refused(Some(due - self.now))
        }
    }
}
