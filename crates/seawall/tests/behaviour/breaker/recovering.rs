//! How an open breaker finds out that it can close.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use seawall::BreakerState::{Closed, HalfOpen, Open};
use seawall::{
    Backoff, CircuitBreaker, CircuitBreakerSettings, EventKind, HalfOpenExpiry, Reason, TestClock,
    Verdict, Window,
};

use super::{build, record, touchy, window};
use crate::support::*;

fn half_open(settings: CircuitBreakerSettings, clock: &TestClock) -> CircuitBreaker {
    build(settings.initial_state(HalfOpen), clock)
}

#[test]
fn breaker_reopens_after_failed_probes() {
    both_ways(|way| {
        let breaker = build(touchy(), &way.clock);
        record(&breaker, "ff");
        let log = Log::of(breaker.events());
        way.clock.advance(secs(2));
        for _ in 0..2 {
            assert_eq!(
                call!(way, breaker, fail).unwrap_err().inner(),
                Some(&Trouble::Down)
            );
        }
        assert_eq!(
            log.transitions(),
            ["open to half-open at 2s", "half-open to open at 2s"]
        );
    });
}

#[test]
fn breaker_admits_exactly_its_probes() {
    race_four_callers_for(1);
    race_four_callers_for(3);
}

fn race_four_callers_for(probes: u32) {
    const ROUNDS: usize = 1000;
    let clock = TestClock::manual();
    let breaker = build(touchy().probes(probes).initial_state(Open), &clock);
    let log = Log::of(breaker.events().notable());
    let (released, decided, over) = (Barrier::new(5), Barrier::new(4), Barrier::new(5));
    let (ran, rejected) = (AtomicU32::new(0), AtomicU32::new(0));

    // The probes stay in flight until the others have their answers.
    let probe = || {
        ran.fetch_add(1, SeqCst);
        decided.wait();
        Answer::Err(Trouble::Down)
    };
    let caller = |is_async| {
        for _ in 0..ROUNDS {
            released.wait();
            let result = match is_async {
                true => futures::executor::block_on(breaker.run(async || probe())),
                false => breaker.call(probe),
            };
            if reason(result) == Some(Reason::BreakerOpen) {
                rejected.fetch_add(1, SeqCst);
                decided.wait();
            }
            over.wait();
        }
    };
    let rounds: Vec<_> = thread::scope(|scope| {
        for is_async in [false, false, true, true] {
            scope.spawn(move || caller(is_async));
        }
        let round = |_| {
            clock.advance(ms(1001));
            released.wait();
            over.wait();
            (
                ran.swap(0, SeqCst),
                rejected.swap(0, SeqCst),
                log.transitions().len(),
            )
        };
        (0..ROUNDS).map(round).collect()
    });
    assert_eq!(rounds, [(probes, 4 - probes, 2); ROUNDS]);
}

#[test]
fn breaker_leaves_half_open_unprompted() {
    let settings = touchy().half_open_limit(secs(1));
    both_ways(|way| {
        let breaker = half_open(settings.clone(), &way.clock);
        let log = Log::of(breaker.events());
        call!(way, breaker, succeed).unwrap();
        way.clock.advance(secs(1) - TICK);
        assert!(log.transitions().is_empty());
        way.clock.advance(TICK);
        assert_eq!(log.transitions(), ["half-open to open at 1s"]);
    });

    let breaker = settings.open_wait(secs(3600)).build("payments").unwrap();
    let events = breaker.events().notable().buffer(10);
    breaker.transition_to(HalfOpen);
    // On a stalled machine the second may be over already, and the probe refused.
    drop(breaker.prepare(succeed).call());
    let [entered, left] = [(); 2].map(|()| events.next_within(PATIENCE).unwrap());
    assert!(matches!(
        left.kind(),
        EventKind::StateChanged {
            from: HalfOpen,
            to: Open,
            ..
        }
    ));
    assert_eq!(left.at() - entered.at(), secs(1));
}

#[test]
fn good_probes_close_it() {
    both_ways(|way| {
        let breaker = half_open(touchy(), &way.clock);
        for state in [HalfOpen, Closed] {
            call!(way, breaker, succeed).unwrap();
            assert_eq!(breaker.state(), state);
        }
    });
}

#[test]
fn slow_probes_reopen_it() {
    both_ways(|way| {
        let breaker = half_open(touchy().slow_call_duration(secs(1)), &way.clock);
        for _ in 0..2 {
            call!(way, breaker, way.taking(secs(2), Ok(7))).unwrap();
        }
        assert_eq!(breaker.state(), Open);
    });
}

#[test]
fn a_success_threshold_decides_as_soon_as_it_can() {
    for (results, state) in [
        ("sss", Closed),
        ("sfsf", HalfOpen),
        ("sfsfs", Closed),
        ("fsff", Open),
    ] {
        let breaker = half_open(touchy().success_threshold(3, 5), &TestClock::manual());
        record(&breaker, results);
        assert_eq!(breaker.state(), state, "after {results}");
    }
}

#[test]
fn a_dropped_probe_frees_its_place() {
    let breaker = half_open(touchy().probes(1), &TestClock::manual());
    let probe = Task::waiting(breaker.run(hang));
    assert_eq!(breaker.try_acquire().unwrap_err().retry_after(), None);
    drop(probe);
    assert_eq!(breaker.state(), HalfOpen);
    record(&breaker, "s");
    assert_eq!(breaker.state(), Closed);
}

#[test]
fn a_probe_that_panics_or_is_ignored_frees_its_place() {
    both_ways(|way| {
        let breaker = half_open(
            touchy().probes(1).ignore(Trouble::Invalid.kind()),
            &way.clock,
        );
        assert_panics(|| call!(way, breaker, unreachable));
        assert_eq!(
            reason(call!(way, breaker, |_| Answer::Err(Trouble::Invalid))),
            None
        );
        assert_eq!(breaker.state(), HalfOpen);
        call!(way, breaker, succeed).unwrap();
        assert_eq!(breaker.state(), Closed);
    });
}

#[test]
fn by_default_a_probe_that_never_ends_cannot_keep_it_half_open() {
    let clock = TestClock::manual();
    let breaker = half_open(touchy().probes(1), &clock);
    let _stuck = Task::waiting(breaker.run(hang));
    clock.advance(secs(60));
    assert_eq!(breaker.state(), Open);
    clock.advance(secs(2));
    record(&breaker, "s");
    assert_eq!(breaker.state(), Closed);
}

#[test]
fn the_half_open_limit_can_be_lifted() {
    let clock = TestClock::manual();
    let breaker = half_open(touchy().half_open_limit(None), &clock);
    assert_eq!(clock.next_timer(), None);
    clock.advance(secs(86_400));
    assert_eq!(breaker.state(), HalfOpen);
}

#[test]
fn the_end_of_an_unfinished_trial_can_be_chosen() {
    for (expiry, results, state) in [
        (HalfOpenExpiry::Reopen, "s", Open),
        (HalfOpenExpiry::Close, "f", Closed),
        (HalfOpenExpiry::ByResults, "s", Closed),
        (HalfOpenExpiry::ByResults, "f", Open),
        (HalfOpenExpiry::ByResults, "", Open),
    ] {
        let clock = TestClock::manual();
        let breaker = half_open(
            touchy().half_open_limit(secs(5)).half_open_expiry(expiry),
            &clock,
        );
        record(&breaker, results);
        clock.advance(secs(5));
        assert_eq!(breaker.state(), state, "{expiry:?} after {results:?}");
    }
}

#[test]
fn a_late_call_counts_in_the_totals_but_not_in_the_trial() {
    let clock = TestClock::manual();
    let breaker = build(touchy().probes(1), &clock);
    let [good, bad, dropped] = [(); 3].map(|()| breaker.try_acquire().unwrap());
    record(&breaker, "ff");
    clock.advance(secs(2));
    let probe = breaker.try_acquire().unwrap();

    good.finish(Verdict::success());
    bad.finish(Verdict::failure());
    drop(dropped);
    let metrics = breaker.metrics();
    assert_eq!(
        (metrics.succeeded, metrics.failed, metrics.cancelled),
        (1, 3, 1)
    );
    assert_eq!((metrics.state, metrics.window_calls), (HalfOpen, 0));
    assert!(breaker.try_acquire().is_err());

    probe.finish(Verdict::success());
    assert_eq!(breaker.state(), Closed);
}

#[test]
fn failures_and_rejections_while_open_do_not_move_its_end() {
    let clock = TestClock::manual();
    let breaker = build(touchy(), &clock);
    let late = [(); 4].map(|()| breaker.try_acquire().unwrap());
    record(&breaker, "ff");
    for (permit, left) in late.into_iter().zip([750, 500, 250, 0]) {
        clock.advance(ms(250));
        permit.finish(Verdict::failure());
        assert_eq!(
            breaker.try_acquire().unwrap_err().retry_after(),
            Some(ms(left) + TICK)
        );
    }
    clock.advance(TICK);
    assert!(breaker.try_acquire().is_ok());
}

#[test]
fn fewer_probes_than_the_minimum_still_give_a_verdict() {
    for (results, state) in [("ss", Closed), ("ff", Open)] {
        let breaker = half_open(touchy().minimum_calls(100), &TestClock::manual());
        record(&breaker, results);
        assert_eq!(breaker.state(), state);
    }
}

#[test]
fn probes_that_outlast_the_window_still_give_a_verdict() {
    let clock = TestClock::manual();
    let breaker = half_open(touchy().window(Window::Time(secs(1))), &clock);
    record(&breaker, "s");
    clock.advance(secs(30));
    record(&breaker, "s");
    assert_eq!(breaker.state(), Closed);
}

#[test]
fn failures_from_before_it_opened_cannot_trip_it_again() {
    for span in [Window::Calls(100), Window::Time(secs(100))] {
        let clock = TestClock::manual();
        let breaker = build(touchy().window(span).minimum_calls(5), &clock);
        record(&breaker, "fffff");
        clock.advance(secs(2));
        record(&breaker, "ss");
        record(&breaker, "ssssf");
        assert_eq!((breaker.state(), window(&breaker)), (Closed, [5, 1, 0]));
    }
}

#[test]
fn reading_it_uses_no_probe() {
    let clock = TestClock::manual();
    let breaker = build(touchy().probes(1).initial_state(Open), &clock);
    clock.advance(secs(2));
    assert_eq!(
        (breaker.state(), breaker.metrics().state),
        (HalfOpen, HalfOpen)
    );
    breaker.try_acquire().unwrap().cancel();
    assert_eq!(
        (breaker.state(), breaker.metrics().state),
        (HalfOpen, HalfOpen)
    );
    assert!(breaker.try_acquire().is_ok());
}

#[test]
fn it_can_go_half_open_by_itself() {
    let clock = TestClock::manual();
    let settings = touchy().automatic_half_open(true).half_open_limit(secs(3));
    let breaker = build(settings.initial_state(Open), &clock);
    let log = Log::of(breaker.events());
    clock.advance(secs(5));
    assert_eq!(
        log.transitions(),
        [
            "open to half-open at 1s",
            "half-open to open at 4s",
            "open to half-open at 5s"
        ]
    );
}

#[test]
fn an_idle_breaker_that_cycles_catches_up_in_bounded_time() {
    let clock = TestClock::manual();
    let settings = touchy()
        .open_wait(ms(1))
        .automatic_half_open(true)
        .half_open_limit(ms(1));
    let breaker = build(settings.initial_state(Open), &clock);
    clock.advance(secs(100 * 365 * 86_400));
    clock.advance(clock.next_timer().unwrap());
    record(&breaker, "ss");
    assert_eq!(breaker.state(), Closed);
}

#[test]
fn the_open_time_backs_off_until_it_closes() {
    let clock = TestClock::manual();
    let backoff = Backoff::exponential(2.0).max(secs(5));
    let breaker = build(touchy().open_backoff(backoff), &clock);
    let sit_out = || {
        let wait = breaker.try_acquire().unwrap_err().retry_after().unwrap();
        clock.advance(wait);
        wait.as_secs()
    };
    for wait in [1, 2, 4, 5, 5] {
        record(&breaker, "ff");
        assert_eq!(sit_out(), wait);
    }
    record(&breaker, "ssff");
    assert_eq!(sit_out(), 1);
}

#[test]
fn breaker_ramps_up_linearly() {
    let settings = touchy()
        .open_wait(secs(3))
        .automatic_half_open(true)
        .ramp_up(secs(5));
    both_ways(|way| {
        let breaker = build(settings.clone().initial_state(Open), &way.clock);
        let admitted = || {
            (0..100)
                .filter(|_| call!(way, breaker, succeed).is_ok())
                .count()
        };
        for (wait, percent) in [(3 + 1, 20), (3, 80)] {
            way.clock.advance(secs(wait));
            assert!(admitted().abs_diff(percent) <= 1);
        }
        way.clock.advance(secs(1));
        assert_eq!((breaker.state(), admitted()), (Closed, 100));

        breaker.transition_to(HalfOpen);
        way.clock.advance(secs(4));
        (0..5).for_each(|_| drop(call!(way, breaker, fail)));
        assert_eq!(breaker.state(), Open);
    });
}
