//! Whether the cost of a call grows with the state behind it.

use std::future::pending;
use std::task::{Context, Waker};
use std::time::Duration;

use seawall::{Balancer, Timeout, Window};
use tower::Service;

use super::Study;
use super::replicas::p2c;
use crate::cases::{Case, Expect, NAME, VALID, breaker, timeout};
use crate::harness::{self, Measurement};
use crate::operation::{Outcome, flaky, immediate};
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

/// A call through a balancer, among 3 endpoints and among 1,000, beside tower's.
pub const ENDPOINTS: Study = Study {
    name: PICKS.name,
    run: picks,
};

const PICKS: Case = Case {
    name: "balancer",
    expect: Expect::Success,
    targets: &[],
    subjects: || {
        let ours = |name, count: u32| {
            let endpoints = (0..count).map(|it| it.to_string());
            let ours = share(
                Balancer::builder()
                    .endpoints(endpoints)
                    .build(NAME)
                    .expect(VALID),
            );
            Subject::future(name, move |input| ours.run(move || immediate(input)))
        };
        let towers = |name, count| {
            Subject::future_per_thread(name, move || {
                let mut balance = p2c(vec![tower::service_fn(immediate); count]);
                move |input| {
                    assert!(
                        balance
                            .poll_ready(&mut Context::from_waker(Waker::noop()))
                            .is_ready()
                    );
                    balance.call(input)
                }
            })
        };
        vec![
            ours("3", 3),
            ours("1000", 1000),
            towers("tower, 3", 3),
            towers("tower, 1000", 1000),
        ]
    },
};

fn picks() -> Vec<Figure> {
    let measurements = harness::alone(&PICKS);
    let mut figures = beside_the_first(PICKS.name, measurements, 1.5);
    for index in [2, 3] {
        let lead = figures[index].ns / figures[index - 2].ns;
        figures[index].remark = format!("{lead:.2}x, target 1x: {}", verdict(lead >= 1.0));
    }
    figures
}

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
