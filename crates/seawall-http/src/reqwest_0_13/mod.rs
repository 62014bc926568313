//! For reqwest 0.13, through reqwest-middleware 0.5.
//!
//! [`client`] is the short way. A [`ClientLayer`] is also a middleware, to be stacked with others.
//! Those that come after it run for each attempt. A `reqwest::Client` that you build yourself also
//! repeats what HTTP/2 turns away, unseen by the pipeline, unless it has `retry(retry::never())`.
//!
//! ```no_run
//! use seawall::Pipeline;
//! use seawall_http::ClientLayer;
//! use seawall_http::reqwest_0_13::reqwest_middleware::ClientBuilder;
//!
//! let layer = ClientLayer::new(Pipeline::standard("shop"));
//! let client = ClientBuilder::new(reqwest::Client::new()).with(layer).build();
//! ```
//!
//! An error of reqwest's comes back as `Error::Reqwest`, with no credentials or query in its URL.
//! When a policy or the read timeout ends the call, the error is `Error::Middleware`.
//! [`rejection`](crate::rejection) and [`TransportFault::of`](crate::TransportFault::of) look into both.
//!
//! This crate turns on none of reqwest's features, so TLS is whatever the application chooses.

mod connector;
mod hops;
mod middleware;
#[cfg(feature = "config")]
mod named;
mod replay;

use std::time::Duration;

#[cfg(feature = "config")]
pub use named::{BuildError, NamedClient};
pub use reqwest_middleware;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};

use crate::client::ClientLayer;
use crate::error::HandlerError;

/// Below the standard pipeline's limit for an attempt, so that a dead host is known as one.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A client that sends every request through a [`Pipeline`](seawall::Pipeline) or a [`ClientLayer`].
/// Its connect timeout is the layer's, or else 2 seconds.
///
/// # Errors
///
/// If reqwest cannot build a client.
pub fn client(guard: impl Into<ClientLayer>) -> reqwest::Result<ClientWithMiddleware> {
    client_with(
        guard,
        reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT),
    )
}

/// Like [`client`], with TLS, proxies, default headers and the like from `builder`. Its connect
/// timeout is the layer's, or else the builder's.
///
/// # Errors
///
/// If reqwest cannot build a client.
pub fn client_with(
    guard: impl Into<ClientLayer>,
    mut builder: reqwest::ClientBuilder,
) -> reqwest::Result<ClientWithMiddleware> {
    let layer = guard.into();
    if let Some(limit) = layer.get_connect_timeout() {
        builder = builder.connect_timeout(limit);
    }
    // Only the read timeout needs this, and reqwest clones a layered connector for every request.
    if layer.get_read_timeout().is_some() {
        builder = builder.connector_layer(tower_layer::layer_fn(connector::Reporting));
    }
    // reqwest's own retries would be attempts that no breaker or budget counts. A maximum of 0
    // would also spare its copy of the request, but that copy keeps an empty body's `Tag` alive until
    // there is an answer, which tells a POST that was refused from one that was redirected.
    let client = builder.retry(reqwest::retry::never()).build()?;
    Ok(ClientBuilder::new(client).with(layer).build())
}

impl From<reqwest_middleware::Error> for HandlerError {
    fn from(error: reqwest_middleware::Error) -> Self {
        Self::new(error.without_url())
    }
}

impl From<reqwest::Error> for HandlerError {
    fn from(error: reqwest::Error) -> Self {
        Self::new(error.without_url())
    }
}
