//! The meters that Resilience4j lacks.

use std::sync::Arc;

use seawall::{PipelineMetrics, PolicyStatus};

use super::{Kind, Meters, Value};
use crate::files::Reloads;
use crate::inventory::Inventory;

pub(super) fn declare(meters: &mut Meters, inventory: &Inventory) {
    declare_pipelines(meters, inventory);
    declare_policies(meters, inventory);
    declare_budgets(meters, inventory);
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

/// A policy's name, the label of its kind, and its status.
type Status = (Arc<str>, &'static str, PolicyStatus);

/// What `read` finds in each policy, with the label of its kind.
fn of_each<'a, T>(
    policies: &'a [Status],
    read: impl Fn(&'a PolicyStatus) -> Option<T>,
) -> Vec<(Arc<str>, (&'static str, T))> {
    let found = policies
        .iter()
        .filter_map(|(name, kind, status)| Some((name.clone(), (*kind, read(status)?))));
    found.collect()
}

#[rustfmt::skip]
fn declare_pipelines(meters: &mut Meters, inventory: &Inventory) {
    let pipelines: Vec<_> = inventory.pipelines.iter().map(|it| (it.name.clone(), it)).collect();
    meters.counter("seawall.calls", "A pipeline's finished calls, by outcome.")
        .by("outcome", &pipelines, |it| outcomes(&it.metrics));
    meters.declare(Kind::Histogram, "seawall.call.duration", "Calls that succeeded or failed, with their retries.")
        .of(&pipelines, |it| Value::Histogram(Box::new(it.latency.clone())));
    meters.gauge("seawall.running.calls", "Calls that have begun and not finished, with those of all keys.")
        .of(&pipelines, |it| it.running());
    meters.gauge("seawall.streaming.calls", "Running calls that have been answered, and whose body or stream goes on.")
        .of(&pipelines, |it| it.streaming());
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
fn declare_policies(meters: &mut Meters, inventory: &Inventory) {
    let policies = inventory.policies.all.iter();
    let policies: Vec<Status> = policies.map(|it| (it.name.clone(), it.item.kind().name(), it.item.status())).collect();
    meters.counter("seawall.rejections", "Attempts that a policy turned away.")
        .by("policy", &of_each(&policies, |it| it.rejected), |rejected| [*rejected]);
    meters.gauge("seawall.waiting.calls", "Calls that wait to be admitted.")
        .by("policy", &of_each(&policies, |it| it.waiting), |waiting| [*waiting]);

    let shared = of_each(&policies, |it| it.fleet.as_ref());
    meters.gauge("seawall.fleet.degraded", "1 while it decides alone, as its store does not answer.")
        .by("policy", &shared, |(kind, it)| [(*kind, it.is_degraded)]);
    meters.counter("seawall.fleet.outages", "Times that it has become degraded.")
        .by("policy", &shared, |(kind, it)| [(*kind, it.outages)]);
    meters.gauge("seawall.fleet.nodes", "The last known number of nodes that share it.")
        .by("policy", &shared, |(kind, it)| [(*kind, it.nodes)]);

    for (name, _, status) in &policies {
        status.figures.iter().for_each(|figure| meters.add_figure(name, figure));
    }
}

#[rustfmt::skip]
fn declare_budgets(meters: &mut Meters, inventory: &Inventory) {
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
