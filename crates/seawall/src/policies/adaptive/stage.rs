//! An adaptive limit as a stage of a call.

use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use super::AdaptiveLimit;
use super::admission::{Decision, Withdrawn};
use super::search::Sample;
use super::shared::{GIVEN_BACK, STREAMS_BEGUN, STREAMS_ENDED, TAKEN};
use crate::base::Nanos;
use crate::engine::{CallContext, Evidence, Exit, Halt, Pause, StageHooks, Ticket, when_free};
use crate::model::{Ending, Reason, Rejection};
use crate::nesting::{Enclosing, Release};
use crate::observe::{EventKind, Identity, Level};

/// While there is no limit, it looks at one answer in this time.
const SAMPLE_GAP: Nanos = Nanos(250_000);

/// The word of an admitted call's ticket once its answer has begun. Before that, it is how long the
/// call waited.
const STREAMING: u64 = u64::MAX;

/// A ticket holds the time of admission or, in a pause, the waiter's arrival and place in the queue.
impl StageHooks for AdaptiveLimit {
    const WATCHES_NESTED_WORK: bool = true;

    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        if !self.0.is_free.load(Relaxed) {
            return None;
        }
        let now = call.now(&self.0.identity.clock);
        self.0.counters.add(TAKEN);
        Some(Ok(self.admit(now, now)))
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        let (shared, since) = (&*self.0, call.now(&self.0.identity.clock));
        let decision = shared.with_lock(since, |locked| {
            let decision = locked.admission.decide(call, shared.load(), since);
            match decision {
                Decision::Admit => shared.counters.add(TAKEN),
                Decision::Refuse => locked.rejected += 1,
                Decision::Wait { .. } => {}
            }
            decision
        });
        match decision {
            Decision::Admit => Ok(self.admit(since, since)),
            Decision::Refuse => Err(Halt::Refused(self.refuse())),
            Decision::Wait { place, patience } => Err(Halt::Paused(Pause {
                ticket: Ticket { since, word: place },
                until: since + patience,
            })),
        }
    }

    #[inline(always)]
    fn succeed(&self, ticket: Ticket, call: &mut CallContext) {
        self.release(ticket, call, Evidence::Answered);
        self.0.identity.emit(Level::Routine, || EventKind::Finished);
    }

    fn hear_answer(&self, ticket: &mut Ticket, call: &mut CallContext) {
        ticket.word = STREAMING;
        self.0.counters.add(STREAMS_BEGUN);
        self.learn(*ticket, call, Evidence::Answered);
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        let (sent_at, now) = (call.sent_at(ticket.since), call.now(&self.0.identity.clock));
        if ticket.word != STREAMING
            && Nanos(ticket.word) > now - sent_at
            && exit.outcome.is_cancelled()
        {
            // Its caller's patience was used up in our queue.
            let allowed = Nanos(ticket.word) + (now - sent_at);
            self.0.locked.lock().admission.shedding.begin(allowed, now);
        }
        let evidence = match Evidence::of(&exit.outcome, call, sent_at) {
            Evidence::Failed if call.has_nested_outage => Evidence::None,
            evidence => evidence,
        };
        self.release(ticket, call, evidence);
        if exit.outcome.ending() != Ending::Unused {
            self.0.identity.emit(Level::Routine, || EventKind::Finished);
        }
        None
    }

    fn hold_slot(&self, _: Ticket) -> Option<Release> {
        self.0.counters.add(TAKEN);
        self.0.locked.lock().not_admitted += 1;
        let this = self.clone();
        Some(Box::new(move || this.give_back()))
    }

    fn admits_at(&self, now: Nanos) -> Nanos {
        let metrics = self.metrics();
        when_free(metrics.running < metrics.limit.max(1), now)
    }

    fn kept_until(&self, _: Nanos) -> Nanos {
        Nanos::never_if(
            self.0.load().running > 0 || !self.0.locked.lock().admission.queue.is_empty(),
        )
    }

    fn poll_pause(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        let mut waker = Some(context.waker().clone());
        let granted = self
            .0
            .locked
            .lock()
            .admission
            .queue
            .poll(ticket.word, &mut waker);
        granted.map(|()| {
            let now = call.now(&self.0.identity.clock);
            Enclosing::current().note_delay(now - ticket.since, now);
            Ok(self.admit(ticket.since, now))
        })
    }

    fn end_pause(&self, ticket: Ticket, call: &mut CallContext) -> Result<Ticket, Rejection> {
        match self.withdraw(ticket, call, false) {
            Withdrawn::Unserved => Err(self.refuse()),
            _ => Ok(self.admit(ticket.since, call.now(&self.0.identity.clock))),
        }
    }

    fn abandon_pause(&self, ticket: Ticket, call: &mut CallContext) {
        if let Withdrawn::HadSlot = self.withdraw(ticket, call, true) {
            self.give_back();
        }
    }
}

impl AdaptiveLimit {
    #[inline(always)]
    fn admit(&self, arrived: Nanos, since: Nanos) -> Ticket {
        (self.0.identity).emit(Level::Routine, move || EventKind::Admitted {
            wait: (since - arrived).duration(),
        });
        Ticket {
            since,
            word: (since - arrived).0,
        }
    }

    fn refuse(&self) -> Rejection {
        self.0.identity.refuse(Reason::Overloaded, None)
    }

    fn withdraw(&self, ticket: Ticket, call: &mut CallContext, is_dropped: bool) -> Withdrawn {
        let now = call.now(&self.0.identity.clock);
        Enclosing::current().note_delay(now - ticket.since, now);
        let (withdrawn, _waiter) = self.0.with_lock(now, |locked| {
            let (withdrawn, waiter) = locked.admission.withdraw(ticket.word, is_dropped, now);
            match withdrawn {
                Withdrawn::HadSlot => locked.not_admitted += u64::from(is_dropped),
                Withdrawn::LetThrough => self.0.counters.add(TAKEN),
                Withdrawn::Unserved => locked.rejected += u64::from(!is_dropped),
            }
            (withdrawn, waiter)
        });
        withdrawn
    }

    #[inline(always)]
    fn release(&self, ticket: Ticket, call: &mut CallContext, evidence: Evidence) {
        if ticket.word == STREAMING {
            self.0.counters.add(STREAMS_ENDED);
            return self.give_back();
        }
        self.0.counters.add(GIVEN_BACK);
        self.learn(ticket, call, evidence);
    }

    #[inline(never)]
    fn give_back(&self) {
        self.0.counters.add(GIVEN_BACK);
        if !self.0.is_free.load(Relaxed) {
            self.0.with_lock(self.0.identity.clock.now(), |_| ());
        }
    }

    #[inline(always)]
    fn learn(&self, ticket: Ticket, call: &mut CallContext, evidence: Evidence) {
        let (shared, now) = (&*self.0, call.now(&self.0.identity.clock));
        if evidence != Evidence::Answered
            || !shared.is_free.load(Relaxed)
            || now >= shared.next_sample.load(Relaxed)
        {
            self.learn_under_lock(call.sent_at(ticket.since), now, call.nested_delay, evidence);
        }
    }

    #[cold]
    fn learn_under_lock(
        &self,
        sent_at: Nanos,
        now: Nanos,
        nested_delay: Nanos,
        evidence: Evidence,
    ) {
        let shared = &*self.0;
        let delay = shared.with_lock(now, |locked| {
            let (load, taken) = (shared.load(), shared.counters.get(TAKEN));
            let running = load.running.saturating_sub(load.streaming);
            let mut weight = 1;
            if evidence == Evidence::Answered {
                let settled = taken - u64::from(running);
                weight = settled
                    .saturating_sub(std::mem::replace(&mut locked.sampled, settled))
                    .max(1);
                if shared.is_free.load(Relaxed) {
                    shared.next_sample.store(now + SAMPLE_GAP, Relaxed);
                }
            } else {
                locked.sampled += 1;
            }
            let weight = weight.try_into().unwrap_or(u32::MAX);
            locked.admission.record(Sample {
                sent_at,
                now,
                evidence,
                nested_delay,
                weight,
                running,
            });
            locked.admission.search.delay_of(now - sent_at)
        });
        if delay > Nanos::ZERO {
            let enclosing = Enclosing::current();
            enclosing.note_delay(delay, now);
            if !enclosing.is_empty() {
                // The calls around the next one have to hear of its delay too.
                shared.next_sample.store(now, Relaxed);
            }
        }
    }
}
