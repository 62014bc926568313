//! What a call carries from stage to stage.

use std::mem;
use std::task::Waker;

use super::{CallOptions, Extras, Usage};
use crate::base::{Nanos, Rare};
use crate::model::Endpoint;
use crate::time::{Clock, Inherited};

/// What the stages can read and change about the call that is passing them.
#[derive(Clone, Debug)]
pub struct CallContext {
    /// The stages share one reading of the clock on the way in, and one on the way out.
    now: Nanos,
    has_ended_earlier: bool,
    /// When the call began, if its pipeline measures latency.
    pub began: Nanos,
    pub inherited: Inherited,
    /// When our own last wait ended: in a queue, in a backoff, or for the operation's input.
    pub resumed_at: Nanos,
    /// How many times the operation has been started.
    pub attempts: u32,
    /// How many of those attempts are known to have changed nothing.
    pub attempts_without_effect: u32,
    /// How many of them were [conflicts](crate::Verdict::conflict).
    pub conflicts: u16,
    /// An attempt, or a call nested in one, may have made a change that must not be made again.
    pub has_written: bool,
    /// A call nested in an attempt has failed although it was retried.
    pub has_spent_retries: bool,
    /// A breaker has counted one of its attempts against the dependency.
    pub is_counted_by_breaker: bool,
    /// A call nested in the attempt which is ending has failed, and its own policies have dealt with that.
    pub has_nested_outage: bool,
    /// How much of that attempt went on slow dependencies that have adaptive limits of their own.
    pub nested_delay: Nanos,
    /// It has entered a timeout that may give up on an attempt before the deadline.
    pub may_seem_stuck: bool,
    pub options: CallOptions,
    pub extras: Rare<Extras>,
    /// Where a balancer has sent the attempt.
    pub endpoint: Rare<Endpoint>,
}

const UNREAD: Nanos = Nanos::NEVER;

impl CallContext {
    #[inline(always)]
    pub const fn new(options: CallOptions) -> Self {
        Self {
            now: UNREAD,
            has_ended_earlier: false,
            began: UNREAD,
            inherited: Inherited::NONE,
            resumed_at: Nanos::ZERO,
            attempts: 0,
            attempts_without_effect: 0,
            conflicts: 0,
            has_written: false,
            has_spent_retries: false,
            is_counted_by_breaker: false,
            has_nested_outage: false,
            nested_delay: Nanos::ZERO,
            may_seem_stuck: false,
            options,
            extras: Rare::NONE,
            endpoint: Rare::NONE,
        }
    }

    /// A copy, which takes over what this one owns.
    #[inline(always)]
    pub fn take(&mut self) -> Self {
        Self {
            extras: mem::replace(&mut self.extras, Rare::NONE),
            endpoint: mem::replace(&mut self.endpoint, Rare::NONE),
            ..*self
        }
    }

    /// Fixes the deadline: the earlier of the caller's own and the one that it inherits.
    pub fn begin(&mut self, clock: &Clock) {
        self.inherited = Inherited::inherit(clock);
        if let Some(limit) = self.options.limit.finite() {
            self.inherited.deadline = self.inherited.deadline.min(self.now(clock) + limit);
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

    /// Makes the stages time the call as if it had ended at `moment`, which may be long ago. So on
    /// the way out, a stage that needs the real time asks for the [`present`](Self::present).
    pub fn end_at(&mut self, moment: Nanos) {
        (self.now, self.has_ended_earlier) = (moment, true);
    }

    #[inline(always)]
    pub fn present(&mut self, clock: &Clock) -> Nanos {
        match self.has_ended_earlier {
            true => clock.now(),
            false => self.now(clock),
        }
    }

    #[inline(always)]
    pub fn deadline(&self) -> Nanos {
        self.inherited.earliest()
    }

    /// When the dependency got the request, for a stage that the call entered at `entered_at`.
    #[inline(always)]
    pub fn sent_at(&self, entered_at: Nanos) -> Nanos {
        entered_at.max(self.resumed_at)
    }

    /// The time from `moment` to the deadline, which has no end if there is none.
    pub fn time_allowed(&self, moment: Nanos) -> Nanos {
        (self.deadline().finite()).map_or(Nanos::NEVER, |deadline| deadline - moment)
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

    /// Whether a retry or a hedge may start the operation, which is harmless if it has never run.
    pub fn may_start(&self) -> bool {
        (self.attempts == 0 || (self.options.may_repeat() && !self.has_written))
            && !self.is_stopped()
    }

    pub fn is_stopped(&self) -> bool {
        (self.extras.get().and_then(|it| it.stop.as_ref())).is_some_and(|it| it.stop.is_requested())
    }

    /// Like `is_stopped`, and has a later request wake `waker`.
    pub fn listen_for_stop(&self, waker: &Waker) -> bool {
        (self.extras.get().and_then(|it| it.stop.as_ref())).is_some_and(|it| it.check(waker))
    }

    pub fn usage(&self) -> Option<&Usage> {
        self.extras.get()?.usage.as_ref()
    }

    pub fn may_have_taken_effect(&self) -> bool {
        self.attempts > self.attempts_without_effect || self.has_written
    }

    /// Brings what it knows of the attempts up to date with another lane of the same call.
    pub fn copy_attempts_from(&mut self, other: &Self) {
        self.attempts = other.attempts;
        self.attempts_without_effect = other.attempts_without_effect;
        self.conflicts = other.conflicts;
        self.has_written = other.has_written;
        self.is_counted_by_breaker = other.is_counted_by_breaker;
        self.has_spent_retries = other.has_spent_retries;
    }
}
