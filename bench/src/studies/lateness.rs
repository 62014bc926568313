//! How long after its deadline a timeout reaches its caller, by the operating system's clock.

use std::future::pending;
use std::time::{Duration, Instant};

use seawall::Timeout;

use super::Study;
use crate::cases::{NAME, VALID};
use crate::operation::Outcome;
use crate::report::{Figure, verdict};
use crate::runtime;

pub const STUDY: Study = Study {
    name: "timeout-lateness",
    run,
};

const SAMPLES: usize = 1000;
const TARGET_NS: f64 = 2e6;

fn run() -> Vec<Figure> {
    // Limits of 1 to 5 ms in odd steps, which fall all over the timer's ticks.
    let limits = (0..SAMPLES as u64).map(|step| Duration::from_micros(1000 + step * 1237 % 4000));
    let build = |limit| {
        (
            Timeout::builder().duration(limit).build(NAME).expect(VALID),
            limit,
        )
    };
    let timeouts: Vec<_> = limits.map(build).collect();
    let mut late = Vec::with_capacity(SAMPLES);
    // Starts the runtime and the timer thread.
    lateness_ns(&timeouts[0]);
    let counted = allocation_counter::measure(|| late.extend(timeouts.iter().map(lateness_ns)));
    late.sort_by(f64::total_cmp);
    let (least, p99) = (late[0], late[SAMPLES * 99 / 100 - 1]);
    let figure = |subject, ns, remark| Figure {
        case: STUDY.name,
        subject,
        threads: 1,
        ns,
        allocations: counted.count_total as f64 / SAMPLES as f64,
        remark,
    };
    vec![
        figure(
            "least",
            least,
            format!("never early: {}", verdict(least >= 0.0)),
        ),
        figure("median", late[SAMPLES / 2], String::new()),
        figure(
            "p99",
            p99,
            format!("within 2 ms: {}", verdict(p99 <= TARGET_NS)),
        ),
    ]
}

fn lateness_ns((timeout, limit): &(Timeout, Duration)) -> f64 {
    let start = Instant::now();
    assert!(runtime::block_on(timeout.run(pending::<Outcome>)).is_err());
    start.elapsed().as_nanos() as f64 - limit.as_nanos() as f64
}
