//! For tonic 0.14: [`GrpcLayer`] for a channel, and [`status`] for a handler.
//!
//! A server takes a [`ServerLayer`](crate::ServerLayer) as it is, around all its services or one.

use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use seawall::Endpoint;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::{Code, Status};
use tower_layer::Layer;
use tower_service::Service;

use crate::body::RequestBody;
use crate::boxed::{BoxError, BoxFuture};
use crate::client::{ClientLayer, ClientService, Reach};
use crate::endpoints::PerEndpoint;
use crate::error::{HandlerError, TransportFault, causes_of_type};
use crate::grpc;
use crate::rules::Statuses;
use crate::server::ServerService;

/// Sends each call on a channel through a pipeline.
///
/// ```no_run
/// use seawall::Pipeline;
/// use seawall_http::tonic_0_14::GrpcLayer;
/// use seawall_http::{ClientLayer, Rules};
/// use tonic::transport::Channel;
/// use tower::Layer;
///
/// let reads = Rules::default().idempotent_paths(["/shop.Stock/"]);
/// let layer = GrpcLayer::new(ClientLayer::new(Pipeline::standard("shop")).rules(reads));
/// let channel = layer.layer(Channel::from_static("http://shop.example").connect_lazy());
/// // let stock = StockClient::new(channel);
/// ```
///
/// gRPC does not say on the wire which methods are idempotent. A call that never reached a server
/// is always retried; any other is retried only if its [path](crate::Rules::idempotent_paths), its
/// `idempotency-key` metadata or its [`Overrides`](crate::Overrides) say that this is safe.
///
/// - Such a call can be retried until its first message comes, so it returns no sooner than that.
/// - `grpc-retry-pushback-ms` sets the wait, or forbids the retry.
/// - The request's own timeout bounds the whole call, and each attempt sends the time that it has
///   left as `grpc-timeout`. A repeat also sends `grpc-previous-rpc-attempts`.
/// - The pipeline's timeouts cover the whole of a stream, unless it has an
///   [idle timeout](crate::Overrides::idle_timeout).
/// - A rejection is `UNAVAILABLE` for an open breaker, `DEADLINE_EXCEEDED` for a timeout and
///   otherwise `RESOURCE_EXHAUSTED`. [`rejection`](crate::rejection) finds it in the status.
#[derive(Clone, Debug)]
#[must_use = "a layer does nothing until a channel has it"]
pub struct GrpcLayer(ClientLayer);

impl GrpcLayer {
    /// Takes a [`Pipeline`](seawall::Pipeline) or a [`ClientLayer`].
    pub fn new(guard: impl Into<ClientLayer>) -> Self {
        Self(guard.into())
    }

    /// A channel to the endpoints of the pipeline's [`Balancer`](seawall::Balancer). `connect` makes
    /// the channel to each, which should connect lazily.
    ///
    /// ```no_run
    /// use seawall::{Balancer, PipelineSettings};
    /// use seawall_http::{ClientLayer, Connector, tonic_0_14::GrpcLayer};
    /// use tonic::transport::Channel;
    ///
    /// let replicas = Balancer::builder().endpoints(["http://stock-1:50051", "http://stock-2:50051"]);
    /// let pipeline = PipelineSettings::standard().stage(replicas).build("stock")?;
    /// let layer = GrpcLayer::new(ClientLayer::new(pipeline).grpc_health_check("shop.Stock"));
    /// let channel = layer.per_endpoint(|endpoint| {
    ///     let channel = Channel::from_shared(endpoint.name().to_owned())?;
    ///     Ok(channel.connect_with_connector_lazy(Connector::to(endpoint)))
    /// });
    /// // let stock = StockClient::new(channel);
    /// # Ok::<(), seawall::SettingsError>(())
    /// ```
    pub fn per_endpoint<S: Clone + Send + Sync + 'static>(
        &self,
        connect: impl Fn(&Endpoint) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> GrpcChannel<PerEndpoint<S>> {
        GrpcChannel(ClientService::new(
            self.0.clone(),
            Reboxing(PerEndpoint::new(connect)),
            Reach::Address,
        ))
    }
}

impl<S> Layer<S> for GrpcLayer {
    type Service = GrpcChannel<S>;

    fn layer(&self, channel: S) -> GrpcChannel<S> {
        GrpcChannel(ClientService::new(
            self.0.clone(),
            Reboxing(channel),
            Reach::Fixed,
        ))
    }
}

/// The channel that a [`GrpcLayer`] makes, for a generated client.
#[derive(Clone, Debug)]
pub struct GrpcChannel<S>(ClientService<Reboxing<S>>);

impl<S, Received> Service<Request<Body>> for GrpcChannel<S>
where
    S: Service<Request<Body>, Response = Response<Received>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    Received: http_body::Body<Data = Bytes> + Send + Unpin + 'static,
    Received::Error: Into<BoxError>,
{
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<Result<Response<Body>, Status>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Service::<Request<Body>>::poll_ready(&mut self.0, context).map_err(local_status)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let call = self.0.call(request);
        Box::pin(async move {
            let response = call.await.map_err(local_status)?;
            Ok(response.map(|body| Body::new(body.map_err(local_status))))
        })
    }
}

/// A channel takes no body but tonic's own.
#[derive(Clone, Debug)]
struct Reboxing<S>(S);

impl<S: Service<Request<Body>>> Service<Request<RequestBody>> for Reboxing<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<RequestBody>) -> S::Future {
        self.0.call(request.map(Body::new))
    }
}

/// A status for the program that made the call, which may know everything.
fn local_status(error: BoxError) -> Status {
    // A connection that timed out, as it does when a ping goes unanswered, has missed no deadline.
    let is_late = TransportFault::of(&*error) == TransportFault::TimedOut
        && causes_of_type::<hyper::Error>(&*error).next().is_none();
    let code = match crate::error::rejection(&*error) {
        Some(rejection) => grpc::code_of(rejection.reason()),
        None if is_late => grpc::DEADLINE_EXCEEDED,
        None => return Status::from_error(error),
    };
    let mut status = Status::new(Code::from_i32(code.into()), error.to_string());
    status.set_source(error.into());
    status
}

/// The status with which a handler answers for a guarded call that failed. See [`HandlerError`].
///
/// ```
/// use seawall::Pipeline;
/// use seawall_http::tonic_0_14::status;
///
/// # async fn load_price() -> std::io::Result<u32> { Ok(320) }
/// async fn price(database: &Pipeline) -> tonic::Result<tonic::Response<u32>> {
///     Ok(database.run(load_price).await.map_err(status)?.into())
/// }
/// ```
pub fn status(error: impl Into<HandlerError>) -> Status {
    error.into().into()
}

impl From<HandlerError> for Status {
    fn from(mut error: HandlerError) -> Self {
        error.become_answer(None);
        let mut status = Self::from_header_map(&error.grpc_trailers()).expect("they have a status");
        status.set_source(Arc::new(error));
        status
    }
}

impl From<Code> for Statuses {
    fn from(code: Code) -> Self {
        (code as u16).into()
    }
}

impl<S: NamedService> NamedService for ServerService<S> {
    const NAME: &'static str = S::NAME;
}
