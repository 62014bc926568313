use seawall::{CircuitBreaker, Clock, Error, Pipeline, Reason, Retry, TestClock};

use crate::support::*;

fn guarded(clock: &Clock) -> Pipeline {
    let breaker = CircuitBreaker::builder().failure_threshold(2, 2);
    Pipeline::builder()
        .stage(breaker)
        .build_with_clock("prices", clock)
        .unwrap()
}

/// Ends a call of `$operation` with `call_or` or `run_or`.
macro_rules! or {
    ($way:expr, $guard:expr, $operation:expr, $value:expr $(, $is_chosen:expr)?) => {
        if $way.is_async {
            let call = $guard.prepare($way.as_async($operation))$(.fallback_if($is_chosen))?;
            $way.clock.block_on(call.run_or($value))
        } else {
            $guard.prepare($operation)$(.fallback_if($is_chosen))?.call_or($value)
        }
    };
}

fn or_else(
    way: &Way,
    pipeline: &Pipeline,
    result: Answer,
    fallback: fn(&Error<Trouble>) -> Answer,
) -> Guarded {
    if way.is_async {
        let call = pipeline.prepare(way.as_async(|_| result));
        way.clock
            .block_on(call.run_or_else(async |error| fallback(error)))
    } else {
        pipeline.prepare(|_| result).call_or_else(fallback)
    }
}

#[test]
fn retry_falls_back_to_a_default() {
    both_ways(|way| {
        let retry = Retry::builder()
            .max_attempts(4)
            .build_with_clock("feed", &way.clock)
            .unwrap();
        let mut attempts = 0;
        let counted = |attempt| {
            attempts += 1;
            fail(attempt)
        };
        assert_eq!(or!(way, retry, counted, 99), 99);
        assert_eq!(attempts, 4);

        let error = call!(way, retry, fail).unwrap_err();
        assert_eq!((error.attempts(), error.inner()), (4, Some(&Trouble::Down)));
        assert_eq!(
            format!("{error:#}"),
            "retry `feed` gave up after 4 attempts: service is down"
        );
    });
}

#[test]
fn fallback_can_be_limited_to_rejections() {
    both_ways(|way| {
        let pipeline = guarded(&way.clock);
        let is_open = |error: &Error<Trouble>| error.reason() == Some(Reason::BreakerOpen);
        for _ in 0..2 {
            let error = or!(way, pipeline, fail, 99, is_open).unwrap_err();
            assert_eq!(error.inner(), Some(&Trouble::Down));
        }
        assert_eq!(or!(way, pipeline, unreachable, 99, is_open).unwrap(), 99);
        assert_eq!(pipeline.metrics().fallbacks, 1);
    });
}

#[test]
fn a_success_needs_no_fallback() {
    both_ways(|way| {
        let pipeline = guarded(&way.clock);
        assert_eq!(or!(way, pipeline, succeed, 99), 7);
        assert_eq!(
            or_else(way, &pipeline, Ok(7), |_| panic!("fallback")).unwrap(),
            7
        );
        assert_eq!(pipeline.metrics().fallbacks, 0);
    });
}

#[test]
fn a_fallback_sees_the_error_and_metrics_still_show_it() {
    both_ways(|way| {
        let pipeline = guarded(&way.clock);
        let log = Log::of(pipeline.events());
        let result = or_else(way, &pipeline, Err(Trouble::Down), |error| {
            Ok(error.attempts() + 40)
        });
        assert_eq!(result.unwrap(), 41);

        let metrics = pipeline.metrics();
        assert_eq!(
            (metrics.succeeded, metrics.failed, metrics.fallbacks),
            (0, 1, 1)
        );
        assert_eq!(pipeline.circuit_breaker().unwrap().metrics().failed, 1);
        assert_eq!(
            log.lines(),
            [
                "circuit breaker `prices` saw a failure: service is down",
                "pipeline `prices` fell back: a call through pipeline `prices` failed: service is down",
            ]
        );
    });
}

#[test]
fn both_errors_are_kept_when_the_fallback_fails_too() {
    both_ways(|way| {
        let pipeline = guarded(&way.clock);
        let log = Log::of(pipeline.events());
        let error = or_else(way, &pipeline, Err(Trouble::Down), |_| {
            Err(Trouble::Invalid)
        })
        .unwrap_err();
        assert_eq!(error.inner(), Some(&Trouble::Down));
        assert_eq!(error.fallback_error(), Some(&Trouble::Invalid));
        assert_eq!(
            format!("{error:#}"),
            "a call through pipeline `prices` failed (and its fallback failed: bad request): service is down"
        );
        assert_eq!(log.phrases()[1], format!("fell back in vain: {error:#}"));
    });
}

#[test]
fn a_function_can_be_limited_to_chosen_errors() {
    let clock = TestClock::manual();
    let pipeline = Pipeline::builder()
        .build_with_clock("prices", &clock)
        .unwrap();
    let is_down = |error: &Error<Trouble>| error.inner() == Some(&Trouble::Down);
    for (trouble, expected) in [(Trouble::Down, Some(99)), (Trouble::Invalid, None)] {
        let blocking = pipeline.prepare(|_| Err(trouble)).fallback_if(is_down);
        assert_eq!(blocking.call_or_else(|_| Ok(99)).ok(), expected);
        let asynchronous = pipeline
            .prepare(async |_| Err(trouble))
            .fallback_if(is_down);
        assert_eq!(
            clock
                .block_on(asynchronous.run_or_else(async |_| Ok(99)))
                .ok(),
            expected
        );
    }
}

#[test]
fn a_fallback_runs_outside_every_stage() {
    let clock = TestClock::manual();
    let one_slot = seawall::Bulkhead::builder().max_concurrent_calls(1);
    let stages = Pipeline::builder().timeout(secs(1)).stage(one_slot);
    let pipeline = stages.build_with_clock("prices", &clock).unwrap();
    let call = pipeline.prepare(|_| hang()).run_or_else(async |error| {
        assert_eq!(error.reason(), Some(Reason::TimedOut));
        assert_eq!(pipeline.bulkhead().unwrap().metrics().running, 0);
        answer_after(&clock, secs(5)).await
    });
    assert_eq!(
        (clock.block_on(call).unwrap(), clock.elapsed()),
        (7, secs(6))
    );
}
