//! The meters that Resilience4j has, under its names.

use seawall::{BreakerState, PolicyKind};

use super::{Kind, Meters, Value, readings};
use crate::inventory::{Inventory, each};

pub const STATES: [(BreakerState, &str); 6] = [
    (BreakerState::Closed, "closed"),
    (BreakerState::Open, "open"),
    (BreakerState::HalfOpen, "half_open"),
    (BreakerState::Disabled, "disabled"),
    (BreakerState::ForcedOpen, "forced_open"),
    (BreakerState::MetricsOnly, "metrics_only"),
];

#[cfg(feature = "axum_0_8")]
pub fn state_label(state: BreakerState) -> &'static str {
    let known = STATES.iter().find(|(known, _)| *known == state);
    known.map_or("unknown", |(_, label)| label)
}

type Declare = fn(&mut Meters, &Inventory);

pub(super) const MODULES: [(PolicyKind, Declare); 6] = [
    (PolicyKind::CircuitBreaker, declare_breakers),
    (PolicyKind::Retry, declare_retries),
    (PolicyKind::RateLimiter, declare_limiters),
    (PolicyKind::Bulkhead, declare_bulkheads),
    (PolicyKind::ThreadPool, declare_pools),
    (PolicyKind::Timeout, declare_timeouts),
];

#[rustfmt::skip]
fn declare_retries(meters: &mut Meters, inventory: &Inventory) {
    meters.counter("resilience4j.retry.calls", "Finished calls, by outcome.")
        .by("kind", &readings!(inventory, Retry), |it| [
            ("successful_without_retry", it.succeeded_without_retry),
            ("successful_with_retry", it.succeeded_with_retry),
            ("failed_without_retry", it.failed_without_retry),
            ("failed_with_retry", it.failed_with_retry),
        ]);
}

#[rustfmt::skip]
fn declare_limiters(meters: &mut Meters, inventory: &Inventory) {
    let limiters = readings!(inventory, RateLimiter);
    meters.gauge("resilience4j.ratelimiter.available.permissions", "Permits that can be taken now.")
        .of(&limiters, |it| it.available);
    meters.gauge("resilience4j.ratelimiter.waiting_threads", "Calls that wait for permits.")
        .of(&limiters, |it| it.waiting);
}

#[rustfmt::skip]
fn declare_bulkheads(meters: &mut Meters, inventory: &Inventory) {
    let bulkheads = readings!(inventory, Bulkhead);
    meters.gauge("resilience4j.bulkhead.available.concurrent.calls", "Free slots.")
        .of(&bulkheads, |it| it.available);
    meters.gauge("resilience4j.bulkhead.max.allowed.concurrent.calls", "Slots in all.")
        .of(&bulkheads, |it| it.max_concurrent_calls);
}

#[rustfmt::skip]
fn declare_pools(meters: &mut Meters, inventory: &Inventory) {
    let pools = readings!(inventory, ThreadPool);
    meters.gauge("resilience4j.bulkhead.queue.depth", "Jobs in the queue.")
        .of(&pools, |it| it.waiting);
    meters.gauge("resilience4j.bulkhead.queue.capacity", "Jobs that may wait.")
        .of(&pools, |it| it.queue_capacity);
    meters.gauge("resilience4j.bulkhead.thread.pool.size", "Threads, busy or idle.")
        .of(&pools, |it| it.threads);
    meters.gauge("resilience4j.bulkhead.core.thread.pool.size", "Jobs that run before any queues.")
        .of(&pools, |it| it.core_threads);
    meters.gauge("resilience4j.bulkhead.max.thread.pool.size", "Jobs that may run at once.")
        .of(&pools, |it| it.max_threads);
    meters.gauge("resilience4j.bulkhead.active.thread.count", "Jobs that are running.")
        .of(&pools, |it| it.running);
    meters.gauge("resilience4j.bulkhead.available.thread.count", "Further jobs that could run.")
        .of(&pools, |it| it.available);
}

#[rustfmt::skip]
fn declare_timeouts(meters: &mut Meters, inventory: &Inventory) {
    meters.counter("resilience4j.timelimiter.calls", "Finished calls, by outcome.")
        .by("kind", &readings!(inventory, Timeout), |it| [
            ("successful", it.succeeded),
            ("failed", it.failed),
            ("timeout", it.timed_out),
        ]);
}

#[rustfmt::skip]
fn declare_breakers(meters: &mut Meters, inventory: &Inventory) {
    let breakers = readings!(inventory, CircuitBreaker);
    let timed: Vec<_> = (breakers.iter().zip(each!(inventory, CircuitBreaker)))
        .map(|((name, it), (_, breaker))| (name.clone(), (it, breaker.latency().unwrap_or_default())))
        .collect();

    meters.gauge("resilience4j.circuitbreaker.state", "1 for the current state, and else 0.")
        .by("state", &breakers, |it| STATES.map(|(state, label)| (label, it.state == state)));
    meters.declare(Kind::Timer, "resilience4j.circuitbreaker.calls", "Admitted calls, by outcome.")
        .by("kind", &timed, |(it, latency)| [
            ("successful", Value::Timer(it.succeeded, latency.succeeded.clone())),
            ("failed", Value::Timer(it.failed, latency.failed.clone())),
            ("ignored", Value::Timer(it.ignored, latency.ignored.clone())),
        ]);
    meters.counter("resilience4j.circuitbreaker.calls", "Admitted calls, by outcome.")
        .by("kind", &breakers, |it| [
            ("successful", it.succeeded),
            ("failed", it.failed),
            ("ignored", it.ignored),
        ]);
    meters.counter("resilience4j.circuitbreaker.not.permitted.calls", "Refused calls.")
        .by("kind", &breakers, |it| [("not_permitted", it.rejected)]);
    meters.gauge("resilience4j.circuitbreaker.buffered.calls", "Calls in the window.")
        .by("kind", &breakers, |it| [
            ("successful", it.window_calls - it.window_failed),
            ("failed", it.window_failed),
        ]);
    meters.gauge("resilience4j.circuitbreaker.slow.calls", "Slow calls in the window.")
        .by("kind", &breakers, |it| [
            ("successful", it.window_slow - it.window_slow_failed),
            ("failed", it.window_slow_failed),
        ]);
    meters.gauge("resilience4j.circuitbreaker.failure.rate", "Percent that failed, or -1 with too few calls.")
        .of(&breakers, |it| it.failure_rate.unwrap_or(-1.0));
    meters.gauge("resilience4j.circuitbreaker.slow.call.rate", "Percent that were slow, or -1 with too few calls.")
        .of(&breakers, |it| it.slow_call_rate.unwrap_or(-1.0));
}
