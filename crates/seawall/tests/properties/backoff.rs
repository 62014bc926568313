//! Backoffs, by the time that really passes between attempts and between openings.

use std::time::Duration;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use seawall::{Backoff, BreakerState, CircuitBreaker, Jitter, Retry, TestClock};

use crate::support::{MILLISECOND, SECOND, nanos, seeded};

const WAITS: u32 = 24;

fn capped(backoff: Backoff, cap: Option<u64>) -> Backoff {
    match cap {
        Some(cap) => backoff.max(nanos(cap)),
        None => backoff,
    }
}

fn retry_waits(first: Option<u64>, backoff: Backoff, seed: u64) -> Vec<u64> {
    let clock = TestClock::sleepless().seeded(seed);
    let mut settings = Retry::builder().max_attempts(WAITS + 1).backoff(backoff);
    if let Some(first) = first {
        settings = settings.wait(nanos(first));
    }
    let (retry, mut starts) = (settings.build_with_clock("it", &clock).unwrap(), Vec::new());
    let result = retry.call(|| {
        starts.push(clock.elapsed().as_nanos() as u64);
        Err::<(), _>(())
    });
    assert_eq!(result.unwrap_err().attempts(), WAITS + 1);
    starts.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

fn breaker_waits(first: u64, backoff: Backoff) -> Vec<u64> {
    let clock = TestClock::manual();
    let breaker = CircuitBreaker::builder()
        .open_wait(nanos(first))
        .open_backoff(backoff)
        .automatic_half_open(true)
        .half_open_limit(None)
        .build_with_clock("it", &clock)
        .unwrap();
    let open_once = |_| {
        breaker.transition_to(BreakerState::Open);
        let wait = clock.next_timer().unwrap_or(Duration::ZERO);
        clock.advance(wait);
        assert_eq!(breaker.state(), BreakerState::HalfOpen);
        wait.as_nanos() as u64
    };
    (0..WAITS).map(open_once).collect()
}

/// Uniform waits would all fall in one half of their range once in eight million runs.
fn assert_spread_over(waits: &[u64], bounds: impl Fn(usize) -> (u64, u64)) {
    let mut halves = [false; 2];
    for (index, wait) in waits.iter().enumerate() {
        let (low, high) = bounds(index);
        assert!((low..=high).contains(wait), "{wait} in {low}..={high}");
        if high - low < 1000 {
            halves = [true; 2];
        }
        halves[usize::from(*wait > low.midpoint(high))] = true;
    }
    assert_eq!(halves, [true; 2], "{waits:?} are bunched");
}

fn caps() -> impl Strategy<Value = Option<u64>> {
    option::of(0..100 * SECOND)
}

fn jitters() -> impl Strategy<Value = Jitter> {
    prop_oneof![
        Just(Jitter::Full),
        (0.0..=1.0).prop_map(Jitter::Fraction),
        (0..10 * SECOND).prop_map(|spread| Jitter::Spread(nanos(spread))),
    ]
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn exponential_waits_grow_by_their_factor_up_to_the_cap(
        first in 1..SECOND,
        factor in 1.0..2.0f64,
        cap in caps(),
    ) {
        let backoff = capped(Backoff::exponential(factor), cap);
        let waits = retry_waits(Some(first), backoff.clone(), 0);
        let mut exact = first as f64;
        for &wait in &waits {
            let expected = exact.min(cap.unwrap_or(u64::MAX) as f64);
            prop_assert!((wait as f64 - expected).abs() <= 0.5 + expected * 1e-12);
            exact *= factor;
        }
        prop_assert_eq!(breaker_waits(first, backoff), waits);
    }

    #[test]
    fn whole_milliseconds_are_rounded_down_at_every_step(
        first in prop_oneof![1..5u64, 5..2000u64],
        hundredths in 1..=200u32,
        cap in option::of(0..5 * SECOND),
    ) {
        let factor = f64::from(hundredths) / 100.0;
        let steps = std::iter::successors(Some(first), |ms| Some((*ms as f64 * factor) as u64));
        let waits = steps.map(|ms| (ms * MILLISECOND).min(cap.unwrap_or(u64::MAX)));
        let expected: Vec<_> = waits.take(WAITS as usize).collect();

        let backoff = capped(Backoff::exponential(factor).whole_milliseconds(), cap);
        prop_assert_eq!(&retry_waits(Some(first * MILLISECOND), backoff.clone(), 0), &expected);
        prop_assert_eq!(&breaker_waits(first * MILLISECOND, backoff), &expected);
    }

    #[test]
    fn a_cycle_repeats_its_waits(waits in vec(0..200 * SECOND, 1..6), cap in caps()) {
        let backoff = capped(Backoff::cycle(waits.iter().copied().map(nanos)), cap);
        let cycle = waits.iter().cycle().map(|wait| cap.unwrap_or(u64::MAX).min(*wait));
        let expected: Vec<_> = cycle.take(WAITS as usize).collect();
        prop_assert_eq!(retry_waits(None, backoff, 0), expected);
    }

    #[test]
    fn a_range_is_filled_up_to_the_cap(
        low in 0..50 * SECOND,
        width in 0..50 * SECOND,
        cap in caps(),
        seed in any::<u64>(),
    ) {
        let backoff = capped(Backoff::range(nanos(low), nanos(low + width)), cap);
        let cap = cap.unwrap_or(u64::MAX);
        let bounds = (low.min(cap), (low + width).min(cap));
        assert_spread_over(&retry_waits(None, backoff, seed), |_| bounds);
    }

    #[test]
    fn jitter_spreads_each_wait_below_the_cap_and_does_not_feed_the_next(
        first in 0..SECOND,
        jitter in jitters(),
        cap in caps(),
        seed in any::<u64>(),
    ) {
        let backoff = capped(Backoff::exponential(2.0), cap).jitter(jitter);
        let waits = retry_waits(Some(first), backoff.clone(), seed);
        let cap = cap.unwrap_or(u64::MAX);
        assert_spread_over(&waits, |index| {
            let plain = (first << index).min(cap);
            let spread = match jitter {
                Jitter::Fraction(fraction) => (plain as f64 * fraction).round() as u64,
                Jitter::Spread(spread) => spread.as_nanos() as u64,
                _ => return (0, plain),
            };
            (plain.saturating_sub(spread), (plain + spread).min(cap))
        });
        prop_assert_eq!(retry_waits(Some(first), backoff, seed), waits);
    }

    #[test]
    fn a_decorrelated_wait_is_at_most_three_times_the_one_before(
        first in 0..10 * MILLISECOND,
        cap in caps(),
        seed in any::<u64>(),
    ) {
        let waits = retry_waits(Some(first), capped(Backoff::decorrelated(), cap), seed);
        let cap = cap.unwrap_or(u64::MAX);
        assert_spread_over(&waits, |index| {
            let previous = index.checked_sub(1).map_or(first, |index| waits[index]);
            // A call remembers its previous wait to seven digits.
            let highest = 3 * (previous + previous / 1_000_000);
            (first.min(cap), highest.min(cap))
        });
    }
}
