//! Calls that may be repeated after some failures only.

use seawall::{CircuitBreaker, ErrorKind, Pipeline, Reason, Retry, TestClock, Verdict};

use crate::support::{Trouble, hang, secs, succeed};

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
