use seawall::{
    BreakerState, Clock, FaultInjector, FaultInjectorSettings, Pipeline, PipelineSettings, Reason,
    Retry, TestClock,
};

use crate::support::*;

fn build(settings: FaultInjectorSettings, clock: &Clock) -> FaultInjector {
    settings.build_with_clock("orders", clock).unwrap()
}

fn failing(percent: f64) -> FaultInjectorSettings {
    FaultInjector::builder().failure_rate(percent)
}

/// Which of the next thousand calls fail.
fn picks(injector: &FaultInjector) -> Vec<u32> {
    let fails = |_: &u32| injector.prepare(succeed).call().is_err();
    (0..1000).filter(fails).collect()
}

#[test]
fn by_default_it_injects_nothing() {
    let clock = TestClock::sleepless();
    assert!(picks(&build(FaultInjector::builder(), &clock)).is_empty());
    assert!(clock.elapsed().is_zero());
}

#[test]
fn an_injected_failure_stands_in_for_the_operation() {
    both_ways(|way| {
        let injector = build(failing(100.0).latency(ms(30)), &way.clock);
        let log = Log::of(injector.events());
        let error = call!(way, injector, unreachable).unwrap_err();
        assert_eq!(
            (error.reason(), error.attempts()),
            (Some(Reason::InjectedFault), 1)
        );
        assert_eq!(way.clock.elapsed(), ms(30));
        assert_eq!(
            log.phrases(),
            ["injected 30.0ms of latency", "injected a failure"]
        );
    });
}

#[test]
fn one_seed_picks_the_same_share_of_calls_on_any_clock() {
    let seeded = |seed, clock: &Clock| picks(&build(failing(25.0).seed(seed), clock));
    let first = seeded(1, &TestClock::manual());
    assert!((200..300).contains(&first.len()));
    assert_eq!(first, seeded(1, &Clock::system()));
    assert_ne!(first, seeded(2, &TestClock::manual()));
}

#[test]
fn without_a_seed_it_follows_its_clock() {
    let on_clock = |seed| picks(&build(failing(25.0), &TestClock::manual().seeded(seed)));
    assert_eq!(on_clock(1), on_clock(1));
    assert_ne!(on_clock(1), on_clock(2));
}

#[test]
fn latency_goes_to_its_share_of_calls_and_leaves_the_failures_alone() {
    let clock = TestClock::sleepless();
    let slow = failing(25.0).seed(1).latency(secs(1)).latency_rate(10.0);
    let slow = build(slow, &clock);
    assert_eq!(picks(&slow), picks(&build(failing(25.0).seed(1), &clock)));

    let delays = slow.metrics().delays;
    assert!((70..130).contains(&delays));
    assert_eq!(clock.elapsed(), secs(delays));
}

#[test]
fn a_delayed_operation_is_one_attempt() {
    both_ways(|way| {
        let injector = build(FaultInjector::builder().latency(secs(1)), &way.clock);
        assert_eq!(call!(way, injector, succeed_at(1)).unwrap(), 1);
        assert_eq!(way.clock.elapsed(), secs(1));
    });
}

#[test]
fn it_can_be_switched_and_changed_while_in_use() {
    let injector = build(failing(100.0).active(false), &TestClock::manual());
    assert_eq!(picks(&injector).len(), 0);
    injector.set_active(true);
    assert_eq!(picks(&injector).len(), 1000);
    injector.reconfigure(failing(0.0)).unwrap();
    assert_eq!(picks(&injector).len(), 0);
    assert_eq!(injector.metrics().failures, 1000);
}

#[test]
fn injected_failures_are_retried_and_open_a_breaker() {
    both_ways(|way| {
        let settings = PipelineSettings::standard().stage(failing(100.0));
        let pipeline = settings.build_with_clock("orders", &way.clock).unwrap();
        let attempts = [(); 7].map(|()| call!(way, pipeline, unreachable).unwrap_err().attempts());
        assert_eq!(attempts, [3, 3, 3, 3, 3, 2, 1]);
        (0..2).for_each(|_| drop(call!(way, pipeline, unreachable)));
        assert_eq!(
            pipeline.circuit_breaker().unwrap().state(),
            BreakerState::Open
        );
    });
}

#[test]
fn an_injected_failure_passes_for_any_kind_that_is_retried() {
    let retry = Retry::builder().retry_on(Trouble::Down.kind());
    let settings = Pipeline::builder().stage(retry).stage(failing(100.0));
    let pipeline = settings.build_with_clock("orders", &TestClock::sleepless());
    let error = pipeline.unwrap().prepare(unreachable).call().unwrap_err();
    assert_eq!(error.attempts(), 3);
}

#[test]
fn latency_past_a_timeout_is_a_timeout_on_time() {
    both_ways(|way| {
        let slow = FaultInjector::builder().latency(secs(60));
        let settings = Pipeline::builder().timeout(secs(2)).stage(slow);
        let pipeline = settings.build_with_clock("orders", &way.clock).unwrap();
        assert_eq!(
            reason(call!(way, pipeline, unreachable)),
            Some(Reason::TimedOut)
        );
        assert_eq!(way.clock.elapsed(), secs(2));
    });
}

#[test]
fn a_call_that_is_dropped_while_held_up_leaves_no_timer() {
    let clock = TestClock::manual();
    let injector = build(FaultInjector::builder().latency(secs(1)), &clock);
    let call = Task::waiting(injector.prepare(async |it| unreachable(it)).run());
    assert_eq!(clock.next_timer(), Some(secs(1)));
    drop(call);
    assert_eq!(clock.next_timer(), None);
}
