//! Calls whose attempts run on a pool.

use std::thread;

use seawall::{
    Attempt, BreakerState, CircuitBreaker, Clock, Deadline, Error, Hedge, Pipeline,
    PipelineSettings, Reason, Retry, Stage, TestClock, Verdict, Window,
};

use super::*;
use crate::support::Task as Stepped;

/// Waits at the latch, and gives the number of its attempt.
fn held_by(latch: &Latch) -> impl Fn(Attempt) -> Answer + use<> {
    let latch = latch.clone();
    move |attempt| Ok(latch.pass(attempt.number()))
}

/// Only the first attempt waits at the latch.
fn slow_at_first(latch: &Latch) -> impl Fn(Attempt) -> Answer + use<> {
    let held = held_by(latch);
    move |attempt| match attempt.number() {
        1 => held(attempt),
        later => Ok(later),
    }
}

/// Makes a blocking call, and moves time once its first attempt is at the latch.
fn call_and_advance(
    clock: &TestClock,
    latch: &Latch,
    seconds: u64,
    call: impl FnOnce() -> Guarded + Send,
) -> Guarded {
    thread::scope(|scope| {
        let caller = scope.spawn(call);
        latch.await_arrivals(1);
        wait_until(|| clock.next_timer() == Some(secs(seconds)));
        clock.advance(secs(seconds));
        caller.join().unwrap()
    })
}

#[test]
fn pool_times_out_blocking_work() {
    let (clock, latch) = (TestClock::manual(), Latch::default());
    let pipeline = Pipeline::builder()
        .stage(CircuitBreaker::builder())
        .timeout(secs(1))
        .stage(sized(1, 1, 0))
        .build_with_clock("p", &clock)
        .unwrap();
    let pool = pipeline.thread_pool().unwrap();

    let call = || pipeline.offload(held_by(&latch)).call();
    let error = call_and_advance(&clock, &latch, 1, call).unwrap_err();
    assert_eq!(error.reason(), Some(Reason::TimedOut));
    assert_eq!(error.attempts(), 1);
    assert_eq!(pipeline.circuit_breaker().unwrap().metrics().failed, 1);

    assert_eq!(load(&pool), (1, 0));
    assert_eq!(reason(call()), Some(Reason::BulkheadFull));
    latch.open();
    wait_until(|| load(&pool) == (0, 0));
    assert_eq!(call().unwrap(), 1);
}

#[test]
fn a_refusal_is_an_ordinary_rejection() {
    let pool = pool(1, 1, 0);
    let pipeline = PipelineSettings::standard()
        .stage(&pool)
        .build("q")
        .unwrap();
    let latch = stuck(&pool);
    let error = pipeline.offload(unreachable).call().unwrap_err();
    assert_eq!(error.to_string(), "thread pool `p` is full");
    assert_eq!((error.attempts(), pipeline.metrics().rejected), (0, 1));
    assert_eq!(pipeline.circuit_breaker().unwrap().metrics().failed, 0);

    let fallback = pool.offload(unreachable).fallback_if(Error::is_rejection);
    assert_eq!(fallback.call_or(9).unwrap(), 9);
    latch.open();
}

#[test]
fn queued_attempts_time_out_and_never_start_while_every_thread_is_stuck() {
    let clock = TestClock::manual();
    let breaker = CircuitBreaker::builder().window(Window::Calls(2));
    let pipeline = Pipeline::builder()
        .stage(sized(1, 1, 5))
        .stage(breaker.minimum_calls(2))
        .timeout(secs(1))
        .build_with_clock("p", &clock)
        .unwrap();
    let pool = pipeline.thread_pool().unwrap();
    let latch = stuck(&pool);
    let call = || pipeline.offload(held_by(&latch)).run();

    drop(Stepped::waiting(call()));
    for _ in 0..2 {
        assert_eq!(reason(clock.block_on(call())), Some(Reason::TimedOut));
    }
    let breaker = pipeline.circuit_breaker().unwrap();
    assert_eq!((breaker.state(), load(&pool)), (BreakerState::Open, (1, 0)));
    latch.open();
    wait_until(|| load(&pool) == (0, 0));
    assert_eq!((latch.arrived(), pool.metrics().cancelled), (vec![0], 3));
}

#[test]
fn an_attempt_that_a_thread_finds_expired_is_a_timeout() {
    let clock = TestClock::manual();
    let pool = sized(1, 1, 1).build_with_clock("p", &clock).unwrap();
    let latch = stuck(&pool);
    let call = Stepped::waiting(pool.offload(unreachable).within(secs(1)).run());
    clock.advance(secs(1));
    latch.open();
    wait_until(|| pool.metrics().cancelled == 1);
    assert_eq!(reason(call.finish()), Some(Reason::DeadlineExceeded));
}

#[test]
fn each_attempt_is_a_job_wherever_the_pool_stands() {
    for place in 0..2 {
        let settings = Pipeline::builder().stage(Retry::builder());
        let settings = settings.insert(place, sized(1, 1, 0));
        let pipeline = (settings.build_with_clock("p", &TestClock::sleepless())).unwrap();
        assert_eq!(pipeline.offload(succeed_at(3)).call().unwrap(), 3);
        let metrics = pipeline.thread_pool().unwrap().metrics();
        assert_eq!((metrics.admitted, metrics.running), (3, 0));
    }
}

#[test]
fn a_hedge_or_a_retry_that_may_overlap_runs_beside_an_attempt_that_is_stuck() {
    let retry = Pipeline::builder().stage(Retry::builder().wait(ms(0)));
    let hedge = Pipeline::builder().stage(Hedge::builder().delay(secs(1)));
    for settings in [retry.timeout(secs(1)), hedge] {
        for place in [0, 2] {
            let (clock, latch) = (TestClock::manual(), Latch::default());
            let settings = settings.clone().insert(place, sized(2, 2, 0));
            let pipeline = settings.build_with_clock("p", &clock).unwrap();
            let is_retried = pipeline.retry().is_some();
            let call = || {
                pipeline
                    .offload(slow_at_first(&latch))
                    .overlapping(is_retried)
                    .call()
            };
            assert_eq!(call_and_advance(&clock, &latch, 1, call).unwrap(), 2);
            assert_eq!(load(&pipeline.thread_pool().unwrap()), (1, 0));
            latch.open();
        }
    }
}

#[test]
fn a_hedge_that_the_pool_refuses_leaves_the_first_attempt_running() {
    let (clock, latch) = (TestClock::manual(), Latch::default());
    let stages: [Stage; 2] = [Hedge::builder().into(), sized(1, 1, 0).into()];
    let pipeline = PipelineSettings::from_iter(stages);
    let pipeline = pipeline.build_with_clock("p", &clock).unwrap();
    let mut call = Stepped::waiting(pipeline.offload(held_by(&latch)).run());
    clock.advance(secs(1));
    assert!(call.step().is_none());
    assert_eq!(pipeline.thread_pool().unwrap().metrics().rejected, 1);
    latch.open();
    wait_until(|| call.is_woken());
    assert_eq!(call.finish().unwrap(), 1);
}

#[test]
fn a_once_operation_survives_a_refusal_and_is_not_repeated() {
    let clock = TestClock::manual();
    let retry = Retry::builder().wait(secs(1)).max_attempts(5);
    let retry = (retry.retry_on(Reason::BulkheadFull)).retry_on(Trouble::Down.kind());
    let pipeline = Pipeline::builder().stage(retry).stage(sized(1, 1, 0));
    let pipeline = pipeline.build_with_clock("p", &clock).unwrap();
    let permit = pipeline.thread_pool().unwrap().try_acquire().unwrap();

    let owned = Box::new(Trouble::Down);
    let call = pipeline.offload_once(move |_| Err::<(), _>(*owned));
    let mut call = Stepped::waiting(call.run());
    drop(permit);
    clock.advance(secs(1));
    let mut result = None;
    wait_until(|| {
        result = call.step();
        result.is_some()
    });
    let error = result.unwrap().unwrap_err();
    assert_eq!((error.inner(), error.attempts()), (Some(&Trouble::Down), 1));
}

#[test]
fn a_handler_can_run_a_refused_attempt() {
    let settings = sized(1, 1, 0).rejection_handler(|job| job.run());
    let pool = settings.build("p").unwrap();
    let _permit = pool.try_acquire().unwrap();
    let call = pool.offload(|_| Ok::<_, Trouble>(thread::current().id()));
    assert_eq!(call.call().unwrap(), thread::current().id());
}

#[test]
fn the_deadline_follows_each_attempt() {
    let pipeline = Pipeline::builder().timeout(secs(4)).stage(sized(1, 1, 0));
    let pipeline = (pipeline.build_with_clock("p", &TestClock::manual())).unwrap();
    let call = pipeline.offload(|attempt| {
        Ok::<_, Trouble>([attempt.remaining(), Deadline::current().remaining()])
    });
    assert_eq!(call.call().unwrap(), [Some(secs(4)); 2]);
}

#[test]
fn a_panic_reaches_the_caller_and_frees_every_stage() {
    let pipeline = Pipeline::builder()
        .stage(seawall::Bulkhead::builder().max_concurrent_calls(1))
        .stage(sized(1, 1, 0))
        .build("p")
        .unwrap();
    assert_panics(|| pipeline.offload(unreachable).call());
    assert_eq!(pipeline.metrics().cancelled, 1);
    assert_eq!(pipeline.offload(succeed).call().unwrap(), 7);
}

#[test]
fn a_pipeline_without_a_pool_uses_the_global_one() {
    let pipeline = Pipeline::builder().build("p").unwrap();
    let call = pipeline.offload(|_| thread::current().name().map(str::to_owned).ok_or(()));
    assert_eq!(call.call().unwrap(), "global");
    let metrics = ThreadPool::global().metrics();
    assert_eq!((metrics.max_threads, metrics.queue_capacity), (256, 1024));
}

#[tokio::test]
async fn every_option_and_ending_works_in_a_spawned_task() -> anyhow::Result<()> {
    let task = tokio::spawn(async {
        let pipeline = Pipeline::builder().stage(Retry::builder()).build("p")?;
        let key = String::from("seven");
        let third = pipeline
            .offload(|attempt| Ok::<_, Trouble>(attempt.number()))
            .classify(|result| result.is_ok_and(|it| it < 3).then(Verdict::try_again))
            .wait_with(|_, _| ms(0))
            .within(PATIENCE);
        let failing = || pipeline.offload(fail).repeatable(false);
        anyhow::Ok([
            third.run().await?,
            failing().run_or(4).await,
            failing()
                .run_or_else(async |_| Ok(key.len() as u32))
                .await?,
            failing().call_or(6),
            failing().call_or_else(|_| Ok(7))?,
            pipeline
                .offload(|_| Ok::<_, Trouble>(8))
                .run_held()
                .await?
                .0,
        ])
    });
    assert_eq!(task.await??, [3, 4, 5, 6, 7, 8]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_blocks_a_paused_runtime_is_freed_in_real_time() {
    let pipeline = Pipeline::builder().timeout(ms(5)).stage(sized(1, 1, 0));
    let pipeline = pipeline.build_with_clock("p", &Clock::tokio(0)).unwrap();
    let latch = Latch::default();
    let result = pipeline.offload(held_by(&latch)).call();
    assert_eq!(reason(result), Some(Reason::TimedOut));
    latch.open();
}
