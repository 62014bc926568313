use seawall::{
    AdaptiveThrottle, AdaptiveThrottleSettings, Bulkhead, Clock, Pipeline, Priority, Reason,
    TestClock, Verdict,
};

use crate::support::*;

fn build(settings: AdaptiveThrottleSettings, clock: &Clock) -> AdaptiveThrottle {
    settings.build_with_clock("quotes", clock).unwrap()
}

/// Makes calls until `count` have got through, of which `percent` end with `verdict`.
fn record(throttle: &AdaptiveThrottle, count: u32, percent: u32, verdict: Verdict) {
    let permits = std::iter::repeat_with(|| throttle.try_acquire().ok()).flatten();
    for (number, permit) in (0..count).zip(permits) {
        permit.finish(match number % 10 >= 10 - percent / 10 {
            true => verdict,
            false => Verdict::success(),
        });
    }
}

fn is_refused(result: Guarded) -> bool {
    reason(result) == Some(Reason::Throttled)
}

#[test]
fn the_rejection_rate_grows_with_the_failure_rate() {
    for (failing, expected) in [(0, 0), (10, 0), (40, 33), (70, 67), (100, 90)] {
        let throttle = build(AdaptiveThrottle::builder(), &TestClock::manual());
        record(&throttle, 1000, failing, Verdict::failure());
        let metrics = throttle.metrics();
        assert_eq!(metrics.failure_rate, Some(failing.into()));
        assert_eq!(metrics.rejection_rate.round() as u32, expected);

        let share = metrics.rejected * 100 / (metrics.rejected + metrics.admitted);
        assert!(share.abs_diff(expected.into()) <= 3, "{metrics:?}");
    }
}

#[test]
fn a_refused_call_is_not_started_and_names_the_throttle() {
    both_ways(|way| {
        let settings = AdaptiveThrottle::builder().max_rejection_rate(100.0);
        let throttle = build(settings, &way.clock);
        record(&throttle, 10, 100, Verdict::failure());
        let error = call!(way, throttle, unreachable).unwrap_err();
        assert_eq!(
            (error.reason(), error.attempts()),
            (Some(Reason::Throttled), 0)
        );
        assert!(error.to_string().contains("`quotes`"), "{error}");
    });
}

#[test]
fn nothing_is_refused_below_the_minimum_of_calls() {
    let throttle = build(AdaptiveThrottle::builder(), &TestClock::manual());
    record(&throttle, 9, 100, Verdict::failure());
    let metrics = throttle.metrics();
    assert_eq!((metrics.failure_rate, metrics.rejected), (None, 0));
}

#[test]
fn being_told_to_try_again_counts_as_a_failure() {
    let throttle = build(AdaptiveThrottle::builder(), &TestClock::manual());
    record(&throttle, 100, 50, Verdict::try_again());
    assert_eq!(throttle.metrics().failure_rate, Some(50.0));
}

#[test]
fn the_lowest_priority_is_refused_first() {
    let throttle = build(AdaptiveThrottle::builder(), &TestClock::manual());
    let (mut requests, mut refused) = (0, [0; 2]);
    let mut two_fifths_fail = |_| {
        requests += 1;
        if requests % 5 < 3 {
            Ok(7)
        } else {
            Err(Trouble::Down)
        }
    };
    for _ in 0..1000 {
        for (count, priority) in refused.iter_mut().zip([Priority::Low, Priority::High]) {
            let call = throttle.prepare(&mut two_fifths_fail).priority(priority);
            *count += u32::from(is_refused(call.call()));
        }
    }
    // A third of all calls, and so two thirds of the low ones.
    assert!(
        (620..720).contains(&refused[0]) && refused[1] <= 2,
        "{refused:?}"
    );
}

#[test]
fn it_recovers_within_its_window_while_calls_go_on() {
    let clock = TestClock::manual();
    let throttle = build(AdaptiveThrottle::builder(), &clock);
    let refused_in = |seconds: u32, operation: fn(_) -> Answer| {
        let calls = (0..seconds * 50).map(|_| {
            clock.advance(ms(20));
            throttle.prepare(operation).call()
        });
        calls.map(is_refused).filter(|it| *it).count()
    };
    assert!(refused_in(60, fail) > 2600);
    assert!(refused_in(30, succeed) > 0);
    assert_eq!(refused_in(10, succeed), 0);
}

#[test]
fn failures_are_forgotten_after_an_idle_gap() {
    let clock = TestClock::manual();
    let settings = AdaptiveThrottle::builder().max_rejection_rate(100.0);
    let throttle = build(settings, &clock);
    record(&throttle, 10, 100, Verdict::failure());

    clock.advance(secs(30) - TICK);
    assert!(throttle.try_acquire().is_err());
    clock.advance(TICK);
    assert!(throttle.try_acquire().is_ok());
}

#[test]
fn cancelled_calls_and_refusals_further_in_count_neither_way() {
    let clock = TestClock::manual();
    let throttle = build(AdaptiveThrottle::builder().minimum_calls(1), &clock);
    let pipeline = Pipeline::builder().stage(&throttle);
    let pipeline = pipeline.stage(Bulkhead::builder().max_concurrent_calls(1));
    let pipeline = pipeline.build("quotes").unwrap();

    let hanging = Task::waiting(pipeline.run(hang));
    assert_eq!(
        reason(pipeline.prepare(unreachable).call()),
        Some(Reason::BulkheadFull)
    );
    drop(hanging);
    assert_panics(|| pipeline.prepare(unreachable).call());
    assert_eq!(throttle.metrics().failure_rate, None);
}

#[test]
fn its_own_timeouts_count_as_failures() {
    let clock = TestClock::manual();
    let throttle = build(AdaptiveThrottle::builder().minimum_calls(1), &clock);
    let pipeline = Pipeline::builder().stage(&throttle).timeout(secs(1));
    let result = clock.block_on(pipeline.build("quotes").unwrap().run(hang));
    assert_eq!(reason(result), Some(Reason::TimedOut));
    assert_eq!(throttle.metrics().failure_rate, Some(100.0));
}

#[test]
fn new_settings_keep_its_history() {
    let throttle = build(AdaptiveThrottle::builder(), &TestClock::manual());
    record(&throttle, 100, 60, Verdict::failure());
    let settings = throttle.settings().failure_rate(50.0).window(secs(60));
    throttle.reconfigure(settings).unwrap();
    assert_eq!(throttle.metrics().rejection_rate, 20.0);
}

#[test]
fn the_clocks_seed_decides_which_calls_are_refused() {
    let refusals = |seed| {
        let throttle = build(
            AdaptiveThrottle::builder(),
            &TestClock::manual().seeded(seed),
        );
        record(&throttle, 100, 60, Verdict::failure());
        [(); 100].map(|()| throttle.try_acquire().is_err())
    };
    assert_eq!(refusals(1), refusals(1));
    assert_ne!(refusals(1), refusals(2));
}
