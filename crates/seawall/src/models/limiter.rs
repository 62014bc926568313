use super::{SECOND, check, spawn, spawn_with, succeed};
use crate::policies::{RateLimiter, RateLimiterSettings};
use crate::time::TestClock;

fn per_second(limit: u32) -> RateLimiterSettings {
    RateLimiter::builder().limit(limit).period(SECOND)
}

fn build(settings: RateLimiterSettings) -> (RateLimiter, TestClock) {
    let clock = TestClock::manual();
    (settings.build_with_clock("model", &clock).unwrap(), clock)
}

fn admitted_of(calls: usize, limiter: &RateLimiter) -> usize {
    (0..calls).filter(|_| limiter.call(succeed).is_ok()).count()
}

/// Fails if `roll_over` stores the period's end before the balance.
#[test]
fn leftovers_are_not_spent_in_the_next_period() {
    check(|| {
        let (limiter, clock) = build(per_second(1));
        clock.advance(SECOND);

        let other = spawn_with(&limiter, |limiter| admitted_of(1, limiter));

        assert_eq!(admitted_of(1, &limiter) + other.join(), 1);
        assert_eq!(limiter.metrics().available, 0);
    });
}

/// A straggler that read the time in the old period pays from whichever is current.
///
/// Fails if `Periodic::try_take` loads and stores the balance.
#[test]
fn a_caller_from_the_last_period_does_not_undo_the_rollover() {
    check(|| {
        let (limiter, clock) = build(per_second(3));
        assert_eq!(admitted_of(2, &limiter), 2);

        let straggler = spawn_with(&limiter, |limiter| admitted_of(1, limiter));
        clock.advance(SECOND);
        let mine = admitted_of(1, &limiter);

        assert_eq!((mine, straggler.join()), (1, 1));
        assert!((1..=2).contains(&limiter.metrics().available));
    });
}

/// Fails if `roll_over` forgets what is owed.
#[test]
fn a_promise_and_a_rollover_share_out_the_next_period_once() {
    check(|| {
        let (limiter, clock) = build(per_second(1).max_wait(SECOND));
        assert_eq!(admitted_of(1, &limiter), 1);

        let early = spawn_with(&limiter, |limiter| limiter.reserve(1).is_ok());
        clock.advance(SECOND);
        let is_mine = limiter.try_acquire().is_ok();

        assert!(early.join());
        assert_eq!(limiter.metrics().available, -i64::from(is_mine));
    });
}

/// Fails if `Smooth::take` loads and stores its word.
#[test]
fn a_smooth_limiter_gives_each_permit_to_one_caller() {
    check(|| {
        let (limiter, clock) = build(per_second(1).smooth_burst(1));

        let other = spawn_with(&limiter, |limiter| admitted_of(1, limiter));
        assert_eq!(admitted_of(1, &limiter) + other.join(), 1);

        clock.advance(SECOND);
        assert_eq!(admitted_of(2, &limiter), 1);
    });
}

/// Fails if `Smooth::refund` stores its word without comparing it.
#[test]
fn a_smooth_refund_does_not_undo_a_later_permit() {
    check(|| {
        let (limiter, clock) = build(per_second(1).smooth_burst(1).max_wait(SECOND));
        assert_eq!(admitted_of(1, &limiter), 1);
        let promise = limiter.reserve(1).unwrap();

        let leaving = spawn(|| promise.cancel());
        clock.advance(2 * SECOND);
        assert!(limiter.try_acquire().is_ok());
        leaving.join();

        assert!(limiter.try_acquire().is_err());
    });
}

/// One call races with the change. Time stands still, so there is nothing to earn.
fn spends_exactly(spent: usize, before: RateLimiterSettings, after: RateLimiterSettings) {
    let (limiter, _) = build(before);
    assert_eq!(admitted_of(spent, &limiter), spent);

    let operator = spawn_with(&limiter, |limiter| limiter.reconfigure(after).unwrap());
    let admitted = spent + admitted_of(1, &limiter);
    operator.join();

    assert_eq!(admitted, (spent + 1).min(2));
    assert_eq!(limiter.metrics().available, 2 - admitted as i64);
}

/// Fails if `Smooth::take` reads the interval before the word, or `pause` leaves the interval set.
#[test]
fn a_faster_pace_does_not_refill_an_empty_limiter() {
    check(|| {
        spends_exactly(
            2,
            per_second(1).smooth_burst(2),
            per_second(1000).smooth_burst(2),
        )
    });
}

/// Fails if `Smooth::resume` stores the interval relaxed, or `take` loads it so.
#[test]
fn a_smaller_burst_does_not_refill_an_empty_limiter() {
    check(|| {
        spends_exactly(
            2,
            per_second(1).smooth_burst(2),
            per_second(1).smooth_burst(1),
        )
    });
}

/// A full limiter has the same moment of rest at any pace.
///
/// Fails if `RANGE` is zero.
#[test]
fn a_call_during_a_change_of_pace_pays_for_one_permit() {
    check(|| {
        spends_exactly(
            0,
            per_second(1).smooth_burst(2),
            per_second(1000).smooth_burst(2),
        )
    });
}

/// Fails if `Periodic::stop` only reads the balance.
#[test]
fn a_permit_taken_during_a_change_to_smooth_stays_spent() {
    check(|| spends_exactly(1, per_second(2), per_second(2).smooth_burst(2)));
}

/// Fails if `Smooth::pause` only reads its word.
#[test]
fn a_permit_taken_during_a_change_from_smooth_stays_spent() {
    check(|| spends_exactly(1, per_second(2).smooth_burst(2), per_second(2)));
}
