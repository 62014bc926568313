//! Allocations on the calling thread, once a policy is warm.

use std::future::{pending, poll_fn, ready};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use allocation_counter::measure;
use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, CircuitBreakerSettings, Error, Pipeline, PolicyKind,
    RateLimiter, Reason, Retry, RetryBudget, TestClock, Timeout, Verdict, Window,
};

/// Too long to be stored inline, so that a copy of it would show.
const NAME: &str = "the-dependency-whose-name-is-rather-long";
const CALLS: u64 = 1000;
const HOUR: Duration = Duration::from_secs(3600);

type Answer = Result<u64, &'static str>;

/// The best of a few rounds, because real time can make a window add a bucket during any one.
fn allocations_in(mut call: impl FnMut(u64)) -> u64 {
    let mut round = || measure(|| (0..CALLS).for_each(&mut call)).count_total;
    (0..4).fold(u64::MAX, |fewest, _| fewest.min(round()))
}

#[track_caller]
fn assert_free(call: impl FnMut(u64)) {
    assert_eq!(allocations_in(call), 0);
}

fn finish<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        let polled = (future.as_mut()).poll(&mut Context::from_waker(Waker::noop()));
        if let Poll::Ready(output) = polled {
            return output;
        }
    }
}

/// Pending once, which makes a timeout arm its timer.
fn yield_once(answer: Answer) -> impl Future<Output = Answer> {
    let mut polls = [Poll::Pending, Poll::Ready(answer)].into_iter();
    poll_fn(move |_| polls.next().expect("it has finished"))
}

/// Makes each call blocking, async, and async with a pause. All three have to pass the check.
macro_rules! assert_free_in_every_way {
    ($guard:expr, $answer:expr, $is_expected:expr) => {{
        let (guard, answer): (_, fn(u64) -> Answer) = (&$guard, $answer);
        let is_expected: fn(u64, Result<u64, Error<&str>>) -> bool = $is_expected;
        let check = |input, result| assert!(is_expected(input, result));
        assert_free(|n| check(n, guard.call(|| answer(n))));
        assert_free(|n| check(n, finish(guard.run(|| ready(answer(n))))));
        assert_free(|n| check(n, finish(guard.run(|| yield_once(answer(n))))));
    }};
}

macro_rules! assert_successes_are_free {
    ($guard:expr) => {
        assert_free_in_every_way!($guard, Ok, |n, result| result.ok() == Some(n))
    };
}

macro_rules! assert_rejections_are_free {
    ($guard:expr, $reason:expr) => {
        assert_free_in_every_way!($guard, Ok, |_, result| {
            result.is_err_and(|error| error.reason() == Some($reason))
        })
    };
}

macro_rules! assert_rare_failures_are_free {
    ($guard:expr) => {
        assert_free_in_every_way!($guard, flaky, |n, result| result.ok() == flaky(n).ok())
    };
}

fn flaky(input: u64) -> Answer {
    if input % 100 == 99 {
        Err("down")
    } else {
        Ok(input)
    }
}

fn breaker() -> CircuitBreakerSettings {
    (CircuitBreaker::builder().window(Window::Calls(100))).open_wait(HOUR)
}

fn five_stages(attempts: u32) -> Pipeline {
    let stages = Pipeline::builder()
        .stage(Retry::builder().max_attempts(attempts))
        .stage(breaker())
        .stage(RateLimiter::builder().limit(u32::MAX))
        .stage(Bulkhead::builder())
        .timeout(HOUR);
    stages.build(NAME).unwrap()
}

#[test]
fn an_allocation_in_one_call_of_a_hundred_would_be_seen() {
    let sometimes = |input| drop(std::hint::black_box(flaky(input).map_err(String::from)));
    assert_eq!(allocations_in(sometimes), CALLS / 100);
}

#[test]
fn a_closed_breaker_allocates_nothing() {
    let by_time = breaker().window(Window::Time(Duration::from_secs(10)));
    for settings in [breaker(), breaker().slow_call_duration(HOUR), by_time] {
        let breaker = settings.build(NAME).unwrap();
        assert_successes_are_free!(breaker);
        assert_rare_failures_are_free!(breaker);
    }
}

#[test]
fn an_open_breaker_allocates_nothing() {
    for state in [BreakerState::Open, BreakerState::ForcedOpen] {
        let breaker = breaker().initial_state(state).build(NAME).unwrap();
        assert_rejections_are_free!(breaker, Reason::BreakerOpen);
    }
}

#[test]
fn windows_that_slide_allocate_nothing_once_they_are_full() {
    let clock = TestClock::manual();
    let stages = Pipeline::builder()
        .stage(
            Retry::builder()
                .max_attempts(1)
                .budget(RetryBudget::builder()),
        )
        .stage(CircuitBreaker::builder())
        .stage(RateLimiter::builder().limit(100));
    let pipeline = stages.build_with_clock(NAME, &clock).unwrap();
    let call = |input| {
        clock.advance(Duration::from_millis(50));
        assert_eq!(pipeline.call(|| flaky(input)).ok(), flaky(input).ok());
    };

    (0..CALLS).for_each(call);
    assert_eq!(measure(|| (0..10 * CALLS).for_each(call)).count_total, 0);
}

#[test]
fn a_rate_limiter_allocates_nothing() {
    for burst in [None, Some(100_000)] {
        let settings = RateLimiter::builder().limit(100_000).smooth_burst(burst);
        let built = settings.build_with_clock(NAME, &TestClock::manual());
        let limiter = built.unwrap();
        assert_successes_are_free!(limiter);
        assert_rare_failures_are_free!(limiter);
        limiter.drain();
        assert_rejections_are_free!(limiter, Reason::RateLimited);
    }
}

#[test]
fn a_bulkhead_allocates_nothing() {
    let settings = Bulkhead::builder().max_concurrent_calls(1);
    let bulkhead = settings.build(NAME).unwrap();
    assert_successes_are_free!(bulkhead);
    assert_rare_failures_are_free!(bulkhead);
    let _held = bulkhead.try_acquire().unwrap();
    assert_rejections_are_free!(bulkhead, Reason::BulkheadFull);
}

#[test]
fn a_retry_allocates_nothing_until_it_repeats() {
    assert_successes_are_free!(Retry::builder().build(NAME).unwrap());
    assert_rare_failures_are_free!(Retry::builder().max_attempts(1).build(NAME).unwrap());
}

/// One keeps the last error, and one lets a blocked thread be woken.
#[test]
fn a_repeat_allocates_at_most_twice() {
    let retry = Retry::builder().wait(Duration::ZERO).build(NAME).unwrap();
    let fail_thrice = |_| assert_eq!(retry.call(|| flaky(99)).unwrap_err().attempts(), 3);
    assert!(allocations_in(fail_thrice) <= 2 * 2 * CALLS);
}

#[test]
fn a_timeout_allocates_nothing() {
    let timeout = Timeout::builder().duration(HOUR).build(NAME).unwrap();
    assert_successes_are_free!(timeout);
    assert_rare_failures_are_free!(timeout);
}

#[test]
fn a_timeout_that_fires_allocates_nothing() {
    let settings = Timeout::builder().duration(Duration::from_micros(100));
    let timeout = settings.build(NAME).unwrap();
    let time_out = || {
        let error = futures::executor::block_on(timeout.run(pending::<Answer>)).unwrap_err();
        assert_eq!(error.reason(), Some(Reason::TimedOut));
    };

    (0..200).for_each(|_| time_out());
    assert_eq!(measure(|| (0..20).for_each(|_| time_out())).count_total, 0);
}

#[test]
fn a_pipeline_of_five_policies_allocates_nothing() {
    assert_successes_are_free!(five_stages(3));
    assert_rare_failures_are_free!(five_stages(1));

    let pipeline = five_stages(3);
    let no_room = Bulkhead::builder().max_concurrent_calls(0);
    pipeline.bulkhead().unwrap().reconfigure(no_room).unwrap();
    assert_rejections_are_free!(pipeline, Reason::BulkheadFull);
}

fn assert_standard_calls_are_free(pipeline: &Pipeline) {
    assert_successes_are_free!(pipeline);
    let fatal = |result: &Answer| result.is_err().then_some(Verdict::fatal());
    assert_free(|n| {
        let call = pipeline.prepare(|_| yield_once(flaky(n))).classify(fatal);
        assert_eq!(finish(call.within(HOUR).run_or(n)), n);
    });
    assert_free(|n| pipeline.try_acquire().unwrap().finish_with(&flaky(n)));
    assert_free(|_| {
        let dropped = pin!(pipeline.run(pending::<Answer>));
        let polled = dropped.poll(&mut Context::from_waker(Waker::noop()));
        assert!(polled.is_pending());
    });

    let breaker = pipeline.circuit_breaker().unwrap();
    breaker.transition_to(BreakerState::ForcedOpen);
    assert_rejections_are_free!(pipeline, Reason::BreakerOpen);
}

#[test]
fn the_standard_pipeline_allocates_nothing() {
    assert_standard_calls_are_free(&Pipeline::standard(NAME));
}

#[test]
fn the_standard_pipeline_allocates_nothing_after_new_settings() {
    let pipeline = Pipeline::standard(NAME);
    let settings = pipeline.settings().replace(breaker());
    pipeline.reconfigure(settings).unwrap();
    assert_standard_calls_are_free(&pipeline);
}

#[test]
fn the_standard_pipeline_allocates_nothing_after_new_stages() {
    let pipeline = Pipeline::standard(NAME);
    let settings = pipeline.settings().without(PolicyKind::Timeout);
    let settings = settings.stage(Bulkhead::builder()).timeout(HOUR);
    pipeline.reconfigure(settings).unwrap();
    assert_standard_calls_are_free(&pipeline);
}
