//! This node's claim on the fleet's one trial.

use std::time::{Duration, Instant};

const MIN_IDLE_LIMIT: Duration = Duration::from_secs(2);
const MAX_IDLE_LIMIT: Duration = Duration::from_secs(64);

pub(super) struct Trial {
    /// When a call last wanted to probe, or the trial was won.
    used_at: Option<Instant>,
    held_until: Option<Instant>,
    is_contested: bool,
    /// How long the node keeps its claim without a call. This doubles each time that it gives up,
    /// or nodes whose calls are far apart would pass the trial round and never probe.
    idle_limit: Duration,
    pub has_probed: bool,
}

impl Default for Trial {
    fn default() -> Self {
        Self {
            used_at: None,
            held_until: None,
            is_contested: false,
            idle_limit: MIN_IDLE_LIMIT,
            has_probed: false,
        }
    }
}

impl Trial {
    pub fn is_claimed(&self) -> bool {
        self.used_at.is_some()
    }

    pub fn try_probe(&mut self, now: Instant) -> bool {
        let is_held = self.held_until.is_some_and(|until| now < until);
        self.used_at = Some(now);
        self.has_probed |= is_held;
        is_held
    }

    /// Returns whether to claim it in the next message. A trial that nobody else wants is kept.
    pub fn renew(&mut self, now: Instant) -> bool {
        let is_idle = self.used_at.is_some_and(|at| now > at + self.idle_limit);
        if is_idle && (self.is_contested || self.held_until.is_none()) {
            if self.held_until.is_some() {
                self.idle_limit = MAX_IDLE_LIMIT.min(self.idle_limit * 2);
            }
            self.give_up();
        }
        self.is_claimed()
    }

    pub fn update(&mut self, held_until: Option<Instant>, is_contested: bool, now: Instant) {
        let held_until = held_until.filter(|_| self.is_claimed());
        if held_until.is_some() && self.held_until.is_none() {
            self.used_at = Some(now);
        }
        (self.held_until, self.is_contested) = (held_until, is_contested);
    }

    pub fn give_up(&mut self) {
        (self.used_at, self.held_until) = (None, None);
    }
}
