//! What a file says about watching a policy.

use crate::keys::{AT_LEAST_ONE, Block, Type};
use crate::tables::table::Key;

const HEALTH: &str = "register-health-indicator";
const MAY_FAIL: &str = "allow-health-indicator-to-fail";
const BUFFER: &str = "event-consumer-buffer-size";

pub(crate) const fn health_keys<S>() -> [Key<S>; 2] {
    [
        Key::new(HEALTH, Type::Flag).doc("Lists it in the service's health check."),
        Key::new(MAY_FAIL, Type::Flag)
            .doc("Lets it fail the service's health check while it refuses calls."),
    ]
}

pub(crate) const fn buffer_key<S>() -> Key<S> {
    Key::new(BUFFER, Type::Count)
        .doc("How many recent events the monitor keeps.")
        .rule(AT_LEAST_ONE)
}

/// What a file asks of whatever monitors a policy. The policy itself reads none of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MonitoringConfig {
    /// Whether the policy is listed in the health check.
    pub register_health_indicator: bool,
    /// Whether it may fail that check.
    pub allow_health_indicator_to_fail: bool,
    /// How many recent events to keep, if the file says.
    pub event_consumer_buffer_size: Option<usize>,
    /// Whether to keep all of a rate limiter's events or none, if a Resilience4j file says.
    pub subscribe_for_events: Option<bool>,
}

impl MonitoringConfig {
    pub(crate) fn of(block: &Block) -> Self {
        Self {
            register_health_indicator: block.is_on(HEALTH),
            allow_health_indicator_to_fail: block.is_on(MAY_FAIL),
            event_consumer_buffer_size: block.get(BUFFER),
            subscribe_for_events: block.get("subscribe-for-events"),
        }
    }
}
