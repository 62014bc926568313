//! Errors: what one says about a request that was sent, and what a remote caller is told of one.

mod causes;
mod fault;
mod handler;
mod log;
#[cfg(feature = "reqwest_0_13")]
pub(crate) mod reqwest;
mod serving;
mod unroutable;

pub(crate) use causes::{causes, causes_of_type};
pub use fault::TransportFault;
pub(crate) use fault::{AfterSending, is_turned_away, why_not_sent};
pub(crate) use handler::{FOR_THIS_REQUEST, SHOULD_RETRY, forbid_retry};
pub use handler::{HandlerError, rejection};
pub(crate) use serving::Serving;
pub(crate) use unroutable::Unroutable;

/// The names by which a policy's lists, and so configuration files, know these outcomes.
pub(crate) mod kind {
    pub const CLIENT_ERROR: &str = "http-4xx";
    pub const SERVER_ERROR: &str = "http-5xx";
    pub const THROTTLED: &str = "http-429";
    pub const IO: &str = "io";
    pub const CONNECT: &str = "connect";
    pub const UNKNOWN_HOST: &str = "unknown-host";
    pub const TLS: &str = "tls";
    pub const RESET: &str = "reset";
    pub const TIMEOUT: &str = "timeout";
}
