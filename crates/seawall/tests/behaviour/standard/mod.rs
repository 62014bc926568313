//! The standard pipeline in front of a dependency that fails in the usual ways.

mod bodies;
mod impatience;
mod nesting;
mod outages;
mod slowdowns;
mod stuck;

use std::cell::Cell;
use std::time::Duration;

use seawall::{BreakerState, Clock, Pipeline, PipelineSettings, StopReason, TestClock};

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
}

impl Traffic {
    fn failed(&self) -> usize {
        self.results.iter().filter(|it| it.is_err()).count()
    }
}

/// Starts 50 calls a second for `seconds`, and lets them all end.
fn send(
    pipeline: &Pipeline,
    clock: &TestClock,
    seconds: u32,
    service: impl AsyncFn() -> Answer,
) -> Traffic {
    let requests = Cell::new(0);
    let request = || {
        requests.set(requests.get() + 1);
        service()
    };
    let results = play(clock, 50, seconds, async |_| pipeline.run(request).await);
    Traffic {
        results,
        requests: requests.get(),
    }
}

#[test]
fn a_healthy_dependency_gets_one_request_for_each_call_however_slow_it_is() {
    for latency in [ms(200), secs(4), ms(9900)] {
        let clock = TestClock::manual();
        let traffic = send(&standard(&clock), &clock, 30, || {
            answer_after(&clock, latency)
        });
        assert_eq!(
            (traffic.failed(), traffic.requests),
            (0, 1500),
            "{latency:?}"
        );
    }
}

#[test]
fn a_longer_deadline_leaves_no_shorter_limit_behind() {
    let clock = TestClock::manual();
    let total = seawall::Stage::labelled("total", seawall::Timeout::builder().duration(secs(60)));
    let pipeline = PipelineSettings::standard().replace(total);
    let pipeline = pipeline.build_with_clock("reports", &clock).unwrap();
    let traffic = send(&pipeline, &clock, 6, || answer_after(&clock, secs(45)));
    assert_eq!((traffic.failed(), traffic.requests), (0, 300));
}

#[test]
fn quick_and_slow_calls_side_by_side_are_not_taken_for_overload() {
    let clock = TestClock::manual();
    let alone = Pipeline::builder().stage(seawall::AdaptiveLimit::builder());
    for pipeline in [
        standard(&clock),
        alone.build_with_clock("mixed", &clock).unwrap(),
    ] {
        let latency = |number: u32| ms(if number % 7 < 2 { 500 } else { 2 });
        let call = async |number| pipeline.run(|| answer_after(&clock, latency(number))).await;
        assert!(play(&clock, 140, 30, call).iter().all(Result::is_ok));
        assert_eq!(pipeline.adaptive_limit().unwrap().metrics().limit, u32::MAX);
    }
}

#[test]
fn occasional_failures_are_hidden_by_retries() {
    let (clock, count) = (TestClock::manual(), Cell::new(0));
    let pipeline = standard(&clock);
    let flaky = async || match count.replace(count.get() + 1) % 20 {
        0 => Err(Trouble::Down),
        _ => Ok(7),
    };
    assert_eq!(send(&pipeline, &clock, 10, flaky).failed(), 0);
    assert_eq!(state(&pipeline), BreakerState::Closed);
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
fn each_preset_has_the_stages_that_its_name_promises() {
    use seawall::PolicyKind::{AdaptiveLimit, CircuitBreaker, Hedge, Pacer, Retry, Timeout};
    let kinds = |name| {
        let settings = seawall::Preset::from_name(name).unwrap().settings();
        Vec::from_iter(settings.get_stages().iter().map(seawall::Stage::kind))
    };
    for name in ["standard", "adaptive"] {
        assert_eq!(
            kinds(name),
            [
                Timeout,
                Retry,
                CircuitBreaker,
                Pacer,
                AdaptiveLimit,
                Timeout
            ]
        );
    }
    assert_eq!(
        kinds("hedged"),
        [
            Timeout,
            Retry,
            Hedge,
            CircuitBreaker,
            Pacer,
            AdaptiveLimit,
            Timeout
        ]
    );
}

#[test]
fn a_fixed_number_of_callers_who_keep_a_queue_are_all_served() {
    for preset in [seawall::Preset::Standard, seawall::Preset::Adaptive] {
        let (clock, free_at) = (TestClock::manual(), Cell::new(Duration::ZERO));
        let pipeline = preset.settings().build_with_clock("batch", &clock).unwrap();
        let one_worker = async || {
            free_at.set(free_at.get().max(clock.elapsed()) + ms(5));
            answer_after(&clock, free_at.get() - clock.elapsed()).await
        };
        let caller = async |_| {
            for _ in 0..60 {
                pipeline.run(one_worker).await.unwrap();
            }
        };
        clock.block_on(futures::future::join_all((0..64).map(caller)));
        assert!(
            clock.elapsed() < ms(5) * 64 * 60 * 21 / 20,
            "{preset}: {:?}",
            clock.elapsed()
        );
    }
}

#[test]
fn an_adaptive_limit_that_the_user_adds_takes_over_from_the_presets() {
    let (own, standard) = (
        || seawall::AdaptiveLimit::builder().max_limit(7),
        PipelineSettings::standard,
    );
    for settings in [
        standard().stage(own()),
        standard().insert_inside(seawall::PolicyKind::CircuitBreaker, own()),
    ] {
        let pipeline = settings.build("search").unwrap();
        assert_eq!(
            (
                pipeline.policies().len(),
                pipeline.adaptive_limit().unwrap().metrics().limit
            ),
            (6, 7)
        );
    }
}
