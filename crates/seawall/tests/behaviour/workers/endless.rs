use std::cell::Cell;

use seawall::{
    Attempt, Backoff, Bulkhead, CircuitBreaker, Jitter, Pipeline, PipelineSettings, Reason, Retry,
    RetrySettings, StopReason, TestClock,
};

use crate::support::*;

fn doubling() -> RetrySettings {
    Retry::builder()
        .wait(secs(1))
        .backoff(Backoff::exponential(2.0).max(secs(30)))
}

#[test]
fn backoff_resets_after_a_healthy_run() {
    both_ways(|way| {
        let retry = doubling()
            .unlimited_attempts()
            .build_with_clock("feed", &way.clock)
            .unwrap();
        let (log, payments) = (Log::of(retry.events()), Pipeline::standard("payments"));
        let session = |attempt: Attempt| {
            payments.prepare(succeed).repeatable(false).call().unwrap();
            way.spend(if attempt.number() == 11 {
                secs(3600)
            } else {
                secs(1)
            });
            succeed_at(13)(attempt)
        };
        assert_eq!(call!(way, retry, session, repeatable(true)).unwrap(), 13);
        assert_eq!(log.waits()[8..], [secs(30), secs(30), secs(1), secs(2)]);
    });
}

#[test]
fn a_healthy_run_restores_limited_attempts_only_if_asked_and_a_timeout_is_none() {
    both_ways(|way| {
        let attempts = |settings: RetrySettings, timeout| {
            let stages = Pipeline::builder()
                .stage(settings.max_attempts(3))
                .timeout(timeout);
            let pipeline = stages.build_with_clock("feed", &way.clock).unwrap();
            let session = |attempt: Attempt| {
                way.spend(secs(if attempt.number() == 3 { 600 } else { 1 }));
                fail(attempt)
            };
            call!(way, pipeline, session).unwrap_err().attempts()
        };
        assert_eq!(attempts(doubling(), secs(900)), 3);
        assert_eq!(attempts(doubling().reset_after(secs(60)), secs(900)), 5);
        assert_eq!(attempts(doubling().reset_after(secs(60)), secs(120)), 3);
    });
}

#[test]
fn an_endless_retry_outlasts_an_open_breaker() {
    let backoffs = || {
        [
            Retry::builder(),
            Retry::builder().wait(ms(0)),
            Retry::builder().wait(ms(10)),
            doubling(),
        ]
    };
    both_ways(|way| {
        for (retry, is_nested) in backoffs()
            .into_iter()
            .flat_map(|it| [(it.clone(), false), (it, true)])
        {
            let breaker = CircuitBreaker::builder()
                .open_wait(secs(90))
                .build_with_clock("feed", &way.clock)
                .unwrap();
            let mut stages = Pipeline::builder().stage(retry.unlimited_attempts());
            if !is_nested {
                stages = stages.stage(&breaker);
            }
            let pipeline = stages.build_with_clock("feed", &way.clock).unwrap();
            let back_at = way.clock.elapsed() + secs(600);
            let connect = || {
                if way.clock.elapsed() < back_at {
                    Err(Trouble::Down)
                } else {
                    Ok(7)
                }
            };
            let session = |_| {
                way.spend(ms(50));
                anyhow::Ok(if is_nested {
                    breaker.call(connect)?
                } else {
                    connect()?
                })
            };
            assert_eq!(call!(way, pipeline, session).unwrap(), 7);
            assert!(
                way.clock.elapsed() <= back_at + secs(121),
                "{:?}",
                way.clock.elapsed() - back_at
            );
        }
    });
}

#[test]
fn an_endless_retry_resumes_as_the_breaker_admits_it_unless_it_ignores_that() {
    both_ways(|way| {
        let open = |retry: RetrySettings| {
            let stages = Pipeline::builder()
                .stage(retry.unlimited_attempts())
                .stage(CircuitBreaker::builder().open_wait(secs(200)));
            let pipeline = stages.build_with_clock("feed", &way.clock).unwrap();
            pipeline
                .circuit_breaker()
                .unwrap()
                .transition_to(seawall::BreakerState::Open);
            pipeline
        };
        let (waiting, ignoring) = (
            open(doubling()),
            open(doubling().ignore(Reason::BreakerOpen)),
        );
        assert_eq!(
            reason(call!(way, ignoring, unreachable)),
            Some(Reason::BreakerOpen)
        );
        assert_eq!(
            reason(call!(way, waiting, unreachable, within(secs(5)))),
            Some(Reason::BreakerOpen)
        );
        assert_eq!(call!(way, waiting, succeed).unwrap(), 7);
        assert_eq!(way.clock.elapsed(), secs(200) + TICK);
    });
}

#[test]
fn a_full_bulkhead_sheds_a_new_call_and_only_delays_one_that_is_retrying() {
    let clock = TestClock::manual();
    let stages = Pipeline::builder()
        .stage(doubling().unlimited_attempts())
        .stage(Bulkhead::builder().max_concurrent_calls(1));
    let pipeline = stages.build_with_clock("feed", &clock).unwrap();
    let mut retrying = Task::waiting(
        pipeline
            .prepare(async |attempt| succeed_at(2)(attempt))
            .run(),
    );
    let slot = pipeline.bulkhead().unwrap().try_acquire().unwrap();
    assert_eq!(
        reason(pipeline.prepare(unreachable).call()),
        Some(Reason::BulkheadFull)
    );

    clock.advance(secs(1));
    assert!(retrying.step().is_none());
    drop(slot);
    clock.advance(secs(2));
    assert_eq!(retrying.finish().unwrap(), 2);
}

#[test]
fn an_endless_retry_still_makes_a_write_only_once() {
    let clock = TestClock::sleepless();
    let retry = doubling()
        .unlimited_attempts()
        .build_with_clock("feed", &clock)
        .unwrap();
    let (payments, charges) = (
        PipelineSettings::standard()
            .build_with_clock("payments", &clock)
            .unwrap(),
        Cell::new(0),
    );
    let stock = CircuitBreaker::builder()
        .initial_state(seawall::BreakerState::Open)
        .build_with_clock("stock", &clock)
        .unwrap();
    let error = retry.call(|| {
        payments
            .prepare(|_| Answer::Ok(charges.replace(charges.get() + 1)))
            .repeatable(false)
            .call()?;
        stock.prepare(succeed).call()
    });
    assert_eq!(
        (charges.get(), error.unwrap_err().stop_reason()),
        (1, Some(StopReason::NotRepeatable))
    );
}

#[test]
fn a_backoff_alone_gives_the_waits_of_a_retry() {
    for backoff in [
        Backoff::decorrelated().max(secs(20)),
        Backoff::exponential(2.0).jitter(Jitter::Full),
    ] {
        let clock = TestClock::sleepless();
        let retry = Retry::builder()
            .max_attempts(9)
            .wait(secs(1))
            .backoff(backoff.clone());
        let retry = retry.build_with_clock("feed", &clock).unwrap();
        let log = Log::of(retry.events());
        retry.prepare(fail).call().unwrap_err();

        let alone = backoff
            .waits(secs(1))
            .unwrap()
            .with_clock(&TestClock::manual());
        let pairs = Vec::from_iter(log.waits().into_iter().zip(alone));
        assert!(
            pairs.len() == 8
                && pairs
                    .iter()
                    .all(|(one, other)| one.abs_diff(*other) < ms(1)),
            "{pairs:?}"
        );
    }
    for bad in [
        Backoff::cycle([]),
        Backoff::exponential(f64::NAN),
        Backoff::custom(|_, _| secs(1)),
    ] {
        assert!(bad.waits(secs(1)).is_err());
    }
}
