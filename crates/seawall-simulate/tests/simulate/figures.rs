//! What each figure means.

use std::time::Duration;

use seawall::Pipeline;
use seawall::{BreakerState, CircuitBreaker, ErrorKind, Preset, RateLimiter, Retry, Window};
use seawall_simulate::{Scenario, Simulation};

use crate::support::*;

fn outage(from: u64, until: u64) -> Scenario {
    let mut scenario = traffic(200.0, 20);
    fault(&mut scenario, from, until).failure_rate = Some(100.0);
    scenario
}

#[test]
fn one_seed_gives_one_result_and_the_same_calls_to_every_client() {
    let mut scenario = outage(5, 10);
    (scenario.clients, scenario.usual.slow_rate) = (3, 3.0);
    let seeded = |seed, settings| {
        Simulation::new(&scenario)
            .seed(seed)
            .run(&settings)
            .unwrap()
    };
    for preset in Preset::ALL {
        let first = seeded(1, preset.settings());
        assert_eq!(first, seeded(1, preset.settings()));
        assert_ne!(first, seeded(2, preset.settings()));
        assert_eq!(first.summary.calls, seeded(1, bare()).summary.calls);
    }
}

#[test]
fn fault_amplification_counts_the_fault_alone() {
    let summary = run(&outage(5, 15), retrying()).summary;
    assert_near(summary.fault_amplification.unwrap(), 3.0, 0.02);
    assert_near(summary.amplification, 2.0, 0.05);
    assert_near(summary.goodput, 100.0, 5.0);
}

#[test]
fn recovery_runs_to_the_last_bad_second() {
    // It opens just after 5 s, and so admits its probes just after 17 s.
    let breaker = CircuitBreaker::builder().window(Window::Calls(10));
    let guarded = bare().stage(breaker.open_wait(secs(12)));
    assert_eq!(run(&outage(5, 10), guarded).summary.recovery, Some(secs(8)));
    assert_eq!(run(&outage(5, 10), bare()).summary.recovery, Some(secs(0)));
}

#[test]
fn there_is_no_recovery_without_an_end_to_the_trouble() {
    let mut flaky = outage(5, 10);
    flaky.usual.failure_rate = 10.0;
    let mut abandoned = outage(5, 10);
    abandoned.usual.rate = 0.0;
    abandoned.faults[0].rate = Some(100.0);
    for scenario in [flaky, abandoned, outage(5, 20), traffic(100.0, 5)] {
        assert_eq!(run(&scenario, bare()).summary.recovery, None);
    }
}

#[test]
fn each_client_has_a_pipeline_of_its_own() {
    let mut scenario = traffic(500.0, 10);
    scenario.clients = 4;
    let summary = run(&scenario, bare().stage(RateLimiter::builder().limit(50))).summary;
    assert_eq!((summary.requests, summary.succeeded), (2000, 2000));
    assert_eq!(summary.rejected, summary.calls - 2000);
}

#[test]
fn breaker_states_are_shares_of_time() {
    let breaker = CircuitBreaker::builder().initial_state(BreakerState::Open);
    let guarded = bare().stage(breaker.open_wait(ms(1250)).automatic_half_open(true));
    let mut scenario = traffic(0.0, 3);
    scenario.clients = 2;
    fault(&mut scenario, 2, 3).rate = Some(1000.0);

    let seconds = run(&scenario, guarded).seconds;
    let shares = [0, 1, 2].map(|index| seconds[index].breakers.unwrap());
    assert_eq!((shares[0].open, shares[2].open), (1.0, 0.0));
    assert_near(shares[1].open, 0.25, 1e-6);
    assert_near(shares[1].half_open, 0.75, 1e-6);
    assert_near(shares[2].half_open, 0.02, 0.015);
    assert_eq!(run(&scenario, bare()).seconds[0].breakers, None);
}

#[test]
fn failures_and_timeouts_have_the_kinds_that_files_name() {
    let mut hanging = traffic(100.0, 1);
    hanging.usual.workers = 0;
    let mut failing = traffic(100.0, 1);
    failing.usual.failure_rate = 100.0;
    for (kind, expected) in [("timeout", [3.0, 1.0]), ("http-5xx", [1.0, 3.0])] {
        let guarded = bare().stage(Retry::builder().retry_on(ErrorKind::named(kind)));
        let attempts = |scenario| run(scenario, guarded.clone()).summary.amplification;
        assert_eq!([&hanging, &failing].map(attempts), expected);
    }
}

#[test]
fn calls_take_their_usage_from_a_limit_with_that_unit() {
    let mut scenario = Scenario::default();
    (scenario.duration, scenario.usual.rate) = (Duration::from_secs(10), 200.0);
    scenario.usage = vec![("tokens".to_owned(), 500)];
    let second = Duration::from_secs(1);
    let limits = [
        seawall::Limit::new(60, second),
        seawall::Limit::new(10_000, second).unit("tokens"),
    ];
    let settings = Pipeline::builder().stage(RateLimiter::builder().limits(limits));
    assert_eq!(
        Simulation::new(&scenario)
            .run(&settings)
            .unwrap()
            .summary
            .requests,
        200
    );
}
