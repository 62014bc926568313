//! A node's share of a rate limit, for when the store is out of reach.

use std::time::{Duration, Instant};

use seawall::fleet::Ruling;

use super::quota::Pace;
use crate::link::FOREVER;

pub(super) struct Share {
    /// What is left of this period's share.
    pub left: u64,
    /// Promised from the shares of later periods.
    owed: u64,
    /// In smooth mode, when every spent permit will have been earned back.
    rested_at: Instant,
    /// Spreads the nodes' turns when there are more of them than permits.
    turn: u64,
}

impl Share {
    pub fn new(now: Instant) -> Self {
        Self {
            left: 0,
            owed: 0,
            rested_at: now,
            turn: fastrand::u32(..).into(),
        }
    }

    /// Rounded down, or else one permit in as many periods as it takes to earn it.
    pub fn of_period(&self, number: u64, pace: &Pace, nodes: u32) -> u64 {
        match pace.limit / u64::from(nodes) {
            0 => {
                let periods = u64::from(nodes).div_ceil(pace.limit);
                (number + self.turn).is_multiple_of(periods).into()
            }
            share => share,
        }
    }

    /// Begins an outage. What was promised in an earlier one has been used.
    pub fn resume(&mut self, left: u64) {
        (self.left, self.owed) = (left, 0);
    }

    pub fn has_promised(&self) -> bool {
        self.owed > 0
    }

    /// In smooth mode, a faster pace earns back what has been spent that much sooner.
    pub fn change_pace(&mut self, now: Instant, before: &Pace, after: &Pace) {
        let interval = |pace: &Pace| pace.period.as_secs_f64() / pace.limit as f64;
        let debt = self.rested_at.saturating_duration_since(now);
        self.rested_at = now + debt.min(times(debt, interval(after) / interval(before)));
    }

    /// Begins a period with `permits`, after `skipped` others. Returns how many were promised.
    pub fn begin_period(&mut self, permits: u64, skipped: u64) -> u64 {
        self.owed = self.owed.saturating_sub(permits.saturating_mul(skipped));
        let promised = self.owed.min(permits);
        (self.left, self.owed) = (permits - promised, self.owed - promised);
        promised
    }

    pub fn take_in_period(&mut self, call: Call, ends: Instant, pace: &Pace, nodes: u32) -> Ruling {
        if call.cost <= self.left {
            self.left -= call.cost;
            return Ruling::Granted;
        }
        let short = self.owed + call.cost - self.left;
        let later_periods = match pace.limit / u64::from(nodes) {
            0 => short.saturating_mul(u64::from(nodes).div_ceil(pace.limit)),
            share => short.div_ceil(share),
        };
        let answer = call.answer(ends + times(pace.period, (later_periods - 1) as f64));
        if matches!(answer, Ruling::Promised(_)) {
            (self.left, self.owed) = (0, short);
        }
        answer
    }

    pub fn take_smoothly(&mut self, call: Call, burst: u64, pace: &Pace, nodes: u32) -> Ruling {
        let earning = |permits: u64| {
            let periods = permits as f64 * f64::from(nodes) / pace.limit as f64;
            times(pace.period, periods)
        };
        let debt = self.rested_at.saturating_duration_since(call.now);
        let room = earning((burst / u64::from(nodes)).saturating_sub(call.cost));
        let answer = call.answer(call.now + debt.saturating_sub(room));
        if !matches!(answer, Ruling::Refused(_)) {
            self.rested_at = call.now + debt + earning(call.cost);
        }
        answer
    }

    pub fn saved_up(&self, now: Instant, burst: u64, pace: &Pace, nodes: u32) -> u64 {
        let periods = (self.rested_at - now).div_duration_f64(pace.period);
        let spent = (periods * pace.limit as f64 / f64::from(nodes)).ceil() as u64;
        (burst / u64::from(nodes)).max(1).saturating_sub(spent)
    }

    pub fn drain(&mut self, now: Instant, pace: &Pace) {
        self.left = 0;
        let refill = pace.burst.unwrap_or(0) as f64 / pace.limit as f64;
        self.rested_at = self.rested_at.max(now + times(pace.period, refill));
    }
}

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub cost: u64,
    pub now: Instant,
    /// The last moment at which it may start.
    pub until: Instant,
}

impl Call {
    fn answer(self, due: Instant) -> Ruling {
        if due <= self.now {
            Ruling::Granted
        } else if due <= self.until {
            Ruling::Promised(due - self.now)
        } else {
            Ruling::Refused(Some(due - self.now))
        }
    }
}

fn times(span: Duration, factor: f64) -> Duration {
    Duration::from_secs_f64((span.as_secs_f64() * factor).min(FOREVER.as_secs_f64()))
}
