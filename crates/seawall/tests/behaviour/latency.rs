//! The opt-in measurements of how long calls take.

use std::thread;
use std::time::Duration;

use seawall::{
    BreakerState, CircuitBreaker, Hedge, LatencyHistogram, Pipeline, PipelineSettings, RateLimiter,
    Retry, TestClock, Verdict, Window,
};

use crate::support::{TICK, Trouble, answer_after, assert_panics, both_ways, call, ms, secs};

fn measured(stages: PipelineSettings, clock: &TestClock) -> Pipeline {
    let pipeline = stages.build_with_clock("orders", clock).unwrap();
    pipeline.measure_latency();
    pipeline
}

fn calls_and_total(pipeline: &Pipeline) -> (u64, Duration) {
    let latency = pipeline.latency().unwrap();
    (latency.calls(), latency.total())
}

/// The bounds and counts of the buckets that hold calls.
fn filled(latency: &LatencyHistogram) -> Vec<(Option<Duration>, u64)> {
    let bounds = LatencyHistogram::bounds().map(Some).chain([None]);
    let buckets = bounds.zip(latency.counts().iter().copied());
    buckets.filter(|(_, count)| *count > 0).collect()
}

#[test]
fn nothing_is_measured_until_it_is_asked_for() {
    let clock = TestClock::manual();
    let stages = Pipeline::builder().stage(CircuitBreaker::builder());
    let pipeline = stages.build_with_clock("orders", &clock).unwrap();
    let breaker = pipeline.circuit_breaker().unwrap();
    assert_eq!((pipeline.latency(), breaker.latency()), (None, None));

    let in_flight = pipeline.try_acquire().unwrap();
    pipeline.measure_latency();
    clock.advance(secs(1));
    in_flight.finish(Verdict::success());
    assert_eq!(calls_and_total(&pipeline), (0, Duration::ZERO));
    assert_eq!(breaker.latency().unwrap().succeeded.total, Duration::ZERO);
}

#[test]
fn a_bucket_holds_calls_up_to_and_including_its_bound() {
    both_ways(|way| {
        let pipeline = measured(Pipeline::builder(), &way.clock);
        for latency in [Duration::ZERO, ms(10), ms(10) + TICK, ms(15), secs(61)] {
            call!(way, pipeline, way.taking(latency, Ok(1))).unwrap();
        }
        let latency = pipeline.latency().unwrap();
        let shortest = Some(Duration::from_micros(100));
        let expected = [
            (shortest, 1),
            (Some(ms(10)), 1),
            (Some(ms(15)), 2),
            (None, 1),
        ];
        assert_eq!(filled(&latency), expected);
        assert_eq!(latency.total(), ms(61_035) + TICK);
    });
}

#[test]
fn every_bound_parts_the_calls_on_either_side_of_it() {
    both_ways(|way| {
        let pipeline = measured(Pipeline::builder(), &way.clock);
        let around = LatencyHistogram::bounds().flat_map(|bound| [bound, bound + TICK]);
        for latency in around.chain([TICK, secs(1_000_000)]) {
            call!(way, pipeline, way.taking(latency, Ok(1))).unwrap();
        }
        assert_eq!(pipeline.latency().unwrap().counts(), [2; 31]);
    });
}

#[test]
fn a_call_is_timed_once_with_its_retries_and_a_breaker_times_each_attempt() {
    both_ways(|way| {
        let retry = Retry::builder().max_attempts(2).wait(ms(100));
        let stages = Pipeline::builder().stage(retry);
        let pipeline = measured(stages.stage(CircuitBreaker::builder()), &way.clock);
        call!(way, pipeline, way.taking(ms(20), Err(Trouble::Down))).unwrap_err();
        call!(way, pipeline, way.taking(ms(5), Ok(1)), within(secs(1))).unwrap();

        assert_eq!(calls_and_total(&pipeline), (2, ms(145)));
        let attempts = pipeline.circuit_breaker().unwrap().latency().unwrap();
        assert_eq!(attempts.failed.total, ms(40));
        assert_eq!(attempts.failed.recent_max, ms(20));
        assert_eq!(attempts.succeeded.total, ms(5));
    });
}

#[test]
fn a_hedged_call_is_timed_from_its_first_attempt_to_its_end() {
    let clock = TestClock::manual();
    let hedge = Hedge::builder().delay(ms(10)).max_attempts(2);
    let pipeline = measured(Pipeline::builder().stage(hedge), &clock);
    let latency = |number| if number == 1 { secs(9) } else { ms(5) };
    let won = pipeline.prepare(|attempt| answer_after(&clock, latency(attempt.number())));
    clock.block_on(won.run()).unwrap();
    assert_eq!(calls_and_total(&pipeline), (1, ms(15)));

    let lost = pipeline.run(async || {
        clock.sleep(ms(30)).await;
        Err::<(), _>(Trouble::Down)
    });
    clock.block_on(lost).unwrap_err();
    assert_eq!(calls_and_total(&pipeline), (2, ms(55)));
}

#[test]
fn a_permit_is_timed_until_it_is_finished() {
    let clock = TestClock::manual();
    let pipeline = measured(Pipeline::builder(), &clock);
    let permit = pipeline.try_acquire().unwrap();
    clock.advance(ms(70));
    permit.finish(Verdict::failure());
    assert_eq!(calls_and_total(&pipeline), (1, ms(70)));
}

#[test]
fn rejected_and_cancelled_calls_are_left_out() {
    let clock = TestClock::manual();
    let pipeline = measured(PipelineSettings::standard(), &clock);
    let breaker = pipeline.circuit_breaker().unwrap();
    assert_panics(|| {
        pipeline.call(|| -> Result<(), Trouble> {
            clock.advance(secs(1));
            panic!("a bug")
        })
    });
    breaker.transition_to(BreakerState::ForcedOpen);
    pipeline.call(|| Ok::<_, Trouble>(())).unwrap_err();

    assert_eq!(calls_and_total(&pipeline), (0, Duration::ZERO));
    assert_eq!(breaker.latency(), Some(Default::default()));
}

#[test]
fn a_breaker_that_joins_later_is_measured_too() {
    let pipeline = measured(Pipeline::builder(), &TestClock::manual());
    pipeline.reconfigure(PipelineSettings::standard()).unwrap();
    assert!(pipeline.circuit_breaker().unwrap().latency().is_some());
}

#[test]
fn measuring_makes_no_call_slow_and_keeps_ignored_calls_apart() {
    both_ways(|way| {
        let settings = CircuitBreaker::builder().ignore(Trouble::Invalid.kind());
        let breaker = settings.build_with_clock("orders", &way.clock).unwrap();
        breaker.measure_latency();
        call!(way, breaker, way.taking(secs(7), Err(Trouble::Invalid))).unwrap_err();
        call!(way, breaker, way.taking(secs(3600), Ok(1))).unwrap();

        let (metrics, latency) = (breaker.metrics(), breaker.latency().unwrap());
        assert_eq!((metrics.window_calls, metrics.window_slow), (1, 0));
        assert_eq!(latency.succeeded.total, secs(3600));
        assert_eq!(latency.ignored.total, secs(7));
    });
}

#[test]
fn the_longest_call_is_forgotten_after_a_minute_or_two() {
    both_ways(|way| {
        let breaker = CircuitBreaker::builder();
        let breaker = breaker.build_with_clock("orders", &way.clock).unwrap();
        breaker.measure_latency();
        let longest = || breaker.latency().unwrap().succeeded.recent_max;
        call!(way, breaker, way.taking(secs(2), Ok(1))).unwrap();
        way.clock.advance(secs(68));
        call!(way, breaker, way.taking(ms(3), Ok(1))).unwrap();
        assert_eq!(longest(), secs(2));

        way.clock.advance(secs(68));
        call!(way, breaker, way.taking(ms(1), Ok(1))).unwrap();
        assert_eq!(longest(), ms(3));
        way.clock.advance(secs(138));
        assert_eq!(longest(), Duration::ZERO);
    });
}

#[test]
fn no_call_is_lost_among_many_threads() {
    let pipeline = measured(PipelineSettings::standard(), &TestClock::manual());
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| (0..2000).for_each(|_| pipeline.call(|| Ok::<_, Trouble>(())).unwrap()));
        }
    });
    assert_eq!(calls_and_total(&pipeline), (24_000, Duration::ZERO));
}

#[test]
fn a_busy_thread_keeps_exact_totals_and_allocates_nothing() {
    let clock = TestClock::manual();
    let pipeline = measured(Pipeline::builder().stage(CircuitBreaker::builder()), &clock);
    let call = |latency| {
        let operation = || {
            clock.advance(latency);
            Ok::<_, Trouble>(())
        };
        pipeline.call(operation).unwrap();
    };
    (1..=500).for_each(|micros| call(Duration::from_micros(micros)));
    let total = Duration::from_micros(500 * 501 / 2);
    assert_eq!(calls_and_total(&pipeline), (500, total));
    let times = pipeline.circuit_breaker().unwrap().latency().unwrap();
    assert_eq!(times.succeeded.total, total);
    assert_eq!(times.succeeded.recent_max, Duration::from_micros(500));

    let calls = || (0..100).for_each(|_| pipeline.call(|| Ok::<_, Trouble>(())).unwrap());
    assert_eq!(allocation_counter::measure(calls).count_total, 0);
}

#[test]
fn histograms_merge_bucket_by_bucket() {
    both_ways(|way| {
        let mut merged = LatencyHistogram::default();
        for latencies in [[ms(1), ms(50)], [ms(50), ms(50)]] {
            let pipeline = measured(Pipeline::builder(), &way.clock);
            for latency in latencies {
                call!(way, pipeline, way.taking(latency, Ok(1))).unwrap();
            }
            merged.merge(&pipeline.latency().unwrap());
        }
        assert_eq!(filled(&merged), [(Some(ms(1)), 1), (Some(ms(50)), 3)]);
        assert_eq!(merged.total(), ms(151));
    });
}

#[test]
fn a_window_tells_slow_failures_from_slow_successes() {
    for window in [Window::Calls(3), Window::Time(secs(3600))] {
        both_ways(|way| {
            let settings = CircuitBreaker::builder().slow_call_duration(secs(1));
            let settings = settings
                .minimum_calls(3)
                .failure_rate(100.0)
                .slow_call_rate(100.0);
            let breaker = settings.clone().window(window);
            let breaker = breaker.build_with_clock("orders", &way.clock).unwrap();
            let counts = || {
                let metrics = breaker.metrics();
                [
                    metrics.window_failed,
                    metrics.window_slow,
                    metrics.window_slow_failed,
                ]
            };
            call!(way, breaker, way.taking(secs(2), Err(Trouble::Down))).unwrap_err();
            call!(way, breaker, way.taking(secs(2), Ok(1))).unwrap();
            call!(way, breaker, way.taking(ms(1), Err(Trouble::Down))).unwrap_err();
            assert_eq!(counts(), [2, 2, 1]);

            breaker
                .reconfigure(settings.window(Window::Calls(3)))
                .unwrap();
            assert_eq!(counts(), [2, 2, 1]);
            call!(way, breaker, way.taking(ms(1), Ok(1))).unwrap();
            assert_eq!(counts(), [1, 1, 0]);
        });
    }
}

#[test]
fn a_rate_limiter_says_how_long_the_next_call_would_wait() {
    let periodic = RateLimiter::builder().limit(2).max_wait(secs(9));
    let cases = [
        (periodic.clone(), [0, 0, 1000, 1000, 2000]),
        (periodic.smooth_burst(2), [0, 0, 500, 1000, 1500]),
    ];
    for (settings, waits) in cases {
        let limiter = settings
            .build_with_clock("sms", &TestClock::manual())
            .unwrap();
        for wait in waits.map(ms) {
            assert_eq!(limiter.metrics().next_permit_in, Some(wait));
            assert_eq!(limiter.reserve(1).unwrap().due_in(), wait);
        }
    }
}
