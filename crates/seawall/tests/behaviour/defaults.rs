//! The documented defaults. Changing one changes what every user's service does.

use std::time::Duration;

use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, HalfOpenExpiry, RateLimiter, Retry, RetryBudget,
    Timeout, Window,
};

use crate::support::*;

#[test]
fn a_breaker_opens_at_half_of_ten_calls_in_ten_seconds() {
    let settings = CircuitBreaker::builder();
    assert_eq!(settings.get_window(), Window::Time(secs(10)));
    assert_eq!(
        (settings.get_minimum_calls(), settings.get_failure_rate()),
        (10, 50.0)
    );
    assert_eq!(
        (
            settings.get_slow_call_duration(),
            settings.get_slow_call_rate()
        ),
        (None, 50.0)
    );
    assert!(!settings.get_count_hanging_calls());
    assert!(settings.get_record_on().is_empty() && settings.get_ignore().is_empty());
    assert_eq!(settings.get_initial_state(), BreakerState::Closed);
}

#[test]
fn a_breaker_waits_five_seconds_and_gives_three_probes_a_minute() {
    let settings = CircuitBreaker::builder();
    assert_eq!(
        (settings.get_open_wait(), settings.get_automatic_half_open()),
        (secs(5), false)
    );
    assert_eq!((settings.get_probes(), settings.get_ramp_up()), (3, None));
    assert_eq!(settings.get_half_open_limit(), Some(secs(60)));
    assert_eq!(settings.get_half_open_expiry(), HalfOpenExpiry::Reopen);
}

#[test]
fn a_retry_makes_three_attempts_without_a_budget() {
    let settings = Retry::builder();
    assert_eq!(
        (settings.get_max_attempts(), settings.get_max_duration()),
        (Some(3), None)
    );
    assert_eq!(
        (settings.get_wait(), settings.get_max_retry_after()),
        (ms(100), secs(60))
    );
    assert!(settings.get_budget().is_none() && !settings.get_fail_on_unwanted_value());
}

#[test]
fn a_budget_allows_ten_retries_and_a_fifth_of_calls_in_ten_seconds() {
    let settings = RetryBudget::builder();
    assert_eq!(
        (
            settings.get_minimum(),
            settings.get_percent(),
            settings.get_window()
        ),
        (10, 20.0, secs(10))
    );
}

#[test]
fn a_limiter_gives_fifty_permits_a_second_without_waiting() {
    let settings = RateLimiter::builder();
    assert_eq!((settings.get_limit(), settings.get_period()), (50, secs(1)));
    assert_eq!(
        (settings.get_smooth_burst(), settings.get_max_wait()),
        (None, Duration::ZERO)
    );
}

#[test]
fn a_bulkhead_runs_twenty_five_calls_without_waiting() {
    let settings = Bulkhead::builder();
    assert_eq!(settings.get_max_concurrent_calls(), 25);
    assert_eq!(
        (settings.get_max_wait(), settings.get_max_waiting()),
        (Duration::ZERO, 1000)
    );
}

#[test]
fn a_timeout_allows_ten_seconds() {
    assert_eq!(Timeout::builder().get_duration(), secs(10));
}

#[test]
fn an_adaptive_limit_has_no_limit_at_first_and_tolerates_twice_the_latency() {
    let settings = seawall::AdaptiveLimit::builder();
    let limits = [
        settings.get_min_limit(),
        settings.get_initial_limit(),
        settings.get_max_limit(),
    ];
    assert_eq!(limits, [1, u32::MAX, u32::MAX]);
    assert!(settings.has_automatic_wait() && !settings.clone().max_limit(9).has_automatic_wait());
    assert_eq!(
        (settings.get_tolerance(), settings.get_max_wait()),
        (2.0, Duration::ZERO)
    );
}

#[test]
fn a_throttle_starts_at_a_tenth_of_ten_calls_in_thirty_seconds() {
    let settings = seawall::AdaptiveThrottle::builder();
    assert_eq!(
        (settings.get_window(), settings.get_minimum_calls()),
        (secs(30), 10)
    );
    assert_eq!(
        (
            settings.get_failure_rate(),
            settings.get_max_rejection_rate()
        ),
        (10.0, 90.0)
    );
}
