//! An outcome on its way out through the stages.

use std::fmt;
use std::time::Duration;

use crate::model::{CallResultKind, Ending, Name, Outcome, Rejection, StopReason, View};

/// A retry's account of why the call ends here.
#[derive(Clone, Debug)]
pub struct GaveUp {
    pub retry: Name,
    pub reason: StopReason,
    pub replacement: Option<Replacement>,
}

/// What the caller gets in place of the last attempt's result.
#[derive(Clone, Debug)]
pub enum Replacement {
    /// The failure from before the backoff, which says more than the rejection that followed.
    EarlierFailure,
    /// The value was unwanted, and the retry is set to fail in that case.
    Rejection(Rejection),
}

/// An outcome on its way out through the stages.
pub struct Exit<'a> {
    pub outcome: Outcome<'a>,
    /// The failure that the last backoff followed.
    pub earlier: Option<Outcome<'a>>,
    /// The call's own choice of wait after an attempt, by its number.
    pub chosen_wait: &'a dyn Fn(u32) -> Option<Duration>,
    pub gave_up: Option<GaveUp>,
}

impl<'a> Exit<'a> {
    pub fn new(outcome: Outcome<'a>) -> Self {
        Self {
            outcome,
            earlier: None,
            chosen_wait: &|_| None,
            gave_up: None,
        }
    }

    /// Whether a retry by a call around this one would only multiply those that have been made.
    pub(super) fn spends_retries(&self) -> bool {
        let has_retried =
            |why: &GaveUp| self.outcome.attempts > 1 || why.reason == StopReason::BudgetSpent;
        self.outcome.verdict().is_already_retried || self.gave_up.as_ref().is_some_and(has_retried)
    }

    /// How the call is counted, and its outcome with the error that the caller will get.
    pub(super) fn summary(&self) -> (CallResultKind, Outcome<'_>) {
        let replacement = self.gave_up.as_ref().and_then(|it| it.replacement.as_ref());
        let fault = match replacement {
            Some(Replacement::Rejection(rejection)) => Some(View::Error(rejection)),
            Some(Replacement::EarlierFailure) => self.earlier.and_then(|it| it.fault),
            None => self.outcome.fault,
        };
        let outcome = Outcome {
            fault,
            ..self.outcome
        };
        let kind = match outcome.ending() {
            Ending::Dropped | Ending::Unused => CallResultKind::Cancelled,
            _ if outcome.is_good() && outcome.fault.is_none() && !outcome.says_unavailable() => {
                CallResultKind::Succeeded
            }
            _ if outcome.attempts == 0 => CallResultKind::Rejected,
            _ => CallResultKind::Failed,
        };
        (kind, outcome)
    }
}

impl fmt::Debug for Exit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outcome.fmt(f)
    }
}
