//! A breaker as a stage of a call.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use super::CircuitBreaker;
use super::settings::Values;
use super::shared::{ANSWERED, CallResult, End, FREE, PROBE, RECORDED, TIMED};
use crate::base::Nanos;
use crate::engine::{
    CallContext, Evidence, Exit, Flag, Halt, Pause, StageHooks, Ticket, when_free,
};
use crate::model::{Ending, Outcome, Rejection};
use crate::observe::{Described, EventKind, Identity, Level};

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
        let ticket = (self.0.admit(now, call.time_allowed(now))).map_err(Halt::Refused)?;
        if ticket.word & PROBE != 0 {
            call.options = call.options.with(Flag::Probe);
        }
        Ok(ticket)
    }

    /// A stream may go on for ever, so a probe cannot wait for its end. The ticket that it keeps
    /// is of no generation, and counts only in the totals.
    fn hear_answer(&self, ticket: &mut Ticket, call: &mut CallContext) {
        if ticket.word & PROBE != 0 {
            self.0
                .judge_early(self.result(*ticket, call, End::Succeeded, Evidence::Answered));
            ticket.word = ticket.word & (RECORDED | TIMED) | ANSWERED;
        } else if self.0.is_failing.load(Relaxed) {
            let result = self.result(*ticket, call, End::Succeeded, Evidence::Answered);
            self.0.with_machine(result.now, |machine| {
                machine.weigh(result.evidence, result.latency, 0)
            });
        }
    }

    #[inline(always)]
    fn succeed(&self, ticket: Ticket, call: &mut CallContext) {
        self.count_success(ticket, call);
    }

    fn admits_at(&self, now: Nanos) -> Nanos {
        self.0.with_machine(now, |machine| {
            machine
                .refuses_until()
                .max(when_free(machine.has_probe_left(), now))
        })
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
            self.count_success(ticket, call);
            return None;
        }
        let evidence = match Evidence::of(outcome, call, call.sent_at(ticket.since)) {
            Evidence::TimedOut if end == End::Failed => Evidence::TimedOut,
            _ if end == End::Failed => Evidence::Failed,
            abandoned @ Evidence::Abandoned { .. } => abandoned,
            _ => Evidence::None,
        };
        call.is_counted_by_breaker |= evidence != Evidence::None;
        // One dependency's outage is not that of all which this breaker guards, such as a server's routes.
        let is_anothers =
            call.has_nested_outage && self.0.settings.read(|it| it.outage_after.is_some());
        let evidence = if is_anothers {
            Evidence::None
        } else {
            evidence
        };
        let mut result = self.result(ticket, call, end, evidence);
        let duration = duration(result);
        self.0
            .record_latency(ticket, end, call, |call| call.now(&identity.clock));
        if outcome.attempts == 0
            || outcome.ending() == Ending::Unused
            || outcome.assessment.is_excused
        {
            result.ticket.word &= !TIMED;
        }
        self.0.finish(result, || match end {
            End::Failed => identity.emit(Level::Notable, || {
                Described::outcome(outcome).in_event(|error| EventKind::Failed { duration, error })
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
    fn count_success(&self, ticket: Ticket, call: &mut CallContext) {
        let (shared, clock) = (&*self.0, &self.0.identity.clock);
        shared.record_latency(
            ticket,
            End::Succeeded,
            call,
            #[inline(always)]
            |call| call.now(clock),
        );
        let is_counted = !shared.is_slow(
            ticket,
            #[inline(always)]
            || call.now(clock) - call.sent_at(ticket.since),
        ) && (shared.successes).try_count(
            ticket.word,
            #[inline(always)]
            || call.present(clock),
        );
        if !is_counted || shared.identity.emitter.wants(Level::Routine) {
            let (sent_at, now) = (call.sent_at(ticket.since), call.now(clock));
            self.succeed_under_lock(ticket, sent_at, now, is_counted);
        }
    }

    #[cold]
    fn succeed_under_lock(&self, ticket: Ticket, sent_at: Nanos, now: Nanos, is_counted: bool) {
        let result = CallResult::new(ticket, sent_at, now, End::Succeeded, Evidence::Answered);
        let duration = duration(result);
        let announce =
            || (self.identity()).emit(Level::Routine, || EventKind::Succeeded { duration });
        if is_counted {
            announce();
        } else if ticket.word & RECORDED != 0 {
            self.0.finish(result, announce);
        }
    }

    fn result(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        end: End,
        evidence: Evidence,
    ) -> CallResult {
        let (sent_at, now) = (call.sent_at(ticket.since), call.now(&self.0.identity.clock));
        CallResult::new(ticket, sent_at, now, end, evidence)
    }
}

impl CallResult {
    fn new(ticket: Ticket, sent_at: Nanos, now: Nanos, end: End, evidence: Evidence) -> Self {
        let evidence = match ticket.word & ANSWERED {
            0 => evidence,
            _ => Evidence::None,
        };
        Self {
            ticket,
            now,
            latency: now - sent_at,
            end,
            evidence,
        }
    }
}

fn duration(result: CallResult) -> Option<Duration> {
    (result.ticket.word & TIMED != 0).then(|| result.latency.duration())
}

impl Values {
    fn judge(&self, outcome: &Outcome<'_>) -> End {
        let verdict = outcome.verdict();
        let is_timeout = outcome.ending() == Ending::TimedOut && verdict.is_failure();
        if outcome.is_cancelled() {
            End::Cancelled
        } else if outcome.assessment.is_excused || outcome.is_any_of(&self.ignore) {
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
