//! The JSON of Resilience4j's Actuator routes.

mod breakers;
mod events;
mod health;
mod metrics;

use seawall::PolicyKind;
use serde_json::{Value, json};

pub use events::Selection;

use crate::inventory::Inventory;
use crate::{Monitor, Route};

/// Why a request gets no answer.
#[derive(Debug)]
pub enum RequestError {
    Malformed(String),
    NotFound(&'static str),
}

/// One of Resilience4j's five kinds of policy, with the words that its JSON uses.
#[derive(Debug)]
pub struct Module {
    pub list_route: Route,
    pub events_route: Route,
    kinds: &'static [PolicyKind],
    singular: &'static str,
    plural: &'static str,
    event_types: &'static [&'static str],
}

pub static MODULES: [&Module; 5] = [&BREAKERS, &RETRIES, &LIMITERS, &BULKHEADS, &TIMEOUTS];

pub static BREAKERS: Module = Module {
    list_route: Route::CircuitBreakers,
    events_route: Route::CircuitBreakerEvents,
    kinds: &[PolicyKind::CircuitBreaker],
    singular: "circuitBreaker",
    plural: "circuitBreakers",
    event_types: &[
        "SUCCESS",
        "ERROR",
        "IGNORED_ERROR",
        "NOT_PERMITTED",
        "STATE_TRANSITION",
        "RESET",
        "FAILURE_RATE_EXCEEDED",
        "SLOW_CALL_RATE_EXCEEDED",
        "DISABLED",
        "FORCED_OPEN",
    ],
};

static RETRIES: Module = Module {
    list_route: Route::Retries,
    events_route: Route::RetryEvents,
    kinds: &[PolicyKind::Retry],
    singular: "retry",
    plural: "retries",
    event_types: &["RETRY", "SUCCESS", "ERROR", "IGNORED_ERROR"],
};

static LIMITERS: Module = Module {
    list_route: Route::RateLimiters,
    events_route: Route::RateLimiterEvents,
    kinds: &[PolicyKind::RateLimiter],
    singular: "rateLimiter",
    plural: "rateLimiters",
    event_types: &["SUCCESSFUL_ACQUIRE", "FAILED_ACQUIRE", "DRAINED"],
};

static BULKHEADS: Module = Module {
    list_route: Route::Bulkheads,
    events_route: Route::BulkheadEvents,
    kinds: &[PolicyKind::Bulkhead, PolicyKind::ThreadPool],
    singular: "bulkhead",
    plural: "bulkheads",
    event_types: &["CALL_PERMITTED", "CALL_REJECTED", "CALL_FINISHED"],
};

static TIMEOUTS: Module = Module {
    list_route: Route::TimeLimiters,
    events_route: Route::TimeLimiterEvents,
    kinds: &[PolicyKind::Timeout],
    singular: "timeLimiter",
    plural: "timeLimiters",
    event_types: &["SUCCESS", "TIMEOUT", "ERROR"],
};

impl Module {
    fn members<'a>(&self, inventory: &'a Inventory) -> impl Iterator<Item = (PolicyKind, &'a str)> {
        let all = inventory.policies.all.iter();
        all.map(|named| (named.item.kind(), &*named.name))
            .filter(|(kind, _)| self.kinds.contains(kind))
    }
}

impl Monitor {
    pub(crate) fn list(&self, module: &Module) -> Value {
        let inventory = self.inventory();
        if module.list_route == Route::CircuitBreakers {
            return json!({ module.plural: breakers::all(&inventory) });
        }
        let mut names: Vec<_> = module.members(&inventory).map(|(_, name)| name).collect();
        names.sort_unstable();
        json!({ module.plural: names })
    }
}
