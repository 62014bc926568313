//! What a remote caller is told when a guarded call fails.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use seawall::{Reason, Rejection, StopReason};

use super::log::{self, Chain, Gravity};
use super::{causes, causes_of_type, serving};
use crate::boxed::BoxError;
use crate::grpc;

/// The header by which OpenAI's and Anthropic's clients, and ours, are told not to retry.
pub const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

/// Marks a refusal that says nothing about other requests.
pub const FOR_THIS_REQUEST: &str = "seawall-shed";

/// Tells the caller that another attempt would only multiply the retries made here.
pub fn forbid_retry(headers: &mut HeaderMap) {
    match grpc::code(headers) {
        Some(_) => headers.insert(grpc::PUSHBACK, HeaderValue::from_static("-1")),
        None => headers.insert(SHOULD_RETRY, HeaderValue::from_static("false")),
    };
}

/// The wait that is asked for when a policy cannot tell when it will have room.
const UNKNOWN_WAIT: Duration = Duration::from_secs(1);

/// An error that a handler can return with `?`, and that tells the remote caller only a status.
///
/// ```
/// use axum::extract::State;
/// use seawall::Pipeline;
/// use seawall_http::HandlerError;
///
/// # async fn load_price() -> std::io::Result<String> { Ok("3.20".into()) }
/// async fn price(State(database): State<Pipeline>) -> Result<String, HandlerError> {
///     Ok(database.run(load_price).await?)
/// }
/// # let _: axum::routing::MethodRouter<Pipeline> = axum::routing::get(price);
/// ```
///
/// If a [`ServerLayer`](crate::ServerLayer) around the handler has seen that the request is
/// idempotent, refusals and timeouts are answered as that layer answers its own. Otherwise the
/// handler may already have written something, and the caller must not send the request again: a
/// refusal is then a 500, or `INTERNAL`, and like a timeout it carries `x-should-retry: false`. The layer
/// also forbids a retry once a guarded call in the handler has made a write that is not repeatable.
///
/// Any other error is a 500, or `INTERNAL`, which clients do not retry on top of the handler's retries.
/// If the call that failed had been retried, the answer forbids a retry too.
///
/// It prints as the error that it holds, and `{:#}` adds its sources, on one line and with no URLs.
/// The response carries it as an extension. With the feature `tracing`, each answer is also logged.
#[derive(Clone, Debug)]
pub struct HandlerError {
    error: Arc<dyn Error + Send + Sync>,
    rejection: Option<Rejection>,
    status: Option<StatusCode>,
    is_safe_to_retry: bool,
    is_already_retried: bool,
    is_logged: bool,
}

impl HandlerError {
    /// Holds any error or message, and looks among its causes for a rejection and a chosen status.
    pub fn new(error: impl Into<BoxError>) -> Self {
        let error = error.into();
        let status = causes_of_type(&*error).find_map(|inner: &Self| inner.status);
        let is_safe_to_retry = causes_of_type(&*error).any(|inner: &Self| inner.is_safe_to_retry);
        let is_already_retried =
            causes_of_type(&*error).any(|inner: &Self| inner.is_already_retried);
        Self {
            rejection: rejection(&*error).cloned(),
            is_safe_to_retry,
            error: error.into(),
            status,
            is_already_retried,
            is_logged: false,
        }
    }

    /// Answers with this HTTP status, whatever the error is.
    ///
    /// A gRPC answer ignores it. For a code of its own, a tonic handler returns its own `Status`.
    #[must_use]
    pub fn with_status(mut self, status: StatusCode) -> Self {
        self.status = Some(status);
        self
    }

    /// Says that the handler has changed nothing, so that a refusal may invite a retry whatever the
    /// request's method.
    #[must_use]
    pub fn safe_to_retry(mut self) -> Self {
        self.is_safe_to_retry = true;
        self
    }

    /// The rejection, if a policy ended the call.
    pub fn rejection(&self) -> Option<&Rejection> {
        self.rejection.as_ref()
    }

    /// The HTTP response, which has an empty body.
    pub fn into_http<B: Default>(mut self) -> Response<B> {
        self.become_answer(self.status);
        let mut response = Response::<B>::default();
        *response.status_mut() = self.status.unwrap_or(match self.grpc_code() {
            grpc::DEADLINE_EXCEEDED => StatusCode::GATEWAY_TIMEOUT,
            grpc::INTERNAL => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::TOO_MANY_REQUESTS,
        });
        if let Some(wait) = self.wait() {
            let seconds = whole(wait, Duration::from_secs(1));
            response.headers_mut().insert(RETRY_AFTER, seconds);
            self.qualify_wait(wait, response.headers_mut());
        }
        if self.forbids_retry() {
            forbid_retry(response.headers_mut());
        }
        response.extensions_mut().insert(self);
        response
    }

    /// A gRPC response that is only trailers.
    pub(crate) fn into_grpc<B: Default>(mut self) -> Response<B> {
        self.become_answer(None);
        let mut response = Response::<B>::default();
        *response.headers_mut() = self.grpc_trailers();
        let media_type = HeaderValue::from_static(grpc::MEDIA_TYPE);
        response.headers_mut().insert(CONTENT_TYPE, media_type);
        response.extensions_mut().insert(self);
        response
    }

    pub(crate) fn grpc_trailers(&self) -> HeaderMap {
        let mut trailers = grpc::trailers(self.grpc_code());
        if self.is_refusal() || self.forbids_retry() {
            let wait = self
                .wait()
                .map(|wait| whole(wait, Duration::from_millis(1)));
            trailers.insert(
                grpc::PUSHBACK,
                wait.unwrap_or(HeaderValue::from_static("-1")),
            );
        }
        if let Some(wait) = self.wait() {
            self.qualify_wait(wait, &mut trailers);
        }
        trailers
    }

    /// A caller's pacer holds back all its requests for the wait. That is right only for a quota, and
    /// only to the millisecond.
    fn qualify_wait(&self, wait: Duration, headers: &mut HeaderMap) {
        match self.reason() {
            Some(Reason::RateLimited) => {
                headers.insert("retry-after-ms", whole(wait, Duration::from_millis(1)))
            }
            _ => headers.insert(FOR_THIS_REQUEST, HeaderValue::from_static("?1")),
        };
    }

    /// Turns a refusal that was answered as safe to retry into the plain failure that a POST gets.
    pub(crate) fn mask_refusal<B>(response: &mut Response<B>) {
        let is_grpc = grpc::code(response.headers()).is_some();
        let error = response.extensions_mut().get_mut::<Self>();
        if let Some(error) = error.filter(|it| it.is_refusal() && it.status.is_none() && !is_grpc) {
            error.is_safe_to_retry = false;
            *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
            for name in [RETRY_AFTER.as_str(), "retry-after-ms", FOR_THIS_REQUEST] {
                response.headers_mut().remove(name);
            }
        }
    }

    /// Gives a refusal its status, unless one has been chosen already.
    pub(crate) fn choose_rejection_status(
        &mut self,
        status_of: &dyn Fn(Reason) -> StatusCode,
    ) -> Option<StatusCode> {
        let is_open = self.is_refusal() && self.status.is_none();
        self.status = Some(status_of(self.reason().filter(|_| is_open)?));
        self.status
    }

    /// To be called as it becomes an answer, with the chosen status if the answer has it. A layer
    /// further out may answer with it again.
    pub(crate) fn become_answer(&mut self, sent: Option<StatusCode>) {
        self.is_safe_to_retry |= serving::is_idempotent();
        if self.is_masked_refusal() && sent.is_none() {
            serving::note_masked_refusal();
        }
        if mem::replace(&mut self.is_logged, true) {
            return;
        }
        let gravity = match self.grpc_code() {
            _ if sent == Some(StatusCode::INTERNAL_SERVER_ERROR) => Gravity::Failed,
            _ if self.is_refusal() || self.is_masked_refusal() => Gravity::Refused,
            _ if sent.is_some_and(|it| !it.is_server_error()) => Gravity::Refused,
            grpc::DEADLINE_EXCEEDED => Gravity::TimedOut,
            _ => Gravity::Failed,
        };
        log::answer(gravity, &Chain(&*self.error));
    }

    /// Whether it is answered as a refusal, which invites a retry.
    fn is_refusal(&self) -> bool {
        is_refusal(self.grpc_code())
    }

    fn is_masked_refusal(&self) -> bool {
        !self.is_safe_to_retry && is_refusal(self.usual_code())
    }

    fn forbids_retry(&self) -> bool {
        self.is_already_retried
            || self.reason() == Some(Reason::CostTooHigh)
            || (!self.is_safe_to_retry && self.usual_code() != grpc::INTERNAL)
    }

    fn grpc_code(&self) -> u16 {
        match self.is_masked_refusal() {
            true => grpc::INTERNAL,
            false => self.usual_code(),
        }
    }

    fn usual_code(&self) -> u16 {
        self.reason().map_or(grpc::INTERNAL, grpc::code_of)
    }

    /// A call's error that has been boxed shows its reason as a cause, but not its rejection.
    fn reason(&self) -> Option<Reason> {
        let among_causes = || causes_of_type(&*self.error).next().copied();
        self.rejection()
            .map(Rejection::reason)
            .or_else(among_causes)
    }

    /// `None` if coming back will not help.
    fn wait(&self) -> Option<Duration> {
        let wait = self.rejection().and_then(Rejection::retry_after);
        let may_pass = self.is_refusal() && self.reason() != Some(Reason::CostTooHigh);
        may_pass.then_some(wait.unwrap_or(UNKNOWN_WAIT))
    }
}

fn is_refusal(code: u16) -> bool {
    matches!(code, grpc::UNAVAILABLE | grpc::RESOURCE_EXHAUSTED)
}

/// Rounds up, so that a caller does not come back too soon. gRPC's clients read 32 bits.
fn whole(wait: Duration, unit: Duration) -> HeaderValue {
    let units = wait.as_nanos().div_ceil(unit.as_nanos()).max(1);
    i32::try_from(units).unwrap_or(i32::MAX).into()
}

impl From<Rejection> for HandlerError {
    fn from(rejection: Rejection) -> Self {
        Self::new(rejection)
    }
}

impl<E: fmt::Debug + Send + Sync + 'static> From<seawall::Error<E>> for HandlerError {
    fn from(error: seawall::Error<E>) -> Self {
        // A lone rejection is not among its own error's sources.
        let own = error.rejection().cloned();
        let has_retried =
            error.attempts() > 1 || error.stop_reason() == Some(StopReason::AlreadyRetried);
        let mut this = Self::new(error);
        this.is_already_retried |= has_retried && !this.is_refusal();
        this.rejection = own.or(this.rejection);
        this
    }
}

/// A [`seawall::Error`] inside it may show only the reason for its rejection, and not the wait.
/// [`flatten`](seawall::Error::flatten) it first to keep that.
#[cfg(feature = "anyhow")]
impl From<anyhow::Error> for HandlerError {
    fn from(error: anyhow::Error) -> Self {
        // The plain conversion hides the type of the outermost error, which may be the rejection.
        Self::new(error.reallocate_into_boxed_dyn_error_without_backtrace())
    }
}

/// The error of a guarded tower service.
impl From<BoxError> for HandlerError {
    fn from(error: BoxError) -> Self {
        Self::new(error)
    }
}

impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match f.alternate() {
            true => Chain(&*self.error).fmt(f),
            false => self.error.fmt(f),
        }
    }
}

impl Error for HandlerError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.error.source()
    }
}

/// The rejection that an error of a guarded client or service stands for, if a policy ended the call.
///
/// ```no_run
/// # async fn example() -> anyhow::Result<()> {
/// # let client = seawall_http::reqwest_0_13::client(seawall::Pipeline::standard("shop"))?;
/// if let Err(error) = client.get("https://shop.example/stock").send().await
///     && let Some(rejection) = seawall_http::rejection(&error)
/// {
///     println!("{:?}; come back in {:?}", rejection.reason(), rejection.retry_after());
/// }
/// # Ok(()) }
/// ```
pub fn rejection<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Rejection> {
    causes(error).find_map(|cause| {
        let held = || cause.downcast_ref::<HandlerError>()?.rejection();
        cause.downcast_ref().or_else(held)
    })
}
