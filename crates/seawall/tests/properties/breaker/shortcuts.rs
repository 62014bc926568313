//! What has to hold where a breaker does not keep every call, or replay every moment.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use seawall::BreakerState::{Closed, HalfOpen, MetricsOnly, Open};
use seawall::{CircuitBreaker, HalfOpenExpiry, TestClock, Window};

use super::{count_windows, time_windows};
use crate::support::{SECOND, nanos, seeded};

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_window_of_the_other_kind_keeps_the_proportions(
        failures in vec(any::<bool>(), 1..400),
        size in 1..500u32,
    ) {
        let by_time = CircuitBreaker::builder().initial_state(MetricsOnly);
        let breaker = by_time.clone().build_with_clock("it", &TestClock::manual())?;
        for &fails in &failures {
            let _result = breaker.call(|| if fails { Err(()) } else { Ok(()) });
        }
        let calls = failures.len() as u64;
        let failed = failures.iter().filter(|fails| **fails).count() as u64;
        let kept = calls.min(size.into());

        for settings in [by_time.clone().window(Window::Calls(size)), by_time] {
            breaker.reconfigure(settings)?;
            let metrics = breaker.metrics();
            prop_assert_eq!(metrics.window_calls, kept);
            prop_assert_eq!(metrics.window_failed, failed * kept / calls);
        }
    }

    #[test]
    fn a_ramp_ends_in_a_verdict_however_few_calls_its_window_holds(
        window in prop_oneof![count_windows(), time_windows()],
        probes in 1..10u32,
        gap in 0..10 * SECOND,
        fails in any::<bool>(),
    ) {
        let (clock, ramp) = (TestClock::manual(), Duration::from_secs(5));
        let breaker = CircuitBreaker::builder()
            .window(window)
            .probes(probes)
            .ramp_up(ramp)
            .half_open_limit(None)
            .initial_state(HalfOpen)
            .build_with_clock("it", &clock)?;
        clock.advance(ramp);
        for _ in 0..probes {
            prop_assert_eq!(breaker.state(), HalfOpen);
            clock.advance(nanos(gap));
            let _result = breaker.call(|| if fails { Err(()) } else { Ok(()) });
        }
        prop_assert_eq!(breaker.state(), if fails { Open } else { Closed });
    }

    #[test]
    fn probes_that_have_left_the_window_still_decide_at_the_limit(window in time_windows()) {
        let (clock, ramp) = (TestClock::manual(), Duration::from_secs(5));
        let breaker = CircuitBreaker::builder()
            .window(window)
            .ramp_up(ramp)
            .half_open_expiry(HalfOpenExpiry::ByResults)
            .initial_state(HalfOpen)
            .build_with_clock("it", &clock)?;
        clock.advance(ramp);
        breaker.call(|| Ok::<_, ()>(()))?;
        clock.advance(Duration::from_secs(60));
        prop_assert_eq!(breaker.state(), Closed);
    }
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn an_idle_breaker_keeps_its_rhythm_over_any_gap(
        wait in 1..1000u64,
        limit in 1..1000u64,
        gap in SECOND..u64::MAX / 2,
    ) {
        let clock = TestClock::manual();
        let breaker = CircuitBreaker::builder()
            .open_wait(nanos(wait))
            .automatic_half_open(true)
            .half_open_limit(nanos(limit))
            .initial_state(Open)
            .build_with_clock("it", &clock)?;
        clock.advance(nanos(gap));

        let (state, left) = match gap % (wait + limit) {
            phase if phase < wait => (Open, wait - phase),
            phase => (HalfOpen, wait + limit - phase),
        };
        prop_assert_eq!((breaker.state(), clock.next_timer()), (state, Some(nanos(left))));
    }
}
