//! What it refuses, and what it costs.

use std::time::Duration;

use seawall::{FaultInjector, Retry};
use seawall_simulate::{Scenario, Simulation, SimulationError};

use crate::support::*;

fn refusal(scenario: &Scenario) -> String {
    let error = Simulation::new(scenario).run(&bare()).unwrap_err();
    error.to_string()
}

#[test]
fn every_field_that_is_out_of_range_is_named() {
    let mut scenario = traffic(f64::NAN, 10);
    scenario.clients = 0;
    fault(&mut scenario, 5, 5).failure_rate = Some(101.0);
    assert_eq!(
        refusal(&scenario),
        "the scenario is invalid: `clients` must be from 1 to 1000; \
         `rate` must be from 0 to 1000000; \
         `until` of fault 1 must be after the fault begins, at 5s; \
         `failure_rate` of fault 1 must be from 0 to 100"
    );
}

#[test]
fn an_oversized_scenario_is_refused_before_it_starts() {
    assert!(refusal(&traffic(1e6, 101)).contains("it has 101000000"));
    assert!(refusal(&traffic(1.0, 86_401)).contains("to 1 day"));

    let mut spike = traffic(1.0, 1000);
    fault(&mut spike, 0, 500).rate = Some(1e6);
    assert!(refusal(&spike).contains("it has 500000500"));
}

#[test]
fn a_call_that_retries_for_ever_in_no_time_is_stopped() {
    let retry = Retry::builder().max_attempts(u32::MAX).wait(Duration::ZERO);
    let spinning = bare().stage(retry);
    let spinning = spinning.stage(FaultInjector::builder().failure_rate(100.0));
    let result = Simulation::new(&traffic(10.0, 1)).run(&spinning);
    assert_eq!(result, Err(SimulationError::EndlessCall));
}

/// Here the service's queue grows by 2500 requests a second.
#[test]
fn memory_follows_the_calls_in_flight_and_not_the_calls_made() {
    let [short, long] = [5, 40].map(|seconds| {
        let mut scenario = traffic(1000.0, seconds);
        scenario.usual.workers = 5;
        allocation_counter::measure(|| drop(run(&scenario, retrying()))).bytes_max
    });
    assert!(long < short * 5 / 4, "{short} bytes, and then {long}");
}
