//! Seawall's pipelines for HTTP and gRPC, with retries that are safe by default.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! let client = seawall_http::reqwest_0_13::client(seawall::Pipeline::standard("shop"))?;
//!
//! // Retried after a timeout, a reset or a 503.
//! let stock = client.get("https://shop.example/stock").send().await?.text().await?;
//! // Retried only if no connection was made.
//! let order = client.post("https://shop.example/orders").body("tea").send().await?;
//! # Ok(()) }
//! ```
//!
//! | To guard | Use |
//! |---|---|
//! | a reqwest client | `reqwest_0_13::client`, or a [`ClientLayer`] as a middleware |
//! | a reqwest client that a file names | `reqwest_0_13::NamedClient` |
//! | a hyper client | [`ClientLayer`] |
//! | a tonic channel | `tonic_0_14::GrpcLayer` |
//! | replicas | any of these, with a [`Balancer`](seawall::Balancer) in its pipeline |
//! | a blocking client | a [`Classifier`] |
//! | an axum, hyper or tonic server | [`ServerLayer`], and [`HandlerError`] in its handlers |
//! | any other tower service | [`PipelineLayer`] |
//!
//! The clients all follow the same [`Rules`], and one request can differ by its [`Overrides`].
//!
//! # Features
//!
//! | Feature | What it adds |
//! |---|---|
//! | `reqwest_0_13`, `axum_0_8`, `tonic_0_14` | the module of that name |
//! | `config` | clients from an entry of a `seawall-config` file |
//! | `tracing` | a log event for each [`HandlerError`] that is answered, and the feature of that name in `seawall` |
//! | `anyhow` (default) | `?` from an `anyhow::Error` to a [`HandlerError`] |
//! | `http2` (default) | retries of any request that an HTTP/2 server has turned away unread |

// On docs.rs, each item says which feature it needs.
#![cfg_attr(docsrs, feature(doc_cfg))]

// Each module is a layer, which uses only those that are listed before it.
mod boxed;

mod numbers;

mod deadline;

mod grpc;

mod error;

mod rules;

mod body;

mod readiness;

mod reply;

mod endpoints;

mod client;

mod server;

mod plain;

#[cfg(feature = "axum_0_8")]
pub mod axum_0_8;

#[cfg(feature = "reqwest_0_13")]
pub mod reqwest_0_13;

#[cfg(feature = "tonic_0_14")]
pub mod tonic_0_14;

pub use body::{RequestBody, ResponseBody};
pub use client::{ClientLayer, ClientService, Overrides, follows_own_attempt};
pub use endpoints::{Connector, PerEndpoint};
pub use error::{HandlerError, TransportFault, rejection};
pub use plain::{PipelineLayer, PipelineService};
pub use rules::{Classifier, Rules, Statuses};
pub use server::{ServerLayer, ServerService};
