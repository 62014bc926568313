//! How many calls the simulator gets through on one core, in each built-in scenario with its preset.

use std::time::Instant;

use seawall_simulate::{Scenario, Simulation};

use super::Study;
use crate::report::{Figure, verdict};

pub const STUDY: Study = Study {
    name: "simulator",
    run: || Scenario::BUILT_IN.iter().copied().map(measure).collect(),
};

const TARGET_CALLS_A_SECOND: f64 = 500_000.0;
const RUNS: usize = 3;

fn measure(name: &'static str) -> Figure {
    let scenario = Scenario::built_in(name).expect("the name is a built-in one");
    let (simulation, settings) = (Simulation::new(&scenario), scenario.preset.settings());
    let (mut calls, mut times) = (0.0, [0.0; RUNS]);
    let counted = allocation_counter::measure(|| {
        for time in &mut times {
            let start = Instant::now();
            let run = simulation.run(&settings).expect("a preset can run it");
            (calls, *time) = (run.summary.calls as f64, start.elapsed().as_secs_f64());
        }
    });
    times.sort_by(f64::total_cmp);
    let speed = calls / times[RUNS / 2];
    Figure {
        case: STUDY.name,
        subject: name,
        threads: 1,
        ns: 1e9 / speed,
        allocations: counted.count_total as f64 / (calls * RUNS as f64),
        remark: format!(
            "{:.2}M calls/s in {} KiB, at least 0.5M: {}",
            speed / 1e6,
            counted.bytes_max / 1024,
            verdict(speed >= TARGET_CALLS_A_SECOND)
        ),
    }
}
