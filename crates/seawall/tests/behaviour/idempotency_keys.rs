//! A write with an idempotency key, inside a call that is retried.

use std::cell::RefCell;

use seawall::{Attempt, Pipeline, PipelineSettings, Reason, TestClock, Verdict};

use crate::support::*;

/// Makes the writes that `keys` names for each attempt of an operation that then fails, and gives those that went out.
fn sent(verdict: Verdict, keys: impl Fn(u32) -> Vec<u32>) -> (Vec<u32>, anyhow::Error) {
    let clock = TestClock::sleepless();
    let outer = PipelineSettings::standard()
        .build_with_clock("checkout", &clock)
        .unwrap();
    let (payments, sent) = (
        Pipeline::builder()
            .build_with_clock("payments", &clock)
            .unwrap(),
        RefCell::new(Vec::new()),
    );
    let steps = |attempt: Attempt| -> anyhow::Result<()> {
        for key in keys(attempt.number()) {
            let charge = payments.prepare(|_| {
                sent.borrow_mut().push(key);
                anyhow::Ok(())
            });
            charge
                .classify(|_| Some(verdict))
                .idempotency_key(key.to_le_bytes())
                .call()?;
        }
        Err(Trouble::Down.into())
    };
    let error = outer.prepare(steps).call().unwrap_err().flatten();
    (sent.into_inner(), error)
}

#[test]
fn the_same_key_is_sent_again_and_a_later_step_may_have_a_new_one() {
    assert_eq!(
        sent(Verdict::success(), |_| vec![1, 2]).0,
        [1, 2, 1, 2, 1, 2]
    );
    assert_eq!(
        sent(Verdict::success(), |attempt| (1..=attempt).collect()).0,
        [1, 1, 2, 1, 2, 3]
    );
}

#[test]
fn a_key_that_is_made_afresh_in_each_attempt_is_sent_once() {
    let (keys, error) = sent(Verdict::success(), |attempt| vec![attempt]);
    assert_eq!(keys, [1]);
    assert_eq!(
        error.root_cause().downcast_ref(),
        Some(&Reason::NotRepeatable)
    );
    assert_eq!(
        sent(Verdict::success(), |attempt| vec![0, attempt]).0,
        [0, 1, 0]
    );
}

#[test]
fn a_key_that_never_reached_the_provider_does_not_count() {
    assert_eq!(
        sent(Verdict::failure().without_effect(), |attempt| vec![attempt]).0,
        [1, 2, 3]
    );
}

#[test]
fn more_keys_than_are_remembered_end_the_retries() {
    assert_eq!(
        sent(Verdict::success(), |_| (0..1000).collect()).0.len(),
        1000
    );
}

#[test]
fn a_success_in_doubt_is_a_write_unless_its_call_is_repeatable() {
    let clock = TestClock::sleepless();
    for (is_read, expected) in [(false, 1), (true, 3)] {
        let outer = PipelineSettings::standard()
            .build_with_clock("checkout", &clock)
            .unwrap();
        let (database, mut runs) = (
            seawall::Bulkhead::builder()
                .build_with_clock("database", &clock)
                .unwrap(),
            0,
        );
        let steps = |_| {
            let statement = database.prepare(|_| Answer::Ok(1).inspect(|_| runs += 1));
            let statement = statement.classify(|_| Some(Verdict::success().in_doubt()));
            if is_read {
                statement.repeatable(true).call()
            } else {
                statement.call()
            }
            .unwrap();
            Answer::Err(Trouble::Down)
        };
        outer.prepare(steps).call().unwrap_err();
        assert_eq!(runs, expected);
    }
}

#[test]
fn a_fresh_key_is_refused_although_the_write_retries_no_timeouts() {
    let outer = PipelineSettings::standard()
        .build_with_clock("checkout", &TestClock::sleepless())
        .unwrap();
    let (payments, mut charges) = (Pipeline::builder().build("payments").unwrap(), 0);
    let steps = |attempt: Attempt| -> anyhow::Result<()> {
        let charge = payments.prepare(|_| Answer::Ok(1).inspect(|_| charges += 1));
        charge
            .retry_timeouts(false)
            .idempotency_key(attempt.number().to_le_bytes())
            .call()?;
        Err(Trouble::Down.into())
    };
    outer.prepare(steps).call().unwrap_err();
    assert_eq!(charges, 1);
}

#[test]
fn a_retry_may_skip_a_finished_step_and_go_on_to_another_target() {
    let outer = PipelineSettings::standard()
        .build_with_clock("checkout", &TestClock::sleepless())
        .unwrap();
    let shop = Pipeline::builder().build("shop").unwrap();
    let step = |name: &str| {
        shop.prepare(succeed)
            .scope(seawall::Scope::new(name))
            .idempotency_key(name)
            .call()
    };
    let steps = |attempt: Attempt| match attempt.number() {
        1 => step("charge")
            .map_err(anyhow::Error::from)
            .and(Err(Trouble::Down.into())),
        _ => Ok(step("ship")?),
    };
    assert_eq!(outer.prepare(steps).call().unwrap(), 7);
}
