//! Short ways to make scenarios and run them.

use std::time::Duration;

use seawall::PipelineSettings;
use seawall_simulate::{Baseline, Fault, Run, Scenario, Simulation};

pub const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn bare() -> PipelineSettings {
    Baseline::Bare.settings()
}

pub fn retrying() -> PipelineSettings {
    Baseline::Retrying.settings()
}

/// Calls to a healthy service that can finish 2000 a second.
pub fn traffic(rate: f64, seconds: u64) -> Scenario {
    let mut scenario = Scenario::default();
    (scenario.usual.rate, scenario.duration) = (rate, secs(seconds));
    scenario
}

/// Adds a fault between two seconds, for the caller to fill in.
pub fn fault(scenario: &mut Scenario, from: u64, until: u64) -> &mut Fault {
    scenario
        .faults
        .push_mut(Fault::during(secs(from)..secs(until)))
}

pub fn run(scenario: &Scenario, settings: PipelineSettings) -> Run {
    Simulation::new(scenario).run(&settings).unwrap()
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, margin: f64) {
    let is_near = (found - expected).abs() <= margin;
    assert!(is_near, "{found} is not {expected} ± {margin}");
}
