//! The meters that Resilience4j lacks.

use std::sync::Arc;

use seawall::{BreakerState, PipelineMetrics, Policy};

use super::{Kind, Meters, Value, readings};
use crate::files::Reloads;
use crate::inventory::Inventory;

pub(super) fn declare(meters: &mut Meters, inventory: &Inventory) {
    declare_pipelines(meters, inventory);
    declare_limits(meters, inventory);
    declare_extra_attempts(meters, inventory);
    declare_caches(meters, inventory);
}

fn outcomes(calls: &PipelineMetrics) -> [(&'static str, u64); 4] {
    [
        ("succeeded", calls.succeeded),
        ("failed", calls.failed),
        ("rejected", calls.rejected),
        ("cancelled", calls.cancelled),
    ]
}

/// What `read` finds in each policy, with the label of its kind.
fn of_each_policy<T>(
    inventory: &Inventory,
    read: impl Fn(&Policy) -> Option<T>,
) -> Vec<(Arc<str>, (&'static str, T))> {
    let all = inventory.policies.all.iter();
    all.filter_map(|it| Some((it.name.clone(), (it.item.kind().name(), read(&it.item)?))))
        .collect()
}

fn rejected_and_waiting(policy: &Policy) -> Option<(u64, Option<u32>)> {
    macro_rules! read {
        ($policy:ident, $waiting:ident) => {{
            let now = $policy.metrics();
            (now.rejected, Some(now.$waiting))
        }};
    }
    Some(match policy {
        Policy::CircuitBreaker(it) => (it.metrics().rejected, None),
        Policy::AdaptiveThrottle(it) => (it.metrics().rejected, None),
        Policy::RateLimiter(it) => read!(it, waiting),
        Policy::Bulkhead(it) => read!(it, waiting),
        Policy::ThreadPool(it) => read!(it, waiting),
        Policy::AdaptiveLimit(it) => read!(it, waiting),
        Policy::Gate(it) => read!(it, waiting),
        _ => return None,
    })
}

fn state_number(state: BreakerState) -> u32 {
    match state {
        BreakerState::Open | BreakerState::ForcedOpen => 1,
        BreakerState::HalfOpen => 2,
        _ => 0,
    }
}

#[rustfmt::skip]
fn declare_pipelines(meters: &mut Meters, inventory: &Inventory) {
    let pipelines: Vec<_> = inventory.pipelines.iter().map(|it| (it.name.clone(), it)).collect();
    meters.counter("seawall.calls", "A pipeline's finished calls, by outcome.")
        .by("outcome", &pipelines, |it| outcomes(&it.metrics));
    meters.declare(Kind::Histogram, "seawall.call.duration", "Calls that succeeded or failed, with their retries.")
        .of(&pipelines, |it| Value::Histogram(Box::new(it.latency.clone())));
    meters.counter("seawall.fallbacks", "Fallbacks that ran.")
        .of(&pipelines, |it| it.metrics.fallbacks);

    let keyed: Vec<_> = pipelines.iter().filter_map(|(name, it)| Some((name.clone(), it.keyed.as_ref()?))).collect();
    meters.counter("seawall.keyed.calls", "The finished calls of all keys, by outcome.")
        .by("outcome", &keyed, |it| outcomes(&it.calls));
    meters.gauge("seawall.keyed.keys", "Keys that have a pipeline.")
        .of(&keyed, |it| it.keys);
    meters.gauge("seawall.keyed.max.keys", "Keys that may have one.")
        .of(&keyed, |it| it.max_keys);
    meters.counter("seawall.keyed.changes", "What became of keys.")
        .by("kind", &keyed, |it| [
            ("created", it.created),
            ("evicted", it.evicted),
            ("overflowed", it.overflowed),
            ("rejected", it.rejected),
        ]);
}

#[rustfmt::skip]
fn declare_limits(meters: &mut Meters, inventory: &Inventory) {
    let breakers = readings!(inventory, CircuitBreaker);
    let adaptive = readings!(inventory, AdaptiveLimit);
    let throttles = readings!(inventory, AdaptiveThrottle);

    meters.gauge("seawall.circuit.breaker.state", "0 closed, 1 open, 2 half-open.")
        .of(&breakers, |it| state_number(it.state));
    let doors = of_each_policy(inventory, rejected_and_waiting);
    meters.counter("seawall.rejections", "Attempts that a policy turned away.")
        .by("policy", &doors, |&(kind, (rejected, _))| [(kind, rejected)]);
    let queues = of_each_policy(inventory, |policy| rejected_and_waiting(policy)?.1);
    meters.gauge("seawall.waiting.calls", "Calls that wait to be admitted.")
        .by("policy", &queues, |waiting| [*waiting]);

    let shared = of_each_policy(inventory, Policy::fleet);
    meters.gauge("seawall.fleet.degraded", "1 while it decides alone, as its store does not answer.")
        .by("policy", &shared, |(kind, it)| [(*kind, it.is_degraded)]);
    meters.counter("seawall.fleet.outages", "Times that it has become degraded.")
        .by("policy", &shared, |(kind, it)| [(*kind, it.outages)]);
    meters.gauge("seawall.fleet.nodes", "The last known number of nodes that share it.")
        .by("policy", &shared, |(kind, it)| [(*kind, it.nodes)]);

    meters.gauge("seawall.adaptive.limit", "Calls that may now run at once.")
        .of(&adaptive, |it| it.limit);
    meters.gauge("seawall.adaptive.limit.running.calls", "Calls that hold a slot.")
        .of(&adaptive, |it| it.running);
    meters.gauge("seawall.adaptive.throttle.rejection.ratio", "The share of calls that it now rejects, from 0 to 1.")
        .of(&throttles, |it| it.rejection_rate / 100.0);

    let injectors = readings!(inventory, FaultInjector);
    meters.gauge("seawall.fault.injector.active", "1 while it is switched on.")
        .of(&injectors, |it| it.is_active);
    meters.counter("seawall.fault.injector.faults", "Attempts that it failed or held up.")
        .by("kind", &injectors, |it| [("failure", it.failures), ("delay", it.delays)]);
}

#[rustfmt::skip]
fn declare_extra_attempts(meters: &mut Meters, inventory: &Inventory) {
    meters.counter("seawall.retries", "Attempts after a failed one.")
        .of(&readings!(inventory, Retry), |it| it.retries);

    let hedges = readings!(inventory, Hedge);
    meters.counter("seawall.hedges", "Attempts that were started beside a slow one.")
        .of(&hedges, |it| it.hedges);
    meters.counter("seawall.hedges.won", "Those of them whose result was used.")
        .of(&hedges, |it| it.won);
    meters.counter("seawall.hedges.rejected", "Extra attempts that were wanted and not allowed.")
        .of(&hedges, |it| it.rejected);
    meters.gauge("seawall.hedge.delay.seconds", "How long it now waits before an extra attempt.")
        .of(&hedges, |it| it.delay.as_secs_f64());

    let budgets: Vec<_> = inventory.budgets.all.iter().map(|it| (it.name.clone(), it.item.metrics())).collect();
    meters.gauge("seawall.retry.budget.available.attempts", "Extra attempts that it would allow now.")
        .of(&budgets, |it| it.available);
    meters.counter("seawall.retry.budget.attempts", "Extra attempts that were asked for.")
        .by("outcome", &budgets, |it| [("granted", it.granted), ("rejected", it.rejected)]);
}

#[rustfmt::skip]
fn declare_caches(meters: &mut Meters, inventory: &Inventory) {
    let caches: Vec<_> = inventory.caches.iter().map(|it| (it.name.clone(), it.item.metrics())).collect();
    meters.counter("seawall.cache.lookups", "Calls that found a fresh value, or did not.")
        .by("outcome", &caches, |it| [("hit", it.hits), ("miss", it.misses)]);
    meters.counter("seawall.cache.loads", "Loads that were begun.")
        .of(&caches, |it| it.loads);
    meters.counter("seawall.cache.failed.loads", "Loads that ended in an error or an unwanted value.")
        .of(&caches, |it| it.failed_loads);
    meters.counter("seawall.cache.stale.answers", "Misses that were answered with a stale value.")
        .of(&caches, |it| it.stale);
    meters.counter("seawall.cache.store.errors", "Requests to its store that failed or timed out.")
        .of(&caches, |it| it.store_errors);
    meters.gauge("seawall.cache.entries", "Values in memory.")
        .of(&caches, |it| it.entries);
    meters.gauge("seawall.cache.max.entries", "Values that it may keep in memory.")
        .of(&caches, |it| it.max_entries);
}

#[rustfmt::skip]
pub(super) fn declare_reloads(meters: &mut Meters, reloads: Reloads) {
    meters.counter("seawall.config.reloads", "Reloads of the configuration files.")
        .unnamed(Some(("outcome", "applied")), reloads.applied)
        .unnamed(Some(("outcome", "failed")), reloads.failed);
    meters.gauge("seawall.config.last.reload.successful", "0 while the files hold an edit that failed to load.")
        .unnamed(None, !reloads.is_failing);
}
