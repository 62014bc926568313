//! What an operator can do with a breaker, and read from it.

use seawall::BreakerState::{Closed, Disabled, ForcedOpen, MetricsOnly, Open};
use seawall::{TestClock, Verdict};

use super::{build, record, touchy, window};
use crate::support::*;

#[test]
fn forced_open_refuses_quietly_until_it_is_moved() {
    both_ways(|way| {
        let breaker = build(touchy().automatic_half_open(true), &way.clock);
        breaker.transition_to(ForcedOpen);
        let log = Log::of(breaker.events());
        way.clock.advance(secs(86_400));

        let error = call!(way, breaker, unreachable).unwrap_err();
        assert_eq!(error.to_string(), "circuit breaker `payments` is open");
        assert_eq!((breaker.metrics().rejected, log.lines().len()), (1, 0));
        breaker.transition_to(Closed);
        call!(way, breaker, succeed).unwrap();
    });
}

#[test]
fn disabled_admits_everything_and_records_nothing() {
    both_ways(|way| {
        let breaker = build(touchy().initial_state(Disabled), &way.clock);
        let (log, before) = (Log::of(breaker.events()), breaker.metrics());
        for _ in 0..5 {
            assert_eq!(reason(call!(way, breaker, fail)), None);
        }
        call!(way, breaker, succeed).unwrap();
        assert_eq!((breaker.metrics(), log.lines().len()), (before, 0));
    });
}

#[test]
fn metrics_only_announces_a_threshold_once_and_never_opens() {
    let breaker = build(touchy().initial_state(MetricsOnly), &TestClock::manual());
    let log = Log::of(breaker.events());
    record(&breaker, "fffff");
    assert_eq!(
        (breaker.state(), window(&breaker)),
        (MetricsOnly, [5, 5, 0])
    );
    let mut phrases = log.phrases();
    phrases.retain(|phrase| !phrase.starts_with("saw a failure"));
    assert_eq!(phrases, ["reached a failure rate of 100.0%"]);
}

#[test]
fn reset_closes_it_and_empties_the_window_but_keeps_the_totals() {
    let breaker = build(touchy(), &TestClock::manual());
    record(&breaker, "sf");
    let log = Log::of(breaker.events());
    breaker.reset();
    assert_eq!(log.phrases(), ["went from open to closed", "was reset"]);
    assert_eq!(window(&breaker), [0, 0, 0]);
    assert_eq!(
        (breaker.metrics().succeeded, breaker.metrics().failed),
        (1, 1)
    );
}

#[test]
fn moving_it_to_the_state_that_it_is_in_changes_nothing() {
    let clock = TestClock::manual();
    let breaker = build(touchy().initial_state(Open), &clock);
    let log = Log::of(breaker.events());
    clock.advance(ms(900));
    breaker.transition_to(Open);
    assert!(log.lines().is_empty());
    clock.advance(ms(101));
    assert!(breaker.try_acquire().is_ok());
}

#[test]
fn its_snapshot_shows_the_window_that_opened_it_and_the_totals() {
    let clock = TestClock::manual();
    let breaker = build(
        touchy().minimum_calls(4).slow_call_duration(secs(1)),
        &clock,
    );
    let slow = breaker.try_acquire().unwrap();
    clock.advance(secs(2));
    slow.finish(Verdict::success());
    breaker.try_acquire().unwrap().finish(Verdict::ignore());
    drop(breaker.try_acquire());
    record(&breaker, "fff");
    breaker.clone().try_acquire().unwrap_err();

    let metrics = breaker.metrics();
    assert_eq!((metrics.state, window(&breaker)), (Open, [4, 3, 1]));
    assert_eq!(
        (metrics.failure_rate, metrics.slow_call_rate),
        (Some(75.0), Some(25.0))
    );
    assert_eq!(
        [
            metrics.succeeded,
            metrics.failed,
            metrics.ignored,
            metrics.cancelled
        ],
        [1, 3, 1, 1]
    );
    assert_eq!((metrics.recently_rejected, metrics.rejected), (1, 1));

    breaker.reset();
    assert_eq!(
        (
            breaker.metrics().recently_rejected,
            breaker.metrics().rejected
        ),
        (0, 1)
    );
}

#[test]
fn dropping_it_cancels_its_timer() {
    let clock = TestClock::manual();
    let breaker = build(
        touchy().automatic_half_open(true).initial_state(Open),
        &clock,
    );
    assert_eq!(clock.next_timer(), Some(secs(1)));
    drop(breaker);
    assert_eq!(clock.next_timer(), None);
}
