//! An adaptive limit as a stage of a call.

use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use super::round::Sample;
use super::{ADMITTED, AdaptiveLimit, REJECTED};
use crate::base::Nanos;
use crate::engine::{CallContext, Exit, Halt, Pause, StageHooks, Ticket};
use crate::model::{Ending, Health, Reason, Rejection};
use crate::nesting::Release;
use crate::observe::{EventKind, Identity, Level};
use crate::policies::Joined;

/// A ticket holds the time of admission or, in a pause, the waiter's arrival and place in the queue.
impl StageHooks for AdaptiveLimit {
    const WATCHES_NESTED_WORK: bool = true;

    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        let (shared, now) = (&*self.0, call.now(&self.0.identity.clock));
        let kept =
            (shared.reserve).kept_from(call.options.priority, shared.limit.load(Relaxed), now);
        (shared.slots.try_take_leaving(kept)).then(|| Ok(self.admit(now, now)))
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        let (shared, clock) = (&*self.0, &self.0.identity.clock);
        shared.crowded_out.fetch_add(1, Relaxed);
        let patience = call.allowed_wait(clock, shared.max_wait.load(Relaxed));
        if patience == Nanos::ZERO {
            return Err(Halt::Refused(self.refuse()));
        }
        let (since, priority) = (call.now(clock), call.options.priority);
        let places = shared.search.lock().settings.max_waiting;
        let places = places - shared.reserve.kept_from(priority, places, since);
        match shared.slots.join_as(priority, places) {
            Joined::Granted => Ok(self.admit(since, since)),
            Joined::Full => Err(Halt::Refused(self.refuse())),
            Joined::Waiting(word) => Err(Halt::Paused(Pause {
                ticket: Ticket { since, word },
                until: since + patience,
            })),
        }
    }

    #[inline(always)]
    fn succeed(&self, ticket: Ticket, call: &mut CallContext) {
        self.learn(call.now(&self.0.identity.clock) - ticket.since, false);
        self.finish();
    }

    fn hold_slot(&self, _: Ticket) -> Option<Release> {
        self.0.slots.take_regardless();
        let this = self.clone();
        Some(Box::new(move || this.0.slots.give_back()))
    }

    fn kept_until(&self, _: Nanos) -> Nanos {
        Nanos::never_if(self.metrics().running > 0)
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        let health = exit.outcome.verdict().health;
        if health != Health::Neither {
            let latency = call.now(&self.0.identity.clock) - ticket.since;
            self.learn(latency, health == Health::Failure);
        }
        match exit.outcome.ending() {
            Ending::Unused => self.0.slots.give_back(),
            _ => self.finish(),
        }
        None
    }

    fn poll_pause(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        let granted = self.0.slots.poll(ticket.word, context.waker());
        granted.map(|()| Ok(self.admit(ticket.since, call.now(&self.0.identity.clock))))
    }

    fn end_pause(&self, ticket: Ticket, call: &mut CallContext) -> Result<Ticket, Rejection> {
        if self.0.slots.leave(ticket.word) {
            Ok(self.admit(ticket.since, call.now(&self.0.identity.clock)))
        } else {
            Err(self.refuse())
        }
    }

    fn abandon_pause(&self, ticket: Ticket, _: &mut CallContext) {
        if self.0.slots.leave(ticket.word) {
            self.0.slots.give_back();
        }
    }
}

impl AdaptiveLimit {
    fn admit(&self, arrived: Nanos, since: Nanos) -> Ticket {
        self.0.counters.add(ADMITTED);
        let wait = since - arrived;
        (self.0.identity).emit(Level::Routine, move || EventKind::Admitted {
            wait: wait.duration(),
        });
        Ticket { since, word: 0 }
    }

    fn refuse(&self) -> Rejection {
        self.0.counters.add(REJECTED);
        self.0.identity.refuse(Reason::Overloaded, None)
    }

    fn finish(&self) {
        self.0.slots.give_back();
        self.0.identity.emit(Level::Routine, || EventKind::Finished);
    }

    /// To be called while the call still holds its slot.
    fn learn(&self, latency: Nanos, is_failure: bool) {
        let shared = &*self.0;
        let mut search = shared.search.lock();
        if is_failure && !search.learns_from_failure(latency.0 as f64) {
            return;
        }
        search.record(Sample {
            latency,
            is_failure,
            running: shared.slots.in_use(shared.limit.load(Relaxed)),
            crowded_out: match shared.crowded_out.load(Relaxed) {
                0 => 0,
                _ => shared.crowded_out.swap(0, Relaxed),
            },
        });
        let after_unlock = self.follow(&search);
        drop(search);
        if let Some(announce) = after_unlock {
            announce();
        }
    }
}
