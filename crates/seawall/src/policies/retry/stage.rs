//! A retry as a stage of a call.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use super::plan::{Decision, Plan, Progress, UNTIMED};
use super::{Count, Retry, StopReason};
use crate::base::Nanos;
use crate::engine::{CallContext, Exit, GaveUp, Pause, Replacement, StageHooks, Ticket};
use crate::model::{Ending, Outcome, Reason, Rejection};
use crate::nesting::BudgetMarks;
use crate::observe::{Described, EventKind, Identity, Level};

impl StageHooks for Retry {
    const WATCHES_NESTED_WORK: bool = true;

    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        let mut started = UNTIMED;
        if !self.0.is_plain.load(Relaxed) {
            started = call.now(&self.0.identity.clock);
            call.inherited.budgets = self.deposit(started, call.inherited.budgets);
        }
        self.0.identity.emit(Level::Routine, || EventKind::Started);
        Some(Ok(Progress::first(started).into()))
    }

    #[inline(always)]
    fn succeed(&self, ticket: Ticket, _: &mut CallContext) {
        let attempts = Progress::from(ticket).attempt;
        if attempts > 1 {
            return self.succeed_after_retries(attempts);
        }
        self.count(Count::SucceededWithoutRetry);
        (self.0.identity).emit(Level::Routine, || EventKind::Completed { attempts: 1 });
    }

    fn kept_until(&self, now: Nanos) -> Nanos {
        self.0.plan.read(|plan| {
            let budget = plan.settings.budget.as_ref().zip(plan.budget.as_ref());
            budget.map_or(Nanos::ZERO, |(source, budget)| {
                source.kept_until(budget, now)
            })
        })
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        let (identity, outcome) = (&self.0.identity, exit.outcome);
        if let Ending::Dropped | Ending::Unused = outcome.ending() {
            self.abandon_pause(ticket, call);
            return None;
        }
        let version = self.0.plan.version();
        let plan = self.0.plan.at(&version);
        let progress = plan.reset_if_healthy(ticket.into(), &outcome, call, &identity.clock);
        let attempt = progress.attempt;
        let unwinding = CancelOnPanic(self, attempt);
        let decision = plan.decide(progress, exit, call, &identity.clock);
        mem::forget(unwinding);
        match decision {
            Decision::PassOn if outcome.is_good() => self.succeed(ticket, call),
            Decision::PassOn => {
                self.count(Count::FailedWithoutRetry);
                identity.emit(Level::Notable, || {
                    Described::outcome(&outcome).in_event(|error| EventKind::Ignored {
                        duration: None,
                        attempt,
                        error,
                    })
                });
            }
            Decision::GiveUp(reason) => self.give_up(plan, attempt, reason, exit),
            Decision::RetryAfter(wait) => {
                let now = call.now(&identity.clock);
                self.count(Count::Retries);
                identity.report(|| {
                    Described::outcome(&outcome).in_event(|error| EventKind::Retrying {
                        attempt,
                        wait: wait.duration(),
                        error,
                    })
                });
                let (ticket, until) = (progress.after(now, wait).into(), now + wait);
                return Some(Pause { ticket, until });
            }
        }
        None
    }

    fn would_retry(&self, ticket: Ticket, call: &mut CallContext, outcome: &Outcome<'_>) -> bool {
        let (started, now) = (
            Progress::from(ticket).started,
            call.now(&self.0.identity.clock),
        );
        (self.0.plan).read(|plan| plan.would_retry(call, outcome, started, now))
    }

    fn abandon_pause(&self, ticket: Ticket, _: &mut CallContext) {
        self.cancel(Progress::from(ticket).attempt);
    }
}

/// The user's choice of wait may panic, and by then the call has handed in its ticket.
struct CancelOnPanic<'a>(&'a Retry, u32);

impl Drop for CancelOnPanic<'_> {
    fn drop(&mut self) {
        self.0.cancel(self.1);
    }
}

impl Retry {
    fn cancel(&self, attempt: u32) {
        self.count(Count::Cancelled);
        (self.0.identity).emit(Level::Notable, || EventKind::Cancelled { attempt });
    }

    /// Takes and returns the budgets that have counted the call.
    fn deposit(&self, now: Nanos, counted_by: BudgetMarks) -> BudgetMarks {
        self.0.plan.read(|plan| match &plan.budget {
            Some(budget) => budget.deposit(now, counted_by),
            None => counted_by,
        })
    }

    #[cold]
    fn succeed_after_retries(&self, attempts: u32) {
        self.count(Count::SucceededWithRetry);
        (self.0.identity).emit(Level::Notable, || EventKind::Completed { attempts });
    }

    fn give_up(&self, plan: &Plan, attempts: u32, reason: StopReason, exit: &mut Exit<'_>) {
        let identity = &self.0.identity;
        let is_refusal = exit.outcome.is_refusal();
        let is_cut_short = reason == StopReason::Deadline && exit.outcome.reason().is_some();
        let earlier = (exit.earlier)
            .filter(|earlier| is_cut_short || (is_refusal && !earlier.is_refusal()))
            .filter(|_| exit.outcome.is_rejection());
        let fails_value = plan.settings.fail_on_unwanted_value && exit.outcome.fault.is_none();
        let unwanted = || Replacement::Rejection(identity.rejection(Reason::UnwantedValue, None));
        exit.gave_up = Some(GaveUp {
            retry: identity.name.clone(),
            reason,
            replacement: (earlier.map(|_| Replacement::EarlierFailure))
                .or(fails_value.then(unwanted)),
        });
        let reported = earlier.unwrap_or(exit.outcome);
        if is_refusal && reason != StopReason::Deadline {
            // The stages outside judge the dependency, and the refusal says nothing about that.
            exit.outcome = reported;
        }
        self.count(if attempts > 1 || reason == StopReason::MaxAttempts {
            Count::FailedWithRetry
        } else {
            Count::FailedWithoutRetry
        });
        identity.report(|| {
            Described::outcome(&reported).in_event(|error| EventKind::GaveUp {
                attempts: attempts - u32::from(is_refusal && attempts > 1),
                reason,
                error,
            })
        });
    }

    #[inline(always)]
    fn count(&self, count: Count) {
        self.0.counters.add(count as usize);
    }
}
