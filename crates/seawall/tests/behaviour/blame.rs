//! Only the time that the dependency had a request counts for or against it.

use std::time::Duration;

use futures::future::join_all;
use seawall::{
    Bulkhead, CircuitBreaker, Pipeline, PipelineSettings, RateLimiter, Reason, Retry, TestClock,
    Verdict,
};

use crate::support::*;

fn breaker() -> PipelineSettings {
    Pipeline::builder().stage(
        CircuitBreaker::builder()
            .slow_call_duration(secs(1))
            .minimum_calls(1000),
    )
}

/// The calls that the breaker holds as failed, and as slow.
fn held_against(pipeline: &Pipeline) -> (u64, u64) {
    let metrics = pipeline.circuit_breaker().unwrap().metrics();
    (metrics.failed, metrics.window_slow)
}

#[test]
fn a_wait_for_our_own_limiter_is_not_a_slow_call() {
    let clock = TestClock::manual();
    let limiter = RateLimiter::builder()
        .limit(2)
        .period(secs(1))
        .max_wait(secs(9));
    let pipeline = breaker()
        .stage(limiter)
        .build_with_clock("quota", &clock)
        .unwrap();
    let calls = (0..16).map(|_| pipeline.run(|| answer_after(&clock, ms(10))));
    assert!(clock.block_on(join_all(calls)).iter().all(Result::is_ok));
    assert_eq!(held_against(&pipeline), (0, 0));
}

#[test]
fn a_timeout_counts_only_if_the_dependency_had_most_of_its_time() {
    for (queued, expected) in [(ms(2990), (0, 0)), (ms(100), (1, 1))] {
        let clock = TestClock::manual();
        let bulkhead = Bulkhead::builder()
            .max_concurrent_calls(1)
            .max_wait(secs(60));
        let pipeline = breaker().timeout(secs(3)).stage(bulkhead);
        let pipeline = pipeline.build_with_clock("pool", &clock).unwrap();
        let busy = pipeline.bulkhead().unwrap().try_acquire().unwrap();
        let call = Task::waiting(pipeline.run(hang));
        clock.advance(queued);
        drop(busy);
        assert_eq!(
            reason(clock.block_on(call.into_future())),
            Some(Reason::TimedOut)
        );
        assert_eq!(held_against(&pipeline), expected, "{queued:?}");
    }
}

#[test]
fn a_backoff_or_a_queue_after_an_earlier_attempt_is_not_a_slow_call() {
    let clock = TestClock::manual();
    let pipeline = breaker().stage(Retry::builder().wait(secs(5)));
    let pipeline = pipeline.build_with_clock("retried", &clock).unwrap();
    let second_time = async |attempt| succeed_at(2)(attempt);
    clock.block_on(pipeline.prepare(second_time).run()).unwrap();

    let left_in_backoff = Task::waiting(pipeline.prepare(second_time).run());
    clock.advance(secs(4));
    drop(left_in_backoff);
    assert_eq!(held_against(&pipeline), (0, 0));
}

#[test]
fn a_timeout_while_the_operation_waits_for_its_input_is_not_a_failure() {
    let clock = TestClock::manual();
    let pipeline = breaker()
        .timeout(secs(3))
        .build_with_clock("upload", &clock)
        .unwrap();
    let stalled = async || {
        seawall::Deadline::current().note_waiting_for_input();
        hang().await
    };
    assert_eq!(
        reason(clock.block_on(pipeline.run(stalled))),
        Some(Reason::TimedOut)
    );
    assert_eq!(held_against(&pipeline), (0, 0));
}

/// Only real time can show that a timer was noticed late.
#[test]
fn a_timeout_that_our_own_executor_slept_through_is_not_a_failure() {
    let pipeline = breaker().timeout(ms(10)).build("stalled").unwrap();
    let call = Task::waiting(pipeline.run(hang));
    std::thread::sleep(Duration::from_millis(400));
    assert_eq!(
        reason(futures::executor::block_on(call.into_future())),
        Some(Reason::TimedOut)
    );
    assert_eq!(held_against(&pipeline), (0, 0));
}

#[test]
fn a_request_that_never_arrived_is_resent_at_once_and_unseen_but_not_for_ever() {
    both_ways(|way| {
        let pipeline = breaker().build_with_clock("streams", &way.clock).unwrap();
        let resend = |result: &Answer| result.is_err().then_some(Verdict::failure().resend());
        let call = |operation: &dyn Fn(seawall::Attempt) -> Answer| match way.is_async {
            true => way.clock.block_on(
                pipeline
                    .prepare(async |it| operation(it))
                    .classify(resend)
                    .run(),
            ),
            false => pipeline.prepare(operation).classify(resend).call(),
        };
        assert!(call(&succeed_at(4)).is_ok());
        assert_eq!(
            (held_against(&pipeline), way.clock.elapsed()),
            ((0, 0), Duration::ZERO)
        );

        assert_eq!(call(&fail).unwrap_err().attempts(), 4);
        assert_eq!(held_against(&pipeline), (1, 0));
    });
}

#[test]
fn a_preset_breaker_leaves_out_only_a_nested_call_that_has_failed_under_its_own_breaker() {
    use seawall::{
        BreakerState, CircuitBreaker, Hedge, Pipeline, PipelineSettings, PolicyKind, Retry,
    };
    let once = PipelineSettings::standard().without(PolicyKind::Retry);
    let hedged = once
        .clone()
        .insert_inside(PolicyKind::CircuitBreaker, Hedge::builder());
    for stages in [once, hedged] {
        for (succeeds_at, expected) in [(9, BreakerState::Closed), (2, BreakerState::Open)] {
            let clock = TestClock::sleepless();
            let outer = stages.clone().build_with_clock("api", &clock).unwrap();
            let inner = Pipeline::builder()
                .stage(Retry::builder().max_attempts(2).wait(ms(0)))
                .stage(CircuitBreaker::builder().initial_state(BreakerState::MetricsOnly))
                .build_with_clock("database", &clock)
                .unwrap();
            for _ in 0..70 {
                let steps = async || {
                    let _handled = inner.prepare(succeed_at(succeeds_at)).call();
                    Answer::Err(Trouble::Down)
                };
                clock.block_on(outer.run(steps)).unwrap_err();
                clock.advance(ms(10));
            }
            assert_eq!(outer.circuit_breaker().unwrap().state(), expected);
        }
    }
}
