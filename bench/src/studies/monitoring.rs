//! What a monitor adds to a successful call, and how long a scrape takes.

use std::hint::black_box;
use std::time::Instant;

use seawall::{Pipeline, PipelineSettings, Registry};
use seawall_monitor::Monitor;

use super::Study;
use crate::cases::{Case, Expect, NAME, VALID, breaker};
use crate::harness::{self, Comparison};
use crate::operation::succeed;
use crate::report::{Figure, verdict};
use crate::subject::{Subject, share};

const MOST_ADDED_NS: f64 = 25.0;
const SCRAPED_PIPELINES: u32 = 1000;
const LONGEST_SCRAPE_MS: f64 = 100.0;

pub const STUDY: Study = Study {
    name: "monitoring",
    run: || {
        let comparisons = harness::compare(&[&STANDARD, &UNTIMED]);
        comparisons
            .iter()
            .flat_map(added)
            .chain([scrape()])
            .collect()
    },
};

/// The standard pipeline reads the clock twice for its own stages.
const STANDARD: Case = Case {
    name: "monitored-standard",
    expect: Expect::Success,
    targets: &[],
    subjects: || with_and_without(&PipelineSettings::standard()),
};

/// The worst case: a breaker over a count of calls, for which only the monitor reads the clock.
const UNTIMED: Case = Case {
    name: "monitored-breaker",
    subjects: || with_and_without(&Pipeline::builder().stage(breaker::seawall())),
    ..STANDARD
};

fn with_and_without(stages: &PipelineSettings) -> Vec<Subject> {
    let subject = |(name, is_monitored): (_, bool)| {
        let registry = Registry::builder()
            .defaults(stages.clone())
            .build()
            .expect(VALID);
        share(is_monitored.then(|| Monitor::new(&registry)));
        let pipeline = share(registry.pipeline(NAME).expect(VALID));
        Subject::blocking(name, move |input| pipeline.call(|| succeed(input)))
    };
    [("plain", false), ("monitored", true)].map(subject).into()
}

fn added(comparison: &Comparison) -> [Figure; 2] {
    let (plain, monitored) = (&comparison.measurements[0], &comparison.measurements[1]);
    let added = monitored.ns - plain.ns;
    let is_met = added <= MOST_ADDED_NS && monitored.allocations <= plain.allocations;
    let remark = format!(
        "adds {added:.1} ns, at most {MOST_ADDED_NS} and no allocation: {}",
        verdict(is_met)
    );
    [(plain, None), (monitored, Some(remark))].map(|(measurement, remark)| {
        Figure::of(
            comparison.case.name,
            comparison.threads,
            measurement,
            remark,
        )
    })
}

/// The median of 21 scrapes of standard pipelines that have all been busy.
fn scrape() -> Figure {
    let registry = Registry::standard();
    let monitor = Monitor::new(&registry);
    for number in 0..SCRAPED_PIPELINES {
        let pipeline = registry
            .pipeline(&format!("partner-{number}"))
            .expect(VALID);
        assert!((0..500).all(|input| pipeline.call(|| succeed(input)).is_ok()));
    }
    let mut times = [(); 21].map(|()| {
        let started = Instant::now();
        black_box(monitor.prometheus());
        started.elapsed()
    });
    times.sort();
    let millis = times[times.len() / 2].as_secs_f64() * 1e3;
    let allocations = allocation_counter::measure(|| drop(monitor.prometheus())).count_total;
    Figure {
        case: "scrape",
        subject: "1000 pipelines",
        threads: 1,
        ns: millis * 1e6,
        allocations: allocations as f64,
        remark: format!(
            "{millis:.1} ms, under {LONGEST_SCRAPE_MS}: {}",
            verdict(millis < LONGEST_SCRAPE_MS)
        ),
    }
}
