//! A retry's one decision: whether to try again, and when. It is handed the time.

use std::sync::Arc;

use super::settings::Values;
use super::{RetrySettings, StopReason};
use crate::base::Nanos;
use crate::engine::{CallContext, Exit, Ticket};
use crate::model::{Ending, Outcome};
use crate::policies::{Backoff, RetryBudget, Step};
use crate::time::Clock;

/// Callers that were told the same time to come back are spread over this much more.
const HINT_JITTER: f64 = 0.1;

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

    fn next_wait(
        &self,
        progress: Progress,
        exit: &Exit<'_>,
        call: &mut CallContext,
        clock: &Clock,
    ) -> Result<Nanos, StopReason> {
        let settings = &self.settings;
        if settings
            .max_attempts
            .is_some_and(|max| progress.attempt >= max)
        {
            return Err(StopReason::MaxAttempts);
        }
        // A list of kinds that has chosen a timeout is the user's word that it may be retried.
        let is_unjudged = exit.outcome.assessment.is_unjudged && settings.retry_on.is_empty();
        if !call.may_start() || !call.options.may_wait || is_unjudged {
            return Err(StopReason::NotRepeatable);
        }
        if call.has_spent_retries && !settings.has_set_attempts {
            return Err(StopReason::AlreadyRetried);
        }
        let wait = self.choose_wait(progress, exit, clock)?;
        let now = call.now(clock);
        if call
            .deadline()
            .finite()
            .is_some_and(|deadline| now + wait >= deadline)
        {
            Err(StopReason::Deadline)
        } else if now + wait > progress.started.min(now) + settings.max_duration.into() {
            Err(StopReason::MaxDuration)
        } else if self
            .budget
            .as_ref()
            .is_some_and(|budget| !budget.try_withdraw(now))
        {
            Err(StopReason::BudgetSpent)
        } else {
            Ok(wait)
        }
    }

    fn choose_wait(
        &self,
        progress: Progress,
        exit: &Exit<'_>,
        clock: &Clock,
    ) -> Result<Nanos, StopReason> {
        let hint = exit.outcome.verdict().retry_after;
        if hint > self.settings.max_retry_after.into() {
            return Err(StopReason::RetryAfterTooLong);
        }
        if let Some(wait) = (exit.chosen_wait)(progress.attempt) {
            return Ok(hint.max(wait.into()));
        }
        let mut asked = Nanos::ZERO;
        if hint != Nanos::ZERO {
            asked = hint + hint.scale(HINT_JITTER * clock.random());
            if !exit.outcome.assessment.has_borrowed_hint {
                return Ok(asked);
            }
        }
        let step = Step {
            first: self.settings.wait().into(),
            number: progress.attempt,
            previous: Nanos(progress.previous_wait as u64),
        };
        let backoff = self
            .backoff()
            .wait(step, Some(&exit.outcome), || clock.random());
        Ok(backoff.max(asked))
    }
}

/// The start of a call that entered while the retry had no maximum duration.
/// Such a call is timed from its first failure, as new settings may leave it no other limit.
pub(super) const UNTIMED: Nanos = Nanos::NEVER;
