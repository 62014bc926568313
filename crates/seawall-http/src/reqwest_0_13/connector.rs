//! A connector that says when a request is waiting for it.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use tower_service::Service;

use crate::boxed::BoxFuture;
use crate::client::connecting;

#[derive(Clone)]
pub struct Reporting<S>(pub S);

impl<S: Service<Target, Future: Send + 'static>, Target> Service<Target> for Reporting<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, target: Target) -> Self::Future {
        let connection = self.0.call(target);
        Box::pin(async move {
            let mut connection = pin!(connection);
            poll_fn(|context| {
                let polled = connection.as_mut().poll(context);
                connecting::report(polled.is_pending());
                polled
            })
            .await
        })
    }
}
