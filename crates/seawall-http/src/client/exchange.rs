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
use seawall::{Attempt, Deadline, Fault, Pipeline, Rejection, Verdict};

use super::pipelines::Destination;
use super::{ClientLayer, Overrides, connecting};
use crate::body::{Evidence, Prefetched, ResponseBody, Silence};
use crate::boxed::BoxError;
use crate::error::{AfterSending, TransportFault};
use crate::grpc;
use crate::reply::{BodyTerms, Reply, is_hurried, yields_to_deadline};
use crate::rules::Classifier;

/// How far a client's own timer for a `grpc-timeout` may be ahead of the pipeline's clock.
const TIMER_SKEW: Duration = Duration::from_millis(20);

/// What the rules need to know of a request.
pub struct Outline<'r, D> {
    pub method: &'r Method,
    pub destination: &'r D,
    pub headers: &'r HeaderMap,
    pub is_replayable: bool,
}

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
    limit: Option<Duration>,
    read_timeout: Option<Duration>,
    idle_timeout: Option<Duration>,
    buffer: usize,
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
            .limited_to(settings.triggers);
        let is_idempotent = overrides
            .is_idempotent
            .unwrap_or(classifier.is_idempotent());
        let mut exchange = Self {
            pipeline,
            overrides,
            classifier: classifier.idempotent(is_idempotent && request.is_replayable),
            host: request.destination.host(),
            limit: overrides.limit,
            read_timeout: overrides.read_timeout.or(settings.read_timeout),
            idle_timeout: overrides.idle_timeout.or(settings.idle_timeout),
            buffer: overrides.buffer.unwrap_or(settings.buffer),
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
        if self.is_idempotent() && self.idle_timeout.is_none() {
            self.buffer = self.buffer.max(1);
        }
    }

    pub fn is_idempotent(&self) -> bool {
        self.classifier.is_idempotent()
    }

    /// `send` starts an attempt, and stamps its headers if it is a gRPC call.
    pub async fn run<F, B>(
        &self,
        mut send: impl FnMut(Option<grpc::Stamp>) -> F,
    ) -> Result<Response<ResponseBody<B>>, BoxError>
    where
        F: Future<Output = Result<Response<B>, Unanswered>>,
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        let mut call = (self.pipeline)
            .prepare(|attempt| {
                let sending = send(self.stamp(&attempt));
                self.attempt(attempt, sending)
            })
            .classify(|result| match result {
                Ok(reply) => Some(Reply::verdict(reply)),
                Err(Failure { verdict, .. }) => Some(*verdict),
            })
            .repeatable(!self.overrides.is_once)
            .hedged(self.is_idempotent())
            .retry_timeouts(self.classifier.may_retry(TransportFault::TimedOut))
            .priority(self.overrides.priority.unwrap_or_default())
            .cost(self.overrides.cost.unwrap_or(1));
        if let Some(limit) = self.limit {
            call = call.within(limit);
        }
        // A gRPC call has no host until it is inside its channel.
        if !self.host.is_empty() {
            call = call.host(self.host);
        }
        match call.run_held().await {
            Ok((reply, permit)) => {
                let terms = BodyTerms {
                    silence: self.silence(),
                    idle_timeout: self.idle_timeout,
                    is_served: false,
                };
                Ok(reply.hand_over(permit, terms))
            }
            Err(error) => Err(error.into_inner().map_or_else(Into::into, |it| it.error)),
        }
    }

    fn stamp(&self, attempt: &Attempt) -> Option<grpc::Stamp> {
        self.grpc.is_some().then(|| grpc::Stamp {
            // A stream with an idle timeout outlives the deadline, so its server is not told of that.
            timeout: attempt.remaining().filter(|_| self.idle_timeout.is_none()),
            previous_attempts: attempt.number() - 1,
        })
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
        async move {
            // The block and the box keep the response out of it too.
            {
                let received = match (self.read_timeout, self.buffer) {
                    (None, 0) => sending.await.map(|it| it.map(Prefetched::new)),
                    _ => Box::pin(self.receive(sending)).await,
                };
                // A transport that times out with time to spare has hit a limit of its own.
                let is_due = || attempt.remaining().is_some_and(|left| left <= TIMER_SKEW);
                let is_hurried = is_hurried && (received.is_ok() || is_due());
                let result = self.judge(received, self.classifier.hurried(is_hurried));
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
        let response = received.map_err(
            |Unanswered {
                 mut error,
                 evidence,
             }| {
                let fault = TransportFault::of(&*error);
                let verdict = match (evidence, fault) {
                    (Evidence::BodyFailed, _) => classifier.fault(TransportFault::Invalid),
                    (Evidence::Sent, TransportFault::NotSent | TransportFault::Untrusted) => {
                        classifier.fault(TransportFault::Broken)
                    }
                    _ => classifier.error(&*error),
                };
                if evidence == Evidence::Sent && !fault.may_have_taken_effect() {
                    // The caller, or a layer further out, would take it as safe to send again.
                    error = Box::new(AfterSending(error));
                }
                Failure { error, verdict }
            },
        )?;
        Ok(Reply::judge(response, classifier))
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
