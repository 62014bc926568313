//! What a call carries from stage to stage.

use crate::clock::{Clock, Nanos};
use crate::deadline::Ambient;

#[derive(Clone, Debug)]
pub struct Walk {
    /// The stages share one reading of the clock on the way in, and one on the way out.
    now: Nanos,
    /// Until the call begins, the deadline holds the time that the caller allows for it.
    pub ambient: Ambient,
    pub cost: u32,
    /// How many times the operation has been started.
    pub attempts: u32,
    pub may_wait: bool,
    pub may_repeat: bool,
}

const UNREAD: Nanos = Nanos::NEVER;

impl Walk {
    #[inline]
    pub const fn new() -> Self {
        Self {
            now: UNREAD,
            ambient: Ambient::NONE,
            cost: 1,
            attempts: 0,
            may_wait: true,
            may_repeat: true,
        }
    }

    #[inline]
    pub const fn once() -> Self {
        let mut walk = Self::new();
        walk.may_repeat = false;
        walk
    }

    /// Fixes the deadline: the earlier of the caller's own and the one that it inherits.
    #[inline]
    pub fn begin(&mut self, clock: &Clock) {
        let allowed = self.ambient.deadline;
        self.ambient = Ambient::inherit(clock);
        if allowed != Nanos::NEVER {
            self.ambient.deadline = self.deadline().min(self.now(clock) + allowed);
        }
    }

    #[inline]
    pub fn now(&mut self, clock: &Clock) -> Nanos {
        if self.now == UNREAD {
            self.now = clock.now();
        }
        self.now
    }

    /// To be called after anything that may have taken time.
    #[inline]
    pub fn time_passed(&mut self) {
        self.now = UNREAD;
    }

    /// Trusts a timer that has fired over a clock that may trail it.
    pub fn reached(&mut self, clock: &Clock, moment: Nanos) {
        self.now = clock.now().max(moment);
    }

    #[inline]
    pub fn deadline(&self) -> Nanos {
        self.ambient.deadline
    }

    #[inline]
    pub fn is_late(&mut self, clock: &Clock) -> bool {
        self.deadline() != Nanos::NEVER && self.now(clock) >= self.deadline()
    }

    /// How much of `max_wait` this call can afford.
    pub fn patience(&mut self, clock: &Clock, max_wait: Nanos) -> Nanos {
        match self.deadline().finite() {
            _ if !self.may_wait => Nanos::ZERO,
            Some(deadline) => max_wait.min(deadline - self.now(clock)),
            None => max_wait,
        }
    }

    pub fn may_start(&self) -> bool {
        self.may_repeat || self.attempts == 0
    }
}
