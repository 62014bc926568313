//! The health check.

use seawall::{BreakerState, CircuitBreaker, Policy, RateLimiter, RateLimiterMetrics};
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
        let role_in = |owner: &str, policy: &Policy| {
            (self.0.settings).health_of(policy.kind(), policy.name(), owner)
        };
        let fails = |owner: &str, policy: &Policy| {
            is_refusing(policy) && role_in(owner, policy) == HealthRole::Critical
        };
        let (mut breakers, mut limiters) = (Map::new(), Map::new());
        for pipeline in self.inventory_with(&fails).pipelines {
            for stage in pipeline.stages {
                let members = match stage.item {
                    Policy::CircuitBreaker(_) => &mut breakers,
                    Policy::RateLimiter(_) => &mut limiters,
                    _ => continue,
                };
                // A shared policy has the gravest role that any of its pipelines gives it.
                let role = role_in(&pipeline.owner, &stage.item);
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

fn is_refusing(policy: &Policy) -> bool {
    match policy {
        Policy::CircuitBreaker(it) => it.state() == BreakerState::Open,
        Policy::RateLimiter(it) => limiter_status(it, &it.metrics(), DOWN) == DOWN,
        _ => false,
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

fn limiter_status<'a>(
    limiter: &RateLimiter,
    now: &RateLimiterMetrics,
    refusing: &'a str,
) -> &'a str {
    if now.available > 0 || now.waiting == 0 {
        UP
    } else if now.next_permit_in > Some(limiter.settings().get_max_wait()) {
        refusing
    } else {
        UNKNOWN
    }
}

fn of_limiter(limiter: &RateLimiter, refusing: &str) -> Value {
    let metrics = limiter.metrics();
    let status = limiter_status(limiter, &metrics, refusing);
    let details = json!({
        "availablePermissions": metrics.available,
        "numberOfWaitingThreads": metrics.waiting,
    });
    json!({ "status": status, "details": details })
}
