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
mod senders;

use std::time::Duration;

#[cfg(feature = "config")]
pub use named::{BuildError, NamedClient};
pub use reqwest_middleware;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use seawall::Endpoint;

use crate::client::ClientLayer;
use crate::error::HandlerError;
use middleware::Guard;
use senders::Senders;

/// Below the standard pipeline's limit for an attempt, so that a dead host is known as one.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A client that sends every request through a [`Pipeline`](seawall::Pipeline) or a [`ClientLayer`].
/// Its connect timeout is the layer's, or else 2 seconds.
///
/// # Errors
///
/// If reqwest cannot build a client.
pub fn client(guard: impl Into<ClientLayer>) -> reqwest::Result<ClientWithMiddleware> {
    let layer = guard.into();
    let start = builders_for(&layer);
    let client = start().build()?;
    let by_address = senders::clients(start, |_, builder| Ok(builder.build()?.into()));
    Ok(guarded(
        client.clone(),
        layer,
        Senders::Plain(client, by_address),
    ))
}

/// Like [`client`], with TLS, proxies, default headers and the like from `builder`. Its connect
/// timeout is the layer's, or else the builder's.
///
/// # Errors
///
/// If reqwest cannot build a client.
pub fn client_with(
    guard: impl Into<ClientLayer>,
    builder: reqwest::ClientBuilder,
) -> reqwest::Result<ClientWithMiddleware> {
    let layer = guard.into();
    let client = prepare(
        builder,
        layer.get_connect_timeout(),
        layer.get_read_timeout(),
    )
    .build()?;
    Ok(guarded(client.clone(), layer, Senders::Given(Some(client))))
}

/// A client for the endpoints of a [`Balancer`](seawall::Balancer), each of which gets a reqwest client
/// of its own. `finish` is given the beginnings of that, and adds TLS settings, the endpoint's
/// credentials and any middleware that is to run for each attempt.
///
/// ```no_run
/// use seawall::{Balancer, Endpoint, PipelineSettings};
/// use seawall_http::reqwest_0_13::client_per_endpoint;
///
/// # fn headers_for(_: &Endpoint) -> http::HeaderMap { http::HeaderMap::new() }
/// # async fn example() -> anyhow::Result<()> {
/// let providers = [Endpoint::new("https://api.one.example/v1"), Endpoint::new("https://two.example").tier(1)];
/// let rates = PipelineSettings::standard().stage(Balancer::builder().endpoints(providers)).build("rates")?;
/// let client = client_per_endpoint(rates, |endpoint, builder| {
///     Ok(builder.default_headers(headers_for(endpoint)).build()?.into())
/// })?;
/// let euro = client.get("http://rates/latest/EUR").send().await?;
/// # Ok(()) }
/// ```
///
/// A request that is for none of the endpoints fails. A middleware that is added to the result does not run.
///
/// # Errors
///
/// If reqwest cannot build a client. An error from `finish` is that of the attempts at its endpoint.
pub fn client_per_endpoint(
    guard: impl Into<ClientLayer>,
    finish: impl Fn(&Endpoint, reqwest::ClientBuilder) -> reqwest::Result<ClientWithMiddleware>
    + Send
    + Sync
    + 'static,
) -> reqwest::Result<ClientWithMiddleware> {
    let layer = guard.into();
    let clients = senders::clients(builders_for(&layer), finish);
    Ok(guarded(
        reqwest::Client::builder().build()?,
        layer,
        Senders::PerEndpoint(clients),
    ))
}

fn guarded(client: reqwest::Client, layer: ClientLayer, senders: Senders) -> ClientWithMiddleware {
    ClientBuilder::new(client)
        .with(Guard { layer, senders })
        .build()
}

/// It does not hold the layer, whose tasks would then keep it alive.
fn builders_for(layer: &ClientLayer) -> impl Fn() -> reqwest::ClientBuilder + use<> {
    let (connect, read) = (layer.get_connect_timeout(), layer.get_read_timeout());
    move || {
        prepare(
            reqwest::Client::builder(),
            connect.or(Some(CONNECT_TIMEOUT)),
            read,
        )
    }
}

fn prepare(
    mut builder: reqwest::ClientBuilder,
    connect: Option<Duration>,
    read: Option<Duration>,
) -> reqwest::ClientBuilder {
    if let Some(limit) = connect {
        builder = builder.connect_timeout(limit);
    }
    // Only the read timeout needs this, and reqwest clones a layered connector for every request.
    if read.is_some() {
        builder = builder.connector_layer(tower_layer::layer_fn(connector::Reporting));
    }
    // reqwest's own retries would be attempts that no breaker or budget counts. A maximum of 0
    // would also spare its copy of the request, but that copy keeps an empty body's `Tag` alive until
    // there is an answer, which tells a POST that was refused from one that was redirected.
    builder.retry(reqwest::retry::never())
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
