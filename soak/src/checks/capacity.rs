//! Every permit, slot, probe and place in a queue is back: the metrics say so, and all can be taken.

use std::future::pending;
use std::time::Duration;

use futures::FutureExt;
use seawall::{BreakerState, CircuitBreaker, Pipeline, Policy, Priority, RateLimiter};

use super::{Findings, eventually};
use crate::rig::Rig;
use crate::tally::Count;

const CHECK: &str = "capacity";
/// No call leaves a queue while it is being measured.
const LONG: Duration = Duration::from_secs(3600);

pub fn capacity(rig: &Rig, findings: &mut Findings) {
    // Batches and spawned loads go on after their callers.
    let is_drained = eventually(|| rig.workers.batcher.metrics().waiting == 0);
    findings.require(CHECK, is_drained, "the batcher still has keys");
    for pipeline in rig.registry.pipelines() {
        // A job keeps its slots until it ends.
        pipeline
            .thread_pool()
            .inspect(|pool| _ = eventually(|| pool.metrics().running == 0));
        let is_idle = eventually(|| pipeline.metrics().running + pipeline.metrics().streaming == 0);
        findings.require(
            CHECK,
            is_idle,
            format_args!("{} still has calls", pipeline.name()),
        );
    }
    let pipelines = rig
        .registry
        .pipelines()
        .into_iter()
        .chain(rig.keyed.pipelines());
    let declared = pipelines.filter(|pipeline| *pipeline != rig.audited.pipeline);
    let audited = rig.audited.stages.iter().map(|(_, policy)| policy.clone());
    for policy in declared
        .flat_map(|pipeline| pipeline.policies())
        .chain(audited)
    {
        is_whole(&policy, findings);
    }
}

fn is_whole(policy: &Policy, findings: &mut Findings) {
    let name = format!("{} {}", policy.kind(), policy.name());
    let (in_use, room) = match policy {
        Policy::Bulkhead(bulkhead) => {
            let (it, settings) = (bulkhead.metrics(), bulkhead.settings().max_wait(LONG));
            let queue = settings.get_max_waiting();
            bulkhead.reconfigure(settings).unwrap();
            (it.running + it.waiting, (it.max_concurrent_calls, queue))
        }
        Policy::AdaptiveLimit(limit) => {
            // With a minimum, it does not pause between the calls that are to fill it.
            let settings = limit
                .settings()
                .min_limit(limit.settings().get_min_limit())
                .max_wait(LONG);
            let queue = settings.get_max_waiting();
            limit.reconfigure(settings).unwrap();
            let it = limit.metrics();
            (it.running + it.waiting, (it.limit, queue))
        }
        Policy::ThreadPool(pool) => {
            // A job runs on after its caller has gone.
            eventually(|| pool.metrics().running == 0);
            let it = pool.metrics();
            (it.running + it.waiting, (it.max_threads, it.queue_capacity))
        }
        Policy::RateLimiter(limiter) => {
            return findings.require(
                CHECK,
                refills(limiter),
                format_args!("{name} is short of permits"),
            );
        }
        Policy::CircuitBreaker(breaker) => {
            return findings.require(
                CHECK,
                recovers(breaker),
                format_args!("{name} cannot close"),
            );
        }
        Policy::Balancer(balancer) => {
            balancer
                .set_endpoints(["a", "b", "c", "d", "e", "f", "g"])
                .unwrap();
            let in_flight: u32 = balancer
                .metrics()
                .endpoints
                .iter()
                .map(|it| it.running)
                .sum();
            return findings.equal(CHECK, name, in_flight, 0);
        }
        Policy::Pacer(pacer) => return findings.equal(CHECK, name, pacer.metrics().waiting, 0),
        Policy::Gate(gate) => return findings.equal(CHECK, name, gate.metrics().waiting, 0),
        _ => return,
    };
    findings.equal(CHECK, format_args!("{name}, calls inside"), in_use, 0);
    findings.equal(
        CHECK,
        format_args!("{name}, slots and queue"),
        fill(policy),
        room,
    );
}

/// Starts endless calls until one is refused. Returns how many ran, and how many waited.
fn fill(policy: &Policy) -> (u32, u32) {
    let alone = Pipeline::builder().stage(policy).build("alone").unwrap();
    let (started, mut calls) = (Count::default(), Vec::new());
    // The bound is above any limit here, and ends the loop if nothing is ever refused.
    while calls.len() < 10_000 {
        let call = alone.prepare(|_| {
            started.add();
            pending::<Result<(), String>>()
        });
        let mut call = Box::pin(call.priority(Priority::Critical).run());
        if call.as_mut().now_or_never().is_some() {
            break;
        }
        calls.push(call);
    }
    // A pool that grows gives the slot to its oldest waiter, which has yet to notice.
    calls.retain_mut(|call| call.as_mut().now_or_never().is_none());
    let running = started.get() as u32;
    (running, calls.len() as u32 - running)
}

fn refills(limiter: &RateLimiter) -> bool {
    let settings = limiter.settings();
    let full = settings.get_smooth_burst().unwrap_or(settings.get_limit());
    limiter.metrics().waiting == 0
        && eventually(|| limiter.metrics().available == i64::from(full))
        && (0..full).all(|_| limiter.try_acquire().is_ok())
}

/// A trial here has no time limit, so one that has lost a probe never ends.
fn recovers(breaker: &CircuitBreaker) -> bool {
    eventually(|| {
        _ = breaker.call(|| Ok::<_, String>(()));
        breaker.state() == BreakerState::Closed
    })
}
