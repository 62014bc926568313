use seawall::BreakerState::{Closed, ForcedOpen, HalfOpen, Open};
use seawall::{
    Bulkhead, CircuitBreaker, Pipeline, PipelineSettings, RateLimiter, Stop, TestClock, Verdict,
};

use crate::support::*;

#[test]
fn a_paused_consumer_resumes() {
    let clock = TestClock::manual();
    let stages = Pipeline::builder()
        .stage(CircuitBreaker::builder().open_wait(secs(600)).probes(1))
        .stage(RateLimiter::builder().limit(1).period(secs(3600)));
    let pipeline = stages.build_with_clock("orders", &clock).unwrap();
    let breaker = pipeline.circuit_breaker().unwrap();
    breaker.transition_to(Open);

    let mut paused = Task::waiting(pipeline.ready());
    assert!(pipeline.prepare(unreachable).call().is_err());
    clock.advance(secs(600));
    assert!(!paused.is_woken() && breaker.state() == Open);
    clock.advance(TICK);
    assert_eq!(paused.step(), Some(()));

    assert_eq!(
        (breaker.state(), breaker.metrics().state),
        (HalfOpen, HalfOpen)
    );
    assert_eq!(
        pipeline.prepare(succeed).call().unwrap(),
        7,
        "the probe and the permit are still there"
    );
    assert_eq!(breaker.state(), Closed);
    clock.block_on(pipeline.ready());
    assert_eq!(clock.elapsed(), secs(3600));
}

#[test]
fn a_breaker_that_reads_as_half_open_can_be_opened_again() {
    let clock = TestClock::manual();
    let build = |settings: seawall::CircuitBreakerSettings| {
        settings
            .initial_state(Open)
            .build_with_clock("orders", &clock)
            .unwrap()
    };
    let (native, like_resilience4j) = (
        build(CircuitBreaker::builder()),
        build(CircuitBreaker::builder().automatic_half_open(false)),
    );
    clock.advance(secs(86_400));
    assert_eq!(
        (native.state(), like_resilience4j.state()),
        (HalfOpen, Open)
    );
    native.transition_to(Open);
    assert!(native.state() == Open && native.try_acquire().is_err());
}

#[test]
fn a_consumer_of_the_standard_pipeline_pauses_between_probes_and_for_a_provider() {
    let clock = TestClock::sleepless();
    let pipeline = PipelineSettings::standard()
        .build_with_clock("orders", &clock)
        .unwrap();
    let (breaker, stop) = (pipeline.circuit_breaker().unwrap(), Stop::new());
    for _ in 0..100 {
        assert!(pipeline.ready_blocking(&stop));
        assert_ne!(breaker.state(), Open);
        assert_eq!(
            pipeline.prepare(fail).once().call().unwrap_err().attempts(),
            1
        );
        clock.advance(ms(50));
    }
    assert_eq!(breaker.state(), Open);

    breaker.reset();
    let (told_at, wait) = (
        clock.elapsed(),
        Verdict::try_again().with_retry_after(secs(30)),
    );
    // Without a scope, it takes three refusals to show that they hold for every call.
    for _ in 0..3 {
        pipeline
            .prepare(fail)
            .classify(|_| Some(wait))
            .once()
            .call()
            .unwrap_err();
    }
    assert!(pipeline.ready_blocking(&stop));
    assert_eq!(clock.elapsed(), told_at + secs(30));
}

#[test]
fn it_wakes_for_an_operator_a_free_slot_and_the_end_of_a_probe() {
    let clock = TestClock::manual();
    let stages = Pipeline::builder()
        .stage(CircuitBreaker::builder().probes(1))
        .stage(Bulkhead::builder().max_concurrent_calls(1));
    let pipeline = stages.build_with_clock("orders", &clock).unwrap();
    let breaker = pipeline.circuit_breaker().unwrap();

    breaker.transition_to(ForcedOpen);
    let paused = Task::waiting(pipeline.ready());
    assert_eq!(clock.next_timer(), None);
    breaker.transition_to(HalfOpen);
    paused.finish();

    let wakes_after = |permit: seawall::Permit| {
        let paused = Task::waiting(pipeline.ready());
        permit.finish(Verdict::success());
        paused.finish();
    };
    wakes_after(breaker.try_acquire().unwrap());
    wakes_after(pipeline.bulkhead().unwrap().try_acquire().unwrap());
}

#[test]
fn a_stop_ends_a_blocking_pause() {
    let (breaker, stop) = (
        CircuitBreaker::builder()
            .initial_state(ForcedOpen)
            .build("orders")
            .unwrap(),
        Stop::new(),
    );
    std::thread::scope(|scope| {
        let paused = scope.spawn(|| breaker.ready_blocking(&stop));
        stop.request();
        assert!(!paused.join().unwrap());
    });
}
