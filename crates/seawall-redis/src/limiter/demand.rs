//! How many permits this node's calls have been asking for.

use std::time::{Duration, Instant};

pub(super) struct Demand {
    since: Instant,
    current: u64,
    previous: u64,
    latest_cost: u64,
}

impl Demand {
    pub fn new(now: Instant) -> Self {
        Self {
            since: now,
            current: 0,
            previous: 0,
            latest_cost: 0,
        }
    }

    pub fn add(&mut self, cost: u64, now: Instant, horizon: Duration) {
        self.advance(now, horizon);
        self.current = self.current.saturating_add(cost);
        self.latest_cost = cost;
    }

    pub fn advance(&mut self, now: Instant, horizon: Duration) {
        let age = now - self.since;
        if age >= horizon {
            self.previous = if age < 2 * horizon { self.current } else { 0 };
            (self.current, self.since) = (0, now);
        }
    }

    /// The permits that the next horizon is likely to need. The latest call is left out, so that a
    /// single call leases nothing extra.
    pub fn expected(&self) -> u64 {
        (self.current.max(self.previous)).saturating_sub(self.latest_cost)
    }
}
