//! When a closed breaker opens.

use std::sync::Barrier;
use std::thread;

use seawall::BreakerState::{Closed, Open};
use seawall::{CircuitBreaker, Reason, TestClock, Verdict, Window};

use super::{build, record, touchy, window};
use crate::support::*;

#[test]
fn breaker_opens_at_minimum_calls() {
    both_ways(|way| {
        let breaker = build(touchy(), &way.clock);
        let log = Log::of(breaker.events());
        for _ in 0..2 {
            let error = call!(way, breaker, fail).unwrap_err();
            assert_eq!(error.inner(), Some(&Trouble::Down));
        }
        for _ in 0..2 {
            let error = call!(way, breaker, unreachable).unwrap_err();
            assert_eq!(error.reason(), Some(Reason::BreakerOpen));
            assert_eq!(error.rejection().unwrap().policy(), "payments");
            assert_eq!(
                error.to_string(),
                "circuit breaker `payments` is open; try again in 1.0s"
            );
        }
        assert_eq!(
            log.phrases(),
            [
                "saw a failure: service is down",
                "saw a failure: service is down",
                "reached a failure rate of 100.0%",
                "went from closed to open",
                "rejected a call: calls are paused while the dependency recovers",
                "rejected a call: calls are paused while the dependency recovers",
            ]
        );
    });
}

#[test]
fn breaker_does_not_limit_concurrency() {
    let clock = TestClock::manual();
    let breaker = build(touchy().window(Window::Calls(15)), &clock);

    let start = |_| Task::waiting(breaker.run(|| answer_after(&clock, secs(1))));
    let calls: Vec<_> = (0..20).map(start).collect();
    clock.advance(secs(1));
    assert!(calls.into_iter().all(|call| call.finish().is_ok()));

    let all_inside = Barrier::new(20);
    thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| {
                breaker
                    .call(|| Ok::<_, Trouble>(all_inside.wait()))
                    .unwrap()
            });
        }
    });
    assert_eq!(
        (breaker.metrics().succeeded, breaker.metrics().rejected),
        (40, 0)
    );
}

#[test]
fn breaker_opens_on_slow_calls() {
    both_ways(|way| {
        let settings = touchy()
            .minimum_calls(4)
            .slow_call_duration(secs(5))
            .slow_call_rate(50.0);
        let breaker = build(settings, &way.clock);
        let log = Log::of(breaker.events().notable());
        for latency in [1, 6, 1, 6] {
            assert_eq!(breaker.state(), Closed);
            call!(way, breaker, way.taking(secs(latency), Ok(7))).unwrap();
        }
        assert_eq!(breaker.state(), Open);
        assert_eq!(
            log.phrases(),
            [
                "reached a slow-call rate of 50.0%",
                "went from closed to open"
            ]
        );
    });
}

#[test]
fn breaker_counts_three_out_of_five() {
    both_ways(|way| {
        let settings = CircuitBreaker::builder()
            .failure_threshold(3, 5)
            .success_threshold(5, 5);
        let breaker = build(settings, &way.clock);
        for state in [Closed, Closed, Open] {
            call!(way, breaker, fail).unwrap_err();
            assert_eq!(breaker.state(), state);
        }

        way.clock.advance(secs(6));
        call!(way, breaker, succeed).unwrap();
        call!(way, breaker, fail).unwrap_err();
        assert_eq!(breaker.state(), Open);

        way.clock.advance(secs(6));
        for _ in 0..5 {
            assert_ne!(breaker.state(), Closed);
            call!(way, breaker, succeed).unwrap();
        }
        assert_eq!(breaker.state(), Closed);
    });
}

#[test]
fn a_threshold_forgets_failures_that_have_left_its_window() {
    let breaker = build(touchy().failure_threshold(3, 5), &TestClock::manual());
    record(&breaker, "ffsssff");
    assert_eq!(breaker.state(), Closed);
    record(&breaker, "f");
    assert_eq!(breaker.state(), Open);
}

#[test]
fn a_threshold_can_count_within_a_time() {
    let clock = TestClock::manual();
    let settings = touchy()
        .failure_threshold(3, 5)
        .window(Window::Time(secs(10)));
    let breaker = build(settings, &clock);
    record(&breaker, "ff");
    clock.advance(secs(10));
    record(&breaker, "fssssssssssf");
    assert_eq!(breaker.state(), Closed);
    record(&breaker, "f");
    assert_eq!(breaker.state(), Open);
}

#[test]
fn a_rate_opens_it_when_reached_and_not_before() {
    let breaker = build(touchy().failure_rate(30.0), &TestClock::manual());
    record(&breaker, "ssssssssssff");
    assert_eq!(
        (breaker.state(), breaker.metrics().failure_rate),
        (Closed, Some(20.0))
    );
    record(&breaker, "f");
    assert_eq!(
        (breaker.state(), breaker.metrics().failure_rate),
        (Open, Some(30.0))
    );
}

#[test]
fn a_success_that_completes_the_minimum_can_open_it() {
    let breaker = build(touchy().minimum_calls(4), &TestClock::manual());
    record(&breaker, "ffs");
    assert_eq!(
        (breaker.state(), breaker.metrics().failure_rate),
        (Closed, None)
    );
    record(&breaker, "s");
    assert_eq!(breaker.state(), Open);
}

#[test]
fn a_window_below_the_minimum_only_has_to_be_full() {
    let settings = touchy().window(Window::Calls(3)).minimum_calls(100);
    let breaker = build(settings, &TestClock::manual());
    record(&breaker, "fff");
    assert_eq!(breaker.state(), Open);
}

#[test]
fn a_long_run_of_successes_neither_hides_nor_hastens_an_outage() {
    both_ways(|way| {
        let breaker = build(touchy(), &way.clock);
        for _ in 0..1000 {
            call!(way, breaker, succeed).unwrap();
        }
        record(&breaker, "ffff");
        for _ in 0..9 {
            call!(way, breaker, succeed).unwrap();
        }
        assert_eq!(window(&breaker), [10, 1, 0]);
        record(&breaker, "ffff");
        assert_eq!(breaker.state(), Closed);
        record(&breaker, "f");
        assert_eq!((breaker.state(), breaker.metrics().succeeded), (Open, 1009));
    });
}

#[test]
fn a_window_of_whole_seconds_expires_a_second_at_a_time() {
    both_ways(|way| {
        let breaker = build(touchy().window(Window::Time(secs(3))), &way.clock);
        for _ in 0..3 {
            for _ in 0..200 {
                call!(way, breaker, succeed).unwrap();
            }
            way.clock.advance(secs(1));
        }
        for left in [400, 200, 0] {
            way.clock.advance(ms(999));
            assert_eq!(window(&breaker), [left, 0, 0]);
            way.clock.advance(ms(1));
        }
    });
}

#[test]
fn any_other_window_expires_a_tenth_at_a_time() {
    let clock = TestClock::manual();
    let breaker = build(touchy().window(Window::Time(ms(500))), &clock);
    record(&breaker, "s");
    clock.advance(ms(50));
    record(&breaker, "s");
    clock.advance(ms(449));
    for left in [2, 1, 0] {
        assert_eq!(window(&breaker), [left, 0, 0]);
        clock.advance(ms(50));
    }
}

#[test]
fn old_results_are_gone_after_a_long_idle_gap() {
    let clock = TestClock::manual();
    let breaker = build(touchy().window(Window::Time(ms(1))), &clock);
    record(&breaker, "f");
    clock.advance(secs(100 * 365 * 86_400));
    record(&breaker, "f");
    assert_eq!((breaker.state(), window(&breaker)), (Closed, [1, 1, 0]));
}

#[test]
fn a_call_is_slow_only_above_the_threshold_and_however_it_ends() {
    both_ways(|way| {
        let breaker = build(
            touchy().minimum_calls(10).slow_call_duration(secs(5)),
            &way.clock,
        );
        call!(way, breaker, way.taking(secs(5), Ok(7))).unwrap();
        assert_eq!(window(&breaker), [1, 0, 0]);
        call!(way, breaker, way.taking(secs(5) + TICK, Err(Trouble::Down))).unwrap_err();
        assert_eq!(window(&breaker), [2, 1, 1]);
    });
}

#[test]
fn hanging_calls_open_it_while_still_in_flight() {
    let clock = TestClock::manual();
    let breaker = build(
        touchy()
            .slow_call_duration(secs(5))
            .count_hanging_calls(true),
        &clock,
    );
    let log = Log::of(breaker.events());
    let _calls = [(); 2].map(|()| Task::waiting(breaker.run(hang)));

    clock.advance(secs(5));
    assert!(log.phrases().is_empty());
    clock.advance(TICK);
    assert_eq!(
        log.phrases(),
        [
            "reached a slow-call rate of 100.0%",
            "went from closed to open"
        ]
    );
}

#[test]
fn a_hanging_call_is_counted_once() {
    let clock = TestClock::manual();
    let settings = touchy().minimum_calls(10).slow_call_duration(secs(5));
    let breaker = build(settings.count_hanging_calls(true), &clock);
    let [answered, abandoned] = [(); 2].map(|()| breaker.try_acquire().unwrap());
    clock.advance(secs(6));
    assert_eq!(window(&breaker), [2, 0, 2]);

    answered.finish(Verdict::success());
    drop(abandoned);
    assert_eq!(window(&breaker), [2, 0, 2]);
    assert_eq!(
        (breaker.metrics().succeeded, breaker.metrics().cancelled),
        (1, 1)
    );
}

#[test]
fn hanging_calls_are_not_counted_unless_asked() {
    let clock = TestClock::manual();
    let breaker = build(touchy().slow_call_duration(secs(5)), &clock);
    let _calls = [(); 2].map(|()| Task::waiting(breaker.run(hang)));
    clock.advance(secs(60));
    assert_eq!((breaker.state(), window(&breaker)), (Closed, [0, 0, 0]));
}
