//! A circuit breaker's windows and states.

mod model;
mod shortcuts;

use std::ops::Range;

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use seawall::BreakerState::{self, Closed, Disabled, ForcedOpen, HalfOpen, MetricsOnly, Open};
use seawall::{CircuitBreaker, EventKind, Permit, TestClock, Verdict, Window};

use crate::support::{MILLISECOND, SECOND, WARM_UP, nanos, on_either_thread, seeded};
use model::{End, Model, Rules, Snapshot};

#[derive(Clone, Debug)]
enum Step {
    Calls {
        count: u32,
        fail: bool,
        is_elsewhere: bool,
    },
    Acquire,
    Finish(Index, End),
    Advance(u64),
    Resize(Window, u32),
    Transition(BreakerState),
    Reset,
    /// Reading collects the counts that were made without the lock, so it is a step of its own.
    Read,
}

/// Times are coarse, so that they often fall exactly on a boundary.
fn ticks(range: Range<u64>) -> impl Strategy<Value = u64> {
    range.prop_map(|ticks| ticks * 50 * MILLISECOND)
}

fn count_windows() -> BoxedStrategy<Window> {
    (prop_oneof![3..12u32, 12..300u32].prop_map(Window::Calls)).boxed()
}

fn time_windows() -> BoxedStrategy<Window> {
    let span = prop_oneof![(1..8u64).prop_map(|seconds| seconds * SECOND), ticks(1..80)];
    span.prop_map(|span| Window::Time(nanos(span))).boxed()
}

prop_compose! {
    fn rules(windows: BoxedStrategy<Window>)(
        (window, minimum) in (windows, 1..25u32),
        (failure_rate, failures) in (1..=100u32, weighted(0.2, 1..=3u32)),
        (slow_after, slow_rate) in (weighted(0.6, ticks(1..20)), 1..=100u32),
        counts_hanging in prop::bool::weighted(0.25),
        (wait, growth, is_automatic) in (ticks(1..20), 1..=3u32, any::<bool>()),
        (probes, successes) in (1..6u32, weighted(0.3, 1..6u32)),
        half_open_limit in weighted(0.5, ticks(1..60)),
    ) -> Rules {
        Rules {
            window, minimum, failure_rate, failures, slow_after, slow_rate,
            counts_hanging: counts_hanging && slow_after.is_some(),
            wait, growth, is_automatic, probes,
            successes: successes.map(|needed| needed.min(probes)),
            half_open_limit,
        }
    }
}

fn steps(windows: BoxedStrategy<Window>) -> impl Strategy<Value = Vec<Step>> {
    let calls = |counts: Range<u32>, fail| {
        (counts, prop::bool::weighted(0.1)).prop_map(move |(count, is_elsewhere)| Step::Calls {
            count,
            fail,
            is_elsewhere,
        })
    };
    let ends = [
        End::Success,
        End::Failure,
        End::Ignored,
        End::Released,
        End::Dropped,
    ];
    let states = [Closed, Open, HalfOpen, ForcedOpen, Disabled, MetricsOnly];
    let step = prop_oneof![
        20 => calls(1..30, false),
        12 => calls(1..5, true),
        12 => Just(Step::Acquire),
        12 => (any::<Index>(), select(ends.to_vec())).prop_map(|(call, end)| Step::Finish(call, end)),
        20 => prop_oneof![4 => ticks(1..12), 1 => ticks(12..200)].prop_map(Step::Advance),
        2 => select(vec![1, 50 * MILLISECOND - 1]).prop_map(Step::Advance),
        4 => (windows, 1..25u32).prop_map(|(window, minimum)| Step::Resize(window, minimum)),
        1 => select(states.to_vec()).prop_map(Step::Transition),
        2 => Just(Step::Reset),
        10 => Just(Step::Read),
    ];
    vec(step, 0..200)
}

fn finish(permit: Permit, end: End) {
    match end {
        End::Success => permit.finish(Verdict::success()),
        End::Failure => permit.finish(Verdict::failure()),
        End::Ignored => permit.finish(Verdict::ignore()),
        End::Released => permit.cancel(),
        End::Dropped => drop(permit),
    }
}

fn make_calls(breaker: &CircuitBreaker, model: &mut Model, count: u32, fail: bool) {
    let (result, end) = match fail {
        true => (Err(()), End::Failure),
        false => (Ok(()), End::Success),
    };
    for _ in 0..count {
        let was_refused = (breaker.call(|| result)).is_err_and(|error| error.is_rejection());
        let flight = model.acquire();
        assert_eq!(was_refused, flight.is_none());
        flight.inspect(|flight| model.finish(*flight, end));
    }
}

fn follow(rules: Rules, steps: Vec<Step>) {
    let clock = TestClock::manual();
    let breaker = rules.settings().build_with_clock("it", &clock).unwrap();
    let events = breaker.events().notable().buffer(usize::MAX);
    let (mut model, mut permits) = (Model::new(rules), Vec::new());
    make_calls(&breaker, &mut model, WARM_UP, false);

    for step in steps.into_iter().chain([Step::Read]) {
        match step {
            Step::Calls {
                count,
                fail,
                is_elsewhere,
            } => on_either_thread(is_elsewhere, || {
                make_calls(&breaker, &mut model, count, fail)
            }),
            Step::Acquire => {
                let permit = breaker.try_acquire();
                assert_eq!(permit.is_ok(), model.acquire().is_some());
                permits.extend(permit);
            }
            Step::Finish(..) if permits.is_empty() => {}
            Step::Finish(call, end) => {
                let call = call.index(permits.len());
                finish(permits.remove(call), end);
                model.finish(call, end);
            }
            Step::Advance(span) => {
                clock.advance(nanos(span));
                model.advance(span);
            }
            Step::Resize(window, minimum) => {
                let settings = breaker.settings().window(window).minimum_calls(minimum);
                breaker.reconfigure(settings).unwrap();
                model.resize(window, minimum);
            }
            Step::Transition(state) => {
                breaker.transition_to(state);
                model.transition_to(state);
            }
            Step::Reset => {
                breaker.reset();
                model.reset();
            }
            Step::Read => assert_eq!(Snapshot::from(breaker.metrics()), model.snapshot()),
        }
        let events = events.drain();
        let transitions = events.iter().filter_map(|event| match event.kind() {
            EventKind::StateChanged { to, .. } => Some((event.at().as_nanos() as u64, *to)),
            _ => None,
        });
        let expected = std::mem::take(&mut model.transitions);
        assert_eq!(Vec::from_iter(transitions), expected);
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_count_window_agrees_with_a_list_of_calls(
        rules in rules(count_windows()),
        steps in steps(count_windows()),
    ) {
        follow(rules, steps);
    }

    #[test]
    fn a_time_window_agrees_with_a_list_of_calls(
        rules in rules(time_windows()),
        steps in steps(time_windows()),
    ) {
        follow(rules, steps);
    }
}
