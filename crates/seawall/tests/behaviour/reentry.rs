//! A user's code may use the very policy that is running it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use futures::future::join_all;
use seawall::{
    AdaptiveLimit, AdaptiveThrottle, Bulkhead, CircuitBreaker, Clock, FaultInjector, Hedge,
    Pipeline, RateLimiter, Retry, RetryBudget, TestClock, ThreadPool,
};

use crate::support::*;

fn every_policy(clock: &Clock) -> Pipeline {
    let injector = FaultInjector::builder().failure_rate(20.0);
    let breaker = CircuitBreaker::builder().minimum_calls(30);
    Pipeline::builder()
        .timeout(secs(1))
        .stage(Retry::builder().budget(RetryBudget::builder()))
        .stage(Hedge::builder().delay(ms(5)))
        .stage(breaker.open_wait(ms(50)).automatic_half_open(true))
        .stage(AdaptiveThrottle::builder())
        .stage(RateLimiter::builder().limit(200).period(ms(50)))
        .stage(AdaptiveLimit::builder().initial_limit(6))
        .stage(Bulkhead::builder().max_concurrent_calls(4))
        .stage(ThreadPool::builder().max_threads(2).queue_capacity(1))
        .stage(injector)
        .build_with_clock("p", clock)
        .unwrap()
}

/// Takes every lock that the pipeline and its stages have.
fn call_back_in(pipeline: &Pipeline) {
    pipeline.reconfigure(pipeline.settings()).unwrap();
    drop((pipeline.try_acquire(), pipeline.events().buffer(1)));
}

/// Bursts of calls that overfill it, first to a healthy dependency and then to one that is down.
fn exercise(pipeline: &Pipeline, clock: &TestClock, classify: impl Fn()) {
    for answer in [[Ok(7); 10], [Err(Trouble::Down); 10]].concat() {
        let calls = (0..8).map(|_| {
            let call = pipeline
                .prepare(move |_| async move { answer_after(clock, ms(10)).await.and(answer) });
            let call = call.repeatable(true).classify(|_| {
                classify();
                None
            });
            call.run()
        });
        clock.block_on(join_all(calls));
    }
    assert_eq!(pipeline.bulkhead().unwrap().metrics().running, 0);
    assert_eq!(pipeline.adaptive_limit().unwrap().metrics().running, 0);
    assert_eq!(pipeline.thread_pool().unwrap().metrics().running, 0);
}

#[test]
fn a_classifier_may_call_back_in() {
    let (clock, returns) = (TestClock::manual(), std::cell::Cell::new(0));
    let pipeline = every_policy(&clock);
    exercise(&pipeline, &clock, || {
        call_back_in(&pipeline);
        returns.set(returns.get() + 1);
    });
    assert!(returns.get() >= 10);
}

#[test]
fn a_listener_of_any_policy_may_call_back_in() {
    let (clock, heard) = (TestClock::manual(), Arc::new(Mutex::new(HashSet::new())));
    let pipeline = every_policy(&clock);
    let (inside, survived) = (pipeline.clone(), Arc::clone(&heard));
    let _listening = pipeline.events().subscribe(move |event| {
        // The events that it causes itself find this locked. A panic would leave it poisoned.
        if let Ok(mut survived) = survived.try_lock() {
            call_back_in(&inside);
            survived.insert(event.policy_kind());
        }
    });
    exercise(&pipeline, &clock, || {});
    let heard = heard.lock().unwrap().clone();
    for policy in pipeline.policies() {
        assert!(heard.contains(&policy.kind()), "{policy:?} was not heard");
    }
}
