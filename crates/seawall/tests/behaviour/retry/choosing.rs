//! What a retry tries again.

use seawall::{Attempt, ErrorKind, Pipeline, Reason, StopReason, TestClock, Verdict};

use super::{attempts, build, unwanted};
use crate::support::*;

#[test]
fn retry_on_result_can_fail_when_exhausted() {
    both_ways(|way| {
        let number = |attempt: Attempt| Answer::Ok(attempt.number());
        let lenient = build(attempts(3), &way.clock);
        let strict = build(attempts(3).fail_on_unwanted_value(true), &way.clock);
        let logs = [&lenient, &strict].map(|retry| Log::of(retry.events().notable()));

        assert_eq!(call!(way, lenient, number, classify(unwanted)).unwrap(), 3);
        let error = call!(way, strict, number, classify(unwanted)).unwrap_err();
        assert_eq!(error.to_string(), "retry `feed` gave up after 3 attempts");
        assert_eq!(
            (error.reason(), error.attempts()),
            (Some(Reason::UnwantedValue), 3)
        );
        for log in logs {
            assert_eq!(
                log.phrases(),
                [
                    "waits 1.0s after attempt 1 failed: an unwanted value",
                    "waits 1.0s after attempt 2 failed: an unwanted value",
                    "gave up after 3 attempts, as no attempts were left: an unwanted value",
                ]
            );
        }

        let error = call!(way, strict, fail_with_number, classify(unwanted)).unwrap_err();
        assert_eq!(error.inner(), Some(&Trouble::Numbered(3)));
    });
}

#[test]
fn retry_passes_on_ignored_errors() {
    both_ways(|way| {
        let retry = build(attempts(3).retry_on(Trouble::Down.kind()), &way.clock);
        let log = Log::of(retry.events().notable());
        let error = call!(way, retry, |_| Answer::Err(Trouble::Invalid)).unwrap_err();
        assert_eq!((error.attempts(), error.stop_reason()), (1, None));
        assert_eq!(error.into_inner(), Ok(Trouble::Invalid));
        assert_eq!(
            log.lines(),
            ["retry `feed` does not repeat attempt 1: bad request"]
        );

        assert_eq!(call!(way, retry, fail).unwrap_err().attempts(), 3);
    });
}

#[test]
fn ignoring_a_kind_wins_over_retrying_it() {
    both_ways(|way| {
        let settings = attempts(5)
            .retry_on(ErrorKind::any())
            .ignore(Trouble::Numbered(2).kind());
        let retry = build(settings, &way.clock);
        assert_eq!(
            call!(way, retry, fail_with_number).unwrap_err().attempts(),
            2
        );
    });
}

#[test]
fn a_verdict_decides_whether_to_try_again() {
    both_ways(|way| {
        let retry = build(attempts(2), &way.clock);
        for (verdict, expected) in [
            (Verdict::success(), 1),
            (Verdict::failure(), 2),
            (Verdict::fatal(), 1),
            (Verdict::try_again(), 2),
            (Verdict::ignore(), 1),
            (Verdict::success().with_retry(true), 2),
            (Verdict::failure().with_retry(false), 1),
        ] {
            let error = call!(way, retry, fail, classify(|_| Some(verdict))).unwrap_err();
            let value = call!(way, retry, succeed_at(1), classify(|_| Some(verdict))).unwrap();
            assert_eq!(
                (error.attempts(), value),
                (expected, expected),
                "{verdict:?}"
            );
        }
    });
}

#[test]
fn a_classifier_that_says_no_wins_over_the_retried_kinds() {
    both_ways(|way| {
        let retry = build(attempts(3).retry_on(Trouble::Down.kind()), &way.clock);
        let error = call!(way, retry, fail, classify(|_| Some(Verdict::fatal()))).unwrap_err();
        assert_eq!(error.attempts(), 1);
    });
}

#[test]
fn the_retried_kinds_apply_to_a_value_only_if_it_has_one() {
    both_ways(|way| {
        let retry = build(attempts(3).retry_on(ErrorKind::named("busy")), &way.clock);
        let again = Verdict::try_again();
        for (verdict, expected) in [
            (again, 3),
            (again.with_kind("busy"), 3),
            (again.with_kind("gone"), 1),
        ] {
            let value = call!(way, retry, succeed_at(1), classify(|_| Some(verdict))).unwrap();
            assert_eq!(value, expected, "{verdict:?}");
        }
    });
}

#[test]
fn each_result_is_classified_once() {
    both_ways(|way| {
        let stages = seawall::PipelineSettings::standard();
        let pipeline = stages.build_with_clock("p", &way.clock).unwrap();
        let mut seen = Vec::new();
        let classifier = |result: &Answer| {
            seen.push(*result);
            None
        };
        call!(way, pipeline, succeed_at(3), classify(classifier)).unwrap();
        assert_eq!(seen, [Err(Trouble::Down), Err(Trouble::Down), Ok(3)]);
    });
}

#[test]
fn a_timed_out_attempt_is_retried() {
    both_ways(|way| {
        let retry = build(attempts(3), &way.clock);
        let pipeline = Pipeline::builder()
            .stage(&retry)
            .timeout(secs(2))
            .build("p")
            .unwrap();
        let operation = |attempt: Attempt| {
            way.spend(secs(if attempt.number() == 1 { 5 } else { 1 }));
            succeed_at(2)(attempt)
        };
        assert_eq!(call!(way, pipeline, operation).unwrap(), 2);
    });
}

#[test]
fn an_operation_that_can_run_only_once_is_not_repeated() {
    let clock = TestClock::sleepless();
    let retry = build(attempts(3), &clock);
    let (first, second) = (String::from("first"), String::from("second"));
    for error in [
        retry.call_once(move || Err::<(), _>(first)).unwrap_err(),
        clock
            .block_on(retry.run_once(async move || Err::<(), _>(second)))
            .unwrap_err(),
    ] {
        assert_eq!(
            (error.attempts(), error.stop_reason()),
            (1, Some(StopReason::NotRepeatable))
        );
    }
}

#[test]
fn an_unwanted_value_is_dropped_before_the_wait() {
    let clock = TestClock::manual();
    let retry = build(attempts(2), &clock);
    let connection = std::rc::Rc::new(());
    let call = retry.prepare(async |_| Ok::<_, Trouble>(connection.clone()));
    let _waiting = Task::waiting(call.classify(|_| Some(Verdict::try_again())).run());
    assert_eq!(std::rc::Rc::strong_count(&connection), 1);
}
