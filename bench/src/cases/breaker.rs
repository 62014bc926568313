//! Circuit breakers. Where a case allows either, a peer blocks if it can, which is cheaper.

use std::time::Duration;

use failsafe::backoff::{self, Constant};
use failsafe::failure_policy::{self, ConsecutiveFailures};
use failsafe::{CircuitBreaker as _, StateMachine};
use layered::{Execute, Layer as _, Service as _};
use recloser::{AsyncRecloser, Recloser};
use seatbelt::breaker::Breaker as SeatbeltBreaker;
use seawall::{CircuitBreaker, CircuitBreakerSettings, Window};
use tower_resilience::circuitbreaker::CircuitBreakerLayer;

use super::{Case, Expect, NAME, SEAWALL, Target, VALID, adapters};
use crate::operation::{FAILING_INPUT, Failure, Outcome, flaky, immediate, succeed};
use crate::subject::{Subject, share};

/// Longer than the benchmark, so that an open breaker stays open.
const OPEN_FOR: Duration = Duration::from_secs(3600);
const TIME_WINDOW_LENGTH: Duration = Duration::from_secs(30);
const SLOW_CALL: Duration = Duration::from_secs(60);

/// More consecutive failures than any subject needs to open.
const FAILURES_TO_OPEN: u64 = 200;

/// Closed, blocking, with a count window and no timing.
pub const CLOSED: Case = Case {
    name: "breaker",
    expect: Expect::Success,
    targets: &[Target {
        peers: &["recloser", "failsafe"],
        lead: [3.0, 10.0],
    }],
    subjects: || counting(succeed),
};

/// Closed, around a future that is ready at once.
pub const ASYNC: Case = Case {
    name: "breaker-async",
    expect: Expect::Success,
    targets: &[Target {
        peers: &["recloser", "failsafe", "seatbelt"],
        lead: [2.0, 8.0],
    }],
    subjects: asynchronous,
};

/// Closed, detecting slow calls.
pub const TIMED: Case = Case {
    name: "breaker-timed",
    expect: Expect::Success,
    targets: &[Target {
        peers: &["tower-resilience"],
        lead: [6.0, 20.0],
    }],
    subjects: timed,
};

/// Closed, with a window of time.
pub const TIME_WINDOW: Case = Case {
    name: "breaker-time-window",
    expect: Expect::Success,
    targets: &[Target {
        peers: &["failsafe", "seatbelt"],
        lead: [2.0, 4.0],
    }],
    subjects: time_window,
};

/// As [`CLOSED`], while 1% of calls fail.
pub const FAILING: Case = Case {
    name: "breaker-failing",
    expect: Expect::OnePercentFailure,
    targets: &[Target {
        peers: &["recloser", "failsafe"],
        lead: [1.5, 1.3],
    }],
    subjects: || counting(flaky),
};

/// Open, rejecting every call.
pub const OPEN: Case = Case {
    name: "breaker-open",
    expect: Expect::Rejection,
    targets: &[Target {
        peers: &["recloser", "failsafe", "seatbelt"],
        lead: [1.3, 1.5],
    }],
    subjects: open,
};

fn counting(operation: impl Fn(u64) -> Outcome + Copy + Sync + 'static) -> Vec<Subject> {
    let recloser = share(recloser());
    let failsafe = share(failsafe());
    let ours = built(seawall());
    vec![
        Subject::blocking(SEAWALL, move |input| ours.call(|| operation(input))),
        Subject::blocking("recloser", move |input| recloser.call(|| operation(input))),
        Subject::blocking("failsafe", move |input| failsafe.call(|| operation(input))),
    ]
}

fn asynchronous() -> Vec<Subject> {
    let recloser = share(AsyncRecloser::from(recloser()));
    let failsafe = share(failsafe());
    let ours = built(seawall());
    vec![
        Subject::future(SEAWALL, move |input| ours.run(move || immediate(input))),
        Subject::future("recloser", move |input| recloser.call(immediate(input))),
        Subject::future("failsafe", move |input| {
            failsafe::futures::CircuitBreaker::call(failsafe, immediate(input))
        }),
        adapters::seatbelt(seatbelt(Execute::new(immediate))),
    ]
}

fn timed() -> Vec<Subject> {
    let tower = CircuitBreakerLayer::builder()
        .slow_call_duration_threshold(SLOW_CALL)
        .build()
        .expect(VALID)
        .layer(tower::service_fn(immediate));
    let ours = built(seawall().slow_call_duration(SLOW_CALL));
    vec![
        Subject::future(SEAWALL, move |input| ours.run(move || immediate(input))),
        adapters::tower_resilience(tower),
    ]
}

fn time_window() -> Vec<Subject> {
    let backoff = backoff::constant(OPEN_FOR);
    let policy = failure_policy::success_rate_over_time_window(0.8, 5, TIME_WINDOW_LENGTH, backoff);
    let failsafe = share(failsafe::Config::new().failure_policy(policy).build());
    let ours = built(seawall().window(Window::Time(TIME_WINDOW_LENGTH)));
    vec![
        Subject::blocking(SEAWALL, move |input| ours.call(|| succeed(input))),
        Subject::blocking("failsafe", move |input| failsafe.call(|| succeed(input))),
        adapters::seatbelt(seatbelt(Execute::new(immediate))),
    ]
}

fn open() -> Vec<Subject> {
    let seatbelt = seatbelt(Execute::new(immediate));
    let recloser = share(recloser());
    let failsafe = share(failsafe());
    let ours = built(seawall());
    for _ in 0..FAILURES_TO_OPEN {
        assert!(ours.call(|| succeed(FAILING_INPUT)).is_err());
        assert!(recloser.call(|| succeed(FAILING_INPUT)).is_err());
        assert!(failsafe.call(|| succeed(FAILING_INPUT)).is_err());
        assert!(adapters::poll_once(seatbelt.execute(FAILING_INPUT)).is_err());
    }
    vec![
        Subject::blocking(SEAWALL, move |input| ours.call(|| succeed(input))),
        Subject::blocking("recloser", move |input| recloser.call(|| succeed(input))),
        Subject::blocking("failsafe", move |input| failsafe.call(|| succeed(input))),
        adapters::seatbelt(seatbelt),
    ]
}

pub fn seawall() -> CircuitBreakerSettings {
    CircuitBreaker::builder()
        .window(Window::Calls(100))
        .open_wait(OPEN_FOR)
}

fn built(settings: CircuitBreakerSettings) -> &'static CircuitBreaker {
    share(settings.build(NAME).expect(VALID))
}

/// Has a window of 100 calls.
fn recloser() -> Recloser {
    Recloser::custom().open_wait(OPEN_FOR).build()
}

/// failsafe has no count window. Consecutive failures are nearest, and unlike its default policy
/// they never read the clock while closed.
pub fn failsafe() -> StateMachine<ConsecutiveFailures<Constant>, ()> {
    let policy = failure_policy::consecutive_failures(5, backoff::constant(OPEN_FOR));
    failsafe::Config::new().failure_policy(policy).build()
}

/// seatbelt has only a time window, and only async calls.
fn seatbelt<S>(operation: S) -> SeatbeltBreaker<u64, Outcome, S> {
    SeatbeltBreaker::layer("breaker", &adapters::seatbelt_context())
        .recovery_with(|outcome, _| adapters::seatbelt_recovery(outcome))
        .rejected_input_error(|_, _| Failure)
        .sampling_duration(TIME_WINDOW_LENGTH)
        .break_duration(OPEN_FOR)
        .layer(operation)
}
