//! Measurements that are not a race between guards on one call. They run one after the other.

mod batching;
mod fleet;
mod http;
mod lateness;
mod monitoring;
pub mod replicas;
mod scaling;
mod simulator;

use crate::report::Figure;

/// A measurement with a method of its own.
pub struct Study {
    pub name: &'static str,
    pub run: fn() -> Vec<Figure>,
}

/// Every study, in the order of the report.
pub const ALL: &[Study] = &[
    scaling::WINDOW_SIZE,
    scaling::PENDING_TIMEOUTS,
    scaling::ENDPOINTS,
    lateness::STUDY,
    fleet::STUDY,
    http::ONE_CONNECTION,
    http::MANY_CONNECTIONS,
    replicas::STUDY,
    batching::STUDY,
    simulator::STUDY,
    monitoring::STUDY,
];
