use std::time::Duration;

use seawall::{
    Clock, ErrorKind, RateLimiter, RateLimiterSettings, Reason, Reservation, TestClock, Verdict,
};

use crate::support::*;

fn per(limit: u32, period: Duration) -> RateLimiterSettings {
    RateLimiter::builder().limit(limit).period(period)
}

fn build(settings: RateLimiterSettings, clock: &Clock) -> RateLimiter {
    settings.build_with_clock("sms", clock).unwrap()
}

/// Makes a call of this cost, and says at what time it started.
fn start(way: &Way, limiter: &RateLimiter, cost: u32) -> Result<Duration, Reason> {
    let now = |_| Ok::<_, Trouble>(way.clock.elapsed());
    call!(way, limiter, now, cost(cost)).map_err(|error| error.reason().unwrap())
}

/// Takes permits until it refuses.
fn take_all(limiter: &RateLimiter) -> usize {
    (0..1000)
        .take_while(|_| limiter.try_acquire().is_ok())
        .count()
}

#[test]
fn limiter_waits_for_the_next_period() {
    both_ways(|way| {
        let limiter = build(per(2, secs(5)).max_wait(secs(10)), &way.clock);
        assert_eq!(
            [1; 4].map(|cost| start(way, &limiter, cost).unwrap()),
            [0, 0, 5, 5].map(secs)
        );
    });
    both_ways(|way| {
        let limiter = build(per(2, secs(5)).max_wait(secs(3)), &way.clock);
        let starts = [1; 3].map(|cost| start(way, &limiter, cost));
        assert_eq!(starts, [Ok(secs(0)), Ok(secs(0)), Err(Reason::RateLimited)]);
        assert_eq!(
            way.clock.elapsed(),
            secs(0),
            "a hopeless call does not wait"
        );
    });
}

#[test]
fn limiter_drains_on_a_result() {
    both_ways(|way| {
        let settings = per(4, secs(5))
            .max_wait(secs(3))
            .drain_on(ErrorKind::named("spent"));
        let limiter = build(settings, &way.clock);
        let log = Log::of(limiter.events().notable());
        let spent =
            |result: &Answer| (*result == Ok(2)).then(|| Verdict::success().with_kind("spent"));
        for value in [1, 1, 2] {
            assert_eq!(
                call!(way, limiter, |_| Ok(value), classify(spent)).unwrap(),
                value
            );
        }
        assert_eq!(start(way, &limiter, 1), Err(Reason::RateLimited));
        assert_eq!(
            log.phrases(),
            ["was drained", "rejected a call: no permit was due in time"]
        );
    });
}

#[test]
fn it_drains_on_a_chosen_error_until_the_next_period() {
    both_ways(|way| {
        let limiter = build(per(4, secs(5)).drain_on(Trouble::Down.kind()), &way.clock);
        call!(way, limiter, |_| Answer::Err(Trouble::Invalid)).unwrap_err();
        assert_eq!(limiter.metrics().available, 3);
        call!(way, limiter, fail).unwrap_err();
        assert_eq!(limiter.metrics().available, 0);
        way.clock.advance(secs(5));
        assert_eq!(limiter.metrics().available, 4);
    });
}

#[test]
fn periods_count_from_when_it_was_built() {
    let clock = TestClock::manual();
    clock.advance(secs(3));
    let limiter = build(per(2, secs(5)), &clock);
    clock.advance(secs(14));
    assert_eq!(take_all(&limiter), 2);
    assert_eq!(
        limiter.try_acquire().unwrap_err().retry_after(),
        Some(secs(1))
    );
    clock.advance(secs(1));
    assert_eq!(take_all(&limiter), 2);
}

#[test]
fn idling_saves_up_no_more_than_a_period_or_a_burst() {
    for (settings, most) in [
        (per(10, secs(1)), 10),
        (per(10, secs(1)).smooth_burst(3), 3),
    ] {
        let clock = TestClock::manual();
        let limiter = build(settings, &clock);
        assert_eq!(take_all(&limiter), most);
        clock.advance(secs(100 * 365 * 86_400));
        assert_eq!(take_all(&limiter.clone()), most);
        assert_eq!(take_all(&limiter), 0);
    }
}

#[test]
fn a_burst_of_one_never_passes_the_limit_in_any_period() {
    let clock = TestClock::manual();
    let limiter = build(per(3, secs(1)).smooth_burst(1), &clock);
    let mut starts = Vec::new();
    while starts.len() < 30 {
        match limiter.try_acquire() {
            Ok(_) => starts.push(clock.elapsed()),
            Err(rejection) => clock.advance(rejection.retry_after().unwrap()),
        }
    }
    for four in starts.windows(4) {
        assert!(
            (secs(1)..ms(1001)).contains(&(four[3] - four[0])),
            "{four:?}"
        );
    }
}

#[test]
fn a_smooth_limiter_spaces_out_waiting_calls() {
    both_ways(|way| {
        let limiter = build(
            per(10, secs(1)).smooth_burst(2).max_wait(secs(1)),
            &way.clock,
        );
        let starts = [1, 1, 1, 2].map(|cost| start(way, &limiter, cost).unwrap());
        assert_eq!(starts, [0, 0, 100, 300].map(ms));
    });
}

#[test]
fn a_cost_above_the_burst_fails_at_once() {
    both_ways(|way| {
        let limiter = build(
            per(10, secs(1)).smooth_burst(2).max_wait(secs(60)),
            &way.clock,
        );
        assert_eq!(start(way, &limiter, 3), Err(Reason::CostTooHigh));
        assert_eq!(start(way, &limiter, u32::MAX), Err(Reason::CostTooHigh));
        assert_eq!(start(way, &limiter, 2), Ok(secs(0)));
    });
}

#[test]
fn if_it_may_a_costly_call_borrows_from_later_periods_within_its_wait() {
    both_ways(|way| {
        let limiter = build(
            per(2, secs(1)).max_wait(secs(2)).borrowing(true),
            &way.clock,
        );
        assert_eq!(start(way, &limiter, 7), Err(Reason::RateLimited));
        assert_eq!(start(way, &limiter, u32::MAX), Err(Reason::RateLimited));
        assert_eq!(
            [5, 1, 1].map(|cost| start(way, &limiter, cost).unwrap()),
            [2, 2, 3].map(secs)
        );
    });
}

#[test]
fn a_call_that_costs_nothing_always_passes() {
    both_ways(|way| {
        for settings in [per(1, secs(1)), per(1, secs(1)).smooth_burst(1)] {
            let limiter = build(settings.max_wait(secs(9)), &way.clock);
            let _owed = [limiter.reserve(1).unwrap(), limiter.reserve(1).unwrap()];
            assert_eq!(start(way, &limiter, 0), Ok(secs(0)));
        }
    });
}

#[test]
fn a_permit_that_would_come_too_late_for_the_deadline_is_not_taken() {
    both_ways(|way| {
        let limiter = build(per(1, secs(5)).max_wait(secs(60)), &way.clock);
        limiter.drain();
        let hurried = call!(way, limiter, unreachable, within(secs(5)));
        assert_eq!(
            (reason(hurried), way.clock.elapsed()),
            (Some(Reason::RateLimited), secs(0))
        );
        assert_eq!(start(way, &limiter, 1), Ok(secs(5)));
    });
}

#[test]
fn reservations_say_how_long_to_wait() {
    let limiter = build(per(2, secs(5)).max_wait(secs(10)), &TestClock::manual());
    let waits = [2, 1, 2].map(|permits| limiter.reserve(permits).unwrap().due_in());
    assert_eq!(waits, [0, 5, 10].map(secs));
    assert_eq!(
        limiter.reserve(2).unwrap_err().retry_after(),
        Some(secs(15))
    );
    let metrics = limiter.metrics();
    assert_eq!(
        (metrics.available, metrics.admitted, metrics.rejected),
        (-4, 3, 1)
    );
}

#[test]
fn a_cancelled_promise_goes_back_once_none_stands_behind_it() {
    for settings in [per(1, secs(1)), per(1, secs(1)).smooth_burst(1)] {
        let limiter = build(settings.max_wait(secs(9)), &TestClock::manual());
        let [due, first, second]: [Reservation; 3] = [(); 3].map(|()| limiter.reserve(1).unwrap());
        due.cancel();
        first.cancel();
        assert_eq!(limiter.metrics().available, -2);
        second.cancel();
        assert_eq!(limiter.metrics().available, 0);
        assert_eq!(limiter.reserve(1).unwrap().due_in(), secs(1));
    }
}

#[test]
fn a_dropped_waiter_gives_its_permits_back() {
    let clock = TestClock::manual();
    let limiter = build(per(2, secs(1)).max_wait(secs(9)), &clock);
    limiter.drain();
    let waiter = Task::waiting(limiter.prepare(|_| answer()).cost(2).run());
    assert_eq!(
        (limiter.metrics().waiting, limiter.metrics().available),
        (1, -2)
    );
    drop(waiter);
    assert_eq!(
        (limiter.metrics().waiting, limiter.metrics().available),
        (0, 0)
    );
    clock.advance(secs(1));
    assert_eq!(take_all(&limiter), 2);
}

#[test]
fn waiters_wake_in_order_and_only_when_their_permit_is_due() {
    let clock = TestClock::manual();
    let limiter = build(per(1, secs(1)).max_wait(secs(9)), &clock);
    limiter.drain();
    let mut waiters: Vec<_> = (0..3).map(|_| Task::waiting(limiter.run(answer))).collect();
    limiter.drain();
    while !waiters.is_empty() {
        assert!(!waiters.iter().any(Task::is_woken));
        clock.advance(secs(1));
        assert!(
            limiter.try_acquire().is_err(),
            "a newcomer overtook the queue"
        );
        waiters.remove(0).finish().unwrap();
    }
}
