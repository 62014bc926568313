//! Turns the end of an attempt into another attempt, or into what the caller gets.
//!
//! This is the part of the driver that sees the operation's types. An attempt is first *judged*, which
//! gives it an [`Assessment`], and then *settled*, which takes its outcome out through the stages.

use std::convert::Infallible;

use super::callbacks::is_plain;
use super::{CallDriver, Callbacks, Classifier, Exit, GaveUp, Replacement, StageList, Waits};
use crate::model::{Assessment, Cause, Error, Outcome, PolicyKind, Rejection, Verdict, View};

/// A dependency that goes on turning requests away unread is failing.
const MOST_RESENDS: u8 = 3;

/// What the operation returned, or the rejection that took the place of that.
pub type Returned<T, E> = Result<Result<T, E>, Rejection>;

/// An attempt that did not end in a plain success.
#[derive(Debug)]
pub struct AttemptResult<T, E> {
    pub result: Returned<T, E>,
    pub assessment: Assessment,
    /// Set once a retry has given up on it.
    pub gave_up: Option<GaveUp>,
}

/// An attempt that is kept, in case it says more than the last one. An unwanted value is never
/// kept, because it may hold a connection.
pub type Failure<E> = AttemptResult<Infallible, E>;

impl<T, E> AttemptResult<T, E> {
    /// `None` if it is a value.
    pub fn into_failure<Other>(self) -> Option<AttemptResult<Other, E>> {
        Some(AttemptResult {
            result: match self.result {
                Ok(returned) => Ok(Err(returned.err()?)),
                Err(rejection) => Err(rejection),
            },
            assessment: self.assessment,
            gave_up: self.gave_up,
        })
    }

    /// The outcome as the stages see it, with the error.
    fn view<'a, O, C, W>(
        &'a self,
        attempts: u32,
        callbacks: &Callbacks<'a, O, C, W, E>,
    ) -> Outcome<'a> {
        Outcome {
            fault: match &self.result {
                Ok(returned) => returned.as_ref().err().map(callbacks.viewer),
                Err(rejection) => Some(View::Error(rejection)),
            },
            attempts,
            host: callbacks.host,
            assessment: self.assessment,
        }
    }
}

impl<G: StageList> CallDriver<&G> {
    /// Asks the classifier. A plain success needs no judging, and is passed on. Anything else is put in `ended`.
    #[inline(always)]
    pub fn classify<O, C: Classifier<T, E>, W, T, E>(
        &mut self,
        result: Result<T, E>,
        callbacks: &mut Callbacks<'_, O, C, W, E>,
        ended: &mut Option<AttemptResult<T, E>>,
    ) -> Option<T> {
        let verdict = callbacks.classifier.classify(&result);
        match result {
            Ok(value) if is_plain(verdict) => {
                self.note_success(verdict);
                Some(value)
            }
            result => {
                *ended = Some(self.judge(Ok(result), verdict, callbacks));
                None
            }
        }
    }

    /// Judges what the operation returned, or a stage's refusal.
    #[cold]
    pub fn judge<O, C, W, T, E>(
        &mut self,
        mut result: Returned<T, E>,
        verdict: Option<Verdict>,
        callbacks: &Callbacks<'_, O, C, W, E>,
    ) -> AttemptResult<T, E> {
        let assessment = match &mut result {
            Ok(returned) => {
                self.assess_return(returned.as_ref().err().map(callbacks.viewer), verdict)
            }
            Err(rejection) => self.assess_refusal(rejection),
        };
        self.record(result, assessment, callbacks)
    }

    pub fn judge_refusal<O, C, W, T, E>(
        &mut self,
        rejection: Rejection,
        callbacks: &Callbacks<'_, O, C, W, E>,
    ) -> AttemptResult<T, E> {
        self.judge(Err(rejection), None, callbacks)
    }

    /// Judges an attempt that was dropped at its deadline.
    #[cold]
    pub fn judge_expiry<O, C, W, T, E>(
        &mut self,
        callbacks: &Callbacks<'_, O, C, W, E>,
    ) -> AttemptResult<T, E> {
        let rejection = self.expiry();
        let mut assessment = Assessment::of_expiry(&rejection);
        if self.has_stalled() {
            assessment.excuse();
        }
        self.record(Err(rejection), assessment, callbacks)
    }

    fn record<O, C, W, T, E>(
        &mut self,
        result: Returned<T, E>,
        mut assessment: Assessment,
        callbacks: &Callbacks<'_, O, C, W, E>,
    ) -> AttemptResult<T, E> {
        self.note_effect(&mut assessment, result.is_ok());
        let ended = AttemptResult {
            result,
            assessment,
            gave_up: None,
        };
        self.end_attempt(&ended.view(self.entered.call.attempts, callbacks));
        ended
    }

    /// Takes an attempt's outcome out through the stages. Returns the result of the call or the
    /// lane, or `None` if there is to be another attempt.
    #[cold]
    pub fn settle<O, C, W: Waits<T, E>, T, E>(
        &mut self,
        mut ended: AttemptResult<T, E>,
        earlier: &mut Option<Box<Failure<E>>>,
        callbacks: &Callbacks<'_, O, C, W, E>,
    ) -> Option<AttemptResult<T, E>> {
        if ended.assessment.verdict.is_resent && self.try_resend() {
            return None;
        }
        let (attempts, gave_up) = (self.call().attempts, ended.gave_up.take());
        let mut exit = Exit {
            outcome: ended.view(attempts, callbacks),
            earlier: earlier.as_ref().map(|it| it.view(attempts, callbacks)),
            chosen_wait: &|attempt| callbacks.waits.after(attempt, ended.result.as_ref().ok()?),
            gave_up,
        };
        if !self.unwind(&mut exit) {
            // A refusal says less about the dependency than any failure before it.
            if !ended.assessment.is_refusal()
                || earlier.as_ref().is_none_or(|it| it.assessment.is_refusal())
            {
                *earlier = ended.into_failure().map(Box::new);
            }
            return None;
        }
        (ended.assessment, ended.gave_up) = (exit.outcome.assessment, exit.gave_up);
        match (
            ended.gave_up.as_mut().and_then(|it| it.replacement.take()),
            earlier.take(),
        ) {
            (Some(Replacement::Rejection(rejection)), _) => ended.result = Err(rejection),
            (Some(Replacement::EarlierFailure), Some(earlier)) => {
                ended.result = earlier
                    .result
                    .map(|failed| failed.map(|never| match never {}));
            }
            _ => {}
        }
        Some(ended)
    }

    /// The call stays inside its stages, so the next thing that it does is to start the operation.
    fn try_resend(&mut self) -> bool {
        self.note_nested_work();
        let is_allowed = self.resends < MOST_RESENDS && self.call().may_start() && !self.is_late();
        self.resends += u8::from(is_allowed);
        is_allowed
    }

    /// What the caller gets for the call's `last` attempt.
    pub fn conclude<O, C, W, T, E>(
        &mut self,
        last: AttemptResult<T, E>,
        callbacks: &Callbacks<'_, O, C, W, E>,
    ) -> Result<T, Error<E>> {
        let may_have_taken_effect = self.call().may_have_taken_effect();
        let cause = match last.result {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => Cause::Failed(error),
            Err(rejection) if may_have_taken_effect => Cause::Rejected(rejection.after_start()),
            Err(rejection) => Cause::Rejected(rejection),
        };
        // An error that is a refusal and nothing else would suggest that nothing had been done.
        let says_it_all = matches!(cause, Cause::Rejected(_))
            && !(may_have_taken_effect && last.assessment.is_refusal());
        let owner = self.stages.owner();
        Err(Error {
            stop_reason: last.gave_up.as_ref().map(|why| why.reason),
            reporter: match last.gave_up {
                Some(why) => Some((PolicyKind::Retry, why.retry)),
                None => (!says_it_all).then(|| (owner.kind, owner.name.clone())),
            },
            may_have_taken_effect,
            has_written: self.entered.call.has_written,
            cause,
            attempts: self.call().attempts,
            fallback_error: None,
            viewer: callbacks.viewer,
        })
    }
}
