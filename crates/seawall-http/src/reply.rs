//! An attempt's response, on its way through the stages to the caller. Clients and servers share it.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::Body;
use seawall::{Attempt, Deadline, Permit, Verdict};

use crate::body::{Prefetched, ResponseBody, Silence, Watch};
use crate::boxed::BoxError;
use crate::error::TransportFault;
use crate::grpc;
use crate::rules::{Classifier, Rules};

pub struct Reply<B> {
    pub response: Response<Prefetched<B>>,
    /// What the head says.
    pub verdict: Verdict,
    is_repeatable: bool,
    grpc: Option<(Rules, bool)>,
    /// The attempt's deadline, if there will be no permit to keep it.
    deadline: Option<Box<Deadline>>,
}

/// What applies to a body besides its call's deadline.
pub struct BodyTerms {
    pub silence: Silence,
    pub idle_timeout: Option<Duration>,
    pub is_served: bool,
    pub has_own_timer: bool,
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Reply<B> {
    /// To be called inside the attempt, where its deadline is current.
    pub fn judge(response: Response<Prefetched<B>>, classifier: Classifier<'_>) -> Self {
        let (status, headers) = (response.status(), response.headers());
        let awaits_code =
            classifier.is_grpc && status == StatusCode::OK && grpc::code(headers).is_none();
        let trailers = response.body().trailers().filter(|_| awaits_code);
        let by_trailers = trailers.and_then(|trailers| classifier.trailers(trailers));
        let verdict = match by_trailers {
            Some(verdict) => verdict,
            None if awaits_code && response.body().is_end_stream() => {
                classifier.fault(TransportFault::Broken)
            }
            None => classifier.response(status, headers),
        };
        Self {
            verdict,
            is_repeatable: classifier.is_idempotent() || !verdict.may_have_taken_effect(),
            grpc: awaits_code.then(|| (classifier.rules.clone(), classifier.is_hurried)),
            deadline: (!is_final_success(verdict)).then(|| Box::new(Deadline::current())),
            response,
        }
    }

    /// What the stages are told now. A success stays inside them, and is recorded when its body ends.
    pub fn verdict(&self) -> Verdict {
        match is_final_success(self.verdict) {
            true if self.is_repeatable => Verdict::success(),
            true => Verdict::success().not_repeatable(),
            false => self.verdict,
        }
    }

    pub fn hand_over(self, mut permit: Permit, terms: BodyTerms) -> Response<ResponseBody<B>> {
        let mut silence = terms.silence;
        self.response.map(|frames| {
            if frames.is_end_stream() {
                permit.finish(self.verdict);
                return ResponseBody::new(frames, None);
            }
            if let Some(limit) = terms.idle_timeout {
                permit.set_idle_timeout(limit);
            }
            match (self.deadline, terms.idle_timeout) {
                (Some(_), Some(limit)) => silence.shorten(limit),
                (Some(deadline), None) => silence.end_by(deadline),
                (None, _) => {}
            }
            let watch = Box::new(Watch {
                permit,
                verdict: self.verdict,
                silence,
                grpc: self.grpc,
                is_served: terms.is_served,
                has_own_timer: terms.has_own_timer,
                is_waiting: false,
                frames_since_wait: 0,
            });
            ResponseBody::new(frames, Some(watch))
        })
    }
}

fn is_final_success(verdict: Verdict) -> bool {
    verdict.is_success() && !verdict.is_retryable()
}

/// Whether the attempt's deadline is one of these, and not one of the pipeline's own timeouts.
pub fn is_hurried<'a>(attempt: &Attempt, callers: impl IntoIterator<Item = &'a Deadline>) -> bool {
    attempt.remaining().is_some_and(|left| {
        let mut theirs = callers.into_iter().filter_map(Deadline::remaining);
        theirs.any(|theirs| theirs <= left)
    })
}

/// A callee that knows the deadline reports it in words of its own, at the moment when our timer
/// fires. Such an attempt must stay pending and let the timer win, as only the pipeline knows whose
/// deadline it was.
pub fn yields_to_deadline(attempt: &Attempt, verdict: Verdict) -> bool {
    !verdict.is_success() && attempt.remaining() == Some(Duration::ZERO)
}
