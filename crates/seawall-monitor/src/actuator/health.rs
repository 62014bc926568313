//! The health check.

use seawall::{BreakerState, CircuitBreaker, Policy, RateLimiter};
use serde_json::{Map, Value, json};

use super::{BREAKERS, LIMITERS, breakers};
use crate::{HealthRole, Monitor};

const DOWN: &str = "DOWN";
const UP: &str = "UP";
const UNKNOWN: &str = "UNKNOWN";

impl Monitor {
    /// Whether the health check passes, which it does unless a [critical](HealthRole::Critical)
    /// policy is refusing calls.
    pub fn is_healthy(&self) -> bool {
        self.health()["status"] != DOWN
    }

    pub(crate) fn health(&self) -> Value {
        let (mut breakers, mut limiters) = (Map::new(), Map::new());
        for named in self.inventory().policies.all {
            let role = (self.0.settings).health_of(named.item.kind(), &named.name, &named.pipeline);
            let refusing = |status| {
                if role == HealthRole::Critical {
                    DOWN
                } else {
                    status
                }
            };
            let name = named.name.to_string();
            match &named.item {
                _ if role == HealthRole::Hidden => None,
                Policy::CircuitBreaker(it) => {
                    breakers.insert(name, of_breaker(it, refusing("CIRCUIT_OPEN")))
                }
                Policy::RateLimiter(it) => {
                    limiters.insert(name, of_limiter(it, refusing("RATE_LIMITED")))
                }
                _ => None,
            };
        }
        // As in Spring, `ping` is what keeps a service up while all its breakers are open.
        let mut components = Map::from_iter([("ping".to_owned(), json!({ "status": UP }))]);
        for (module, members) in [(&BREAKERS, breakers), (&LIMITERS, limiters)] {
            if !members.is_empty() {
                let component = json!({ "status": status_of(&members), "details": members });
                components.insert(module.plural.to_owned(), component);
            }
        }
        json!({ "status": status_of(&components), "components": components })
    }
}

fn status_of(children: &Map<String, Value>) -> &'static str {
    let is_found = |status: &&str| children.values().any(|child| child["status"] == *status);
    [DOWN, UP].into_iter().find(is_found).unwrap_or(UNKNOWN)
}

fn of_breaker(breaker: &CircuitBreaker, refusing: &str) -> Value {
    let metrics = breaker.metrics();
    let status = match metrics.state {
        BreakerState::Closed => UP,
        BreakerState::Open => refusing,
        BreakerState::HalfOpen => "CIRCUIT_HALF_OPEN",
        _ => UNKNOWN,
    };
    json!({ "status": status, "details": breakers::details(breaker, &metrics) })
}

fn of_limiter(limiter: &RateLimiter, refusing: &str) -> Value {
    let metrics = limiter.metrics();
    let status = if metrics.available > 0 || metrics.waiting == 0 {
        UP
    } else if metrics.next_permit_in > Some(limiter.settings().get_max_wait()) {
        refusing
    } else {
        UNKNOWN
    };
    let details = json!({
        "availablePermissions": metrics.available,
        "numberOfWaitingThreads": metrics.waiting,
    });
    json!({ "status": status, "details": details })
}
