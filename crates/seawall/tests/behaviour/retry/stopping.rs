//! When a retry gives up, and what the caller then gets.

use std::cell::Cell;
use std::time::Duration;

use seawall::{
    Backoff, BreakerState, CircuitBreaker, Jitter, Pipeline, RateLimiter, Reason, Retry,
    StopReason, TestClock,
};

use super::{attempts, build, unwanted};
use crate::support::*;

#[test]
fn retry_forever_stops_at_success() {
    both_ways(|way| {
        let backoff = Backoff::exponential(2.0)
            .max(secs(30))
            .jitter(Jitter::Fraction(0.5));
        let retry = build(
            Retry::builder().unlimited_attempts().backoff(backoff),
            &way.clock,
        );
        let log = Log::of(retry.events());
        assert_eq!(call!(way, retry, succeed_at(2000)).unwrap(), 2000);
        let waits = log.waits();
        assert_eq!(waits.len(), 1999);
        assert!(waits.iter().all(|wait| (ms(50)..=secs(30)).contains(wait)));
    });
}

#[test]
fn no_attempt_starts_after_the_maximum_duration() {
    both_ways(|way| {
        let retry = build(
            attempts(1).unlimited_attempts().max_duration(secs(6)),
            &way.clock,
        );
        way.clock.advance(secs(100));
        let error = call!(way, retry, way.taking(secs(2), Err(Trouble::Down))).unwrap_err();
        assert_eq!(
            (error.attempts(), error.stop_reason()),
            (3, Some(StopReason::MaxDuration))
        );
        assert_eq!(way.clock.elapsed(), secs(108));
    });
}

#[test]
fn a_wait_that_would_pass_the_deadline_returns_the_last_failure_now() {
    both_ways(|way| {
        let retry = build(attempts(10), &way.clock);
        let error = call!(way, retry, fail_with_number, within(secs(3))).unwrap_err();
        assert_eq!(error.inner(), Some(&Trouble::Numbered(3)));
        assert_eq!(error.stop_reason(), Some(StopReason::Deadline));
        assert_eq!(way.clock.elapsed(), secs(2));
    });
}

#[test]
fn an_endless_wait_is_not_started_under_a_deadline() {
    both_ways(|way| {
        let retry = build(attempts(2).wait(Duration::MAX), &way.clock);
        let error = call!(way, retry, fail, within(secs(3))).unwrap_err();
        assert_eq!(error.stop_reason(), Some(StopReason::Deadline));
    });
}

#[test]
fn a_deadline_during_a_later_attempt_returns_the_last_real_failure() {
    let clock = TestClock::manual();
    let retry = build(attempts(5), &clock);
    let call = retry.prepare(async |attempt| match attempt.number() {
        1 => Err(Trouble::Down),
        _ => hang().await,
    });
    let error = clock.block_on(call.within(secs(9)).run()).unwrap_err();
    assert_eq!((error.inner(), error.attempts()), (Some(&Trouble::Down), 2));
    assert_eq!(
        (error.stop_reason(), clock.elapsed()),
        (Some(StopReason::Deadline), secs(9))
    );
}

#[test]
fn a_caller_that_wakes_after_its_deadline_starts_no_attempt() {
    let clock = TestClock::manual();
    let retry = build(attempts(5), &clock);
    let call = Task::waiting(
        retry
            .prepare(async |attempt| fail(attempt))
            .within(secs(2))
            .run(),
    );
    clock.advance(secs(3));
    let error = call.finish().unwrap_err();
    assert_eq!((error.inner(), error.attempts()), (Some(&Trouble::Down), 1));
    assert_eq!(error.stop_reason(), Some(StopReason::Deadline));
}

#[test]
fn an_open_breaker_is_not_retried() {
    both_ways(|way| {
        let retry = build(attempts(5), &way.clock);
        let open = CircuitBreaker::builder().initial_state(BreakerState::Open);
        let pipeline = Pipeline::builder()
            .stage(&retry)
            .stage(open)
            .build("p")
            .unwrap();
        let error = call!(way, pipeline, unreachable).unwrap_err();
        assert_eq!(
            (error.reason(), error.attempts()),
            (Some(Reason::BreakerOpen), 0)
        );
        assert_eq!(
            (retry.metrics().retries, way.clock.elapsed()),
            (0, Duration::ZERO)
        );
    });
}

#[test]
fn a_refused_attempt_returns_the_failure_before_it() {
    both_ways(|way| {
        let retry = build(attempts(5), &way.clock);
        let breaker = CircuitBreaker::builder().failure_threshold(2, 2);
        let pipeline = Pipeline::builder()
            .stage(&retry)
            .stage(breaker)
            .build("p")
            .unwrap();
        let error = call!(way, pipeline, fail_with_number).unwrap_err();
        assert_eq!(
            (error.inner(), error.attempts()),
            (Some(&Trouble::Numbered(2)), 2)
        );
        assert_eq!(
            error.stop_reason(),
            Some(StopReason::Refused(Reason::BreakerOpen))
        );
    });
}

#[test]
fn a_refused_attempt_after_an_unwanted_value_returns_the_rejection() {
    both_ways(|way| {
        let retry = build(attempts(5), &way.clock);
        let limiter = RateLimiter::builder().limit(1).period(secs(60));
        let pipeline = Pipeline::builder()
            .stage(&retry)
            .stage(limiter)
            .build("p")
            .unwrap();
        let error = call!(way, pipeline, succeed, classify(unwanted)).unwrap_err();
        assert_eq!(
            (error.reason(), error.attempts()),
            (Some(Reason::RateLimited), 1)
        );
    });
}

#[test]
fn dropping_the_call_ends_its_wait() {
    let clock = TestClock::manual();
    let retry = build(attempts(5), &clock);
    let (log, started) = (Log::of(retry.events()), Cell::new(0));
    let call = Task::waiting(
        retry
            .prepare(async |attempt| {
                started.set(attempt.number());
                fail(attempt)
            })
            .run(),
    );
    assert_eq!(clock.next_timer(), Some(secs(1)));

    drop(call);
    assert_eq!(
        (clock.next_timer(), started.get(), retry.metrics().cancelled),
        (None, 1, 1)
    );
    assert_eq!(log.phrases().last().unwrap(), "was cancelled at attempt 2");
}

#[test]
fn a_limit_on_time_that_replaces_one_on_attempts_ends_a_call_in_flight() {
    both_ways(|way| {
        let retry = build(attempts(3), &way.clock);
        let timed = attempts(1).unlimited_attempts().max_duration(secs(5));
        let error = call!(way, retry, |attempt| {
            assert!(attempt.number() < 100, "it has no limit at all");
            if attempt.number() == 1 {
                retry.reconfigure(timed.clone()).unwrap();
            }
            fail(attempt)
        })
        .unwrap_err();
        let stop = (error.attempts(), error.stop_reason());
        assert_eq!(stop, (6, Some(StopReason::MaxDuration)));
    });
}

#[test]
fn a_choice_of_wait_that_panics_counts_as_a_cancelled_call() {
    let retry = build(attempts(3), &TestClock::sleepless());
    assert_panics(|| {
        retry
            .prepare(fail)
            .wait_with(|_, _| panic!("no wait"))
            .call()
    });
    assert_eq!((retry.metrics().cancelled, retry.metrics().retries), (1, 0));
}
