//! A timeout as a stage of a call.

use std::sync::atomic::Ordering::Relaxed;

use super::{CANCELLED, FAILED, SUCCEEDED, TIMED_OUT, Timeout, TimeoutSettings};
use crate::base::Nanos;
use crate::engine::{CallContext, Evidence, Exit, Flag, Pause, StageHooks, Ticket, TimeoutRules};
use crate::model::{Reason, Rejection};
use crate::observe::{Described, EventKind, Identity, Level};

/// It sets the deadline for the answer, and not that for the whole call.
const UNTIL_ANSWER: u64 = 1;
/// It has yet to learn from this attempt.
const ADAPTIVE: u64 = 2;
const FLAG_BITS: u32 = 2;

pub(super) fn mode(settings: &TimeoutSettings) -> u8 {
    let flags = match settings.get_idle_timeout() {
        _ if settings.is_adaptive() => UNTIL_ANSWER | ADAPTIVE,
        Some(_) => UNTIL_ANSWER,
        None => 0,
    };
    flags as u8
}

/// A ticket's `word` is the deadline with which the call entered. Its `since` has the flags beneath
/// the time of entry, as the settings may change before the call leaves.
#[derive(Clone, Copy)]
struct Entry(Ticket);

impl Entry {
    #[inline(always)]
    fn since(self) -> Nanos {
        Nanos(self.0.since.0 >> FLAG_BITS)
    }

    #[inline(always)]
    fn is(self, flag: u64) -> bool {
        self.0.since.0 & flag != 0
    }

    #[inline(always)]
    fn restore(self, call: &mut CallContext) {
        match self.is(UNTIL_ANSWER) {
            true => call.inherited.answer_by = Nanos(self.0.word),
            false => call.inherited.deadline = Nanos(self.0.word),
        }
    }
}

impl StageHooks for Timeout {
    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        let (now, mode) = (
            call.now(&self.0.identity.clock),
            u64::from(self.0.mode.load(Relaxed)),
        );
        call.may_seem_stuck |= mode & ADAPTIVE != 0;
        let (own, outer) = (now + self.0.limit.load(Relaxed), call.inherited);
        let replaced = if mode & UNTIL_ANSWER == 0 {
            call.inherited.deadline = outer.deadline.min(own);
            outer.deadline
        } else {
            call.inherited.answer_by = outer.answer_by.min(own);
            outer.answer_by
        };
        Some(Ok(Ticket {
            since: Nanos(now.0 << FLAG_BITS | mode),
            word: replaced.0,
        }))
    }

    #[inline(always)]
    fn succeed(&self, ticket: Ticket, call: &mut CallContext) {
        let (identity, entry) = (&self.0.identity, Entry(ticket));
        entry.restore(call);
        self.learn(entry, call);
        self.0.counters.add(SUCCEEDED);
        identity.emit(Level::Routine, move || EventKind::Succeeded {
            duration: Some((identity.clock.now() - entry.since()).duration()),
        });
    }

    fn hear_answer(&self, ticket: &mut Ticket, call: &mut CallContext) {
        self.learn(Entry(*ticket), call);
        ticket.since.0 &= !ADAPTIVE;
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        let (identity, outcome, entry) = (&self.0.identity, &exit.outcome, Entry(ticket));
        let (deadline, now) = (call.deadline(), call.now(&identity.clock));
        let has_expired = self.has_set(ticket, call) && now >= deadline;
        entry.restore(call);
        let sent_at = call.sent_at(entry.since());
        if entry.is(ADAPTIVE)
            && call.attempts > 1
            && Evidence::of(outcome, call, sent_at) == Evidence::TimedOut
        {
            self.0.usual.note_retry_timed_out(now - sent_at);
        }
        if outcome.is_good() {
            self.succeed(ticket, call);
        } else if outcome.is_cancelled() {
            self.0.counters.add(CANCELLED);
        } else if has_expired && outcome.reason() == Some(Reason::TimedOut) {
            self.0.counters.add(TIMED_OUT);
            let limit = (deadline - entry.since()).duration();
            identity.emit(Level::Notable, || EventKind::TimedOut { limit });
        } else {
            self.0.counters.add(FAILED);
            identity.emit(Level::Notable, || {
                Described::outcome(outcome).in_event(|error| EventKind::Failed {
                    duration: Some((now - entry.since()).duration()),
                    error,
                })
            });
        }
        None
    }

    #[inline(always)]
    fn as_timeout(&self) -> Option<&dyn TimeoutRules> {
        Some(self)
    }
}

impl TimeoutRules for Timeout {
    fn has_set(&self, ticket: Ticket, call: &CallContext) -> bool {
        let own = match Entry(ticket).is(UNTIL_ANSWER) {
            true => call.inherited.answer_by,
            false => call.inherited.deadline,
        };
        own == call.deadline() && own < Nanos(ticket.word)
    }

    fn idle_timeout(&self, ticket: Ticket) -> Nanos {
        match Entry(ticket).is(UNTIL_ANSWER) {
            true => self.0.idle_timeout.load(Relaxed),
            false => Nanos::NEVER,
        }
    }

    #[inline]
    fn suspects_at(&self, ticket: Ticket, call: &CallContext) -> Nanos {
        // An offloaded job would run on, and hold up its own retry.
        let can_be_dropped = !call.options.is(Flag::Offloaded);
        if !Entry(ticket).is(ADAPTIVE) || call.attempts > 1 || !can_be_dropped {
            return Nanos::NEVER;
        }
        let sent_at = call.sent_at(Entry(ticket).since());
        sent_at + self.0.usual.limit(call.time_allowed(sent_at))
    }

    fn gives_up(&self, ticket: Ticket, call: &CallContext) -> bool {
        // A slow answer may have raised the limit since the timer was set.
        self.suspects_at(ticket, call) <= self.0.identity.clock.now() + Nanos::MILLISECOND
            && self.0.usual.gives_up(call.sent_at(Entry(ticket).since()))
    }
}

impl Timeout {
    #[inline(always)]
    fn learn(&self, entry: Entry, call: &mut CallContext) {
        if entry.is(ADAPTIVE) {
            let (sent_at, now) = (
                call.sent_at(entry.since()),
                call.now(&self.0.identity.clock),
            );
            self.0.usual.note_answer(sent_at, now, call.attempts > 1);
        }
    }
}
