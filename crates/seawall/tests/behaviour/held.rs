//! Calls that keep their stages after the operation has returned, and permits that watch the time.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use seawall::{
    AdaptiveThrottle, BreakerState, Bulkhead, CircuitBreaker, CircuitBreakerSettings, Hedge,
    Permit, Pipeline, PipelineSettings, Reason, Rejection, Retry, TestClock, Verdict, Window,
};

use crate::support::*;

/// Opens at its first failure, or at its first call of over five seconds.
pub fn touchy_breaker() -> CircuitBreakerSettings {
    let breaker = CircuitBreaker::builder().window(Window::Calls(1));
    breaker.minimum_calls(1).slow_call_duration(secs(5))
}

/// A timeout of ten seconds, a retry, a bulkhead and a breaker.
pub fn guarded(breaker: CircuitBreakerSettings) -> PipelineSettings {
    Pipeline::builder()
        .timeout(secs(10))
        .stage(Retry::builder().wait(secs(1)))
        .stage(Bulkhead::builder())
        .stage(breaker)
}

pub fn build(settings: PipelineSettings) -> (Pipeline, TestClock) {
    let clock = TestClock::manual();
    (settings.build_with_clock("p", &clock).unwrap(), clock)
}

/// The bulkhead's slots in use, and the breaker's successes, failures and cancellations.
pub fn books(pipeline: &Pipeline) -> (u32, [u64; 3]) {
    let it = pipeline.circuit_breaker().unwrap().metrics();
    let running = pipeline.bulkhead().unwrap().metrics().running;
    (running, [it.succeeded, it.failed, it.cancelled])
}

fn hold(pipeline: &Pipeline, clock: &TestClock) -> Permit {
    let call = pipeline.prepare(|_| answer());
    clock.block_on(call.run_held()).unwrap().1
}

fn expiry(permit: &mut Permit) -> impl Future<Output = Rejection> {
    poll_fn(|context| permit.poll_expiry(context))
}

#[test]
fn attempts_are_retried_until_one_is_held_and_never_after() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let call = pipeline.prepare(async |attempt| succeed_at(2)(attempt));
    let (value, permit) = clock.block_on(call.run_held()).unwrap();
    assert_eq!((value, books(&pipeline)), (2, (1, [0, 1, 0])));
    assert_eq!(permit.deadline().remaining(), Some(secs(9)));

    permit.finish_with(&Err::<(), _>(Trouble::Down));
    assert_eq!(books(&pipeline), (0, [0, 2, 0]));
    assert_eq!(pipeline.retry().unwrap().metrics().retries, 1);
    assert_eq!(
        (pipeline.metrics().failed, pipeline.metrics().succeeded),
        (1, 0)
    );
}

#[test]
fn an_unwanted_value_is_recorded_at_once_and_its_permit_holds_nothing() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let call = pipeline
        .prepare(|_| answer())
        .classify(|_| Some(Verdict::fatal()));
    let (_, mut permit) = clock.block_on(call.run_held()).unwrap();
    assert_eq!(books(&pipeline), (0, [0, 1, 0]));
    clock.advance(secs(60));
    drop(Task::waiting(expiry(&mut permit)));
    permit.finish(Verdict::success());
    assert_eq!(
        (books(&pipeline), pipeline.metrics().succeeded),
        ((0, [0, 1, 0]), 0)
    );
}

#[test]
fn a_call_that_fails_or_is_dropped_before_it_is_held_frees_everything() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let failing = pipeline.prepare(async |attempt| fail(attempt)).run_held();
    assert_eq!(clock.block_on(failing).unwrap_err().attempts(), 3);
    drop(Task::waiting(pipeline.prepare(|_| hang()).run_held()));
    assert_eq!(books(&pipeline), (0, [0, 3, 1]));
}

#[test]
fn the_winner_of_a_hedge_is_held_with_its_own_deadline() {
    let hedge = Hedge::builder().delay(secs(1));
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()).insert(0, hedge));
    let call = pipeline.prepare(async |attempt| match attempt.number() {
        1 => hang().await,
        _ => answer_after(&clock, secs(2)).await,
    });
    let (_, permit) = clock.block_on(call.run_held()).unwrap();
    assert_eq!(books(&pipeline), (1, [0, 0, 1]));
    assert_eq!(permit.deadline().remaining(), Some(secs(8)));
    permit.finish(Verdict::success());
    assert_eq!(
        (books(&pipeline), pipeline.metrics().succeeded),
        ((0, [1, 0, 1]), 1)
    );
}

#[test]
fn expiry_comes_once_and_is_recorded_once() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let mut permit = hold(&pipeline, &clock);
    let rejection = clock.block_on(expiry(&mut permit));
    assert_eq!(rejection.to_string(), "timeout `p` expired");
    assert_eq!(
        (clock.elapsed(), books(&pipeline)),
        (secs(10), (0, [0, 1, 0]))
    );
    assert_eq!(pipeline.timeout().unwrap().metrics().timed_out, 1);

    drop(Task::waiting(expiry(&mut permit)));
    permit.finish(Verdict::success());
    assert_eq!(
        (books(&pipeline), pipeline.metrics().failed),
        ((0, [0, 1, 0]), 1)
    );
}

#[test]
fn the_expiry_of_the_callers_own_deadline_is_a_cancellation() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let call = pipeline.prepare(|_| answer()).within(secs(2));
    let (_, mut permit) = clock.block_on(call.run_held()).unwrap();
    clock.advance(secs(3));
    let rejection = clock.block_on(expiry(&mut permit));
    assert_eq!(rejection.reason(), Reason::DeadlineExceeded);
    assert_eq!(books(&pipeline), (0, [0, 0, 1]));
}

#[test]
fn an_idle_timeout_replaces_the_deadline_and_starts_afresh_with_progress() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let mut permit = hold(&pipeline, &clock);
    drop(Task::waiting(expiry(&mut permit)));
    permit.set_idle_timeout(secs(4));
    assert_eq!(permit.deadline().remaining(), None);
    for _ in 0..10 {
        drop(Task::waiting(expiry(&mut permit)));
        clock.advance(secs(3));
        drop(Task::waiting(expiry(&mut permit)));
        permit.made_progress();
    }
    assert_eq!(
        clock.block_on(expiry(&mut permit)).reason(),
        Reason::TimedOut
    );
    assert_eq!(
        (clock.elapsed(), books(&pipeline)),
        (secs(34), (0, [0, 1, 0]))
    );
}

#[test]
fn under_an_idle_timeout_a_long_life_is_not_a_slow_call() {
    let endings: [fn(Permit); 2] = [|permit| permit.finish(Verdict::success()), drop];
    for end in endings {
        let (pipeline, clock) = build(guarded(touchy_breaker()));
        let mut permit = hold(&pipeline, &clock);
        permit.set_idle_timeout(Duration::MAX);
        drop(Task::waiting(expiry(&mut permit)));
        clock.advance(secs(3600));
        end(permit);
        let breaker = pipeline.circuit_breaker().unwrap();
        assert_eq!(breaker.state(), BreakerState::Closed);
    }
}

#[test]
fn a_failure_after_a_long_life_opens_the_breaker_from_then() {
    let (pipeline, clock) = build(guarded(touchy_breaker().open_wait(secs(30))));
    let log = Log::of(pipeline.events());
    let mut permit = hold(&pipeline, &clock);
    permit.set_idle_timeout(secs(1));
    clock.advance(secs(3600));
    permit.finish(Verdict::failure());
    assert_eq!(log.transitions(), ["closed to open at 3600s"]);
    assert_eq!(
        pipeline.try_acquire().unwrap_err().reason(),
        Reason::BreakerOpen
    );
}

#[test]
fn a_success_after_a_long_life_counts_in_the_present_window() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    for _ in 0..20 {
        pipeline.prepare(succeed).call().unwrap();
    }
    let mut permit = hold(&pipeline, &clock);
    permit.set_idle_timeout(secs(1));
    clock.advance(secs(3600));
    permit.finish(Verdict::success());
    assert_eq!(
        pipeline.circuit_breaker().unwrap().metrics().window_calls,
        1
    );
}

#[test]
fn a_throttle_counts_the_end_of_a_long_life_in_the_present_too() {
    for (verdict, rate) in [(Verdict::success(), 0.0), (Verdict::failure(), 100.0)] {
        let throttle = AdaptiveThrottle::builder().minimum_calls(1);
        let (pipeline, clock) = build(Pipeline::builder().stage(throttle));
        let mut permit = hold(&pipeline, &clock);
        permit.set_idle_timeout(secs(1));
        clock.advance(secs(3600));
        permit.finish(verdict);
        assert_eq!(
            pipeline.adaptive_throttle().unwrap().metrics().failure_rate,
            Some(rate)
        );
    }
}

#[test]
fn a_deadline_that_an_idle_timeout_has_replaced_excuses_no_failure() {
    let (pipeline, clock) = build(guarded(CircuitBreaker::builder()));
    let call = pipeline.prepare(|_| answer()).within(secs(2));
    let (_, mut permit) = clock.block_on(call.run_held()).unwrap();
    clock.advance(secs(3));
    permit.set_idle_timeout(secs(1));
    permit.finish(Verdict::failure());
    assert_eq!(books(&pipeline), (0, [0, 1, 0]));
}

#[test]
fn waiting_out_refusals_without_a_backoff_lets_other_tasks_run() {
    let retry = Retry::builder().max_attempts(1000).wait(ms(0));
    let retry = retry.retry_on(Reason::BulkheadFull);
    let bulkhead = Bulkhead::builder().max_concurrent_calls(1);
    let (pipeline, clock) = build(Pipeline::builder().stage(retry).stage(bulkhead));
    let held = pipeline.try_acquire().unwrap();
    let mut next = pin!(pipeline.acquire());
    assert!(
        next.as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_pending()
    );
    drop(held);
    clock.block_on(next).unwrap().cancel();
}

#[test]
fn a_call_is_streaming_from_its_answer_until_it_ends_in_any_way() {
    let clock = TestClock::manual();
    let pipeline = seawall::PipelineSettings::standard()
        .build_with_clock("events", &clock)
        .unwrap();
    let counts = || (pipeline.metrics().running, pipeline.metrics().streaming);
    let _unanswered = Task::waiting(pipeline.run(hang));
    let [finished, failed, dropped] = [(); 3].map(|()| {
        clock
            .block_on(pipeline.prepare(|_| answer()).run_held())
            .unwrap()
            .1
    });
    assert_eq!(counts(), (4, 3));
    finished.finish(Verdict::success());
    failed.finish(Verdict::failure());
    drop(dropped);
    assert_eq!(counts(), (1, 0));
}

#[test]
fn a_long_stream_is_not_its_endpoints_latency() {
    let clock = TestClock::manual();
    let stages = seawall::Pipeline::builder().stage(seawall::Balancer::builder().endpoints(["a"]));
    let pipeline = stages.build_with_clock("events", &clock).unwrap();
    let mut permit = pipeline.try_acquire().unwrap();
    clock.advance(ms(5));
    permit.set_idle_timeout(secs(10));
    clock.advance(secs(3600));
    permit.finish(Verdict::success());
    assert!(pipeline.balancer().unwrap().metrics().endpoints[0].latency < Some(ms(6)));
}
