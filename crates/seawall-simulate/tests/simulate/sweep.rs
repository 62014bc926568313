//! The presets in scenarios that they were not tuned to.

use seawall::{Backoff, CircuitBreaker, Pipeline, Preset, Retry, Window};
use seawall_simulate::Scenario;

use crate::support::*;

fn keeps_its_promise(preset: Preset, scenario: &Scenario) {
    let (guarded, bare) = (
        run(scenario, preset.settings()).summary,
        run(scenario, bare()).summary,
    );
    let case = format!("{preset} in {}: {guarded:?}", scenario.name);
    assert_eq!(guarded.harm(&bare), None, "{case}");
    if scenario.name.starts_with("overload") || scenario.name.starts_with("storm") {
        assert!(
            guarded.success_rate >= 0.9 * scenario.possible_success_rate(),
            "{case}"
        );
    }
}

#[test]
fn the_standard_preset_does_no_harm_in_any_kind_of_scenario() {
    (0..12).for_each(|number| keeps_its_promise(Preset::Standard, &Scenario::drawn(0, number)));
}

#[test]
#[ignore = "takes minutes without --release"]
fn nor_does_it_or_the_adaptive_preset_in_many_more() {
    for preset in [Preset::Standard, Preset::Adaptive] {
        (0..120).for_each(|number| keeps_its_promise(preset, &Scenario::drawn(0, number)));
    }
}

#[test]
fn a_sweep_finds_the_harm_that_a_textbook_pipeline_does() {
    let breaker = CircuitBreaker::builder()
        .window(Window::Calls(100))
        .open_wait(secs(60));
    let textbook = Pipeline::builder()
        .stage(Retry::builder().backoff(Backoff::fixed()))
        .stage(breaker)
        .timeout(secs(1));
    for kind in ["slow", "streams"] {
        let scenario = (0..)
            .map(|it| Scenario::drawn(0, it))
            .find(|it| it.name.starts_with(kind))
            .unwrap();
        let harm = run(&scenario, textbook.clone())
            .summary
            .harm(&run(&scenario, bare()).summary);
        assert!(harm.unwrap() > 0.02, "{kind}");
    }
}

#[test]
fn every_drawn_scenario_is_valid_and_follows_from_its_seed() {
    for number in 0..2000 {
        let scenario = Scenario::drawn(u64::MAX, number);
        assert_eq!(scenario.problems(), [], "{scenario:?}");
        assert_eq!(scenario, Scenario::drawn(u64::MAX, number));
        assert_ne!(scenario.usual, Scenario::drawn(0, number).usual);
    }
}
