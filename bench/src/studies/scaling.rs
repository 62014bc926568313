//! Whether the cost of a call grows with the state behind it.

use std::future::pending;
use std::time::Duration;

use seawall::{Timeout, Window};

use super::Study;
use crate::cases::{Case, Expect, NAME, VALID, breaker, timeout};
use crate::harness::{self, Measurement};
use crate::operation::{Outcome, flaky};
use crate::report::{Figure, verdict};
use crate::runtime;
use crate::subject::{Subject, share};

/// A breaker in which 1% of calls fail, so that its window is really written to.
pub const WINDOW_SIZE: Study = Study {
    name: WINDOWS.name,
    run: || beside_the_first(WINDOWS.name, harness::alone(&WINDOWS), 1.2),
};

/// A timeout while a million others are armed on the same thread.
pub const PENDING_TIMEOUTS: Study = Study {
    name: TIMEOUT.name,
    run: pending_timeouts,
};

const WINDOWS: Case = Case {
    name: "breaker-window-size",
    expect: Expect::OnePercentFailure,
    targets: &[],
    subjects: || {
        let sized = |(name, calls)| {
            let settings = breaker::seawall().window(Window::Calls(calls));
            let ours = share(settings.build(NAME).expect(VALID));
            Subject::blocking(name, move |input| ours.call(|| flaky(input)))
        };
        [("100", 100), ("1000", 1000), ("100000", 100_000)]
            .map(sized)
            .into()
    },
};

const TIMEOUT: Case = Case {
    name: "timeout-pending",
    targets: &[],
    subjects: || vec![timeout::seawall()],
    ..timeout::CASE
};

fn pending_timeouts() -> Vec<Figure> {
    let measure = |subject| Measurement {
        subject,
        ..harness::alone(&TIMEOUT).remove(0)
    };
    let none = measure("0");
    // From just after the measured timeouts' own deadline to an hour later.
    let limits = (0..1000).map(|step| timeout::LIMIT + Duration::from_millis(3600) * step);
    let build = |limit| Timeout::builder().duration(limit).build(NAME).expect(VALID);
    let timeouts: Vec<_> = limits.map(build).collect();
    let calls = timeouts.iter().cycle().take(1_000_000);
    let mut calls: Vec<_> = calls
        .map(|it| Box::pin(it.run(pending::<Outcome>)))
        .collect();
    runtime::in_task(|cx| {
        assert!(
            calls
                .iter_mut()
                .all(|call| call.as_mut().poll(cx).is_pending())
        )
    });
    beside_the_first(TIMEOUT.name, vec![none, measure("1000000")], 2.0)
}

fn beside_the_first(case: &'static str, measurements: Vec<Measurement>, most: f64) -> Vec<Figure> {
    let first = measurements[0].ns;
    let figure = |(index, measurement): (usize, &Measurement)| {
        let growth = measurement.ns / first;
        let remark = format!(
            "{growth:.2}x the first, at most {most}x: {}",
            verdict(growth <= most)
        );
        Figure::of(case, 1, measurement, (index > 0).then_some(remark))
    };
    measurements.iter().enumerate().map(figure).collect()
}
