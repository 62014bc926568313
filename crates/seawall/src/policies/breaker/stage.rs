//! A breaker as a stage of a call.

use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use super::CircuitBreaker;
use super::settings::Values;
use super::shared::{End, FREE, RECORDED, TIMED};
use crate::base::Nanos;
use crate::engine::{CallContext, Exit, Halt, Pause, StageHooks, Ticket};
use crate::model::{Ending, Outcome, Rejection};
use crate::observe::{Described, EventKind, Identity, Level};
use crate::time::Clock;

impl StageHooks for CircuitBreaker {
    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        let (shared, clock) = (&*self.0, &self.0.identity.clock);
        let word = shared.admission();
        if word & FREE != 0 {
            let since = if word & TIMED == 0 {
                Nanos::ZERO
            } else {
                call.now(clock)
            };
            return Some(Ok(Ticket { since, word }));
        }
        let (now, until) = (call.now(clock), shared.refuses_until.load(Acquire));
        if now < until {
            Some(Err(shared.refuse(now, until)))
        } else {
            None
        }
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        let now = call.now(&self.0.identity.clock);
        self.0.admit(now).map_err(Halt::Refused)
    }

    #[inline(always)]
    fn succeed(&self, ticket: Ticket, call: &mut CallContext) {
        self.count_success(ticket, call, CallContext::now);
    }

    fn kept_until(&self, _: Nanos) -> Nanos {
        self.0.kept_until()
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        if ticket.word & RECORDED == 0 {
            return None;
        }
        let (identity, outcome) = (self.identity(), &exit.outcome);
        let end = self.0.settings.read(|settings| settings.judge(outcome));
        if end == End::Succeeded {
            self.count_success(ticket, call, |_, clock| clock.now());
            return None;
        }
        let now = call.now(&identity.clock);
        let duration = duration(ticket, now);
        self.0.record_latency(ticket, end, || now);
        // Time spent waiting for our own stages says nothing about the dependency.
        let was_started = outcome.attempts > 0 && outcome.ending() != Ending::Unused;
        let word = if was_started {
            ticket.word
        } else {
            ticket.word & !TIMED
        };
        self.0
            .finish(Ticket { word, ..ticket }, now, end, || match end {
                End::Failed => identity.emit(Level::Notable, || {
                    Described::outcome(outcome)
                        .in_event(|error| EventKind::Failed { duration, error })
                }),
                End::Ignored => identity.emit(Level::Notable, || {
                    Described::outcome(outcome).in_event(|error| EventKind::Ignored {
                        duration,
                        attempt: outcome.attempts.max(1),
                        error,
                    })
                }),
                End::Succeeded | End::Cancelled => {}
            });
        None
    }
}

impl CircuitBreaker {
    #[inline(always)]
    fn count_success(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        present: impl FnOnce(&mut CallContext, &Clock) -> Nanos,
    ) {
        let (shared, clock) = (&*self.0, &self.0.identity.clock);
        shared.record_latency(ticket, End::Succeeded, || call.now(clock));
        let is_counted = !shared.is_slow(ticket, || call.now(clock))
            && shared
                .successes
                .try_count(ticket.word, || present(call, clock));
        if !is_counted || shared.identity.emitter.wants(Level::Routine) {
            self.succeed_under_lock(ticket, call.now(clock), is_counted);
        }
    }

    #[cold]
    fn succeed_under_lock(&self, ticket: Ticket, now: Nanos, is_counted: bool) {
        let duration = duration(ticket, now);
        let announce =
            || (self.identity()).emit(Level::Routine, || EventKind::Succeeded { duration });
        if is_counted {
            announce();
        } else if ticket.word & RECORDED != 0 {
            self.0.finish(ticket, now, End::Succeeded, announce);
        }
    }
}

fn duration(ticket: Ticket, now: Nanos) -> Option<Duration> {
    (ticket.word & TIMED != 0).then(|| (now - ticket.since).duration())
}

impl Values {
    fn judge(&self, outcome: &Outcome<'_>) -> End {
        let verdict = outcome.verdict();
        let is_timeout = outcome.ending() == Ending::TimedOut && verdict.is_failure();
        if outcome.is_cancelled() {
            End::Cancelled
        } else if outcome.is_any_of(&self.ignore) {
            End::Ignored
        } else if is_timeout
            || outcome.is_selected(&self.record_on, verdict.is_failure(), verdict.health_yields)
        {
            End::Failed
        } else if verdict.is_success() || verdict.is_failure() {
            End::Succeeded
        } else {
            End::Ignored
        }
    }
}
