//! A window of time that reaches further back for want of calls.

use seawall::{BreakerState, CircuitBreaker, Clock, TestClock, Window};

use super::{build, record, window};
use crate::support::*;

fn stretchy(clock: &Clock) -> CircuitBreaker {
    let settings = CircuitBreaker::builder().window(Window::Time(secs(5)));
    build(settings.max_window(secs(60)).minimum_calls(4), clock)
}

#[test]
fn it_keeps_the_minimum_of_calls_and_no_more() {
    let clock = TestClock::manual();
    let breaker = stretchy(&clock);
    for result in ["f", "s", "s", "s", "s", "s"] {
        record(&breaker, result);
        clock.advance(secs(10));
    }
    assert_eq!(window(&breaker), [4, 0, 0]);
}

#[test]
fn failures_far_apart_open_it_up_to_the_longest_window() {
    for (gap, expected) in [(19, BreakerState::Open), (20, BreakerState::Closed)] {
        let clock = TestClock::manual();
        let breaker = stretchy(&clock);
        for _ in 0..4 {
            clock.advance(secs(gap));
            record(&breaker, "f");
        }
        assert_eq!(breaker.state(), expected, "{gap} s apart");
    }
}

#[test]
fn a_success_does_not_open_it_on_old_failures() {
    let clock = TestClock::manual();
    let breaker = stretchy(&clock);
    record(&breaker, "fff");
    clock.advance(secs(30));
    record(&breaker, "sssss");
    assert_eq!(
        (breaker.state(), window(&breaker)),
        (BreakerState::Closed, [5, 0, 0])
    );
}

#[test]
fn a_busy_past_does_not_hide_the_failures_of_a_caller_gone_quiet() {
    let clock = TestClock::manual();
    let breaker = stretchy(&clock);
    record(&breaker, &"s".repeat(1000));
    for _ in 0..4 {
        clock.advance(secs(10));
        record(&breaker, "f");
    }
    assert_eq!(breaker.state(), BreakerState::Open);
}
