//! The library's counters agree with the soak's own tallies.

use seawall::{PipelineMetrics, Policy};

use super::Findings;
use crate::audited::Audited;
use crate::rig::Rig;
use crate::tally::Endings;
use crate::workers::{MESSAGES_KEPT, Workers};

const CHECK: &str = "counters";

pub fn counters(rig: &Rig, findings: &mut Findings) {
    for (pipeline, endings) in &rig.pipelines {
        totals(pipeline.name(), pipeline.metrics(), endings, findings);
    }
    keyed(rig, findings);
    cache(rig, findings);
    policies(&rig.audited, findings);
    reloads(rig, findings);
    workers(&rig.workers, findings);
}

fn workers(workers: &Workers, findings: &mut Findings) {
    let (batches, messages) = (workers.batcher.metrics(), workers.redeliveries.metrics());
    println!("{batches:?}\n{messages:?}");
    findings.equal(CHECK, "batched calls", batches.calls, workers.batched.get());
    findings.equal(
        CHECK,
        "values of another key",
        workers.wrong_values.get(),
        0,
    );
    findings.equal(
        CHECK,
        "messages set aside",
        messages.recovered,
        workers.recovered.get(),
    );
    findings.require(
        CHECK,
        messages.keys <= 2 * u64::from(MESSAGES_KEPT),
        "too many messages are remembered",
    );
}

fn totals(name: &str, found: PipelineMetrics, seen: &Endings, findings: &mut Findings) {
    println!("{name}: {found:?}");
    for (what, found, seen) in [
        ("succeeded", found.succeeded, &seen.succeeded),
        ("failed", found.failed, &seen.failed),
        ("rejected", found.rejected, &seen.rejected),
        ("cancelled", found.cancelled, &seen.cancelled),
        ("fallbacks", found.fallbacks, &seen.fallbacks),
    ] {
        findings.equal(CHECK, format_args!("{name} {what}"), found, seen.get());
    }
}

fn keyed(rig: &Rig, findings: &mut Findings) {
    let keyed = rig.keyed.metrics();
    totals(rig.keyed.name(), keyed.calls, &rig.keyed_endings, findings);
    println!("{} keys were created", keyed.created);
    findings.equal(
        CHECK,
        "keys refused",
        keyed.rejected,
        rig.keys_refused.get(),
    );
    findings.equal(
        CHECK,
        "keys",
        keyed.created - keyed.evicted,
        keyed.keys.into(),
    );
    findings.require("coverage", keyed.evicted > 0, "never seen: an eviction");
}

fn cache(rig: &Rig, findings: &mut Findings) {
    let (cache, loader) = (rig.cache.metrics(), rig.loader.metrics());
    println!("{cache:?}");
    findings.equal(
        CHECK,
        "lookups",
        cache.hits + cache.misses,
        rig.lookups.get(),
    );
    let failed = loader.failed + loader.rejected;
    findings.equal(
        CHECK,
        "loads",
        cache.loads,
        loader.succeeded + failed + loader.cancelled,
    );
    findings.require("coverage", cache.hits > 0, "never seen: a hit");
}

/// Every call that passed a turnstile is in the totals of the policy behind it.
fn policies(audited: &Audited, findings: &mut Findings) {
    let mut extra_attempts = 0;
    for (turnstile, policy) in &audited.stages {
        let (kind, arrivals) = (policy.kind(), turnstile.entered.get());
        findings.equal(
            CHECK,
            format_args!("calls that left {kind}"),
            turnstile.left.get(),
            arrivals,
        );
        // Some totals leave out calls that were dropped in a queue, or that could not be hedged.
        let (is_whole, total) = match policy {
            Policy::Retry(retry) => {
                let it = retry.metrics();
                extra_attempts += it.retries;
                let succeeded = it.succeeded_with_retry + it.succeeded_without_retry;
                (
                    true,
                    succeeded + it.failed_with_retry + it.failed_without_retry + it.cancelled,
                )
            }
            Policy::Hedge(hedge) => {
                extra_attempts += hedge.metrics().hedges;
                (false, hedge.metrics().calls)
            }
            Policy::CircuitBreaker(breaker) => {
                let it = breaker.metrics();
                (
                    true,
                    it.succeeded + it.failed + it.ignored + it.cancelled + it.rejected,
                )
            }
            Policy::Timeout(timeout) => {
                let it = timeout.metrics();
                (true, it.succeeded + it.failed + it.timed_out + it.cancelled)
            }
            Policy::ThreadPool(pool) => {
                let it = pool.metrics();
                (true, it.completed + it.rejected + it.cancelled)
            }
            // A call that is refused when it takes its permits again has been admitted too.
            Policy::RateLimiter(it) => (false, it.metrics().admitted.max(it.metrics().rejected)),
            Policy::AdaptiveThrottle(it) => (true, it.metrics().admitted + it.metrics().rejected),
            Policy::AdaptiveLimit(it) => (false, it.metrics().admitted + it.metrics().rejected),
            Policy::Bulkhead(it) => (false, it.metrics().admitted + it.metrics().rejected),
            // The one counts only its refusals, and the other forgets the endpoints that have left.
            Policy::Pacer(_) | Policy::Balancer(_) => continue,
            Policy::Gate(gate) => {
                let released = audited.doorman.released.get();
                findings.equal(
                    CHECK,
                    "releases of the gate",
                    released,
                    gate.metrics().admitted,
                );
                (true, audited.doorman.asked.get())
            }
            other => unreachable!("{other:?} is not audited"),
        };
        let holds = if is_whole {
            total == arrivals
        } else {
            (1..=arrivals).contains(&total)
        };
        findings.require(
            CHECK,
            holds,
            format_args!("{kind} counted {total} of {arrivals} calls"),
        );
    }
    findings.equal(
        CHECK,
        "draws on the budget",
        audited.budget.metrics().granted,
        extra_attempts,
    );
}

fn reloads(rig: &Rig, findings: &mut Findings) {
    let (found, asked) = (rig.watcher.metrics(), |what| rig.sightings.count(what));
    findings.equal(
        CHECK,
        "applied reloads",
        found.applied,
        asked("valid reload"),
    );
    // The watcher may also have come across a bad file by itself.
    let invalid = asked("invalid reload");
    let otherwise = format_args!("{} reloads failed, of {invalid} bad files", found.failed);
    findings.require(
        CHECK,
        (invalid..=2 * invalid).contains(&found.failed),
        otherwise,
    );
}
