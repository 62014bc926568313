//! Takes requests to a balancer's endpoints, and keeps the list of those up to date.

mod connector;
mod route;
mod service;
mod target;
mod upkeep;

pub use connector::Connector;
#[cfg(all(feature = "reqwest_0_13", feature = "config"))]
pub(crate) use route::ANY_ENDPOINT;
pub(crate) use route::{Leg, Route};
pub use service::PerEndpoint;
#[cfg(feature = "reqwest_0_13")]
pub(crate) use target::Target;
pub(crate) use upkeep::{HealthCheck, Probe, Upkeep, read_answer};
