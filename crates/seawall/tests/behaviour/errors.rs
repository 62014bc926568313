//! What errors say, and how their causes are kept and matched.

use std::error::Error as _;
use std::{fmt, io};

use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, Error, ErrorKind, Pipeline, PolicyKind, RateLimiter,
    Reason, Rejection, Retry, RetryBudget, RetrySettings, Stage, TestClock, Timeout, Verdict,
};

use crate::support::*;

fn only(stage: impl Into<Stage>) -> Pipeline {
    Pipeline::builder()
        .stage(stage)
        .build_with_clock("orders", &TestClock::sleepless())
        .unwrap()
}

fn closed_off() -> Pipeline {
    only(CircuitBreaker::builder().initial_state(BreakerState::ForcedOpen))
}

fn chain(error: &anyhow::Error) -> Vec<String> {
    error.chain().map(ToString::to_string).collect()
}

#[test]
fn a_rejection_says_what_happened_and_names_the_policy() {
    let limiter = RateLimiter::builder().limit(1).period(ms(250));
    let cases: [(Stage, Reason, &str); 5] = [
        (
            CircuitBreaker::builder()
                .initial_state(BreakerState::Open)
                .into(),
            Reason::BreakerOpen,
            "circuit breaker `orders` is open; try again in 5.0s: calls are paused while the dependency recovers",
        ),
        (
            limiter.clone().borrowing(true).into(),
            Reason::RateLimited,
            "rate limiter `orders` is out of permits; try again in 250.0ms: no permit was due in time",
        ),
        (
            limiter.smooth_burst(1).into(),
            Reason::CostTooHigh,
            "rate limiter `orders` can never admit this call: the call costs more than the limit allows at once",
        ),
        (
            Bulkhead::builder().max_concurrent_calls(0).into(),
            Reason::BulkheadFull,
            "bulkhead `orders` is full: no slot became free in time",
        ),
        (
            Stage::labelled("total", Timeout::builder()),
            Reason::TimedOut,
            "timeout `orders/total` expired: no answer came in time",
        ),
    ];
    for (stage, reason, message) in cases {
        let (clock, kind) = (TestClock::manual(), stage.kind());
        let pipeline = Pipeline::builder()
            .stage(stage)
            .build_with_clock("orders", &clock)
            .unwrap();
        let error = clock
            .block_on(pipeline.prepare(|_| hang()).cost(2).run())
            .unwrap_err();
        assert_eq!(format!("{error:#}"), message);
        assert_eq!(format!("{error}: {}", error.source().unwrap()), message);
        assert!(error.is_rejection() && error.inner().is_none());
        let rejection = error.into_inner().unwrap_err();
        assert_eq!(
            (rejection.reason(), rejection.policy_kind()),
            (reason, kind)
        );
    }
}

#[test]
fn a_retry_says_why_it_gave_up() {
    let message = |settings: RetrySettings| {
        let pipeline = only(settings.wait(secs(1)));
        let verdict = Verdict::failure().with_retry_after(secs(2));
        let call = pipeline
            .prepare(fail)
            .classify(|_| Some(verdict))
            .within(secs(6));
        call.call().unwrap_err().to_string()
    };
    let retry = Retry::builder;
    for (settings, ending) in [
        (retry().max_attempts(1), "1 attempt"),
        (
            retry().max_duration(secs(3)),
            "2 attempts, as its time for retrying was up",
        ),
        (
            retry().unlimited_attempts(),
            "3 attempts, as the deadline left no time for another",
        ),
        (
            retry().budget(RetryBudget::builder().minimum(0)),
            "1 attempt, as its budget was spent",
        ),
        (
            retry().max_retry_after(secs(1)),
            "1 attempt, as it was asked to wait too long",
        ),
    ] {
        assert_eq!(
            message(settings),
            format!("retry `orders` gave up after {ending}")
        );
    }

    let pipeline = only(retry());
    assert_eq!(
        pipeline.prepare_once(fail).call().unwrap_err().to_string(),
        "retry `orders` gave up after 1 attempt, as it may have taken effect and is not repeatable"
    );
    pipeline
        .reconfigure(pipeline.settings().stage(RateLimiter::builder().limit(1)))
        .unwrap();
    assert_eq!(
        pipeline.prepare(fail).call().unwrap_err().to_string(),
        "retry `orders` gave up after 1 attempt, as the next was refused (no permit was due in time)"
    );
}

#[test]
fn an_error_that_no_retry_gave_up_on_names_what_was_called() {
    let pipeline = only(Retry::builder().ignore(Trouble::Numbered(2).kind()));
    let error = pipeline.prepare(fail_with_number).call().unwrap_err();
    assert_eq!(
        error.to_string(),
        "a call through pipeline `orders` failed after 2 attempts"
    );
    let error = Bulkhead::builder()
        .build("reports")
        .unwrap()
        .prepare(fail)
        .call()
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "a call through bulkhead `reports` failed"
    );
}

#[test]
fn a_failure_that_would_not_be_retried_has_no_reason_for_stopping_even_if_it_is_late() {
    let clock = TestClock::sleepless();
    let retry = Retry::builder().ignore(Trouble::Invalid.kind());
    let pipeline = Pipeline::builder()
        .timeout(secs(1))
        .stage(retry)
        .build_with_clock("orders", &clock)
        .unwrap();
    let late = |trouble, verdict: Option<Verdict>| {
        let operation = |_| {
            clock.advance(secs(2));
            Answer::Err(trouble)
        };
        pipeline
            .prepare(operation)
            .classify(|_| verdict)
            .call()
            .unwrap_err()
            .stop_reason()
    };
    assert_eq!(
        late(Trouble::Down, None),
        Some(seawall::StopReason::Deadline)
    );
    assert_eq!(late(Trouble::Down, Some(Verdict::fatal())), None);
    assert_eq!(late(Trouble::Invalid, None), None);
}

#[test]
fn a_question_mark_into_anyhow_keeps_the_cause() {
    fn load(pipeline: &Pipeline) -> anyhow::Result<u32> {
        let read = || Err(anyhow::Error::new(Trouble::Down).context("no such row"));
        Ok(pipeline.call(read)?)
    }

    let error = load(&only(Retry::builder())).unwrap_err();
    assert_eq!(
        chain(&error),
        [
            "retry `orders` gave up after 3 attempts",
            "no such row",
            "service is down"
        ]
    );
    assert_eq!(error.root_cause().downcast_ref(), Some(&Trouble::Down));
    let error = load(&closed_off()).unwrap_err();
    assert_eq!(
        error.root_cause().downcast_ref(),
        Some(&Reason::BreakerOpen)
    );
}

#[test]
fn a_question_mark_into_an_enum_keeps_the_cause() {
    #[derive(Debug, thiserror::Error)]
    enum AppError {
        #[error("the order was not placed")]
        Orders(#[from] Error<Trouble>),
    }

    async fn place(pipeline: &Pipeline) -> Result<u32, AppError> {
        Ok(pipeline.run(async || Err(Trouble::Down)).await?)
    }

    let error = futures::executor::block_on(place(&only(Retry::builder()))).unwrap_err();
    assert_eq!(
        chain(&error.into()),
        [
            "the order was not placed",
            "retry `orders` gave up after 3 attempts",
            "service is down"
        ]
    );
}

#[test]
fn flattening_gives_back_the_callers_own_type() {
    #[derive(Debug, PartialEq, thiserror::Error)]
    enum LoadError {
        #[error("no such user")]
        Missing,
        #[error(transparent)]
        Unavailable(#[from] Rejection),
    }

    let load = |pipeline: Pipeline| {
        pipeline
            .call(|| Err::<(), _>(LoadError::Missing))
            .unwrap_err()
            .flatten()
    };
    assert_eq!(load(only(Retry::builder())), LoadError::Missing);
    let rejection = closed_off().try_acquire().unwrap_err();
    assert_eq!(load(closed_off()), LoadError::Unavailable(rejection));
}

#[test]
fn a_clone_says_the_same() {
    let error = only(Retry::builder())
        .prepare(fail)
        .call_or_else(|_| Err(Trouble::Invalid))
        .unwrap_err();
    assert_eq!(format!("{:#}", error.clone()), format!("{error:#}"));
    assert_eq!(error.clone().stop_reason(), error.stop_reason());
}

#[test]
fn a_kind_is_matched_along_the_chain_of_sources() {
    let pipeline = only(Retry::builder().retry_on(ErrorKind::of::<Trouble>("trouble")));
    let wrapped = || {
        Err::<(), _>(
            anyhow::Error::new(Trouble::Down)
                .context("one")
                .context("two"),
        )
    };
    let in_io = || Err::<(), _>(io::Error::other(io::Error::other(Trouble::Down)));
    assert_eq!(pipeline.call(wrapped).unwrap_err().attempts(), 3);
    assert_eq!(pipeline.call(in_io).unwrap_err().attempts(), 3);
    assert_eq!(
        pipeline
            .call(|| Err::<(), _>(fmt::Error))
            .unwrap_err()
            .attempts(),
        1
    );
}

#[test]
fn a_reason_is_matched_however_the_rejection_is_wrapped() {
    let (outer, inner) = (
        only(Retry::builder().retry_on(Reason::BreakerOpen)),
        closed_off(),
    );
    let nested = || inner.prepare(succeed).call();
    assert_eq!(outer.call(nested).unwrap_err().attempts(), 3);
    assert_eq!(
        outer
            .call(|| nested().map_err(io::Error::other))
            .unwrap_err()
            .attempts(),
        3
    );
    assert_eq!(
        outer.call(|| inner.try_acquire()).unwrap_err().attempts(),
        3
    );
}

#[test]
fn a_kind_whose_test_panics_accepts_nothing() {
    let clumsy = ErrorKind::matching("clumsy", |_: &Trouble| panic!("in a test"));
    let pipeline = only(Retry::builder().ignore(clumsy));
    assert_eq!(pipeline.prepare(fail).call().unwrap_err().attempts(), 3);
}

#[test]
fn an_error_that_is_its_own_source_is_not_followed_for_ever() {
    #[derive(Debug)]
    struct Loop;
    impl fmt::Display for Loop {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("again")
        }
    }
    impl std::error::Error for Loop {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(self)
        }
    }

    let pipeline = only(Retry::builder().ignore(Trouble::Down.kind()));
    let error = pipeline.call(|| Err::<(), _>(Loop)).unwrap_err();
    assert_eq!(
        (
            error.attempts(),
            format!("{error:#}").matches("again").count()
        ),
        (3, 64)
    );
}

#[test]
fn a_name_cannot_break_the_line_of_an_error() {
    let full = Bulkhead::builder()
        .max_concurrent_calls(0)
        .build("a\nb")
        .unwrap();
    let rejection = full.try_acquire().unwrap_err();
    assert_eq!(rejection.to_string(), r"bulkhead `a\nb` is full");
    assert_eq!(
        (rejection.policy_kind(), rejection.policy()),
        (PolicyKind::Bulkhead, "a\nb")
    );
}
