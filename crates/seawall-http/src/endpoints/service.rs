//! A tower service for each endpoint.

use std::future::poll_fn;
use std::task::{Context, Poll};

use http::Request;
use seawall::{Connections, Endpoint};
use tower_service::Service;

use crate::boxed::{BoxError, BoxFuture};
use crate::error::Unroutable;

/// Hands each attempt to the client or the channel of its endpoint. It comes from
/// [`ClientLayer::per_endpoint`](crate::ClientLayer::per_endpoint).
///
/// It is always ready, so that one endpoint which is not holds up no other.
#[derive(Clone, Debug)]
pub struct PerEndpoint<S>(Connections<Result<S, Unroutable>>);

impl<S: Clone + Send + Sync + 'static> PerEndpoint<S> {
    pub(crate) fn new(
        connect: impl Fn(&Endpoint) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self(Connections::new(move |endpoint| {
            connect(endpoint).map_err(|error| Unroutable::new(endpoint, error))
        }))
    }
}

impl<S, B> Service<Request<B>> for PerEndpoint<S>
where
    S: Service<Request<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    B: Send + 'static,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = BoxFuture<Result<S::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let service = request
            .extensions()
            .get()
            .map(|endpoint| self.0.get(endpoint));
        Box::pin(async move {
            let mut service = service.ok_or(Unroutable::NO_ENDPOINT)??;
            poll_fn(|context| service.poll_ready(context))
                .await
                .map_err(Into::into)?;
            service.call(request).await.map_err(Into::into)
        })
    }
}
