//! The rules as they apply to one request.

use std::error::Error;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};
use seawall::Verdict;

use super::{Rules, TransportFault, Triggers, hints, idempotency, kind, statuses};
use crate::error::{is_turned_away, why_not_sent};
use crate::grpc::{self, Pushback};

/// Judges the attempts at one request by the [`Rules`]. It serves clients that have no layer of
/// their own, such as blocking ones.
///
/// ```no_run
/// use std::time::Duration;
/// use seawall::Pipeline;
/// use seawall_http::Rules;
///
/// let (pipeline, rules) = (Pipeline::standard("shop"), Rules::default());
/// // A POST that was redirected to a dead host would look as if it had never been sent.
/// let redirects = reqwest::redirect::Policy::none();
/// let client = reqwest::blocking::Client::builder().redirect(redirects).build()?;
///
/// let request = client.get("https://shop.example/stock").build()?;
/// let classifier = rules.classifier(request.method(), request.url().path(), request.headers());
/// let response = pipeline
///     .prepare(|attempt| {
///         let mut request = request.try_clone().expect("it has no body");
///         *request.timeout_mut() = attempt.remaining();
///         client.execute(request).map_err(reqwest::Error::without_url)
///     })
///     .classify(|result| match result {
///         Ok(response) => Some(classifier.response(response.status(), response.headers())),
///         Err(error) => Some(classifier.error(error)),
///     })
///     .call()?;
/// # anyhow::Ok(())
/// ```
///
/// The verdicts say what may have taken effect, so no enclosing retry sends a POST again. An async
/// call also passes [`is_idempotent`](Self::is_idempotent) to its
/// [`retry_timeouts`](seawall::Call::retry_timeouts), and [`may_hedge`](Self::may_hedge) to its
/// [`hedged`](seawall::Call::hedged). Otherwise it does neither.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Classifier<'a> {
    pub(crate) rules: &'a Rules,
    pub(super) triggers: Triggers,
    pub(super) unprocessed: &'a [u16],
    is_idempotent: bool,
    /// Its method only reads.
    pub(crate) is_safe: bool,
    is_post: bool,
    /// The user has said that it is idempotent.
    pub(crate) is_declared: bool,
    /// Its body can be sent again.
    pub(crate) is_replayable: bool,
    pub(super) has_key: bool,
    pub(crate) is_grpc: bool,
    /// The server was given the caller's own deadline, and is not to blame for missing it.
    pub(crate) is_hurried: bool,
    /// A retry goes to another replica, which may not have this one's bug or its bad certificate.
    pub(crate) is_balanced: bool,
}

impl<'a> Classifier<'a> {
    /// For a request that is not idempotent.
    pub(crate) fn new(rules: &'a Rules) -> Self {
        Self {
            rules,
            triggers: rules.0.triggers,
            unprocessed: &[],
            is_idempotent: false,
            is_safe: false,
            is_post: false,
            is_declared: false,
            is_replayable: true,
            has_key: false,
            is_grpc: false,
            is_hurried: false,
            is_balanced: false,
        }
    }

    pub(super) fn for_request(rules: &'a Rules, method: &Method, headers: &HeaderMap) -> Self {
        let has_key = idempotency::key(method, headers).is_some();
        Self {
            is_idempotent: has_key || idempotency::is_idempotent(method, headers),
            is_safe: idempotency::is_safe(method, headers),
            is_post: method == Method::POST,
            has_key,
            is_grpc: grpc::is_grpc(headers),
            ..Self::new(rules)
        }
    }

    /// Says whether the request is safe to repeat, whatever its method and headers suggest.
    pub fn idempotent(mut self, is_safe: bool) -> Self {
        (self.is_idempotent, self.is_declared) = (is_safe, is_safe);
        self.is_safe &= is_safe;
        self
    }

    pub(crate) fn replayable(mut self, is_replayable: bool) -> Self {
        self.is_replayable = is_replayable;
        self
    }

    pub(crate) fn grpc(mut self, is_grpc: bool) -> Self {
        self.is_grpc = is_grpc;
        self
    }

    pub(crate) fn configured(mut self, triggers: Triggers, unprocessed: &'a [u16]) -> Self {
        (self.triggers, self.unprocessed) = (self.triggers.and(triggers), unprocessed);
        self
    }

    pub(crate) fn hurried(mut self, is_hurried: bool) -> Self {
        self.is_hurried = is_hurried;
        self
    }

    /// Whether the request may be sent again after the server may have acted on it.
    pub fn is_idempotent(&self) -> bool {
        self.is_idempotent
    }

    /// Whether attempts at the request may run side by side.
    pub fn may_hedge(&self) -> bool {
        // A POST that the user calls idempotent is a search, or a gRPC method that reads.
        let reads = self.is_safe || (self.is_post && self.is_declared);
        self.may_resend() && (reads || self.rules.0.hedges_idempotent)
    }

    pub(crate) fn relies_on_key(&self, method: &Method, headers: &HeaderMap) -> bool {
        self.is_idempotent && !self.is_declared && !idempotency::is_idempotent(method, headers)
    }

    /// Whether it can be sent again although the server may have acted on it.
    pub(crate) fn may_resend(&self) -> bool {
        self.is_idempotent && self.is_replayable
    }

    /// The verdict on a response, with the wait that it asks for.
    ///
    /// A gRPC call that fails at once has its `grpc-status` in its head. That beats any HTTP status
    /// if the request's `Content-Type` is gRPC's, and otherwise only a 200.
    pub fn response(&self, status: StatusCode, headers: &HeaderMap) -> Verdict {
        let by_code = (self.is_grpc || status == StatusCode::OK).then(|| self.trailers(headers));
        (by_code.flatten()).unwrap_or_else(|| self.status(status.as_u16(), headers))
    }

    /// The verdict on the `grpc-status` in a response's trailers, if they have one.
    pub fn trailers(&self, trailers: &HeaderMap) -> Option<Verdict> {
        let verdict = self.status(grpc::code(trailers)?, trailers);
        Some(match grpc::pushback(trailers) {
            None => verdict,
            Some(Pushback::Never) if verdict.is_success() => verdict,
            Some(Pushback::Never) => verdict.already_retried(),
            // A zero would be no hint, and gRPC means "at once" by it.
            Some(Pushback::After(wait)) => {
                verdict.with_retry_after(wait.max(Duration::from_nanos(1)))
            }
        })
    }

    /// The verdict on an attempt that got no response, or only part of one.
    pub fn error(&self, error: &(dyn Error + 'static)) -> Verdict {
        #[cfg(feature = "reqwest_0_13")]
        if let Some(status) = crate::error::reqwest::status_in(error) {
            return self.status(status.as_u16(), &HeaderMap::new());
        }
        match TransportFault::of(error) {
            fault @ TransportFault::NotSent => {
                let verdict = self.fault(fault).with_subkind(why_not_sent(error));
                // A new connection sends its first requests before it knows how many streams it may have.
                match is_turned_away(error) && verdict.is_retryable() {
                    true => verdict.resend(),
                    false => verdict,
                }
            }
            fault => self.fault(fault),
        }
    }

    pub(crate) fn fault(&self, fault: TransportFault) -> Verdict {
        let verdict = match fault {
            TransportFault::TimedOut if self.is_hurried => {
                Verdict::ignore().with_kind(kind::TIMEOUT)
            }
            TransportFault::TimedOut => Verdict::failure().with_kind(kind::TIMEOUT),
            TransportFault::NotSent => Verdict::failure().with_kind(kind::IO),
            TransportFault::Broken => Verdict::failure()
                .with_kind(kind::IO)
                .with_subkind(kind::RESET),
            TransportFault::Untrusted => Verdict::fatal()
                .with_retry(self.is_balanced)
                .with_kind(kind::IO)
                .with_subkind(kind::TLS),
            TransportFault::Invalid | TransportFault::Rejected => Verdict::ignore(),
        };
        let verdict = verdict.with_retry(verdict.is_retryable() && self.may_retry(fault));
        match fault.may_have_taken_effect() {
            true => self.after_effect(verdict),
            false => verdict.without_effect(),
        }
    }

    pub(crate) fn may_retry(&self, fault: TransportFault) -> bool {
        self.triggers.transport_faults && (self.may_resend() || !fault.may_have_taken_effect())
    }

    /// Corrects the verdict on an attempt that the server may have acted on.
    pub(crate) fn after_effect(&self, verdict: Verdict) -> Verdict {
        match self.is_idempotent {
            true => verdict,
            false => verdict.with_retry(false).not_repeatable(),
        }
    }

    fn status(&self, status: u16, headers: &HeaderMap) -> Verdict {
        if self.is_hurried && matches!(status, 504 | grpc::DEADLINE_EXCEEDED) {
            return self.after_effect(Verdict::ignore().with_status(status));
        }
        let verdict = self.rules.verdict(status, headers, self);
        let mut verdict = if verdict.is_success() && !verdict.is_retryable() {
            verdict.with_retry(false)
        } else {
            let is_quota = verdict.kind() == Some(kind::THROTTLED);
            let wait = if is_quota {
                hints::wait_for_quota(headers)
            } else {
                hints::asked_wait(headers)
            };
            let verdict = verdict
                .with_status(status)
                .with_retry_after(wait.unwrap_or_default());
            if is_quota && !hints::is_for_this_request(headers) {
                verdict
            } else {
                verdict.for_this_call_only()
            }
        };
        if !verdict.is_success() && statuses::says_unavailable(status, verdict) {
            verdict = verdict.unavailable();
        }
        if !verdict.is_success() && hints::should_retry(headers) == Some(false) {
            verdict = verdict.already_retried();
        } else if !self.is_replayable {
            verdict = verdict.with_retry(false);
        }
        match verdict.may_have_taken_effect() {
            true => self.after_effect(verdict),
            false => verdict,
        }
    }
}
