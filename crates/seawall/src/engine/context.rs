//! What a call carries from stage to stage.

use crate::base::Nanos;
use crate::model::Priority;
use crate::time::{Clock, Inherited};

/// What the caller has chosen for one call.
#[derive(Clone, Copy, Debug)]
pub struct CallOptions {
    /// The time that the caller allows.
    pub limit: Nanos,
    pub cost: u32,
    pub priority: Priority,
    pub may_wait: bool,
    pub may_repeat: bool,
    /// An attempt that timed out can be followed by another.
    pub may_repeat_timeout: bool,
    /// Attempts can run side by side.
    pub may_overlap: bool,
    /// Each attempt is a job on a thread pool.
    pub is_offloaded: bool,
}

impl CallOptions {
    pub const DEFAULT: Self = Self {
        limit: Nanos::NEVER,
        cost: 1,
        priority: Priority::Normal,
        may_wait: true,
        may_repeat: true,
        may_repeat_timeout: true,
        may_overlap: true,
        is_offloaded: false,
    };

    pub const BLOCKING: Self = Self {
        may_overlap: false,
        ..Self::DEFAULT
    };

    pub const ONCE: Self = Self {
        may_repeat: false,
        may_overlap: false,
        ..Self::DEFAULT
    };

    /// Whether the call can take the fast path, as it has no deadline and no span to set up.
    #[inline(always)]
    pub fn can_use_fast_path(&self) -> bool {
        self.limit == Nanos::NEVER && Inherited::is_absent() && !crate::observe::trace::has_spans()
    }
}

/// What the stages can read and change about the call that is passing them.
#[derive(Clone, Debug)]
pub struct CallContext {
    /// The stages share one reading of the clock on the way in, and one on the way out.
    now: Nanos,
    /// When the call began, if its pipeline measures latency.
    pub began: Nanos,
    pub inherited: Inherited,
    /// How many times the operation has been started.
    pub attempts: u32,
    pub options: CallOptions,
}

const UNREAD: Nanos = Nanos::NEVER;

impl CallContext {
    #[inline(always)]
    pub const fn new(options: CallOptions) -> Self {
        Self {
            now: UNREAD,
            began: UNREAD,
            inherited: Inherited::NONE,
            attempts: 0,
            options,
        }
    }

    /// Fixes the deadline: the earlier of the caller's own and the one that it inherits.
    pub fn begin(&mut self, clock: &Clock) {
        self.inherited = Inherited::inherit(clock);
        if let Some(limit) = self.options.limit.finite() {
            self.inherited.deadline = self.deadline().min(self.now(clock) + limit);
        }
    }

    #[inline(always)]
    pub fn now(&mut self, clock: &Clock) -> Nanos {
        if self.now == UNREAD {
            self.now = clock.now();
        }
        self.now
    }

    /// To be called after anything that may have taken time.
    #[inline(always)]
    pub fn time_passed(&mut self) {
        self.now = UNREAD;
    }

    /// Counts an attempt that is about to start.
    #[inline(always)]
    pub fn start_attempt(&mut self) {
        self.attempts = self.attempts.saturating_add(1);
        self.time_passed();
    }

    /// A timer for `moment` has fired. The clock may still read a little earlier, and is not believed.
    pub fn reached(&mut self, clock: &Clock, moment: Nanos) {
        self.now = clock.now().max(moment);
    }

    /// Makes the stages time the call as if it had ended at `moment`, which may be long ago. So in
    /// `leave`, a stage that needs the real present has to read the clock itself.
    pub fn end_at(&mut self, moment: Nanos) {
        self.now = moment;
    }

    #[inline(always)]
    pub fn deadline(&self) -> Nanos {
        self.inherited.deadline
    }

    pub fn is_late(&mut self, clock: &Clock) -> bool {
        self.deadline() != Nanos::NEVER && self.now(clock) >= self.deadline()
    }

    /// How much of `max_wait` this call can afford.
    pub fn allowed_wait(&mut self, clock: &Clock, max_wait: Nanos) -> Nanos {
        match self.deadline().finite() {
            _ if !self.options.may_wait => Nanos::ZERO,
            Some(deadline) => max_wait.min(deadline - self.now(clock)),
            None => max_wait,
        }
    }

    pub fn may_start(&self) -> bool {
        self.options.may_repeat || self.attempts == 0
    }
}
