//! The rules as they apply to one request.

use std::error::Error;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use seawall::Verdict;

use super::{Rules, TransportFault, Triggers, hints, kind};
use crate::error::why_not_sent;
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
/// An async call also needs [`is_idempotent`](Self::is_idempotent) passed to its
/// [`hedged`](seawall::Call::hedged) and [`retry_timeouts`](seawall::Call::retry_timeouts).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Classifier<'a> {
    pub(crate) rules: &'a Rules,
    triggers: Triggers,
    is_idempotent: bool,
    has_key: bool,
    pub(crate) is_grpc: bool,
    /// The server was given the caller's own deadline, and is not to blame for missing it.
    pub(crate) is_hurried: bool,
}

impl<'a> Classifier<'a> {
    /// For a request that is not idempotent.
    pub(crate) fn new(rules: &'a Rules) -> Self {
        Self {
            rules,
            triggers: rules.0.triggers,
            is_idempotent: false,
            has_key: false,
            is_grpc: false,
            is_hurried: false,
        }
    }

    /// Says whether the request is safe to repeat, whatever its method and headers suggest.
    pub fn idempotent(mut self, is_safe: bool) -> Self {
        self.is_idempotent = is_safe;
        self
    }

    pub(super) fn keyed(mut self, has_key: bool) -> Self {
        self.has_key = has_key;
        self
    }

    pub(crate) fn grpc(mut self, is_grpc: bool) -> Self {
        self.is_grpc = is_grpc;
        self
    }

    pub(crate) fn limited_to(mut self, triggers: Triggers) -> Self {
        self.triggers = self.triggers.and(triggers);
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
            Some(Pushback::Never) => verdict.with_retry(false),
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
            fault @ TransportFault::NotSent => self.fault(fault).with_subkind(why_not_sent(error)),
            fault => self.fault(fault),
        }
    }

    pub(crate) fn fault(&self, fault: TransportFault) -> Verdict {
        let verdict = match fault {
            TransportFault::TimedOut if self.is_hurried => Verdict::ignore(),
            TransportFault::TimedOut => Verdict::failure().with_kind(kind::TIMEOUT),
            TransportFault::NotSent => Verdict::failure().with_kind(kind::IO),
            TransportFault::Broken => Verdict::failure()
                .with_kind(kind::IO)
                .with_subkind(kind::RESET),
            TransportFault::Untrusted => {
                Verdict::fatal().with_kind(kind::IO).with_subkind(kind::TLS)
            }
            TransportFault::Invalid | TransportFault::Rejected => Verdict::ignore(),
        };
        verdict.with_retry(verdict.is_retryable() && self.may_retry(fault))
    }

    pub(crate) fn may_retry(&self, fault: TransportFault) -> bool {
        self.triggers.transport_faults && (self.is_idempotent || fault == TransportFault::NotSent)
    }

    fn status(&self, status: u16, headers: &HeaderMap) -> Verdict {
        if self.is_hurried && matches!(status, 504 | grpc::DEADLINE_EXCEEDED) {
            return Verdict::ignore().with_status(status);
        }
        let verdict = self.rules.verdict(status, self.has_key, self.triggers);
        if verdict.is_success() && !verdict.is_retryable() {
            return verdict.with_retry(false);
        }
        let verdict = verdict.with_status(status);
        let verdict = hints::wait(headers).map_or(verdict, |wait| verdict.with_retry_after(wait));
        if self.is_idempotent {
            verdict
        } else {
            verdict.with_retry(false)
        }
    }
}
