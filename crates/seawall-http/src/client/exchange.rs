//! Takes one request through its pipeline. It knows nothing of the client that sends the attempts.

use std::borrow::Cow;
use std::error::Error;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Response};
use http_body::Body;
use seawall::{Attempt, Deadline, Fault, Pipeline, Rejection, Scope, Verdict};

use super::effects::{self, Attempts, InFlight};
use super::pipelines::{Destination, Pipelines};
use super::stamp::{Stamp, Terms};
use super::{ClientLayer, Overrides, connecting, scope};
use crate::body::{Evidence, Prefetched, ResponseBody, Silence, TIMER_SKEW};
use crate::boxed::BoxError;
use crate::endpoints::{Leg, Probe, Route};
use crate::error::{AfterSending, TransportFault, Unroutable, kind};
use crate::grpc;
use crate::reply::{BodyTerms, Reply, is_hurried, yields_to_deadline};
use crate::rules::{Classifier, idempotency, quotas};

/// What the rules need to know of a request.
pub struct Outline<'r, D> {
    pub method: &'r Method,
    pub destination: &'r D,
    pub headers: &'r HeaderMap,
    pub is_replayable: bool,
    /// A deadline of the caller's that the client itself enforces.
    pub timeout: Option<Duration>,
}

/// Marks a response to some later request, which the client made to follow a redirect.
#[derive(Clone)]
pub struct Redirected;

/// An attempt that got no response.
pub struct Unanswered {
    pub error: BoxError,
    pub evidence: Evidence,
}

impl From<BoxError> for Unanswered {
    fn from(error: BoxError) -> Self {
        Self {
            error,
            evidence: Evidence::Sent,
        }
    }
}

impl Unanswered {
    pub fn unsent(error: Unroutable) -> Self {
        Self {
            error: error.into(),
            evidence: Evidence::None,
        }
    }
}

type Received<B> = Result<Response<Prefetched<B>>, Unanswered>;

struct Failure {
    error: BoxError,
    verdict: Verdict,
}

impl Fault for Failure {
    fn as_error(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.error)
    }
}

pub struct Exchange<'a> {
    pipeline: Cow<'a, Pipeline>,
    overrides: &'a Overrides,
    classifier: Classifier<'a>,
    host: &'a str,
    scope: Scope,
    /// Set if only this key makes the request safe to repeat.
    key: Option<&'a [u8]>,
    /// Set if the request is for the pipeline's balancer.
    route: Option<Box<Route>>,
    limit: Option<Duration>,
    has_own_timer: bool,
    read_timeout: Option<Duration>,
    idle_timeout: Option<Duration>,
    buffer: usize,
    attempts: Attempts,
    /// For gRPC, the deadlines that are the caller's own: the inherited one, and the request's.
    grpc: Option<Box<[Deadline; 2]>>,
}

impl<'a> Exchange<'a> {
    pub fn new(
        layer: &'a ClientLayer,
        overrides: Option<&'a Overrides>,
        request: Outline<'a, impl Destination>,
    ) -> Result<Self, Rejection> {
        let (settings, overrides) = (&*layer.0, overrides.unwrap_or(Overrides::NONE));
        let pipeline = match &overrides.pipeline {
            Some(pipeline) => Cow::Borrowed(pipeline),
            None => settings.pipelines.get(request.destination)?,
        };
        let rules = overrides.rules.as_ref().unwrap_or(&settings.rules);
        let classifier = rules
            .classifier(request.method, request.destination.path(), request.headers)
            .configured(settings.triggers, &settings.unprocessed);
        let classifier =
            (overrides.is_idempotent).map_or(classifier, |it| classifier.idempotent(it));
        let (to, host) = (request.destination, request.destination.host());
        let route = (pipeline.balancer())
            .and_then(|it| Route::of(&it, pipeline.name(), host, || to.key(), to.path()));
        let mut classifier = classifier.replayable(request.is_replayable);
        classifier.is_balanced = route.is_some();
        let mut exchange = Self {
            pipeline,
            overrides,
            classifier,
            route: route.map(Box::new),
            host,
            scope: (overrides.scope)
                .unwrap_or_else(|| scope::of(request.method, host, to, request.headers)),
            key: idempotency::key(request.method, request.headers)
                .filter(|_| classifier.relies_on_key(request.method, request.headers)),
            // A little later, so that the caller gets the client's own error.
            limit: (request
                .timeout
                .map(|it| it.saturating_add(TIMER_SKEW))
                .into_iter())
            .chain(overrides.limit)
            .min(),
            has_own_timer: request.timeout.is_some(),
            read_timeout: overrides.read_timeout.or(settings.read_timeout),
            idle_timeout: overrides.idle_timeout.or(settings.idle_timeout),
            buffer: overrides.buffer.unwrap_or(settings.buffer),
            attempts: Attempts::default(),
            grpc: None,
        };
        if classifier.is_grpc {
            exchange.adapt_to_grpc(grpc::timeout(request.headers));
        }
        Ok(exchange)
    }

    fn adapt_to_grpc(&mut self, timeout: Option<Duration>) {
        self.limit = self.limit.into_iter().chain(timeout).min();
        let own = Deadline::after(self.limit.unwrap_or(Duration::MAX), self.pipeline.clock());
        self.grpc = Some(Box::new([Deadline::current(), own]));
        // The status may come in trailers, and can be retried until the first message has come.
        if self.classifier.may_resend() && self.idle_timeout.is_none() {
            self.buffer = self.buffer.max(1);
        }
    }

    /// Whether the request may change something, so that it matters if it has been sent.
    pub fn writes(&self) -> bool {
        !self.classifier.is_safe
    }

    fn may_hedge(&self) -> bool {
        let is_hedged = self.overrides.is_hedged;
        is_hedged.map_or(self.classifier.may_hedge(), |it| {
            it && self.classifier.may_resend()
        })
    }

    /// A request's own pipeline, or one of many, is not the layer's to look after.
    pub fn start_upkeep(&self, layer: &ClientLayer, probe: impl FnOnce() -> Option<Probe>) {
        if let (Some(_), Pipelines::One(pipeline)) = (&self.route, &layer.0.pipelines) {
            layer.0.upkeep.start(pipeline, probe);
        }
    }

    /// `send` starts an attempt, stamps its headers, and aims it at its endpoint if it has one.
    pub async fn run<F, B>(
        &self,
        mut send: impl FnMut(Stamp, Option<Result<Leg, Unroutable>>) -> F,
    ) -> Result<Response<ResponseBody<B>>, BoxError>
    where
        F: Future<Output = Result<Response<B>, Unanswered>>,
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        let mut call = (self.pipeline)
            .prepare(|attempt| {
                let leg = self
                    .route
                    .as_ref()
                    .zip(attempt.endpoint())
                    .map(|(route, it)| route.leg(it));
                let sending = send(self.stamp(&attempt), leg);
                self.attempt(attempt, sending)
            })
            .classify(|result| match result {
                Ok(reply) => Some(Reply::verdict(reply)),
                Err(Failure { verdict, .. }) => Some(*verdict),
            })
            .hedged(self.may_hedge())
            .retry_timeouts(self.classifier.may_retry(TransportFault::TimedOut))
            .priority(self.overrides.priority.unwrap_or_default())
            .cost(self.overrides.cost.unwrap_or(1))
            .scope(self.scope);
        if let Some(usage) = &self.overrides.usage {
            call = call.usage(usage);
        }
        if let Some(stop) = &self.overrides.stop {
            call = call.until(stop);
        }
        if let Some(key) = &self.overrides.affinity {
            call = call.affinity(key);
        }
        // Any other request may still be repeated if it was not sent, so each verdict decides.
        if self.classifier.is_idempotent() {
            call = call.repeatable(true);
        }
        // A hedge that the user has asked for is their word that the key stays the same.
        if let Some(key) = self.key.filter(|_| !self.may_hedge()) {
            call = call.idempotency_key(key);
        }
        if self.overrides.is_once {
            call = call.once();
        }
        if let Some(limit) = self.limit {
            call = call.within(limit);
        }
        if self.route.is_none() {
            call = call.unbalanced();
            // A gRPC call has no host until it is inside its channel.
            if !self.host.is_empty() {
                call = call.host(self.host);
            }
        }
        match call.run_held().await {
            Ok((reply, permit)) => {
                let terms = BodyTerms {
                    silence: self.silence(),
                    idle_timeout: self.idle_timeout,
                    is_served: false,
                    has_own_timer: self.has_own_timer,
                };
                Ok(reply.hand_over(permit, terms))
            }
            Err(error) => Err(match (error.may_have_taken_effect(), error.into_inner()) {
                (true, Ok(failure)) => after_sending(failure.error),
                (false, Ok(failure)) => failure.error,
                (_, Err(rejection)) => rejection.into(),
            }),
        }
    }

    fn stamp(&self, attempt: &Attempt) -> Stamp {
        let terms = Terms {
            is_grpc: self.classifier.is_grpc,
            has_idle_timeout: self.idle_timeout.is_some(),
            is_upload: !self.classifier.is_replayable,
        };
        Stamp::of(attempt, terms)
    }

    /// An `async fn` would hold its arguments twice, and this future is copied for each call.
    fn attempt<B>(
        &self,
        attempt: Attempt,
        sending: impl Future<Output = Result<Response<B>, Unanswered>>,
    ) -> impl Future<Output = Result<Reply<B>, Failure>>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        let is_hurried =
            (self.grpc.as_deref()).is_some_and(|callers| is_hurried(&attempt, callers));
        let in_flight = self.writes().then(|| self.attempts.start());
        async move {
            // The block and the box keep the response out of it too.
            {
                let received = match (self.read_timeout, self.buffer) {
                    (None, 0) => sending.await.map(|it| it.map(Prefetched::new)),
                    _ => Box::pin(self.receive(sending)).await,
                };
                if let Ok(response) = &received {
                    quotas::read(response.headers())
                        .into_iter()
                        .for_each(|it| attempt.report(it));
                }
                // A transport that times out with time to spare has hit a limit of its own.
                let is_due = || attempt.remaining().is_some_and(|left| left <= TIMER_SKEW);
                let is_hurried = is_hurried && (received.is_ok() || is_due());
                let mut result = self.judge(received, self.classifier.hurried(is_hurried));
                if let Some(in_flight) = in_flight {
                    weigh_other_attempts(&mut result, in_flight);
                }
                let verdict = result.as_ref().map_or_else(|it| it.verdict, Reply::verdict);
                if self.grpc.is_none() || !yields_to_deadline(&attempt, verdict) {
                    return result;
                }
            }
            pending().await
        }
    }

    fn judge<B>(
        &self,
        received: Received<B>,
        classifier: Classifier<'_>,
    ) -> Result<Reply<B>, Failure>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        let Unanswered { error, evidence } = match received {
            Ok(response) => {
                let is_redirected =
                    self.writes() && response.extensions().get::<Redirected>().is_some();
                let mut reply = Reply::judge(response, classifier);
                // What the next host says that it has not done is no word on what the first has.
                if is_redirected && !reply.verdict.may_have_taken_effect() {
                    reply.verdict =
                        classifier.after_effect(Verdict::try_again().with_kind(kind::CLIENT_ERROR));
                }
                return Ok(reply);
            }
            Err(unanswered) => unanswered,
        };
        let verdict = match (evidence, TransportFault::of(&*error)) {
            (Evidence::CallerLeft, _) => classifier.hurried(true).fault(TransportFault::TimedOut),
            (Evidence::BodyFailed, _) => classifier.fault(TransportFault::Invalid),
            (Evidence::Sent, TransportFault::NotSent | TransportFault::Untrusted) => {
                classifier.fault(TransportFault::Broken)
            }
            (Evidence::Sent, TransportFault::Rejected) => {
                classifier.after_effect(Verdict::ignore())
            }
            _ => classifier.error(&*error),
        };
        Err(Failure { error, verdict })
    }

    /// Waits for the head and for as much of the body as is to be buffered, under the read timeout.
    async fn receive<B>(
        &self,
        sending: impl Future<Output = Result<Response<B>, Unanswered>>,
    ) -> Received<B>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        let (mut sending, mut silence) = (pin!(sending), self.silence());
        let head = poll_fn(|context| {
            match connecting::observe(|| sending.as_mut().poll(context)) {
                (Poll::Ready(result), _) => return Poll::Ready(result),
                (Poll::Pending, true) => silence.reset(),
                (Poll::Pending, false) => {
                    let error = ready!(silence.poll_too_long(context));
                    return Poll::Ready(Err(BoxError::from(error).into()));
                }
            }
            Poll::Pending
        });
        let mut response = head.await?.map(Prefetched::new);
        let body = response.body_mut();
        while body.has_more() && body.length() < self.buffer {
            silence.reset();
            let frame = poll_fn(|context| match body.poll_fetch(context) {
                Poll::Ready(()) => Poll::Ready(body.take_error()),
                Poll::Pending => silence.poll_too_long(context).map(|it| Some(it.into())),
            });
            if let Some(error) = frame.await {
                return Err(error.into());
            }
        }
        Ok(response)
    }

    fn silence(&self) -> Silence {
        Silence::new(self.read_timeout, self.pipeline.clock())
    }
}

/// Without the wrapper, the caller or a layer further out would take the request as never sent.
fn after_sending(error: BoxError) -> BoxError {
    match TransportFault::of(&*error).may_have_taken_effect() {
        true => error,
        false => Box::new(AfterSending(error)),
    }
}

/// An error response to a write may be the doing of another attempt at the same write.
fn weigh_other_attempts<B>(result: &mut Result<Reply<B>, Failure>, in_flight: InFlight<'_>) {
    let reply = match result {
        Ok(reply) if reply.verdict.kind().is_some() => reply,
        Err(failure) if !failure.verdict.may_have_taken_effect() => return in_flight.clear(),
        _ => return,
    };
    if in_flight.follows_one_in_doubt() {
        effects::mark(reply.response.headers_mut());
    }
    // A 404 counts as a success, and would win the race against the attempt that caused it.
    if in_flight.has_sibling() && reply.verdict.is_success() {
        reply.verdict = Verdict::ignore().with_kind(kind::CLIENT_ERROR);
    }
    if !reply.verdict.is_failure() {
        in_flight.clear();
    }
}
