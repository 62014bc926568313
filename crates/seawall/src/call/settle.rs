//! Turns the end of an attempt into another attempt, or into what the caller gets.

use std::time::Duration;

use super::course::Course;
use super::outcome::{Assessment, GaveUp};
use super::{Attempt, Ending, Exit, Guard, Outcome, Tally};
use crate::error::{Cause, Error, Reason, Rejection, View, Viewer};
use crate::identity::PolicyKind;
use crate::verdict::Verdict;

/// Stands for a classifier or a choice of waits that the call does not have.
#[derive(Debug)]
pub struct Unset;

pub trait Classifier<T, E> {
    fn classify(&mut self, result: &Result<T, E>) -> Option<Verdict>;
}

impl<T, E> Classifier<T, E> for Unset {
    #[inline]
    fn classify(&mut self, _: &Result<T, E>) -> Option<Verdict> {
        None
    }
}

impl<T, E, F: FnMut(&Result<T, E>) -> Option<Verdict>> Classifier<T, E> for F {
    #[inline]
    fn classify(&mut self, result: &Result<T, E>) -> Option<Verdict> {
        self(result)
    }
}

pub trait Waits<T, E> {
    fn after(&self, attempt: u32, result: &Result<T, E>) -> Option<Duration>;
}

impl<T, E> Waits<T, E> for Unset {
    fn after(&self, _: u32, _: &Result<T, E>) -> Option<Duration> {
        None
    }
}

impl<T, E, F: Fn(u32, &Result<T, E>) -> Duration> Waits<T, E> for F {
    fn after(&self, attempt: u32, result: &Result<T, E>) -> Option<Duration> {
        Some(self(attempt, result))
    }
}

/// The caller's part of a call.
pub struct Job<O, C, W, E> {
    pub operation: O,
    pub classifier: C,
    pub waits: W,
    pub viewer: Viewer<E>,
}

/// An attempt that did not end in a plain success.
pub enum Setback<T, E> {
    Returned(Result<T, E>, Option<Verdict>),
    Refused(Rejection),
    OutOfTime,
}

/// The failure that the last backoff followed. An unwanted value is never kept, because it may
/// hold a connection.
pub struct Kept<E> {
    cause: Cause<E>,
    assessment: Assessment,
}

enum Product<T, E> {
    Result(Result<T, E>),
    Rejection(Rejection),
}

impl<T, E> Product<T, E> {
    fn fault(&self, viewer: Viewer<E>) -> Option<View<'_>> {
        match self {
            Self::Result(result) => result.as_ref().err().map(viewer),
            Self::Rejection(rejection) => Some(View::Error(rejection)),
        }
    }

    fn into_result(self) -> Result<T, Cause<E>> {
        match self {
            Self::Result(result) => result.map_err(Cause::Failed),
            Self::Rejection(rejection) => Err(Cause::Rejected(rejection)),
        }
    }
}

impl<O, C, W, E> Job<O, C, W, E> {
    #[inline]
    pub fn start<G: Guard, R>(&mut self, course: &mut Course<&G>) -> R
    where
        O: FnMut(Attempt) -> R,
    {
        course.start_attempt();
        let attempt = Attempt::new(&course.walk, course.clock());
        course.scope(|| (self.operation)(attempt))
    }

    #[inline]
    pub fn judge<T>(&mut self, result: Result<T, E>) -> Result<T, Setback<T, E>>
    where
        C: Classifier<T, E>,
    {
        let verdict = self.classifier.classify(&result);
        match result {
            Ok(value) if verdict.is_none_or(|verdict| verdict.is_plain_success()) => Ok(value),
            result => Err(Setback::Returned(result, verdict)),
        }
    }

    /// Ends a call that was refused before it entered any stage. Under overload, most calls do.
    #[inline]
    pub fn turn_away<G: Guard>(&self, course: &mut Course<&G>, rejection: Rejection) -> Error<E> {
        course.finish(Tally::Rejected);
        Error::lone(rejection, 0, self.viewer)
    }

    /// Walks outwards. Returns `None` if there is to be another attempt.
    #[cold]
    pub fn settle<G: Guard, T>(
        &self,
        course: &mut Course<&G>,
        kept: &mut Option<Kept<E>>,
        setback: Setback<T, E>,
    ) -> Option<Result<T, Error<E>>>
    where
        W: Waits<T, E>,
    {
        let (product, assessment) = self.assess(course, setback);
        let attempts = course.walk.attempts;
        let mut exit = Exit {
            outcome: Outcome {
                assessment,
                fault: product.fault(self.viewer),
                attempts,
            },
            earlier: kept.as_ref().map(|kept| Outcome {
                assessment: kept.assessment,
                fault: Some(kept.cause.view(self.viewer)),
                attempts,
            }),
            chosen_wait: &|attempt| match &product {
                Product::Result(result) => self.waits.after(attempt, result),
                Product::Rejection(_) => None,
            },
            gave_up: None,
        };
        if course.leave(&mut exit) {
            let (is_good, gave_up) = (exit.outcome.is_good(), exit.gave_up);
            let result = self.conclude(course, product, kept.take(), gave_up);
            course.finish(match &result {
                Ok(_) if is_good => Tally::Succeeded,
                Err(error) if error.attempts == 0 => Tally::Rejected,
                _ => Tally::Failed,
            });
            return Some(result);
        }
        if kept.is_none() || !matches!(assessment.ending, Ending::Refused(_)) {
            let cause = product.into_result().err();
            *kept = cause.map(|cause| Kept { cause, assessment });
        }
        None
    }

    fn assess<G: Guard, T>(
        &self,
        course: &mut Course<&G>,
        setback: Setback<T, E>,
    ) -> (Product<T, E>, Assessment) {
        match setback {
            Setback::Returned(result, verdict) => {
                let assessment = course.assess(result.as_ref().err().map(self.viewer), verdict);
                (Product::Result(result), assessment)
            }
            Setback::Refused(rejection) => {
                let assessment = Assessment::of_refusal(&rejection);
                (Product::Rejection(rejection), assessment)
            }
            Setback::OutOfTime => {
                let rejection = course.expiry();
                let ending = match rejection.reason() {
                    Reason::TimedOut => Ending::TimedOut,
                    _ => Ending::Expired,
                };
                (Product::Rejection(rejection), Assessment::of(ending))
            }
        }
    }

    fn conclude<G: Guard, T>(
        &self,
        course: &Course<&G>,
        product: Product<T, E>,
        kept: Option<Kept<E>>,
        mut gave_up: Option<GaveUp>,
    ) -> Result<T, Error<E>> {
        let returns_earlier = gave_up.as_ref().is_some_and(|why| why.returns_earlier);
        let cause = match (product.into_result(), kept) {
            (Err(Cause::Rejected(_)), Some(kept)) if returns_earlier => kept.cause,
            (Err(cause), _) => cause,
            (Ok(value), _) => match gave_up.as_mut().and_then(|why| why.instead_of_value.take()) {
                Some(rejection) => Cause::Rejected(rejection),
                None => return Ok(value),
            },
        };
        let guard = course.guard.reporter();
        Err(Error {
            stop_reason: gave_up.as_ref().map(|why| why.reason),
            reporter: match (gave_up, &cause) {
                (Some(why), _) => Some((PolicyKind::Retry, why.retry)),
                (None, Cause::Failed(_)) => Some((guard.kind, guard.name.clone())),
                (None, Cause::Rejected(_)) => None,
            },
            cause,
            attempts: course.walk.attempts,
            fallback_error: None,
            viewer: self.viewer,
        })
    }
}
