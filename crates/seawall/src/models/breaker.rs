use super::{SECOND, check, fail, spawn, spawn_with, succeed};
use crate::BreakerState::{Closed, HalfOpen, Open};
use crate::model::Verdict;
use crate::observe::{Event, EventKind};
use crate::policies::{CircuitBreaker, CircuitBreakerSettings, Window};
use crate::time::TestClock;

fn settings() -> CircuitBreakerSettings {
    CircuitBreaker::builder()
        .window(Window::Calls(10))
        .minimum_calls(1)
        .open_wait(SECOND)
        .probes(1)
}

fn build(settings: CircuitBreakerSettings) -> (CircuitBreaker, TestClock) {
    let clock = TestClock::manual();
    (settings.build_with_clock("model", &clock).unwrap(), clock)
}

/// Fails if `admission_word` calls a half-open breaker free.
#[test]
fn callers_that_race_into_half_open_share_one_probe() {
    check(|| {
        let (breaker, clock) = build(settings().initial_state(Open));
        let events = breaker.events().buffer(8);
        clock.advance(2 * SECOND);

        let rival = spawn_with(&breaker, |breaker| breaker.try_acquire().ok());
        let probes = [breaker.try_acquire().ok(), rival.join()];

        assert_eq!(probes.iter().flatten().count(), 1);
        let metrics = breaker.metrics();
        assert_eq!((metrics.state, metrics.rejected), (HalfOpen, 1));
        let is_transition = |event: &&Event| matches!(event.kind(), EventKind::StateChanged { .. });
        assert_eq!(events.drain().iter().filter(is_transition).count(), 1);
    });
}

/// Fails if `Machine::release` keeps the probe.
#[test]
fn a_probe_that_is_dropped_goes_to_exactly_one_caller() {
    check(|| {
        let (breaker, _) = build(settings().initial_state(HalfOpen));
        let probe = breaker.try_acquire().unwrap();

        let rival = spawn_with(&breaker, |breaker| breaker.try_acquire().ok());
        drop(probe);
        let probes = [breaker.try_acquire().ok(), rival.join()];

        assert_eq!(probes.iter().flatten().count(), 1);
    });
}

/// Fails if `Shared::finish` does not compare generations.
#[test]
fn a_late_result_does_not_decide_a_trial() {
    check(|| {
        let (breaker, _) = build(settings());
        let early = breaker.try_acquire().unwrap();

        let late = spawn(|| early.finish(Verdict::failure()));
        breaker.transition_to(HalfOpen);
        late.join();

        let metrics = breaker.metrics();
        assert_eq!((metrics.state, metrics.window_calls), (HalfOpen, 0));
        assert_eq!(metrics.failed, 1);
    });
}

/// Fails if `Shared::update` does not compare the generation of a batch.
#[test]
fn a_late_success_in_a_lane_stays_out_of_the_next_window() {
    check(|| {
        let (breaker, _) = build(settings());
        breaker.call(succeed).unwrap();
        let early = breaker.try_acquire().unwrap();

        let operator = spawn_with(&breaker, CircuitBreaker::reset);
        early.finish(Verdict::success());
        operator.join();

        let metrics = breaker.metrics();
        assert_eq!((metrics.window_calls, metrics.succeeded), (0, 2));
    });
}

/// Fails if `DeferredCounts::open` takes over a lane that holds counts.
#[test]
fn the_last_count_of_a_thread_that_exits_keeps_its_generation() {
    check(|| {
        let (breaker, _) = build(settings());

        let leaver = spawn_with(&breaker, |breaker| {
            breaker.call(succeed).unwrap();
            let early = breaker.try_acquire().unwrap();
            breaker.reset();
            let heir = spawn_with(breaker, |breaker| breaker.call(succeed).unwrap());
            early.finish(Verdict::success());
            heir
        });
        leaver.join().join();

        let metrics = breaker.metrics();
        assert_eq!((metrics.window_calls, metrics.succeeded), (1, 3));
    });
}

/// The first of the two lane counts comes before the failure, and makes it one in three.
///
/// Fails if `DeferredCounts::collect` reads `counted` a second time, to note what it has collected.
#[test]
fn a_failure_collects_the_successes_before_it_and_loses_none_beside_it() {
    check(|| {
        let (breaker, _) = build(settings().failure_rate(50.0));
        breaker.call(succeed).unwrap();
        breaker.call(succeed).unwrap();

        let failing = spawn_with(&breaker, |breaker| breaker.call(fail).unwrap_err());
        breaker.call(succeed).unwrap();
        failing.join();

        let metrics = breaker.metrics();
        assert_eq!((metrics.state, metrics.succeeded), (Closed, 3));
        assert_eq!((metrics.window_calls, metrics.window_failed), (4, 1));
    });
}

/// Fails if `DeferredCounts::try_count` does not look at the time.
#[test]
fn a_success_in_a_lane_expires_with_its_own_second() {
    check(|| {
        let (breaker, clock) = build(settings().window(Window::Time(2 * SECOND)));
        breaker.call(succeed).unwrap();

        let ticking = spawn_with(&(breaker.clone(), clock.clone()), |(breaker, clock)| {
            clock.advance(SECOND);
            breaker.state()
        });
        let before = clock.elapsed().as_secs();
        breaker.call(succeed).unwrap();
        let after = clock.elapsed().as_secs();
        ticking.join();
        clock.advance(SECOND);

        let metrics = breaker.metrics();
        assert!((before..=after).contains(&metrics.window_calls));
        assert_eq!(metrics.succeeded, 2);
    });
}

/// Under the new threshold, even a success finds the window bad enough.
///
/// Fails if `Shared::apply` leaves the lanes open.
#[test]
fn a_success_after_new_settings_is_judged_by_them() {
    check(|| {
        let (breaker, _) = build(settings().failure_rate(90.0));
        breaker.call(succeed).unwrap();
        breaker.call(fail).unwrap_err();

        let operator = spawn_with(&breaker, |breaker| {
            breaker.reconfigure(settings().failure_rate(10.0)).unwrap();
        });
        breaker.call(succeed).unwrap();
        operator.join();
        let admitted = 2 + u64::from(breaker.call(succeed).is_ok());

        let metrics = breaker.metrics();
        assert_eq!((metrics.state, metrics.succeeded), (Open, admitted));
    });
}

/// Fails if `publish` stores the admission word relaxed, or `admission` loads it so.
#[test]
fn a_call_that_new_settings_time_is_held_to_their_limit() {
    check(|| {
        let (breaker, clock) = build(settings());
        breaker.call(succeed).unwrap();

        let operator = spawn_with(&breaker, |breaker| {
            let timed = settings().slow_call_duration(SECOND);
            breaker.reconfigure(timed).unwrap();
        });
        let events = breaker.events().buffer(8);
        let slow = || {
            clock.advance(2 * SECOND);
            succeed()
        };
        breaker.call(slow).unwrap();
        operator.join();

        let was_timed = events
            .drain()
            .iter()
            .any(|event| matches!(event.kind(), EventKind::Succeeded { duration: Some(_) }));
        assert_eq!(breaker.metrics().window_slow, u64::from(was_timed));
    });
}
