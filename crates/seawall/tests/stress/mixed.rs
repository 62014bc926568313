//! Blocking and async calls that are dropped, panic and time out, while everything is changed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use seawall::{BreakerState, Bulkhead, Clock, EventKind};

use crate::caller::{Caller, Record};
use crate::rig::{PERIOD, PERMITS, Rig, SLOTS, total, up_to_micros};
use crate::support::{Count, crowd_size, in_a_crowd, while_meddling, without_hanging};

/// Each is a new set of threads, which take over the stripes of the last.
const CROWDS: u64 = 4;
const STEPS_PER_CROWD: u64 = 1500;

/// The bulkhead's events. Its totals leave out the waiters that were dropped.
#[derive(Default)]
struct Heard {
    admitted: Count,
    rejected: Count,
    finished: Count,
}

fn listen(bulkhead: &Bulkhead) -> Arc<Heard> {
    let heard = Arc::<Heard>::default();
    let log = Arc::clone(&heard);
    let listening = bulkhead
        .events()
        .subscribe(move |event| match event.kind() {
            EventKind::Admitted { .. } => log.admitted.add(),
            EventKind::Rejected { .. } => log.rejected.add(),
            EventKind::Finished { .. } => log.finished.add(),
            _ => {}
        });
    listening.detach();
    heard
}

fn stress(seed: u64, has_gate: bool) {
    println!("seed {seed}");
    let (mut random, clock) = (Rng::with_seed(seed), Clock::system());
    let began = clock.elapsed();
    let (rig, record) = (Rig::new(has_gate, &mut random), Record::default());
    let heard = listen(&rig.bulkhead.policy);

    let meddle = || {
        thread::sleep(up_to_micros(400, &mut random));
        rig.change_something(&mut random);
    };
    while_meddling(meddle, || {
        for crowd in 0..CROWDS {
            in_a_crowd(|thread| {
                let mut caller = Caller {
                    pipeline: &rig.pipeline,
                    record: &record,
                    random: Rng::with_seed(seed << 32 | crowd << 16 | thread),
                };
                (0..STEPS_PER_CROWD / crowd_size()).for_each(|_| caller.make_some_call());
            });
        }
    });

    limits_were_kept(&record, clock.elapsed() - began);
    callers_and_pipeline_agree(&rig, &record);
    every_policy_accounts_for_its_arrivals(&rig, &heard);
    the_rarer_policies_account_for_theirs(&rig);
    every_permit_is_back(&rig);
}

fn limits_were_kept(record: &Record, elapsed: Duration) {
    assert!(record.most_running.load(Relaxed) <= SLOTS);
    let periods = elapsed.div_duration_f64(PERIOD).ceil() as u64;
    assert!(record.operations.get() <= (periods + 1) * u64::from(PERMITS));
}

fn callers_and_pipeline_agree(rig: &Rig, record: &Record) {
    let totals = rig.pipeline.metrics();
    println!("{totals:?}");
    assert_eq!(totals.succeeded, record.succeeded.get());
    assert_eq!(totals.failed, record.failed.get());
    assert_eq!(totals.rejected, record.rejected.get());
    let (dropped, panicked) = (record.dropped.get(), record.panicked.get());
    assert_eq!(totals.cancelled, dropped + panicked);
    // Only a gate can use up the last of a call's time, so that it passes every stage in vain.
    let in_vain = rig.innermost.count().checked_sub(record.operations.get());
    assert!(in_vain.is_some_and(|calls| calls <= rig.gate.policy.metrics().admitted));
    let endings = [totals.succeeded, totals.failed, dropped, panicked];
    assert!(!endings.contains(&0), "an ending never came: {endings:?}");
}

fn every_policy_accounts_for_its_arrivals(rig: &Rig, heard: &Heard) {
    let retry = rig.retry.policy.metrics();
    let succeeded = retry.succeeded_without_retry + retry.succeeded_with_retry;
    let failed = retry.failed_without_retry + retry.failed_with_retry;
    assert_eq!(
        succeeded + failed + retry.cancelled,
        rig.retry.arrivals.count()
    );

    let hedge = rig.hedge.policy.metrics();
    assert!(hedge.calls <= rig.hedge.arrivals.count() && hedge.won <= hedge.hedges);
    assert_eq!(rig.budget.metrics().granted, retry.retries + hedge.hedges);

    let breaker = rig.breaker.policy.metrics();
    let admitted = breaker.succeeded + breaker.failed + breaker.ignored + breaker.cancelled;
    assert_eq!(admitted + breaker.rejected, rig.breaker.arrivals.count());

    let limiter = rig.limiter.policy.metrics();
    // A waiter that leaves is neither admitted nor refused, and a call that is refused when it takes
    // its permits again is both.
    assert!((rig.innermost.count()..=rig.limiter.arrivals.count()).contains(&limiter.admitted));
    assert!(limiter.rejected <= rig.limiter.arrivals.count());

    let bulkhead = rig.bulkhead.policy.metrics();
    assert_eq!(bulkhead.admitted, heard.admitted.get());
    assert_eq!(bulkhead.admitted, heard.finished.get());
    assert_eq!(bulkhead.rejected, heard.rejected.get());
    assert!(bulkhead.admitted + bulkhead.rejected <= rig.bulkhead.arrivals.count());

    assert_eq!(total(&rig.timeout.policy), rig.timeout.arrivals.count());
    println!("{retry:?}\n{hedge:?}\n{breaker:?}\n{limiter:?}\n{bulkhead:?}");
}

fn the_rarer_policies_account_for_theirs(rig: &Rig) {
    let adaptive = rig.adaptive.policy.metrics();
    assert!(adaptive.admitted + adaptive.rejected <= rig.adaptive.arrivals.count());

    let throttle = rig.throttle.policy.metrics();
    assert_eq!(
        throttle.admitted + throttle.rejected,
        rig.throttle.arrivals.count()
    );

    let pool = rig.pool.policy.metrics();
    assert_eq!(
        pool.admitted + pool.rejected + pool.cancelled,
        rig.pool.arrivals.count()
    );

    let gate = rig.gate.policy.metrics();
    assert_eq!(rig.doorman.asked.get(), rig.gate.arrivals.count());
    assert_eq!(rig.doorman.released.get(), gate.admitted);
    println!("{adaptive:?}\n{throttle:?}\n{pool:?}\n{gate:?}");
}

fn every_permit_is_back(rig: &Rig) {
    let (adaptive, pool) = (rig.adaptive.policy.metrics(), rig.pool.policy.metrics());
    assert_eq!((adaptive.running, adaptive.waiting), (0, 0));
    assert_eq!((pool.running, pool.waiting), (0, 0));
    assert_eq!(rig.limiter.policy.metrics().waiting, 0);

    let bulkhead = &rig.bulkhead.policy;
    let left = bulkhead.metrics();
    assert_eq!((left.running, left.waiting), (0, 0));
    let slots: Vec<_> = (0..=SLOTS).flat_map(|_| bulkhead.try_acquire()).collect();
    assert_eq!(slots.len() as u32, left.max_concurrent_calls);

    // A trial whose probes have all been lost would refuse until its time ran out.
    let breaker = &rig.breaker.policy;
    if breaker.state() == BreakerState::HalfOpen {
        assert!(breaker.try_acquire().is_ok());
    }
}

#[test]
fn every_permit_comes_back_and_every_counter_adds_up() {
    without_hanging(|| stress(1, false));
}

#[test]
fn the_same_holds_with_a_gate_that_makes_calls_wait() {
    without_hanging(|| stress(2, true));
}
