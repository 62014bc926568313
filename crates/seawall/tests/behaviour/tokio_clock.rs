//! `Clock::tokio`, which follows tokio's paused time.

use std::time::Duration;

use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, Clock, Pipeline, RateLimiter, Reason, Retry, Timeout,
};
use tokio::runtime;
use tokio::time::{Instant, advance, sleep};

use crate::support::*;

fn cycling_breaker(clock: &Clock) -> CircuitBreaker {
    let settings = CircuitBreaker::builder()
        .automatic_half_open(true)
        .initial_state(BreakerState::Open);
    settings
        .open_wait(secs(600))
        .build_with_clock("payments", clock)
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn backoffs_and_timeouts_follow_paused_time() {
    let (clock, started) = (Clock::tokio(0), Instant::now());
    let stages = Pipeline::builder()
        .stage(Retry::builder().wait(secs(3600)))
        .timeout(secs(600));
    let pipeline = stages.build_with_clock("p", &clock).unwrap();
    let error = pipeline.run(hang).await.unwrap_err();
    assert_eq!(
        (error.reason(), error.attempts()),
        (Some(Reason::TimedOut), 3)
    );
    assert_eq!([started.elapsed(), clock.elapsed()], [secs(9000); 2]);
}

#[tokio::test(start_paused = true)]
async fn queues_follow_paused_time() {
    let clock = Clock::tokio(0);
    let pipeline = Pipeline::builder()
        .stage(
            RateLimiter::builder()
                .limit(2)
                .period(secs(600))
                .max_wait(secs(600)),
        )
        .stage(
            Bulkhead::builder()
                .max_concurrent_calls(1)
                .max_wait(secs(600)),
        )
        .build_with_clock("p", &clock)
        .unwrap();
    let operation = async || {
        sleep(secs(100)).await;
        Ok::<_, Trouble>(clock.elapsed())
    };
    let ends = futures::future::try_join_all([(); 3].map(|()| pipeline.run(operation))).await;
    assert_eq!(ends.unwrap(), [100, 200, 700].map(secs));
}

#[tokio::test(start_paused = true)]
async fn a_breaker_makes_its_timed_transitions_in_paused_time() {
    let breaker = cycling_breaker(&Clock::tokio(0));
    let log = Log::of(breaker.events());
    sleep(secs(700)).await;
    assert_eq!(
        log.transitions(),
        ["open to half-open at 600s", "half-open to open at 660s"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_spends_the_budget_of_its_task_still_times_out() {
    let timeout = Timeout::builder()
        .duration(secs(1))
        .build_with_clock("p", &Clock::tokio(0))
        .unwrap();
    let call = tokio::spawn(async move {
        let greedy = async || {
            for _ in 0..1_000_000 {
                tokio::task::consume_budget().await;
            }
            Answer::Ok(7)
        };
        timeout.run(greedy).await
    });
    tokio::task::yield_now().await;
    advance(secs(1)).await;
    assert_eq!(reason(call.await.unwrap()), Some(Reason::TimedOut));
}

#[tokio::test(start_paused = true)]
async fn the_system_clock_ignores_paused_time() {
    let timeout = Timeout::builder().duration(secs(3600)).build("p").unwrap();
    let operation = async || {
        sleep(secs(86_400)).await;
        Answer::Ok(7)
    };
    assert_eq!(timeout.run(operation).await.unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn its_seed_decides_the_jitter() {
    let waits = async |seed| {
        let retry = Retry::builder()
            .build_with_clock("feed", &Clock::tokio(seed))
            .unwrap();
        let log = Log::of(retry.events());
        retry
            .prepare(async |attempt| fail(attempt))
            .run()
            .await
            .unwrap_err();
        log.waits()
    };
    assert_eq!(waits(1).await, waits(1).await);
    assert_ne!(waits(1).await, waits(2).await);
}

#[tokio::test(start_paused = true)]
async fn a_blocking_call_waits_in_real_time() {
    let retry = Retry::builder()
        .wait(ms(2))
        .build_with_clock("feed", &Clock::tokio(0))
        .unwrap();
    assert_eq!(retry.prepare(succeed_at(3)).call().unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn the_longest_finite_timeout_is_accepted() {
    let settings = Timeout::builder().duration(Duration::from_nanos(u64::MAX - 1));
    let timeout = settings.build_with_clock("p", &Clock::tokio(0)).unwrap();
    let operation = async || {
        sleep(secs(1)).await;
        Answer::Ok(7)
    };
    assert_eq!(timeout.run(operation).await.unwrap(), 7);
}

#[test]
fn outside_a_runtime_it_waits_in_real_time() {
    let timeout = Timeout::builder()
        .duration(ms(2))
        .build_with_clock("p", &Clock::tokio(0))
        .unwrap();
    assert_eq!(
        reason(futures::executor::block_on(timeout.run(hang))),
        Some(Reason::TimedOut)
    );
}

#[test]
fn the_end_of_the_runtime_does_not_move_a_breaker() {
    let runtime = runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let breaker = runtime.block_on(async { cycling_breaker(&Clock::tokio(0)) });
    drop(runtime);
    assert_eq!(breaker.state(), BreakerState::Open);
}
