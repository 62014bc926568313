//! The adaptive preset, beyond the built-in scenarios.

use seawall::Preset;
use seawall_simulate::{Scenario, Second};

use crate::support::*;

/// The seconds from `from` on.
fn guarded(scenario: &Scenario, from: usize) -> Vec<Second> {
    (run(scenario, Preset::Adaptive.settings()).seconds).split_off(from)
}

fn goodput(seconds: &[Second]) -> u64 {
    seconds.iter().map(|second| second.goodput).sum::<u64>() / seconds.len() as u64
}

#[test]
fn clients_of_one_overloaded_service_do_not_drive_each_other_up() {
    for (clients, calm_seconds) in [(3, 0), (3, 5), (10, 0), (10, 5)] {
        let mut scenario = traffic(1000.0, 45);
        scenario.clients = clients;
        fault(&mut scenario, calm_seconds, 45).rate = Some(4000.0);

        let late = guarded(&scenario, 35);
        let p99 = late.iter().filter_map(|second| second.p99).max().unwrap();
        let case = format!("{clients} clients after {calm_seconds} calm seconds");
        assert!(goodput(&late) >= 1900, "{case}: {}", goodput(&late));
        assert!(p99 <= ms(80), "{case}: {p99:?}");
    }
}

#[test]
fn a_service_that_slows_down_with_workers_to_spare_is_soon_fully_used_again() {
    for jitter in [20.0, 100.0] {
        let mut scenario = traffic(300.0, 40);
        (scenario.usual.workers, scenario.usual.jitter) = (200, jitter);
        scenario.timeout = secs(1);
        fault(&mut scenario, 5, 40).latency = Some(ms(150));

        let late = guarded(&scenario, 20);
        let lost: u64 = late.iter().map(|it| it.calls - it.succeeded).sum();
        assert!(lost <= 30, "{lost} calls with a jitter of {jitter}");
    }
}

#[test]
fn a_service_that_slows_down_into_overload_is_kept_busy() {
    let mut scenario = traffic(1000.0, 30);
    fault(&mut scenario, 5, 30).latency = Some(ms(50));
    assert!(goodput(&guarded(&scenario, 10)) >= 380, "of 400");
}

#[test]
fn a_busy_healthy_service_loses_next_to_no_calls() {
    let summary = run(&traffic(1800.0, 30), Preset::Adaptive.settings()).summary;
    assert!(summary.success_rate >= 0.999, "{summary:?}");
}

#[test]
fn a_service_that_hangs_is_spared_and_then_used_again() {
    let mut scenario = traffic(1000.0, 40);
    fault(&mut scenario, 10, 25).workers = Some(0);
    let summary = run(&scenario, Preset::Adaptive.settings()).summary;
    assert!(summary.fault_amplification.unwrap() <= 0.1, "{summary:?}");
    assert!(summary.recovery.unwrap() <= secs(8), "{summary:?}");
}
