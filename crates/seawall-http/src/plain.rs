//! Guards any tower service, and knows nothing of HTTP.

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use seawall::{Pipeline, Verdict};
use tower_layer::Layer;
use tower_service::Service;

use crate::boxed::{BoxError, BoxFuture};
use crate::readiness::Reservation;

type Duplicate<Request> = dyn Fn(&Request) -> Option<Request> + Send + Sync;
type Classify<Response> = dyn Fn(&Result<Response, BoxError>) -> Option<Verdict> + Send + Sync;

/// Sends the calls of any tower service through a pipeline.
///
/// ```
/// use seawall::{Pipeline, Verdict};
/// use seawall_http::PipelineLayer;
/// use tower::{BoxError, ServiceBuilder, ServiceExt};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let layer = PipelineLayer::new(Pipeline::standard("stock"))
///     .classify(|count| matches!(count, Ok(0)).then_some(Verdict::try_again()));
/// let stock = ServiceBuilder::new()
///     .layer(layer)
///     .service_fn(async |item: String| Ok::<_, BoxError>(item.len()));
///
/// assert_eq!(stock.oneshot("tea".to_owned()).await?, 3);
/// # Ok(()) }
/// ```
///
/// It repeats whatever it can copy. For HTTP use a [`ClientLayer`](crate::ClientLayer), which knows
/// what is safe to repeat. The error is the service's own, or a policy's
/// [`rejection`](crate::rejection).
///
/// # Readiness
///
/// It is ready when the service is. The first attempt uses that readiness, and each retry or hedge
/// waits for its own, on a clone. A call that has to queue for a policy gives its readiness back
/// until it is admitted. Clones share the pipeline, and so its limits.
#[must_use = "a layer does nothing until a service has it"]
pub struct PipelineLayer<Request, Response> {
    pipeline: Pipeline,
    copy: Arc<Duplicate<Request>>,
    classifier: Option<Arc<Classify<Response>>>,
    is_declared_repeatable: bool,
}

impl<Request: 'static, Response> PipelineLayer<Request, Response> {
    /// For requests that are safe to repeat. Each attempt gets a clone.
    pub fn new(pipeline: Pipeline) -> Self
    where
        Request: Clone,
    {
        Self::copying(pipeline, |request| Some(request.clone()))
    }

    /// For requests that must not be repeated, or cannot be cloned. Once one has been sent, no guarded
    /// call around the service repeats it either.
    pub fn once(pipeline: Pipeline) -> Self {
        Self::copying(pipeline, |_| None)
    }

    /// Repeats only the requests of which `copy` gives a copy.
    pub fn copying(
        pipeline: Pipeline,
        copy: impl Fn(&Request) -> Option<Request> + Send + Sync + 'static,
    ) -> Self {
        Self {
            pipeline,
            copy: Arc::new(copy),
            classifier: None,
            is_declared_repeatable: false,
        }
    }

    /// Declares that every request which it can copy is safe to repeat, whatever happened to it. A
    /// layer with a [classifier](Self::classify) needs this to retry timeouts or to hedge. See
    /// [`Call::repeatable`](seawall::Call::repeatable).
    pub fn repeatable(mut self) -> Self {
        self.is_declared_repeatable = true;
        self
    }

    /// Judges each result. See [`Call::classify`](seawall::Call::classify).
    pub fn classify(
        mut self,
        classifier: impl Fn(&Result<Response, BoxError>) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.classifier = Some(Arc::new(classifier));
        self
    }
}

impl<S, Request, Response> Layer<S> for PipelineLayer<Request, Response> {
    type Service = PipelineService<S, Request, Response>;

    fn layer(&self, inner: S) -> Self::Service {
        let layer = self.clone();
        PipelineService { layer, inner }
    }
}

/// The service that a [`PipelineLayer`] makes.
pub struct PipelineService<S, Request, Response> {
    layer: PipelineLayer<Request, Response>,
    inner: S,
}

impl<S, Request, Response> Service<Request> for PipelineService<S, Request, Response>
where
    S: Service<Request, Response = Response> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    Request: Send + 'static,
    Response: Send + 'static,
{
    type Response = Response;
    type Error = BoxError;
    type Future = BoxFuture<Result<Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let (reservation, spare) = Reservation::take(&mut self.inner);
        let layer = self.layer.clone();
        Box::pin(async move {
            let (reservation, copy) = (&reservation, &*layer.copy);
            let kept = copy(&request);
            let (is_repeatable, mut first) = (kept.is_some(), Some(request));
            let call = layer.pipeline.prepare(move |_| {
                let request = first.take().or_else(|| copy(kept.as_ref()?));
                let attempt = request.map(|request| reservation.call(&spare, request));
                async move {
                    attempt
                        .ok_or("the request could not be copied again")?
                        .await
                }
            });
            let mut call = call.classify(|result| layer.classifier.as_ref()?(result));
            if !is_repeatable || layer.is_declared_repeatable {
                call = call.repeatable(is_repeatable);
            } else if layer.classifier.is_none() {
                call = call.retry_timeouts(true);
            }
            let result = reservation.lend_to(call.run());
            result.await.map_err(seawall::Error::flatten)
        })
    }
}

impl<Request, Response> Clone for PipelineLayer<Request, Response> {
    fn clone(&self) -> Self {
        Self {
            pipeline: self.pipeline.clone(),
            copy: Arc::clone(&self.copy),
            classifier: self.classifier.clone(),
            is_declared_repeatable: self.is_declared_repeatable,
        }
    }
}

impl<S: Clone, Request, Response> Clone for PipelineService<S, Request, Response> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<Request, Response> fmt::Debug for PipelineLayer<Request, Response> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PipelineLayer")
            .field(&self.pipeline)
            .finish()
    }
}

impl<S: fmt::Debug, Request, Response> fmt::Debug for PipelineService<S, Request, Response> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut service = f.debug_tuple("PipelineService");
        service
            .field(&self.layer.pipeline)
            .field(&self.inner)
            .finish()
    }
}
