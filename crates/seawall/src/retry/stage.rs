//! A retry as a stage of a call.

use std::sync::atomic::Ordering::Relaxed;

use super::plan::{Decision, Plan, Progress, UNTIMED};
use super::{Count, Retry, StopReason};
use crate::call::{Checkpoint, Ending, Exit, GaveUp, Halt, Pause, Ticket, Walk};
use crate::clock::Nanos;
use crate::error::Reason;
use crate::event::{EventKind, Level};
use crate::identity::Identity;

impl Checkpoint for Retry {
    #[inline]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline]
    fn enter(&self, walk: &mut Walk) -> Result<Ticket, Halt> {
        let started = if self.0.is_plain.load(Relaxed) {
            UNTIMED
        } else {
            self.start(walk)
        };
        self.0.identity.emit(Level::Routine, || EventKind::Started);
        Ok(Progress::first(started).into())
    }

    #[inline]
    fn succeed(&self, ticket: Ticket, _: &mut Walk) {
        let attempts = Progress::from(ticket).attempt;
        let completed = move || EventKind::Completed { attempts };
        if attempts == 1 {
            self.count(Count::SucceededWithoutRetry);
            self.0.identity.emit(Level::Routine, completed);
        } else {
            self.count(Count::SucceededWithRetry);
            self.0.identity.emit(Level::Notable, completed);
        }
    }

    fn leave(&self, ticket: Ticket, walk: &mut Walk, exit: &mut Exit<'_>) -> Option<Pause> {
        let (identity, progress) = (&self.0.identity, Progress::from(ticket));
        let (outcome, attempt) = (exit.outcome, progress.attempt);
        if let Ending::Dropped | Ending::Unused = outcome.ending() {
            self.abandon_pause(ticket, walk);
            return None;
        }
        let version = self.0.plan.version();
        let plan = self.0.plan.at(&version);
        match plan.decide(progress, exit, walk, &identity.clock) {
            Decision::PassOn if outcome.is_good() => self.succeed(ticket, walk),
            Decision::PassOn => {
                self.count(Count::FailedWithoutRetry);
                identity.emit(Level::Notable, || EventKind::Ignored {
                    duration: None,
                    attempt,
                    error: outcome.to_string(),
                });
            }
            Decision::GiveUp(reason) => self.give_up(plan, attempt, reason, exit),
            Decision::RetryAfter(wait) => {
                let until = walk.now(&identity.clock) + wait;
                self.count(Count::Retries);
                identity.emit(Level::Notable, || EventKind::Retrying {
                    attempt,
                    wait: wait.duration(),
                    error: outcome.to_string(),
                });
                let ticket = progress.after(wait).into();
                return Some(Pause { ticket, until });
            }
        }
        None
    }

    fn abandon_pause(&self, ticket: Ticket, _: &mut Walk) {
        let attempt = Progress::from(ticket).attempt;
        self.count(Count::Cancelled);
        (self.0.identity).emit(Level::Notable, || EventKind::Cancelled { attempt });
    }
}

impl Retry {
    fn start(&self, walk: &mut Walk) -> Nanos {
        self.0.plan.read(|plan| {
            if let Some(budget) = &plan.budget {
                budget.deposit(walk);
            }
        });
        walk.now(&self.0.identity.clock)
    }

    fn give_up(&self, plan: &Plan, attempts: u32, reason: StopReason, exit: &mut Exit<'_>) {
        let identity = &self.0.identity;
        let is_refusal = matches!(exit.outcome.ending(), Ending::Refused(_));
        let earlier = exit
            .earlier
            .filter(|_| is_refusal || reason == StopReason::Deadline);
        let reported = earlier
            .filter(|_| exit.outcome.is_rejection())
            .unwrap_or(exit.outcome);
        if is_refusal && reason != StopReason::Deadline {
            // The stages outside judge the dependency, and the refusal says nothing about that.
            exit.outcome = reported;
        }
        let fails_value = plan.settings.fail_on_unwanted_value;
        exit.gave_up = Some(GaveUp {
            retry: identity.name.clone(),
            reason,
            instead_of_value: fails_value.then(|| identity.rejection(Reason::UnwantedValue, None)),
            returns_earlier: earlier.is_some(),
        });
        self.count(if attempts > 1 || reason == StopReason::MaxAttempts {
            Count::FailedWithRetry
        } else {
            Count::FailedWithoutRetry
        });
        identity.emit(Level::Notable, || EventKind::GaveUp {
            attempts: attempts - u32::from(is_refusal && attempts > 1),
            reason,
            error: reported.to_string(),
        });
    }

    #[inline]
    fn count(&self, count: Count) {
        self.0.counters.add(count as usize);
    }
}
