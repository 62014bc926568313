//! The health check as Spring has it.

use seawall::{BreakerState, CircuitBreaker, Policy, RateLimiter};
use serde_json::{Map, Value, json};

use super::{BREAKERS, LIMITERS, breakers};
use crate::health::{has_queue, is_limited};
use crate::{HealthRole, Monitor};

const DOWN: &str = "DOWN";
const UP: &str = "UP";
const UNKNOWN: &str = "UNKNOWN";

impl Monitor {
    pub(crate) fn health(&self) -> Value {
        let (mut breakers, mut limiters) = (Map::new(), Map::new());
        for pipeline in self.inventory_for_health().pipelines {
            for stage in pipeline.stages {
                let members = match stage.item {
                    Policy::CircuitBreaker(_) => &mut breakers,
                    Policy::RateLimiter(_) => &mut limiters,
                    _ => continue,
                };
                // A shared policy has the gravest role that any of its pipelines gives it.
                let role = self.role_in(&pipeline.owner, &stage.item);
                if role == HealthRole::Critical || !members.contains_key(&*stage.name) {
                    members.extend(check(&stage.item, role).map(|it| (stage.name.to_string(), it)));
                }
            }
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

/// `None` for a policy that the check leaves out.
fn check(policy: &Policy, role: HealthRole) -> Option<Value> {
    let refusing = |status| {
        if role == HealthRole::Critical {
            DOWN
        } else {
            status
        }
    };
    match policy {
        _ if role == HealthRole::Hidden => None,
        Policy::CircuitBreaker(it) => Some(of_breaker(it, refusing("CIRCUIT_OPEN"))),
        Policy::RateLimiter(it) => Some(of_limiter(it, refusing("RATE_LIMITED"))),
        _ => None,
    }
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
    let status = if is_limited(limiter, &metrics) {
        refusing
    } else if has_queue(&metrics) {
        UNKNOWN
    } else {
        UP
    };
    let details = json!({
        "availablePermissions": metrics.available,
        "numberOfWaitingThreads": metrics.waiting,
    });
    json!({ "status": status, "details": details })
}
