//! The standard pipeline in front of a dependency that fails in the usual ways.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use seawall::{BreakerState, Clock, Pipeline, PipelineSettings, Reason, StopReason, TestClock};

use crate::support::*;

fn standard(clock: &Clock) -> Pipeline {
    PipelineSettings::standard()
        .build_with_clock("orders", clock)
        .unwrap()
}

fn state(pipeline: &Pipeline) -> BreakerState {
    pipeline.circuit_breaker().unwrap().state()
}

struct Traffic {
    results: Vec<Guarded>,
    requests: usize,
    longest_call: Duration,
}

/// Starts 50 calls a second for `seconds`, and lets them all end.
fn send(
    pipeline: &Pipeline,
    clock: &TestClock,
    seconds: u64,
    service: impl AsyncFn() -> Answer,
) -> Traffic {
    let (requests, longest_call) = (Cell::new(0), Cell::new(Duration::ZERO));
    let call = async |number| {
        clock.sleep(ms(number * 20)).await;
        let started = clock.elapsed();
        let result = pipeline
            .run(|| {
                requests.set(requests.get() + 1);
                service()
            })
            .await;
        longest_call.set(longest_call.get().max(clock.elapsed() - started));
        result
    };
    let results = clock.block_on(join_all((0..seconds * 50).map(call)));
    Traffic {
        results,
        requests: requests.get(),
        longest_call: longest_call.get(),
    }
}

#[test]
fn a_healthy_dependency_gets_one_request_for_each_call() {
    let clock = TestClock::manual();
    let traffic = send(&standard(&clock), &clock, 10, || {
        answer_after(&clock, ms(200))
    });
    assert!(traffic.results.iter().all(Result::is_ok));
    assert_eq!(traffic.requests, 500);
}

#[test]
fn occasional_failures_are_hidden_by_retries() {
    let (clock, count) = (TestClock::manual(), Cell::new(0));
    let pipeline = standard(&clock);
    let flaky = async || match count.replace(count.get() + 1) % 20 {
        0 => Err(Trouble::Down),
        _ => Ok(7),
    };
    assert!(
        send(&pipeline, &clock, 10, flaky)
            .results
            .iter()
            .all(Result::is_ok)
    );
    assert_eq!(state(&pipeline), BreakerState::Closed);
}

#[test]
fn a_dependency_that_is_down_gets_few_requests_and_is_used_again_once_it_is_back() {
    let clock = TestClock::manual();
    let pipeline = standard(&clock);
    let outage = send(&pipeline, &clock, 10, async || Err(Trouble::Down));
    assert_eq!(
        outage.requests,
        10 + 3,
        "the minimum of calls, and one trial"
    );

    let recovery = send(&pipeline, &clock, 10, answer);
    assert!(recovery.results[250..].iter().all(Result::is_ok));
    assert_eq!(state(&pipeline), BreakerState::Closed);
}

#[test]
fn a_long_healthy_past_delays_opening_by_only_seconds() {
    let clock = TestClock::manual();
    let pipeline = standard(&clock);
    send(&pipeline, &clock, 30, answer);
    send(&pipeline, &clock, 3, async || Err(Trouble::Down));
    assert_eq!(state(&pipeline), BreakerState::Open);
}

#[test]
fn a_dependency_that_hangs_opens_the_breaker_and_holds_no_caller_for_long() {
    let clock = TestClock::manual();
    let pipeline = standard(&clock);
    let log = Log::of(pipeline.events().notable());
    let traffic = send(&pipeline, &clock, 10, hang);
    assert_eq!(log.transitions()[0], "closed to open at 3.18s");
    assert!(traffic.longest_call <= secs(10) && traffic.requests < 250);
}

#[test]
fn a_lone_call_to_a_dependency_that_hangs_ends_within_ten_seconds() {
    let clock = TestClock::manual();
    let error = clock.block_on(standard(&clock).run(hang)).unwrap_err();
    assert_eq!(
        (error.reason(), error.attempts()),
        (Some(Reason::TimedOut), 3)
    );
    assert!((ms(9150)..=ms(9450)).contains(&clock.elapsed()));
}

#[test]
fn its_budget_bounds_retries_that_the_breaker_does_not_count() {
    let clock = TestClock::sleepless();
    let pipeline = standard(&clock);
    let throttled = || {
        pipeline
            .prepare(fail)
            .classify(|_| Some(seawall::Verdict::try_again()))
            .call()
    };
    let errors = Vec::from_iter((0..100).map(|_| throttled().unwrap_err()));
    assert_eq!(
        errors.iter().map(seawall::Error::attempts).sum::<u32>(),
        100 + 20 + 10
    );
    assert_eq!(errors[99].stop_reason(), Some(StopReason::BudgetSpent));
}

#[test]
fn blocking_attempts_that_succeed_too_late_count_as_slow() {
    let clock = TestClock::sleepless();
    let pipeline = standard(&clock);
    let permits = [(); 10].map(|()| pipeline.try_acquire().unwrap());
    clock.advance(secs(4));
    permits
        .into_iter()
        .for_each(|permit| permit.finish(seawall::Verdict::success()));
    assert_eq!(state(&pipeline), BreakerState::Open);
}

#[test]
fn it_cannot_stick_in_half_open() {
    for (probe_succeeds, expected) in [(true, BreakerState::Closed), (false, BreakerState::Open)] {
        let clock = TestClock::manual();
        let pipeline = standard(&clock);
        pipeline
            .circuit_breaker()
            .unwrap()
            .transition_to(BreakerState::HalfOpen);
        let _stuck = pipeline.try_acquire().unwrap();
        if probe_succeeds {
            pipeline.prepare(succeed).call().unwrap();
        }
        clock.advance(secs(10));
        assert_eq!(state(&pipeline), expected);
    }
}

/// How many calls, one after the other with `pause` between them, it takes to open the breaker.
fn calls_to_open(pause: Duration, service: impl AsyncFn() -> Answer) -> Option<usize> {
    let clock = TestClock::manual();
    let pipeline = standard(&clock);
    (1..=20).find(|_| {
        clock.advance(pause);
        clock.block_on(pipeline.run(|| service())).unwrap_err();
        state(&pipeline) == BreakerState::Open
    })
}

#[test]
fn the_breaker_opens_for_a_sequential_caller_of_a_dependency_that_hangs() {
    assert_eq!(calls_to_open(Duration::ZERO, hang), Some(4));
}

#[test]
fn the_breaker_opens_for_a_quiet_caller() {
    for pause in [secs(2), secs(10), secs(15)] {
        let calls = calls_to_open(pause, async || Err(Trouble::Down));
        assert_eq!(calls, Some(4), "{pause:?} apart");
    }
}

#[test]
fn each_preset_has_the_stages_that_its_name_promises() {
    use seawall::PolicyKind::{AdaptiveLimit, CircuitBreaker, Hedge, Retry, Timeout};
    let kinds = |name| {
        let settings = seawall::Preset::from_name(name).unwrap().settings();
        Vec::from_iter(settings.get_stages().iter().map(seawall::Stage::kind))
    };
    assert_eq!(kinds("standard"), [Timeout, Retry, CircuitBreaker, Timeout]);
    assert_eq!(
        kinds("adaptive"),
        [Timeout, Retry, CircuitBreaker, AdaptiveLimit, Timeout]
    );
    assert_eq!(
        kinds("hedged"),
        [Timeout, Retry, Hedge, CircuitBreaker, Timeout]
    );
}
