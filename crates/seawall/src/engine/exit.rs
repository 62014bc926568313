//! An outcome on its way out through the stages.

use std::fmt;
use std::time::Duration;

use crate::model::{Name, Outcome, Rejection, StopReason};

/// A retry's account of why the call ends here.
#[derive(Clone, Debug)]
pub struct GaveUp {
    pub retry: Name,
    pub reason: StopReason,
    /// What to return in place of an unwanted value.
    pub instead_of_value: Option<Rejection>,
    /// The caller gets the failure from before the backoff, which says more than this one.
    pub returns_earlier: bool,
}

impl GaveUp {
    pub fn recorded_in<E>(error: &crate::Error<E>) -> Option<Self> {
        Some(Self {
            retry: error.reporter.as_ref()?.1.clone(),
            reason: error.stop_reason?,
            instead_of_value: None,
            returns_earlier: false,
        })
    }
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
}

impl fmt::Debug for Exit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outcome.fmt(f)
    }
}
