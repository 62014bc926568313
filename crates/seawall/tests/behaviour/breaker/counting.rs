//! Which outcomes a breaker holds against the dependency.

use seawall::BreakerState::{Closed, Open};
use seawall::{Bulkhead, ErrorKind, Pipeline, RateLimiter, Reason, TestClock, Verdict};

use super::{build, touchy, window};
use crate::support::*;

#[test]
fn a_verdict_decides_how_a_call_counts() {
    both_ways(|way| {
        for (verdict, counts) in [
            (Verdict::success(), [1, 0, 0]),
            (Verdict::failure(), [1, 1, 0]),
            (Verdict::fatal(), [1, 1, 0]),
            (Verdict::try_again(), [0, 0, 0]),
            (Verdict::ignore(), [0, 0, 0]),
        ] {
            for result in [Ok(7), Err(Trouble::Down)] {
                let breaker = build(touchy(), &way.clock);
                let returned = call!(way, breaker, |_| result, classify(|_| Some(verdict)));
                assert_eq!(returned.map_err(|error| *error.inner().unwrap()), result);
                assert_eq!(window(&breaker), counts, "{verdict:?} on {result:?}");
            }
        }
    });
}

#[test]
fn errors_outside_the_recorded_kinds_count_as_successes() {
    both_ways(|way| {
        let breaker = build(
            touchy().minimum_calls(9).record_on(Trouble::Down.kind()),
            &way.clock,
        );
        call!(way, breaker, |_| Answer::Err(Trouble::Invalid)).unwrap_err();
        assert_eq!(window(&breaker), [1, 0, 0]);
        call!(way, breaker, fail).unwrap_err();
        assert_eq!(window(&breaker), [2, 1, 0]);
    });
}

#[test]
fn ignoring_a_kind_wins_over_recording_it() {
    both_ways(|way| {
        let settings = touchy()
            .record_on(ErrorKind::any())
            .ignore(Trouble::Down.kind());
        let breaker = build(settings, &way.clock);
        call!(way, breaker, fail).unwrap_err();
        assert_eq!(
            (window(&breaker), breaker.metrics().ignored),
            ([0, 0, 0], 1)
        );
    });
}

#[test]
fn timeouts_are_failures_unless_they_are_ignored() {
    both_ways(|way| {
        for (settings, counts) in [
            (touchy(), [1, 1, 0]),
            (touchy().record_on(Trouble::Invalid.kind()), [1, 1, 0]),
            (touchy().ignore(Reason::TimedOut), [0, 0, 0]),
        ] {
            let breaker = build(settings, &way.clock);
            let pipeline = Pipeline::builder()
                .stage(&breaker)
                .timeout(secs(1))
                .build("p")
                .unwrap();
            call!(way, pipeline, way.taking(secs(2), Err(Trouble::Down))).unwrap_err();
            assert_eq!(window(&breaker), counts);
        }
    });
}

#[test]
fn a_timeout_outside_it_opens_it_too() {
    let clock = TestClock::manual();
    let breaker = build(touchy(), &clock);
    let pipeline = Pipeline::builder()
        .timeout(secs(1))
        .stage(&breaker)
        .build("p")
        .unwrap();
    for _ in 0..2 {
        assert_eq!(
            reason(clock.block_on(pipeline.run(hang))),
            Some(Reason::TimedOut)
        );
    }
    assert_eq!(breaker.state(), Open);
}

#[test]
fn calls_that_are_dropped_early_count_neither_way() {
    let breaker = build(touchy().slow_call_duration(secs(5)), &TestClock::manual());
    for _ in 0..5 {
        drop(Task::waiting(breaker.run(hang)));
    }
    let metrics = breaker.metrics();
    assert_eq!(
        (metrics.state, metrics.window_calls, metrics.failure_rate),
        (Closed, 0, None)
    );
    assert_eq!(
        (metrics.succeeded, metrics.failed, metrics.cancelled),
        (0, 0, 5)
    );
}

#[test]
fn a_backend_whose_every_call_is_abandoned_does_not_look_healthy() {
    let clock = TestClock::manual();
    let breaker = build(touchy().slow_call_duration(secs(5)), &clock);
    let dropped = Task::waiting(breaker.run(hang));
    clock
        .block_on(breaker.prepare(|_| hang()).within(secs(6)).run())
        .unwrap_err();
    drop(dropped);
    assert_eq!((breaker.state(), window(&breaker)), (Open, [2, 0, 2]));
}

#[test]
fn an_impatient_caller_cannot_open_it() {
    both_ways(|way| {
        let breaker = build(touchy().slow_call_duration(secs(5)), &way.clock);
        let pipeline = Pipeline::builder()
            .stage(&breaker)
            .timeout(secs(3))
            .build("p")
            .unwrap();
        for _ in 0..5 {
            let times_out = way.taking(ms(10), Err(Trouble::Down));
            call!(way, pipeline, times_out, within(ms(5))).unwrap_err();
        }
        assert_eq!(
            (window(&breaker), breaker.metrics().cancelled),
            ([0, 0, 0], 5)
        );
    });
}

#[test]
fn rejections_by_our_own_policies_are_not_blamed_on_the_backend() {
    both_ways(|way| {
        let breaker = build(touchy().slow_call_duration(secs(1)), &way.clock);
        let guarded = Pipeline::builder().stage(&breaker);
        let full = Bulkhead::builder()
            .max_concurrent_calls(0)
            .max_wait(secs(2));
        let queued = guarded.clone().stage(full).build("queued").unwrap();
        let limited = guarded
            .stage(RateLimiter::builder())
            .build("limited")
            .unwrap();

        assert_eq!(
            reason(call!(way, queued, unreachable)),
            Some(Reason::BulkheadFull)
        );
        assert_eq!(
            reason(call!(way, limited, unreachable, cost(51))),
            Some(Reason::CostTooHigh)
        );
        assert_eq!(
            (window(&breaker), breaker.metrics().ignored),
            ([0, 0, 0], 2)
        );
    });
}

#[test]
fn rejections_can_be_recorded_on_request() {
    both_ways(|way| {
        let breaker = build(touchy().record_on(Reason::BulkheadFull), &way.clock);
        let full = Bulkhead::builder().max_concurrent_calls(0);
        let pipeline = Pipeline::builder()
            .stage(&breaker)
            .stage(full)
            .build("p")
            .unwrap();
        call!(way, pipeline, unreachable).unwrap_err();
        assert_eq!(window(&breaker), [1, 1, 0]);
    });
}

#[test]
fn a_caller_that_leaves_our_own_queue_is_not_a_slow_call() {
    let clock = TestClock::manual();
    let breaker = build(touchy().slow_call_duration(secs(1)), &clock);
    let full = Bulkhead::builder()
        .max_concurrent_calls(0)
        .max_wait(secs(9));
    let pipeline = Pipeline::builder()
        .stage(&breaker)
        .stage(full)
        .build("p")
        .unwrap();
    let queued = Task::waiting(pipeline.run(answer));
    clock.advance(secs(5));
    drop(queued);
    assert_eq!(window(&breaker), [0, 0, 0]);
}
