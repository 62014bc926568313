//! A retry's one decision: whether to try again, and when. It is handed the time.

use std::sync::Arc;

use super::settings::Values;
use super::{RetrySettings, StopReason};
use crate::base::Nanos;
use crate::engine::{CallContext, Exit, Ticket};
use crate::model::{Ending, Outcome, Reason, View};
use crate::policies::{Backoff, RetryBudget, Step};
use crate::time::Clock;

/// Callers that were told the same time to come back are spread over this much more.
const HINT_JITTER: f64 = 0.1;
/// Of writers that collide, one wins each round. So a call may need many attempts although all is well.
const MOST_CONFLICTS: u32 = 100;
const FIRST_CONFLICT_WAIT: Nanos = Nanos(2 * Nanos::MILLISECOND.0);
/// A refusal takes no time, so with a backoff of zero a retry would spin.
const SHORTEST_REFUSAL_WAIT: Nanos = Nanos(10 * Nanos::MILLISECOND.0);

#[derive(Debug)]
pub(super) struct Plan {
    pub settings: Arc<Values>,
    pub budget: Option<RetryBudget>,
}

/// How far one call has got, as it is kept in its ticket.
#[derive(Clone, Copy, Debug)]
pub(super) struct Progress {
    pub started: Nanos,
    pub attempt: u32,
    /// Only decorrelated jitter reads it, so seven digits are plenty.
    previous_wait: f32,
}

impl Progress {
    #[inline]
    pub fn first(started: Nanos) -> Self {
        Self {
            started,
            attempt: 1,
            previous_wait: 0.0,
        }
    }

    pub fn after(self, now: Nanos, wait: Nanos) -> Self {
        Self {
            started: self.started.min(now),
            attempt: self.attempt.saturating_add(1),
            previous_wait: wait.0 as f32,
        }
    }
}

impl From<Ticket> for Progress {
    #[inline]
    fn from(ticket: Ticket) -> Self {
        Self {
            started: ticket.since,
            attempt: ticket.word as u32,
            previous_wait: f32::from_bits((ticket.word >> 32) as u32),
        }
    }
}

impl From<Progress> for Ticket {
    #[inline]
    fn from(progress: Progress) -> Self {
        Self {
            since: progress.started,
            word: u64::from(progress.previous_wait.to_bits()) << 32 | u64::from(progress.attempt),
        }
    }
}

#[derive(Debug)]
pub(super) enum Decision {
    /// The outcome is not one to retry.
    PassOn,
    RetryAfter(Nanos),
    GiveUp(StopReason),
}

impl Plan {
    pub fn new(settings: RetrySettings, budget: Option<RetryBudget>) -> Self {
        Self {
            settings: settings.0,
            budget,
        }
    }

    fn backoff(&self) -> Backoff {
        RetrySettings(Arc::clone(&self.settings)).get_backoff()
    }

    /// Whether a call can enter without reading the clock or counting towards a budget.
    pub fn is_plain(&self) -> bool {
        self.budget.is_none() && self.settings.max_duration.is_none()
    }

    /// Forgets the failures before an attempt that had a healthy run.
    pub fn reset_if_healthy(
        &self,
        progress: Progress,
        outcome: &Outcome<'_>,
        call: &mut CallContext,
        clock: &Clock,
    ) -> Progress {
        let (Some(healthy), Ending::Returned | Ending::Failed) =
            (self.settings.reset_after(), outcome.ending())
        else {
            return progress;
        };
        let (began, now) = (call.sent_at(progress.started), call.now(clock));
        if now - began < healthy.into() {
            return progress;
        }
        call.conflicts = 0;
        Progress::first(now)
    }

    pub fn decide(
        &self,
        progress: Progress,
        exit: &Exit<'_>,
        call: &mut CallContext,
        clock: &Clock,
    ) -> Decision {
        let outcome = &exit.outcome;
        let is_out_of_time =
            outcome.reason().is_some_and(|reason| reason.is_timeout()) && call.is_late(clock);
        // A blocking operation outlives its timeout, and its own error may be one to pass on.
        let is_late_error = outcome.ending() == Ending::TimedOut && !outcome.is_rejection();
        if !is_out_of_time && self.waits_out(progress, outcome) {
            match self.next_wait(progress, exit, call, clock) {
                Ok(wait) => return Decision::RetryAfter(wait),
                // The refusal says more than the reason for not waiting.
                Err(_) if outcome.is_refusal() => {}
                Err(reason) => return Decision::GiveUp(reason),
            }
        }
        let next_wait = match outcome.ending() {
            _ if is_late_error && !self.wants_retry(outcome) => return Decision::PassOn,
            _ if is_out_of_time => Err(StopReason::Deadline),
            _ if self.wants_retry(outcome) => self.next_wait(progress, exit, call, clock),
            Ending::Refused(reason) if progress.attempt > 1 => Err(StopReason::Refused(reason)),
            _ => return Decision::PassOn,
        };
        next_wait.map_or_else(Decision::GiveUp, Decision::RetryAfter)
    }

    /// Whether `decide` would retry a first attempt soon, without drawing on the budget to find out.
    pub fn would_retry(
        &self,
        call: &CallContext,
        outcome: &Outcome<'_>,
        started: Nanos,
        now: Nanos,
    ) -> bool {
        let settings = &self.settings;
        let step = Step {
            first: settings.wait().into(),
            number: 1,
            previous: Nanos::ZERO,
        };
        let wait = self.backoff().longest(step);
        self.wants_retry(outcome)
            && settings.max_attempts != Some(1)
            && call.may_start()
            && call.options.may_wait
            && wait * 4 <= call.time_allowed(now)
            && now + wait <= started.min(now) + settings.max_duration.into()
            && self
                .budget
                .as_ref()
                .is_none_or(|budget| budget.can_spare_one(now))
    }

    fn wants_retry(&self, outcome: &Outcome<'_>) -> bool {
        let (verdict, only) = (outcome.verdict(), &self.settings.retry_on);
        outcome.is_selected(only, verdict.is_retryable(), verdict.retry_yields)
            && !outcome.is_any_of(&self.settings.ignore)
    }

    /// Whether it is a refusal that nothing has asked it to retry, and that must not end it all the same.
    fn waits_out(&self, progress: Progress, outcome: &Outcome<'_>) -> bool {
        let settings = &self.settings;
        if settings.max_attempts.is_some()
            || outcome.assessment.is_classified
            || outcome.is_cancelled()
        {
            return false;
        }
        let Some(reason) = outcome
            .fault
            .and_then(View::reason)
            .filter(|it| it.is_temporary())
        else {
            return false;
        };
        // A limit that turns new calls away is there to shed them.
        let may_be_first = settings.retry_on.is_empty()
            && (reason == Reason::BreakerOpen || !outcome.is_refusal());
        (progress.attempt > 1 || may_be_first)
            && !self.wants_retry(outcome)
            && !outcome.is_any_of(&settings.ignore)
    }

    fn next_wait(
        &self,
        progress: Progress,
        exit: &Exit<'_>,
        call: &mut CallContext,
        clock: &Clock,
    ) -> Result<Nanos, StopReason> {
        let settings = &self.settings;
        let is_conflict = exit.outcome.verdict().is_conflict;
        let failures = progress
            .attempt
            .saturating_sub(call.conflicts.into())
            .max(1);
        let (made, allowed) = match is_conflict {
            _ if settings.has_set_attempts => (progress.attempt, settings.max_attempts),
            true => (call.conflicts.into(), Some(MOST_CONFLICTS)),
            false => (failures, settings.max_attempts),
        };
        if allowed.is_some_and(|allowed| made >= allowed) {
            return Err(StopReason::MaxAttempts);
        }
        if call.is_stopped() {
            return Err(StopReason::Refused(Reason::Stopped));
        }
        // A list of kinds that has chosen a timeout is the user's word that it may be retried.
        let is_unjudged = exit.outcome.assessment.is_unjudged && settings.retry_on.is_empty();
        if !call.may_start() || !call.options.may_wait || is_unjudged {
            return Err(StopReason::NotRepeatable);
        }
        if call.has_spent_retries && !settings.has_set_attempts {
            return Err(StopReason::AlreadyRetried);
        }
        let is_waiting_out = exit.outcome.is_refusal() && !self.wants_retry(&exit.outcome);
        let step = Step {
            first: settings.wait().into(),
            number: if is_conflict {
                call.conflicts.into()
            } else {
                failures
            },
            previous: Nanos(progress.previous_wait as u64),
        };
        let wait = match is_waiting_out {
            true => self.wait_for_admission(step, &exit.outcome, clock),
            false => self.choose_wait(progress.attempt, step, exit, clock)?,
        };
        // Neither of these adds to the load of a dependency that is failing.
        let budget = self
            .budget
            .as_ref()
            .filter(|_| !is_conflict && !is_waiting_out);
        let now = call.now(clock);
        if call
            .deadline()
            .finite()
            .is_some_and(|deadline| now + wait >= deadline)
        {
            Err(StopReason::Deadline)
        } else if now + wait > progress.started.min(now) + settings.max_duration.into() {
            Err(StopReason::MaxDuration)
        } else if budget.is_some_and(|budget| !budget.try_withdraw(now)) {
            Err(StopReason::BudgetSpent)
        } else {
            Ok(wait)
        }
    }

    /// A long wait is taken in parts, in case the refusal ends early.
    fn wait_for_admission(&self, step: Step, outcome: &Outcome<'_>, clock: &Clock) -> Nanos {
        match outcome.verdict().retry_after {
            Nanos::ZERO => (self.backoff().wait(step, Some(outcome), || clock.random()))
                .max(SHORTEST_REFUSAL_WAIT),
            known => known.min(SHORTEST_REFUSAL_WAIT.max(self.settings.max_retry_after.into())),
        }
    }

    fn choose_wait(
        &self,
        attempt: u32,
        step: Step,
        exit: &Exit<'_>,
        clock: &Clock,
    ) -> Result<Nanos, StopReason> {
        let hint = exit.outcome.verdict().retry_after;
        if hint > self.settings.max_retry_after.into() {
            return Err(StopReason::RetryAfterTooLong);
        }
        if let Some(wait) = (exit.chosen_wait)(attempt) {
            return Ok(hint.max(wait.into()));
        }
        let mut asked = Nanos::ZERO;
        if hint != Nanos::ZERO {
            asked = hint + hint.scale(HINT_JITTER * clock.random());
            if !exit.outcome.assessment.has_borrowed_hint {
                return Ok(asked);
            }
        }
        if exit.outcome.verdict().is_conflict {
            let longest =
                (FIRST_CONFLICT_WAIT * (1 << (step.number.clamp(1, 32) - 1))).min(step.first);
            return Ok(longest.scale(clock.random()).max(asked));
        }
        let backoff = self
            .backoff()
            .wait(step, Some(&exit.outcome), || clock.random());
        Ok(backoff.max(asked))
    }
}

/// The start of a call that entered while the retry had no maximum duration.
/// Such a call is timed from its first failure, as new settings may leave it no other limit.
pub(super) const UNTIMED: Nanos = Nanos::NEVER;
