//! Resilience4j's modules and their keys.

use seawall::PolicyKind;

use super::backoff::{self, BackoffRules};
use super::inheritance::Resolved;
use super::stages;
use crate::diagnostic::Diagnostics;
use crate::keys::Type::{
    Choice, Classes, Code, Count, Flag, Integer, Millis, Number, SpringDuration, Text, Unrelated,
};
use crate::keys::{AT_LEAST_ONE, Block, Field, PERCENTAGE, POSITIVE, Rule};
use crate::tables::{self, AnyPolicyTable};

pub(super) struct Module {
    pub name: &'static str,
    /// Its other name for `instances`.
    alias: Option<&'static str>,
    /// The key that sets its position among the stages, and that key's default.
    /// Lower is further out.
    pub aspect_order: (&'static str, i32),
    pub policy: &'static dyn AnyPolicyTable,
    pub kind: PolicyKind,
    keys: &'static [&'static [Field]],
    pub waits: Option<BackoffRules>,
    /// Translates an entry into our own keys, with Resilience4j's defaults.
    pub translate: fn(&Resolved, &mut Diagnostics) -> Block,
}

impl Module {
    pub fn is_breaker(&self) -> bool {
        self.name == "circuitbreaker"
    }

    pub fn groups(&self) -> impl Iterator<Item = &'static str> + use<> {
        ["configs", "instances"].into_iter().chain(self.alias)
    }

    /// The keys of an entry.
    pub fn fields(&self) -> Vec<Field> {
        [COMMON, &self.keys.concat()].concat()
    }

    /// The keys beside its entries.
    pub fn settings(&self) -> Vec<Field> {
        let own = [
            Field::new(self.aspect_order.0, Integer),
            Field::new("tags", Unrelated),
            Field::new("metrics.enabled", Flag),
            Field::new("metrics.legacy.enabled", Flag),
        ];
        own.into()
    }
}

pub(super) static MODULES: &[Module] = &[
    Module {
        name: "retry",
        alias: Some("backends"),
        aspect_order: ("retry-aspect-order", i32::MAX - 5),
        policy: tables::RETRY,
        kind: PolicyKind::Retry,
        keys: &[RETRY, BACKOFF],
        waits: Some(backoff::RETRY),
        translate: stages::retry,
    },
    Module {
        name: "circuitbreaker",
        alias: Some("backends"),
        aspect_order: ("circuit-breaker-aspect-order", i32::MAX - 4),
        policy: tables::BREAKER,
        kind: PolicyKind::CircuitBreaker,
        keys: &[BREAKER, BACKOFF, HEALTH],
        waits: Some(backoff::BREAKER),
        translate: stages::breaker,
    },
    Module {
        name: "ratelimiter",
        alias: Some("limiters"),
        aspect_order: ("rate-limiter-aspect-order", i32::MAX - 3),
        policy: tables::LIMITER,
        kind: PolicyKind::RateLimiter,
        keys: &[LIMITER, HEALTH],
        waits: None,
        translate: stages::limiter,
    },
    Module {
        name: "timelimiter",
        alias: None,
        aspect_order: ("time-limiter-aspect-order", i32::MAX - 2),
        policy: tables::TIMEOUT,
        kind: PolicyKind::Timeout,
        keys: &[TIME_LIMITER],
        waits: None,
        translate: stages::time_limiter,
    },
    Module {
        name: "bulkhead",
        alias: Some("backends"),
        aspect_order: ("bulkhead-aspect-order", i32::MAX - 1),
        policy: tables::BULKHEAD,
        kind: PolicyKind::Bulkhead,
        keys: &[BULKHEAD],
        waits: None,
        translate: stages::bulkhead,
    },
    Module {
        name: "thread-pool-bulkhead",
        alias: Some("backends"),
        aspect_order: ("bulkhead-aspect-order", i32::MAX - 1),
        policy: tables::POOL,
        kind: PolicyKind::ThreadPool,
        keys: &[POOL],
        waits: None,
        translate: stages::pool,
    },
];

const A_MILLISECOND_UP: Rule = (|milliseconds| milliseconds >= 1.0, "at least 1ms");
const BELOW_ONE: Rule = (|number| (0.0..1.0).contains(&number), "from 0 to below 1");

const fn count(name: &'static str) -> Field {
    Field::new(name, Count).rule(AT_LEAST_ONE)
}

const fn duration(name: &'static str) -> Field {
    Field::new(name, SpringDuration)
}

const STACK_TRACES: Field = Field::new("writable-stack-trace-enabled", Flag);

const COMMON: &[Field] = &[
    Field::new("base-config", Text),
    count("event-consumer-buffer-size"),
];

const HEALTH: &[Field] = &[
    Field::new("register-health-indicator", Flag),
    Field::new("allow-health-indicator-to-fail", Flag),
];

const BACKOFF: &[Field] = &[
    Field::new(backoff::EXPONENTIAL, Flag),
    Field::new(backoff::MULTIPLIER, Number).rule(POSITIVE),
    Field::new(backoff::RANDOMIZED, Flag),
    Field::new(backoff::FACTOR, Number).rule(BELOW_ONE),
];

const BREAKER: &[Field] = &[
    Field::new("failure-rate-threshold", Number).rule(PERCENTAGE),
    Field::new("slow-call-rate-threshold", Number).rule(PERCENTAGE),
    duration("slow-call-duration-threshold").rule(POSITIVE),
    Field::new(
        "sliding-window-type",
        Choice(&["COUNT_BASED", "TIME_BASED"]),
    ),
    count("sliding-window-size"),
    count("minimum-number-of-calls"),
    count("permitted-number-of-calls-in-half-open-state"),
    duration(backoff::BREAKER.wait).rule(A_MILLISECOND_UP),
    duration(backoff::BREAKER.cap).rule(A_MILLISECOND_UP),
    duration("max-wait-duration-in-half-open-state"),
    Field::new(
        "transition-to-state-after-wait-duration",
        Choice(&["OPEN", "CLOSED"]),
    ),
    Field::new("automatic-transition-from-open-to-half-open-enabled", Flag),
    Field::new("initial-state", Choice(tables::STATE_NAMES)),
    Field::new("record-exceptions", Classes),
    Field::new("ignore-exceptions", Classes),
    Field::new("record-failure-predicate", Code),
    Field::new("ignore-exception-predicate", Code),
    Field::new("record-result-predicate", Code),
    Field::new("ignore-class-binding-exceptions", Flag),
    STACK_TRACES,
    count("ring-buffer-size-in-closed-state").succeeded_by("sliding-window-size"),
    count("ring-buffer-size-in-half-open-state")
        .succeeded_by("permitted-number-of-calls-in-half-open-state"),
    Field::new("wait-interval", Millis)
        .rule(POSITIVE)
        .succeeded_by(backoff::BREAKER.wait),
];

const RETRY: &[Field] = &[
    count("max-attempts"),
    duration(backoff::RETRY.wait),
    duration(backoff::RETRY.cap),
    Field::new("retry-exceptions", Classes),
    Field::new("ignore-exceptions", Classes),
    Field::new("fail-after-max-attempts", Flag),
    Field::new("retry-exception-predicate", Code),
    Field::new("result-predicate", Code),
    Field::new("interval-bi-function", Code),
    Field::new("consume-result-before-retry-attempt", Code),
    count("max-retry-attempts").succeeded_by("max-attempts"),
];

const LIMITER: &[Field] = &[
    count("limit-for-period"),
    duration("limit-refresh-period").rule(POSITIVE),
    duration("timeout-duration"),
    Field::new("subscribe-for-events", Flag),
    STACK_TRACES,
    Field::new("limit-refresh-period-in-millis", Millis)
        .rule(POSITIVE)
        .succeeded_by("limit-refresh-period"),
    Field::new("timeout-in-millis", Millis).succeeded_by("timeout-duration"),
];

const TIME_LIMITER: &[Field] = &[
    duration("timeout-duration"),
    Field::new("cancel-running-future", Flag),
];

const BULKHEAD: &[Field] = &[
    count("max-concurrent-calls"),
    duration("max-wait-duration"),
    STACK_TRACES,
    count("max-concurrent-call").succeeded_by("max-concurrent-calls"),
    Field::new("max-wait-time", Millis).succeeded_by("max-wait-duration"),
];

const POOL: &[Field] = &[
    Field::new("max-thread-pool-size", Integer),
    Field::new("core-thread-pool-size", Integer),
    Field::new("queue-capacity", Integer),
    duration("keep-alive-duration"),
    Field::new("context-propagators", Classes),
    STACK_TRACES,
];
