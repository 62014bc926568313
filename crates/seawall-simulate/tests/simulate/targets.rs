//! What each built-in scenario asks of its preset.

use std::ops::Range;

use seawall::PipelineSettings;
use seawall_simulate::{Scenario, Simulation, Summary};

use crate::support::*;

struct Trial {
    scenario: Scenario,
    scale: f64,
    seed: u64,
}

impl Trial {
    fn with(&self, settings: PipelineSettings) -> Summary {
        let simulation = Simulation::new(&self.scenario).seed(self.seed);
        let summary = simulation.run(&settings).unwrap().summary;
        println!("scale {}, seed {}: {summary:?}", self.scale, self.seed);
        summary
    }

    fn guarded(&self) -> Summary {
        self.with(self.scenario.preset.settings())
    }
}

fn try_at(scale: f64, seeds: Range<u64>, name: &str, target: fn(&Trial)) {
    for seed in seeds {
        let scenario = Scenario::built_in(name).unwrap().scaled(scale);
        target(&Trial {
            scenario,
            scale,
            seed,
        });
    }
}

macro_rules! targets {
    ($($target:ident: $name:literal,)*) => {$(
        mod $target {
            use super::{$target, try_at};

            #[test]
            fn as_it_stands() {
                try_at(1.0, 0..1, $name, $target);
            }

            #[test]
            fn at_a_tenth_of_the_scale() {
                try_at(0.1, 0..5, $name, $target);
            }

            #[test]
            #[ignore = "takes minutes without --release"]
            fn on_more_seeds() {
                try_at(1.0, 1..10, $name, $target);
                try_at(0.1, 5..40, $name, $target);
            }

            #[test]
            #[ignore = "takes minutes without --release"]
            fn at_ten_times_the_scale() {
                try_at(10.0, 0..1, $name, $target);
            }
        }
    )*};
}

targets! {
    flaky: "flaky",
    outage: "outage",
    retry_storm: "retry-storm",
    overload: "overload",
    tail: "tail",
}

fn flaky(trial: &Trial) {
    let guarded = trial.guarded();
    assert!(guarded.success_rate >= 0.999);
    assert!(guarded.amplification <= 1.1);
}

fn outage(trial: &Trial) {
    let guarded = trial.guarded();
    assert!(guarded.fault_amplification.unwrap() <= 0.1);
    assert!(guarded.recovery.unwrap() <= secs(8));
}

fn retry_storm(trial: &Trial) {
    assert!(trial.guarded().recovery.unwrap() <= secs(10));
    assert_eq!(trial.with(retrying()).recovery, None);
}

fn overload(trial: &Trial) {
    let guarded = trial.guarded();
    assert!(guarded.goodput >= 1900.0 * trial.scale);
    assert!(guarded.p99.unwrap() <= ms(60));
}

fn tail(trial: &Trial) {
    let guarded = trial.guarded();
    assert!(guarded.amplification <= 1.1);
    if trial.scenario.usual.workers > 2 {
        assert!(guarded.p99.unwrap() <= trial.with(bare()).p99.unwrap() / 4);
    }
}

/// Why the test above asks nothing of the latency at a tenth of the scale. Slow requests hold both of
/// two workers so often that the calls behind them miss the target, even if every slow request's own
/// call were answered at once.
#[test]
fn no_client_can_cut_the_tail_of_two_workers() {
    let mut scenario = Scenario::built_in("tail").unwrap().scaled(0.1);
    // Those calls are the 3% that take 150 ms or more. The target is a quarter of that.
    (scenario.duration, scenario.timeout) = (secs(1000), ms(150) / 4);
    let too_slow = 1.0 - run(&scenario, bare()).summary.success_rate;
    assert!(too_slow > 0.03 + 0.01, "{too_slow}");
}

#[test]
fn the_tail_of_a_tenth_of_the_traffic_is_cut_if_there_are_workers_to_spare() {
    for seed in 0..5 {
        let mut scenario = Scenario::built_in("tail").unwrap();
        scenario.usual.rate /= 10.0;
        tail(&Trial {
            scenario,
            scale: 0.1,
            seed,
        });
    }
}
