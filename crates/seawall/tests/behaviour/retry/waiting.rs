//! How long a retry waits between attempts.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use seawall::{
    Attempt, Backoff, Pipeline, RateLimiter, Reason, Retry, StopReason, TestClock, Verdict,
};

use super::{attempts, build, unwanted};
use crate::support::*;

fn hint(wait: Duration) -> impl Fn(&Answer) -> Option<Verdict> {
    move |_| Some(Verdict::failure().with_retry_after(wait))
}

#[test]
fn retry_backs_off_by_half_again() {
    both_ways(|way| {
        let retry = build(attempts(5).backoff(Backoff::exponential(1.5)), &way.clock);
        let (log, waits) = (Log::of(retry.events().notable()), Log::of(retry.events()));
        assert_eq!(call!(way, retry, fail).unwrap_err().attempts(), 5);

        assert_eq!(waits.waits(), [1000, 1500, 2250, 3375].map(ms));
        assert_eq!(way.clock.elapsed(), ms(8125));
        let phrases = log.phrases();
        assert_eq!(phrases.len(), 5);
        assert_eq!(
            phrases[4],
            "gave up after 5 attempts, as no attempts were left: service is down"
        );
    });
}

#[test]
fn retry_backs_off_three_nine_twenty_seven() {
    both_ways(|way| {
        let retry = build(
            attempts(4).wait(secs(3)).backoff(Backoff::exponential(3.0)),
            &way.clock,
        );
        let mut starts = Vec::new();
        let operation = |attempt| {
            starts.push(way.clock.elapsed());
            fail(attempt)
        };
        call!(way, retry, operation).unwrap_err();
        assert_eq!(starts, [0, 3, 3 + 9, 3 + 9 + 27].map(secs));
    });
}

#[test]
fn retry_wait_depends_on_the_outcome() {
    both_ways(|way| {
        let retry = build(attempts(4), &way.clock);
        let (log, seen) = (Log::of(retry.events()), RefCell::new(Vec::new()));
        let script = [Err(Trouble::Down), Ok(20), Err(Trouble::Invalid), Ok(40)];
        let wait = |number: u32, result: &Answer| {
            seen.borrow_mut().push((number, *result));
            ms(result.unwrap_or(number).into())
        };
        let operation = |attempt: Attempt| script[attempt.number() as usize - 1];
        assert_eq!(
            call!(way, retry, operation, classify(unwanted), wait_with(wait)).unwrap(),
            40
        );

        assert_eq!(
            seen.take(),
            [(1, script[0]), (2, script[1]), (3, script[2])]
        );
        assert_eq!(log.waits(), [1, 20, 3].map(ms));
        assert_eq!(way.clock.elapsed(), ms(24));
    });
}

#[test]
fn a_custom_backoff_sees_each_attempt_and_its_outcome() {
    both_ways(|way| {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&seen);
        let backoff = Backoff::custom(move |number, outcome| {
            let error = outcome
                .error()
                .and_then(|error| error.downcast_ref().copied());
            noted.lock().unwrap().push((number, error));
            secs(number.into()) * 10
        });
        let retry = build(Retry::builder().backoff(backoff), &way.clock);
        call!(way, retry, fail_with_number).unwrap_err();

        let expected = [1, 2].map(|number| (number, Some(Trouble::Numbered(number))));
        assert_eq!(*seen.lock().unwrap(), expected);
        assert_eq!(way.clock.elapsed(), secs(30));
    });
}

#[test]
fn a_chosen_wait_is_never_shorter_than_the_hint() {
    both_ways(|way| {
        let retry = build(attempts(3), &way.clock);
        let log = Log::of(retry.events());
        let wait = |number, _: &Answer| secs(if number == 1 { 1 } else { 30 });
        call!(way, retry, fail, classify(hint(secs(20))), wait_with(wait)).unwrap_err();
        assert_eq!(log.waits(), [secs(20), secs(30)]);

        let error = call!(way, retry, fail, classify(hint(secs(61))), wait_with(wait)).unwrap_err();
        assert_eq!(
            error.stop_reason(),
            Some(seawall::StopReason::RetryAfterTooLong)
        );
    });
}

#[test]
fn after_a_timeout_its_own_backoff_applies() {
    let clock = TestClock::manual();
    let retry = build(attempts(2), &clock);
    let pipeline = Pipeline::builder()
        .stage(&retry)
        .timeout(secs(5))
        .build("p")
        .unwrap();
    let log = Log::of(retry.events());
    let call = pipeline.prepare(|_| hang()).wait_with(|_, _| secs(100));
    clock.block_on(call.run()).unwrap_err();
    assert_eq!(log.waits(), [secs(1)]);
}

#[test]
fn a_hint_replaces_the_backoff_and_jitter_only_adds_to_it() {
    both_ways(|way| {
        let retry = build(attempts(50), &way.clock);
        let log = Log::of(retry.events());
        call!(way, retry, fail, classify(hint(secs(20)))).unwrap_err();
        let waits = log.waits();
        assert!(
            waits
                .iter()
                .all(|wait| (secs(20)..=secs(22)).contains(wait)),
            "{waits:?}"
        );
        assert_ne!(waits[0], waits[1]);
    });
}

#[test]
fn a_hint_of_zero_leaves_the_backoff_alone() {
    both_ways(|way| {
        let retry = build(attempts(2), &way.clock);
        call!(way, retry, fail, classify(hint(Duration::ZERO))).unwrap_err();
        assert_eq!(way.clock.elapsed(), secs(1));
    });
}

#[test]
fn a_hint_above_the_maximum_ends_the_call_at_once() {
    both_ways(|way| {
        let retry = build(attempts(2).max_retry_after(secs(10)), &way.clock);
        for wait in [secs(10) + TICK, Duration::MAX] {
            let error = call!(way, retry, fail, classify(hint(wait))).unwrap_err();
            assert_eq!(error.stop_reason(), Some(StopReason::RetryAfterTooLong));
            assert_eq!(call!(way, retry, succeed, classify(hint(wait))).unwrap(), 7);
        }
        assert_eq!(way.clock.elapsed(), Duration::ZERO);
    });
}

#[test]
fn a_hint_does_not_make_an_error_retryable() {
    both_ways(|way| {
        let retry = build(attempts(3), &way.clock);
        let verdict = Verdict::fatal().with_retry_after(secs(1));
        assert_eq!(
            call!(way, retry, fail, classify(|_| Some(verdict)))
                .unwrap_err()
                .attempts(),
            1
        );
    });
}

#[test]
fn a_retried_rejection_waits_until_the_policy_expects_room() {
    both_ways(|way| {
        let retry = build(attempts(2).retry_on(Reason::RateLimited), &way.clock);
        let limiter = RateLimiter::builder().limit(1).period(secs(30));
        let pipeline = Pipeline::builder()
            .stage(&retry)
            .stage(limiter)
            .build("p")
            .unwrap();
        for _ in 0..2 {
            assert_eq!(call!(way, pipeline, succeed_at(1)).unwrap(), 1);
        }
        assert!((secs(30)..=secs(33)).contains(&way.clock.elapsed()));
    });
}

#[test]
fn endless_retries_without_a_wait_let_other_tasks_run() {
    let retry = build(
        Retry::builder().unlimited_attempts().wait(Duration::ZERO),
        &TestClock::manual(),
    );
    let is_up = RefCell::new(false);
    let retrying = retry.run(async || {
        if *is_up.borrow() {
            Ok(7)
        } else {
            Err(Trouble::Down)
        }
    });
    let repair = async { is_up.replace(true) };
    let (result, _) = futures::executor::block_on(futures::future::join(retrying, repair));
    assert_eq!(result.unwrap(), 7);
}
