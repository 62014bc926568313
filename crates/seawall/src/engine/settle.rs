//! Turns the end of an attempt into another attempt, or into what the caller gets.

use super::callbacks::{Callbacks, Classifier, Waits};
use super::driver::CallDriver;
use super::{Exit, GaveUp, StageList};
use crate::base::Nanos;
use crate::model::{
    Assessment, CallResultKind, Cause, Ending, Error, Outcome, PolicyKind, Rejection, Verdict,
    View, Viewer,
};

/// An attempt that did not end in a plain success.
#[derive(Debug)]
pub enum Setback<T, E> {
    Returned(Result<T, E>, Option<Verdict>),
    Refused(Rejection),
    OutOfTime,
    /// What came out of the stages inside a hedge.
    Raced(Box<Settled<T, E>>),
}

/// The end of a call, or of one of its lanes.
#[derive(Debug)]
pub struct Settled<T, E> {
    pub result: Result<T, Error<E>>,
    pub assessment: Assessment,
}

/// The failure that the last backoff followed. An unwanted value is never kept, because it may
/// hold a connection.
#[derive(Debug)]
pub struct Kept<E> {
    cause: Cause<E>,
    assessment: Assessment,
}

/// Whether a value with this verdict may take the quick way out.
#[inline(always)]
pub fn is_plain(verdict: Option<Verdict>) -> bool {
    verdict.is_none_or(|verdict| verdict.is_plain_success())
}

/// A wait that the callee asks of one lane is asked of them all.
fn share_hint(assessment: &mut Assessment, quiet_until: &mut Nanos, now: Nanos) {
    let hint = &mut assessment.verdict.retry_after;
    if *hint != Nanos::ZERO && !matches!(assessment.ending, Ending::Refused(_)) {
        *quiet_until = (now + *hint).max(*quiet_until);
    }
    assessment.has_borrowed_hint |= *hint == Nanos::ZERO && now < *quiet_until;
    *hint = (*quiet_until - now).max(*hint);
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

impl<O, C, W, E> Callbacks<'_, O, C, W, E> {
    #[inline(always)]
    pub fn judge<T>(&mut self, result: Result<T, E>) -> Result<T, Setback<T, E>>
    where
        C: Classifier<T, E>,
    {
        let verdict = self.classifier.classify(&result);
        match result {
            Ok(value) if is_plain(verdict) => Ok(value),
            result => Err(Setback::Returned(result, verdict)),
        }
    }

    /// Ends a call that was refused before it entered any stage. Under overload, most calls do.
    #[inline(always)]
    pub fn turn_away(&self, guard: &impl StageList, rejection: Rejection) -> Error<E> {
        guard.count_call(CallResultKind::Rejected);
        Error::lone(rejection, 0, self.viewer)
    }

    /// Walks outwards. Returns `None` if there is to be another attempt.
    #[cold]
    pub fn settle<G: StageList, T>(
        &self,
        driver: &mut CallDriver<&G>,
        kept: &mut Option<Box<Kept<E>>>,
        setback: Setback<T, E>,
        quiet_until: Option<&mut Nanos>,
    ) -> Option<Settled<T, E>>
    where
        W: Waits<T, E>,
    {
        let has_raced = matches!(setback, Setback::Raced(_));
        let (product, mut assessment, gave_up) = self.assess(driver, setback);
        if let Some(quiet_until) = quiet_until {
            let now = driver.entered.call.now(&driver.guard.reporter().clock);
            share_hint(&mut assessment, quiet_until, now);
        }
        if !driver.entered.call.options.may_repeat_timeout {
            assessment = assessment.final_if_timed_out();
        }
        let attempts = driver.entered.call.attempts;
        let mut exit = Exit {
            outcome: Outcome {
                assessment,
                fault: product.fault(self.viewer),
                attempts,
                host: self.host,
            },
            earlier: kept.as_ref().map(|kept| Outcome {
                assessment: kept.assessment,
                fault: Some(kept.cause.view(self.viewer)),
                attempts,
                host: self.host,
            }),
            chosen_wait: &|attempt| match &product {
                Product::Result(result) => self.waits.after(attempt, result),
                Product::Rejection(_) => None,
            },
            gave_up,
        };
        if !has_raced {
            driver.end_attempt(&exit.outcome);
        }
        if driver.leave(&mut exit) {
            let (assessment, gave_up) = (exit.outcome.assessment, exit.gave_up);
            let result = self.conclude(driver, product, kept.take(), gave_up);
            let fault = result.as_ref().err().map(Error::view);
            let outcome = Outcome::new(assessment, fault, attempts);
            let count_call = match &result {
                Ok(_) if outcome.is_good() => CallResultKind::Succeeded,
                Err(_) if attempts == 0 => CallResultKind::Rejected,
                _ => CallResultKind::Failed,
            };
            driver.finish(count_call, &outcome);
            return Some(Settled { result, assessment });
        }
        if kept.is_none() || !matches!(assessment.ending, Ending::Refused(_)) {
            let cause = product.into_result().err();
            *kept = cause.map(|cause| Box::new(Kept { cause, assessment }));
        }
        None
    }

    fn assess<G: StageList, T>(
        &self,
        driver: &mut CallDriver<&G>,
        setback: Setback<T, E>,
    ) -> (Product<T, E>, Assessment, Option<GaveUp>) {
        match setback {
            Setback::Returned(result, verdict) => {
                let assessment = driver.assess(result.as_ref().err().map(self.viewer), verdict);
                (Product::Result(result), assessment, None)
            }
            Setback::Refused(rejection) => {
                let (rejection, assessment) = driver.assess_refusal(rejection);
                (Product::Rejection(rejection), assessment, None)
            }
            Setback::OutOfTime => {
                let rejection = driver.expiry();
                let assessment = Assessment::of_expiry(&rejection);
                (Product::Rejection(rejection), assessment, None)
            }
            Setback::Raced(settled) => {
                let gave_up = settled.result.as_ref().err().and_then(GaveUp::recorded_in);
                let product = match settled.result.map_err(Error::into_inner) {
                    Ok(value) => Product::Result(Ok(value)),
                    Err(Ok(error)) => Product::Result(Err(error)),
                    Err(Err(rejection)) => Product::Rejection(rejection),
                };
                (product, settled.assessment, gave_up)
            }
        }
    }

    fn conclude<G: StageList, T>(
        &self,
        driver: &CallDriver<&G>,
        product: Product<T, E>,
        kept: Option<Box<Kept<E>>>,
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
        let guard = driver.guard.reporter();
        Err(Error {
            stop_reason: gave_up.as_ref().map(|why| why.reason),
            reporter: match (gave_up, &cause) {
                (Some(why), _) => Some((PolicyKind::Retry, why.retry)),
                (None, Cause::Failed(_)) => Some((guard.kind, guard.name.clone())),
                (None, Cause::Rejected(_)) => None,
            },
            cause,
            attempts: driver.entered.call.attempts,
            fallback_error: None,
            viewer: self.viewer,
        })
    }
}
