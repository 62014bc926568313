use std::thread;

use seawall::{
    Bulkhead, CircuitBreaker, CircuitBreakerSettings, Clock, Permit, Pipeline, RateLimiter, Reason,
    Rejection, Retry, TestClock, Verdict,
};

use crate::support::*;

fn guarded(breaker: CircuitBreakerSettings, clock: &Clock) -> Pipeline {
    Pipeline::builder()
        .timeout(secs(5))
        .stage(Retry::builder())
        .stage(breaker)
        .stage(
            Bulkhead::builder()
                .max_concurrent_calls(1)
                .max_wait(secs(2)),
        )
        .build_with_clock("uploads", clock)
        .unwrap()
}

fn acquire(way: &Way, pipeline: &Pipeline) -> Result<Permit, Rejection> {
    match way.is_async {
        true => way.clock.block_on(pipeline.acquire()),
        false => pipeline.acquire_blocking(),
    }
}

/// The calls that the breaker saw succeed, fail, be ignored and be cancelled.
fn totals(pipeline: &Pipeline) -> [u64; 4] {
    let metrics = pipeline.circuit_breaker().unwrap().metrics();
    [
        metrics.succeeded,
        metrics.failed,
        metrics.ignored,
        metrics.cancelled,
    ]
}

#[test]
fn every_way_to_end_one_frees_it_and_is_recorded_once() {
    both_ways(|way| {
        let pipeline = guarded(
            CircuitBreaker::builder().ignore(Trouble::Invalid.kind()),
            &way.clock,
        );
        let permit = || acquire(way, &pipeline).unwrap();
        permit().finish(Verdict::success());
        permit().finish_with(&Answer::Ok(7));
        assert_eq!(totals(&pipeline), [2, 0, 0, 0]);
        permit().finish(Verdict::failure());
        permit().finish_with(&Answer::Err(Trouble::Down));
        assert_eq!(totals(&pipeline), [2, 2, 0, 0]);
        permit().finish_with(&Answer::Err(Trouble::Invalid));
        assert_eq!(totals(&pipeline), [2, 2, 1, 0]);
        drop(permit());
        permit().cancel();
        assert_eq!(totals(&pipeline), [2, 2, 1, 2]);
        assert_eq!(
            (
                pipeline.retry().unwrap().metrics().retries,
                way.clock.elapsed()
            ),
            (0, secs(0))
        );
    });
}

#[test]
fn acquiring_waits_as_long_as_allowed_and_trying_never_waits() {
    both_ways(|way| {
        let pipeline = guarded(CircuitBreaker::builder(), &way.clock);
        let _held = pipeline.try_acquire().unwrap();
        assert_eq!(
            pipeline.try_acquire().unwrap_err().reason(),
            Reason::BulkheadFull
        );
        assert_eq!(way.clock.elapsed(), secs(0));
        assert_eq!(
            acquire(way, &pipeline).unwrap_err().reason(),
            Reason::BulkheadFull
        );
        assert_eq!(
            (way.clock.elapsed(), pipeline.metrics().rejected),
            (secs(2), 2)
        );
    });
}

#[test]
fn a_retry_can_wait_out_a_refusal_unless_the_caller_only_tries() {
    both_ways(|way| {
        let pipeline = Pipeline::builder()
            .stage(Retry::builder().retry_on(Reason::RateLimited))
            .stage(RateLimiter::builder().limit(1))
            .build_with_clock("uploads", &way.clock)
            .unwrap();
        drop(pipeline.try_acquire().unwrap());
        assert_eq!(
            pipeline.try_acquire().unwrap_err().reason(),
            Reason::RateLimited
        );
        assert!(acquire(way, &pipeline).is_ok());
        assert!(way.clock.elapsed() >= secs(1));
    });
}

#[test]
fn it_outlives_its_pipeline_and_can_end_on_another_thread() {
    let bulkhead = Bulkhead::builder().build("uploads").unwrap();
    let permit = Pipeline::builder()
        .stage(&bulkhead)
        .build("p")
        .unwrap()
        .try_acquire()
        .unwrap();
    assert_eq!(bulkhead.metrics().running, 1);
    thread::spawn(|| permit.finish(Verdict::success()))
        .join()
        .unwrap();
    assert_eq!(bulkhead.metrics().running, 0);
}

#[test]
fn it_carries_the_deadline_and_a_late_failure_is_a_timeout() {
    let clock = TestClock::manual();
    let pipeline = guarded(CircuitBreaker::builder(), &clock);
    let permit = pipeline.try_acquire().unwrap();
    clock.advance(secs(2));
    assert_eq!(permit.deadline().remaining(), Some(secs(3)));
    clock.advance(secs(3));
    permit.finish_with(&Answer::Err(Trouble::Down));
    assert_eq!(
        (
            pipeline.timeout().unwrap().metrics().timed_out,
            totals(&pipeline)
        ),
        (1, [0, 1, 0, 0])
    );
}

#[test]
fn one_that_is_handed_back_is_not_a_slow_call_but_one_that_is_dropped_is() {
    let clock = TestClock::manual();
    let settings = CircuitBreaker::builder().slow_call_duration(secs(1));
    let breaker = settings.build_with_clock("uploads", &clock).unwrap();
    let [unused, abandoned] = [(); 2].map(|()| breaker.try_acquire().unwrap());
    clock.advance(secs(2));
    unused.cancel();
    assert_eq!(breaker.metrics().window_calls, 0);
    drop(abandoned);
    assert_eq!(breaker.metrics().window_slow, 1);
}

#[test]
fn a_dropped_acquisition_gives_up_its_place() {
    let pipeline = guarded(CircuitBreaker::builder(), &TestClock::manual());
    let held = pipeline.try_acquire().unwrap();
    let waiter = Task::waiting(pipeline.acquire());
    drop(held);
    drop(waiter);
    assert!(pipeline.try_acquire().is_ok());
}
