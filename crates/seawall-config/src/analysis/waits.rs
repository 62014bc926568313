//! The least and the most that a retry waits in all.

use std::time::Duration;

use seawall::{BackoffShape, Jitter, RetrySettings};

/// This many waits are added one by one. Any further ones are estimated by their bound.
const EXACT_STEPS: u32 = 256;
const MILLISECOND: f64 = 1e6;

#[derive(Clone, Copy, PartialEq)]
enum Extreme {
    Shortest,
    Longest,
}

/// The most that the first `count` waits add up to, or `None` if that is unknown or enormous.
pub(super) fn longest(retry: &RetrySettings, count: u32) -> Option<Duration> {
    total(retry, count, Extreme::Longest)
}

/// The least that the first `count` waits add up to.
pub(super) fn shortest(retry: &RetrySettings, count: u32) -> Duration {
    total(retry, count, Extreme::Shortest).unwrap_or(Duration::MAX)
}

fn total(retry: &RetrySettings, count: u32, extreme: Extreme) -> Option<Duration> {
    let nanos = |time: Duration| time.as_nanos() as f64;
    let pick = |short: f64, long: f64| {
        if extreme == Extreme::Shortest {
            short
        } else {
            long
        }
    };
    let backoff = retry.get_backoff();
    let (shape, cap) = (
        backoff.get_shape(),
        backoff.get_max().map_or(f64::MAX, nanos),
    );
    let is_rounded =
        backoff.get_whole_milliseconds() && matches!(shape, BackoffShape::Exponential(_));
    let rounded = |wait: f64| match is_rounded {
        true => (wait / MILLISECOND).floor() * MILLISECOND,
        false => wait,
    };
    let jittered = |wait: f64| {
        let wait = wait.min(cap);
        let (below, above) = match backoff.get_jitter() {
            Some(Jitter::Fraction(fraction)) => (wait * fraction, wait * fraction),
            Some(Jitter::Spread(spread)) => (nanos(spread), nanos(spread)),
            Some(_) => (wait, 0.0),
            None => (0.0, 0.0),
        };
        pick(wait - below, wait + above).clamp(0.0, cap)
    };
    let first = rounded(nanos(retry.get_wait()));
    let (mut wait, factor) = match &shape {
        BackoffShape::Fixed => (first, 1.0),
        BackoffShape::Exponential(factor) => (first, *factor),
        BackoffShape::Decorrelated => (pick(first, first * 3.0), pick(1.0, 3.0)),
        BackoffShape::Range(shortest, longest) => (pick(nanos(*shortest), nanos(*longest)), 1.0),
        BackoffShape::Cycle(waits) => {
            let (length, count) = (waits.len().max(1), count as usize);
            let times = |index| (count / length + usize::from(index < count % length)) as f64;
            let waits = waits.iter().enumerate();
            return duration(
                waits
                    .map(|(index, wait)| times(index) * jittered(nanos(*wait)))
                    .sum(),
            );
        }
        _ => (pick(0.0, f64::MAX), 1.0),
    };
    let mut sum = 0.0;
    for _ in 0..count.min(EXACT_STEPS) {
        sum += jittered(wait);
        wait = rounded(wait * factor).min(f64::MAX);
    }
    let rest = f64::from(count.saturating_sub(EXACT_STEPS));
    let is_steady = rounded(wait * factor) == wait;
    let last = if is_steady {
        wait
    } else {
        wait * factor.powf(rest)
    };
    duration(sum + rest * jittered(pick(wait.min(last), wait.max(last))))
}

fn duration(nanos: f64) -> Option<Duration> {
    (nanos < u64::MAX as f64).then(|| Duration::from_nanos(nanos.round() as u64))
}
