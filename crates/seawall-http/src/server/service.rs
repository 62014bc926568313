//! A guarded server as a tower service.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use seawall::{Deadline, Fault, Pipeline, Verdict};
use tower_service::Service;

use super::{HandlerError, ServerLayer, Settings, quota_fields, upload};
use crate::body::{Prefetched, ResponseBody, Silence};
use crate::boxed::{BoxError, BoxFuture};
use crate::deadline;
use crate::error::{Serving, forbid_retry};
use crate::grpc;
use crate::readiness::take_ready;
use crate::reply::{BodyTerms, Reply, is_hurried, yields_to_deadline};
use crate::rules::Classifier;

/// The service that a [`ServerLayer`] makes. Its errors are those of the service inside it.
#[derive(Clone, Debug)]
pub struct ServerService<S> {
    layer: ServerLayer,
    inner: S,
}

impl<S> ServerService<S> {
    pub(super) fn new(layer: ServerLayer, inner: S) -> Self {
        Self { layer, inner }
    }
}

/// The service's own error, which may be of any type.
struct Failed<E>(E);

impl<E> Fault for Failed<E> {}

/// A handler that is dropped inside its attempt when the caller leaves. The guarded calls in it can then
/// still report that it was their dependency, and not this server, that kept the caller waiting.
struct Handler<'a, F>(Pin<&'a mut Option<F>>, Option<Deadline>);

impl<F: Future> Handler<'_, F> {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<F::Output> {
        let future = self.0.as_mut().as_pin_mut();
        let polled = future.expect("it is there until the drop").poll(context);
        self.1 = (polled.is_pending()).then(|| self.1.take().unwrap_or_else(Deadline::current));
        polled
    }
}

impl<F> Drop for Handler<'_, F> {
    fn drop(&mut self) {
        if let Some(attempt) = &self.1 {
            attempt.enter(|| self.0.set(None));
        }
    }
}

impl<S, Received, Sent> Service<Request<Received>> for ServerService<S>
where
    S: Service<Request<Received>, Response = Response<Sent>> + Clone + Send + 'static,
    S::Error: Send,
    S::Future: Send,
    Received: Send + 'static,
    Sent: Body<Data = Bytes> + Send + Unpin + 'static,
    Sent::Error: Into<BoxError>,
{
    type Response = Response<ResponseBody<Sent>>;
    type Error = S::Error;
    type Future = BoxFuture<Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Received>) -> Self::Future {
        let (layer, inner) = (self.layer.clone(), take_ready(&mut self.inner));
        Box::pin(async move {
            let (settings, is_grpc) = (&*layer.0, grpc::is_grpc(request.headers()));
            let rules = &settings.rules;
            let classifier =
                rules.classifier(request.method(), request.uri().path(), request.headers());
            let (head, body) = request.into_parts();
            let (served, limiter) = match settings.pipelines.get(&head) {
                Ok(pipeline) => (
                    settings
                        .serve(&pipeline, inner, (head, body), is_grpc, classifier)
                        .await,
                    pipeline.rate_limiter(),
                ),
                Err(rejection) => (Err(HandlerError::from(rejection).safe_to_retry()), None),
            };
            let mut response = match served {
                Ok(served) => served?,
                Err(error) if is_grpc => error.into_grpc(),
                Err(error) => error.into_http(),
            };
            if let Some(status_of) = &settings.rejection_status
                && !is_grpc
                && let Some(error) = response.extensions_mut().get_mut::<HandlerError>()
                && let Some(status) = error.choose_rejection_status(&**status_of)
            {
                *response.status_mut() = status;
            }
            if let Some(limiter) = &limiter {
                quota_fields::add(response.headers_mut(), limiter);
            }
            Ok(response)
        })
    }
}

impl Settings {
    async fn serve<S, Received, Sent>(
        &self,
        pipeline: &Pipeline,
        mut service: S,
        (head, mut body): (Parts, Received),
        is_grpc: bool,
        request: Classifier<'_>,
    ) -> Result<Result<Response<ResponseBody<Sent>>, S::Error>, HandlerError>
    where
        S: Service<Request<Received>, Response = Response<Sent>>,
        Received: 'static,
        Sent: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        let is_idempotent = request.is_idempotent();
        // A key or a PUT only promises that a repeat is safe. What the handler has done overrules that.
        let minds_writes = is_idempotent && !request.is_safe && !request.is_declared;
        let priority = self.priority.as_ref().map(|of| of(&head));
        let cost = self.cost.as_ref().map(|of| of(&head));
        let limit = grpc::timeout(&head.headers);
        let after = |limit| Deadline::after(limit, pipeline.clock());
        let for_head = deadline::timeout(&head.headers).map(|limit| after(limit).until_answer());
        let (callers, clock) = ([limit.map(after), for_head], pipeline.clock());
        let callers = &callers;
        let call = pipeline.prepare_once(|attempt| async move {
            let is_hurried = is_hurried(&attempt, callers.iter().flatten());
            upload::watch(&head, &mut body, clock);
            let classifier = Classifier::new(&self.rules)
                .idempotent(is_idempotent)
                .grpc(is_grpc)
                .hurried(is_hurried);
            let mut serving = Serving::new(is_idempotent);
            let handler = serving.enter(|| service.call(Request::from_parts(head, body)));
            let handler = pin!(Some(handler));
            let mut handler = Handler(handler, None);
            let response = poll_fn(|context| serving.enter(|| handler.poll(context))).await;
            let mut reply =
                Reply::judge(response.map_err(Failed)?.map(Prefetched::new), classifier);
            // It is still a refusal, and says no more about this server's health than a 429 would.
            if serving.has_masked_refusal && reply.verdict.is_failure() {
                reply.verdict = Verdict::ignore().unavailable();
            }
            if yields_to_deadline(&attempt, reply.verdict()) {
                return pending().await;
            }
            Ok::<_, Failed<S::Error>>(reply)
        });
        let mut call = call
            // A wait that the handler asks of one caller is no reason to hold back the others.
            .classify(|result| Some(Reply::verdict(result.as_ref().ok()?).for_this_call_only()))
            .priority(priority.unwrap_or_default())
            .cost(cost.unwrap_or(1));
        if let Some(limit) = limit {
            call = call.within(limit);
        }
        let mut call = pin!(call.run_held());
        let call = poll_fn(|context| match &callers[1] {
            Some(for_head) => for_head.enter(|| call.as_mut().poll(context)),
            None => call.as_mut().poll(context),
        });
        match call.await {
            Ok((mut reply, permit)) => {
                let has_written = minds_writes && permit.has_written();
                let is_retried = reply.verdict.is_failure() || reply.verdict.is_retryable();
                // Every error has a kind. A client may retry any, as ours does a 409 to a key.
                let is_error = is_retried || reply.verdict.kind().is_some();
                if (has_written && is_error) || (permit.has_spent_retries() && is_retried) {
                    forbid_retry(reply.response.headers_mut());
                }
                if has_written {
                    HandlerError::mask_refusal(&mut reply.response);
                }
                let terms = BodyTerms {
                    silence: Silence::new(None, pipeline.clock()),
                    idle_timeout: self.idle_timeout,
                    is_served: true,
                    has_own_timer: false,
                };
                Ok(Ok(reply.hand_over(permit, terms)))
            }
            Err(error) => {
                let is_safe = !error.may_have_taken_effect()
                    || (is_idempotent && !(minds_writes && error.has_written()));
                match error.into_inner() {
                    Ok(Failed(error)) => Ok(Err(error)),
                    Err(rejection) if is_safe => Err(HandlerError::from(rejection).safe_to_retry()),
                    Err(rejection) => Err(rejection.into()),
                }
            }
        }
    }
}
