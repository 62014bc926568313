//! Calls that may be repeated after some failures only.

use std::cell::Cell;

use seawall::{
    CircuitBreaker, ErrorKind, Pipeline, Preset, Reason, Retry, Stage, StopReason, TestClock,
    Timeout, Verdict,
};

use crate::support::*;

#[test]
fn a_call_can_forbid_retries_of_its_timeouts_and_of_nothing_else() {
    let clock = TestClock::manual();
    let listing = Retry::builder()
        .retry_on(Reason::TimedOut)
        .retry_on(Trouble::Down.kind());
    for retry in [Retry::builder(), listing] {
        let pipeline = Pipeline::builder()
            .stage(retry.max_attempts(5))
            .stage(CircuitBreaker::builder())
            .timeout(secs(1))
            .build_with_clock("payments", &clock)
            .unwrap();
        let call = pipeline.prepare(async |attempt| match attempt.number() {
            1 => Err(Trouble::Down),
            _ => hang().await,
        });
        let error = clock
            .block_on(call.retry_timeouts(false).run())
            .unwrap_err();
        assert_eq!(
            (error.reason(), error.attempts()),
            (Some(Reason::TimedOut), 2)
        );
        assert_eq!(pipeline.circuit_breaker().unwrap().metrics().failed, 2);
    }
}

#[test]
fn an_operation_that_gives_up_at_its_deadline_has_timed_out_too() {
    let clock = TestClock::sleepless();
    let attempts = |verdict| {
        let stages = Pipeline::builder().stage(Retry::builder()).timeout(secs(1));
        let pipeline = stages.build_with_clock("payments", &clock).unwrap();
        let call = pipeline.prepare(|attempt| {
            clock.advance(attempt.remaining().unwrap());
            Err::<(), _>(Trouble::Down)
        });
        let call = call.classify(|_| verdict).retry_timeouts(false);
        call.call().unwrap_err().attempts()
    };
    assert_eq!((attempts(None), attempts(Some(Verdict::failure()))), (1, 3));
}

#[test]
fn only_a_call_that_never_started_cannot_have_taken_effect() {
    let clock = TestClock::manual();
    let quota = seawall::RateLimiter::builder().limit(1).period(secs(60));
    let stages = Pipeline::builder().stage(quota).timeout(secs(1));
    let pipeline = stages.build_with_clock("payments", &clock).unwrap();
    let endings = [(); 2].map(|()| {
        let error = clock.block_on(pipeline.run(hang)).unwrap_err();
        (error.is_rejection(), error.may_have_taken_effect())
    });
    assert_eq!(endings, [(true, true), (true, false)]);
}

/// How many attempts a value with this verdict gets, and how many of them the breaker holds against
/// the dependency, when both policies list `kind`.
fn attempts_and_failures(kind: ErrorKind, verdict: Verdict) -> (u32, u64) {
    let pipeline = Pipeline::builder()
        .stage(Retry::builder().retry_on(kind.clone()))
        .stage(CircuitBreaker::builder().record_on(kind))
        .build_with_clock("orders", &TestClock::sleepless())
        .unwrap();
    let mut attempts = 0;
    let call = pipeline.prepare(succeed).classify(|_| {
        attempts += 1;
        Some(verdict)
    });
    assert_eq!(call.call().unwrap(), 7);
    (
        attempts,
        pipeline.circuit_breaker().unwrap().metrics().failed,
    )
}

#[test]
fn a_list_overrules_a_verdict_only_if_that_is_a_default() {
    let firm = Verdict::ignore().with_kind("odd");
    let default = firm.unless_listed();
    let listing = |name, verdict| attempts_and_failures(ErrorKind::named(name), verdict);
    assert_eq!(listing("odd", firm), (1, 0));
    assert_eq!(listing("odd", default), (3, 3));
    assert_eq!(listing("other", default), (1, 0));
    assert_eq!(listing("odd", default.with_retry(false)), (1, 1));
}

#[test]
fn any_error_includes_a_failed_value_that_has_a_kind() {
    let judged =
        |verdict: Verdict| attempts_and_failures(ErrorKind::any(), verdict.with_kind("odd"));
    assert_eq!(judged(Verdict::failure()), (3, 3));
    assert_eq!(judged(Verdict::success().unless_listed()), (1, 0));
}

/// Retries conflicts, and nothing else.
fn only_conflicts(result: &Answer) -> Option<Verdict> {
    result
        .is_err()
        .then(|| Verdict::fatal().with_retry(*result == Err(Trouble::Numbered(40001))))
}

#[test]
fn a_call_with_a_classifier_is_not_repeated_for_an_outcome_that_it_was_not_shown() {
    for preset in [Preset::Standard, Preset::Hedged] {
        let (clock, rows) = (TestClock::manual(), Cell::new(0));
        let stages = preset.settings().replace(Stage::labelled(
            "attempt",
            Timeout::builder().duration(secs(3)),
        ));
        let database = stages.build_with_clock("database", &clock).unwrap();
        let insert = database.prepare(async |attempt| {
            if attempt.number() == 1 {
                return Err(Trouble::Numbered(40001));
            }
            rows.set(rows.get() + 1);
            answer_after(&clock, secs(if attempt.number() == 2 { 4 } else { 0 })).await
        });
        let error = clock
            .block_on(insert.classify(only_conflicts).run())
            .unwrap_err();
        assert_eq!((rows.get(), error.reason()), (1, Some(Reason::TimedOut)));
        assert_eq!(error.stop_reason(), Some(StopReason::NotRepeatable));
    }
}

#[test]
fn a_call_with_a_classifier_retries_timeouts_once_it_is_told_to() {
    let attempts = |retry, repeatable, retry_timeouts| {
        let clock = TestClock::manual();
        let stages = Pipeline::builder().stage(retry).timeout(secs(1));
        let pipeline = stages.build_with_clock("p", &clock).unwrap();
        let mut call = pipeline.prepare(|_| hang()).classify(only_conflicts);
        if repeatable {
            call = call.repeatable(true);
        }
        if retry_timeouts {
            call = call.retry_timeouts(true);
        }
        clock.block_on(call.run()).unwrap_err().attempts()
    };
    assert_eq!(attempts(Retry::builder(), false, false), 1);
    assert_eq!(attempts(Retry::builder(), true, false), 3);
    assert_eq!(attempts(Retry::builder(), false, true), 3);
    assert_eq!(
        attempts(Retry::builder().retry_on(Reason::TimedOut), false, false),
        3
    );
}

#[test]
fn an_error_knows_whether_any_of_its_attempts_may_have_taken_effect() {
    both_ways(|way| {
        let retry = Retry::builder().build_with_clock("p", &way.clock).unwrap();
        for (sent, expected) in [(0, false), (1, true), (2, true), (3, true)] {
            let classify = |result: &Answer| {
                Some(match *result == Err(Trouble::Numbered(sent)) {
                    true => Verdict::failure(),
                    false => Verdict::failure().without_effect(),
                })
            };
            let error = call!(way, retry, fail_with_number, classify(classify)).unwrap_err();
            assert_eq!(
                (error.attempts(), error.may_have_taken_effect()),
                (3, expected)
            );
        }
    });
}

#[test]
fn a_rejection_that_is_taken_out_of_its_error_still_knows_of_earlier_attempts() {
    let quota = seawall::RateLimiter::builder().limit(1).period(secs(60));
    let stages = Pipeline::builder().stage(Retry::builder()).stage(quota);
    let pipeline = stages
        .build_with_clock("p", &TestClock::sleepless())
        .unwrap();
    let answers = [(); 2].map(|()| {
        let call = pipeline
            .prepare(succeed)
            .classify(|_| Some(Verdict::failure()));
        let rejection = call.call().unwrap_err().into_inner().unwrap_err();
        (rejection.reason(), rejection.may_have_taken_effect())
    });
    assert_eq!(
        answers,
        [(Reason::RateLimited, true), (Reason::RateLimited, false)]
    );
}

#[test]
fn a_fallback_that_failed_may_have_taken_effect() {
    let breaker = CircuitBreaker::builder().initial_state(seawall::BreakerState::ForcedOpen);
    let breaker = breaker.build("p").unwrap();
    let error = breaker
        .prepare(succeed)
        .call_or_else(|_| Err(Trouble::Down))
        .unwrap_err();
    assert_eq!((error.attempts(), error.may_have_taken_effect()), (0, true));
}
