//! It gives up on an attempt only if that is stuck, and a retry follows.

use seawall::{Attempt, Reason};

use super::*;

/// It has seen a dependency that takes 10 ms.
fn warm(clock: &TestClock) -> Pipeline {
    let pipeline = standard(clock);
    send(&pipeline, clock, 2, || answer_after(clock, ms(10)));
    pipeline
}

async fn stuck_at_first(attempt: Attempt) -> Answer {
    if attempt.number() == 1 {
        hang().await
    } else {
        Ok(7)
    }
}

#[test]
fn an_attempt_that_is_stuck_is_retried_after_a_tenth_of_the_deadline() {
    let clock = TestClock::manual();
    let (pipeline, start) = (warm(&clock), clock.elapsed());
    assert_eq!(
        clock
            .block_on(pipeline.prepare(stuck_at_first).run())
            .unwrap(),
        7
    );
    assert!((ms(1050)..=ms(1150)).contains(&(clock.elapsed() - start)));
}

#[test]
fn a_dependency_that_it_knows_nothing_of_gets_the_whole_deadline() {
    let clock = TestClock::manual();
    let error = clock.block_on(standard(&clock).run(hang)).unwrap_err();
    assert_eq!(
        (error.reason(), error.attempts(), clock.elapsed()),
        (Some(Reason::TimedOut), 1, secs(10))
    );
}

#[test]
fn an_attempt_that_would_not_be_retried_gets_the_whole_deadline() {
    let clock = TestClock::manual();
    let slow = |attempt: Attempt| {
        assert_eq!(attempt.remaining(), Some(secs(10)));
        answer_after(&clock, secs(9))
    };
    let results = [
        clock.block_on(warm(&clock).prepare(slow).repeatable(false).run()),
        clock.block_on(warm(&clock).prepare(slow).once().run()),
        clock.block_on(warm(&clock).prepare(slow).classify(|_| None).run()),
        clock.block_on(warm(&clock).run(async || {
            let write = Pipeline::builder()
                .build_with_clock("write", &clock)
                .unwrap();
            write
                .prepare(slow)
                .repeatable(false)
                .run()
                .await
                .or(Err(Trouble::Down))
        })),
    ];
    assert!(results.iter().all(Result::is_ok), "{results:?}");

    let (pipeline, no_budget) = (
        warm(&clock),
        seawall::RetryBudget::builder().percent(0.0).minimum(0),
    );
    pipeline
        .retry()
        .unwrap()
        .budget()
        .unwrap()
        .reconfigure(no_budget)
        .unwrap();
    assert!(clock.block_on(pipeline.prepare(slow).run()).is_ok());
}

#[test]
fn a_dependency_that_pauses_is_not_sent_its_backlog_again() {
    let clock = TestClock::manual();
    let (pipeline, resumes) = (warm(&clock), clock.elapsed() + secs(4));
    let paused = async || answer_after(&clock, resumes.saturating_sub(clock.elapsed())).await;
    let traffic = send(&pipeline, &clock, 6, paused);
    assert_eq!((traffic.failed(), traffic.requests), (0, 301));
}

#[test]
fn a_slow_class_of_calls_is_learned_and_then_left_alone() {
    for slow in [secs(3), ms(9500)] {
        let clock = TestClock::manual();
        let pipeline = warm(&clock);
        let latency = |number: u32| {
            if number.is_multiple_of(10) {
                slow
            } else {
                ms(10)
            }
        };
        let call = async |number| pipeline.run(|| answer_after(&clock, latency(number))).await;
        play(&clock, 50, 12, call);
        let retries = pipeline.retry().unwrap().metrics().retries;

        assert!(play(&clock, 50, 30, call).iter().all(Result::is_ok));
        assert_eq!(pipeline.retry().unwrap().metrics().retries, retries);
    }
}
