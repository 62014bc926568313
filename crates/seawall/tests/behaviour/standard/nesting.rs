//! Retries do not multiply when pipelines are nested.

use seawall::{Attempt, Retry, Verdict};

use super::*;

/// The requests that one call sends through three pipelines. Each hides the error of the one inside.
fn requests_through(
    pipelines: &[Pipeline; 3],
    clock: &TestClock,
    service: impl AsyncFn() -> Answer,
) -> (u32, Guarded) {
    let ([outer, middle, inner], requests) = (pipelines, Cell::new(0));
    let request = || {
        requests.set(requests.get() + 1);
        service()
    };
    let second = async || inner.run(request).await.or(Err(Trouble::Down));
    let first = async || middle.run(second).await.or(Err(Trouble::Down));
    let result = clock.block_on(outer.prepare(|_| first()).repeatable(true).run());
    (requests.get(), result)
}

#[test]
fn only_the_innermost_of_three_presets_retries() {
    let clock = TestClock::manual();
    let pipelines = [(); 3].map(|()| standard(&clock));
    let (requests, result) = requests_through(&pipelines, &clock, async || Err(Trouble::Down));
    assert_eq!(
        (requests, result.unwrap_err().stop_reason()),
        (3, Some(StopReason::AlreadyRetried))
    );
}

#[test]
fn a_request_that_hangs_is_sent_at_most_four_times() {
    let clock = TestClock::manual();
    let pipelines = [(); 3].map(|()| standard(&clock));
    for _ in 0..50 {
        requests_through(&pipelines, &clock, || answer_after(&clock, ms(10)))
            .1
            .unwrap();
    }
    let (requests, _) = requests_through(&pipelines, &clock, hang);
    assert!((2..=4).contains(&requests), "{requests}");
}

#[test]
fn attempts_that_the_user_has_set_are_all_made() {
    let clock = TestClock::manual();
    let exact = Pipeline::builder().stage(Retry::builder().max_attempts(3));
    let pipelines = [(); 3].map(|()| exact.clone().build_with_clock("exact", &clock).unwrap());
    assert_eq!(
        requests_through(&pipelines, &clock, async || Err(Trouble::Down)).0,
        27
    );
}

#[test]
fn a_nested_call_that_succeeds_after_retries_holds_back_nothing() {
    let clock = TestClock::sleepless();
    let (outer, inner) = (standard(&clock), standard(&clock));
    let error = outer.call(|| {
        inner.prepare(succeed_at(2)).call().unwrap();
        Err::<(), _>(Trouble::Down)
    });
    assert_eq!(error.unwrap_err().attempts(), 3);
}

#[test]
fn a_callee_that_has_retried_is_not_retried_from_further_out() {
    let clock = TestClock::sleepless();
    let (outer, inner) = (standard(&clock), standard(&clock));
    let told = |_: Attempt| {
        inner
            .prepare(fail)
            .classify(|_| Some(Verdict::failure().already_retried()))
            .call()
    };
    let error = outer.prepare(told).call().unwrap_err();
    assert_eq!(
        (error.attempts(), inner.retry().unwrap().metrics().retries),
        (1, 0)
    );
}
