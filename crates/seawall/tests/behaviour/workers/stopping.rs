use std::sync::mpsc;
use std::thread;

use seawall::{
    AdaptiveLimit, Attempt, Bulkhead, Cache, Hedge, Pipeline, RateLimiter, Reason, Retry, Stage,
    Stop, StopReason, TestClock, ThreadPool,
};
use tokio_util::sync::CancellationToken;

use crate::support::*;

const STOPPED: Option<StopReason> = Some(StopReason::Refused(Reason::Stopped));

fn with_retry(stage: impl Into<Stage>, clock: &TestClock) -> Pipeline {
    let retry = Retry::builder().unlimited_attempts().wait(secs(60));
    Pipeline::builder()
        .stage(retry)
        .stage(stage)
        .build_with_clock("worker", clock)
        .unwrap()
}

fn one_slot() -> seawall::BulkheadSettings {
    Bulkhead::builder()
        .max_concurrent_calls(1)
        .max_wait(secs(60))
}

#[test]
fn a_stop_ends_waits_and_lets_attempts_finish() {
    let (clock, token) = (TestClock::manual(), CancellationToken::new());
    let (pipeline, stop) = (
        with_retry(one_slot(), &clock),
        Stop::when(token.child_token().cancelled_owned()),
    );
    let backing_off = Task::waiting(pipeline.prepare(async |it| fail(it)).until(&stop).run());
    let mut running = Task::waiting(
        pipeline
            .prepare(|_| answer_after(&clock, secs(5)))
            .until(&stop)
            .run(),
    );
    let queued = Task::waiting(
        pipeline
            .prepare(async |it| unreachable(it))
            .until(&stop)
            .run(),
    );

    token.cancel();
    let error = backing_off.finish().unwrap_err();
    assert_eq!(
        (error.inner(), error.attempts(), error.stop_reason()),
        (Some(&Trouble::Down), 1, STOPPED)
    );
    let error = queued.finish().unwrap_err();
    assert_eq!(
        (error.reason(), error.may_have_taken_effect()),
        (Some(Reason::Stopped), false)
    );
    assert!(running.step().is_none());

    clock.advance(secs(5));
    assert_eq!(running.finish().unwrap(), 7);
    assert_eq!(
        reason(pipeline.prepare(unreachable).until(&stop).call()),
        Some(Reason::Stopped)
    );
    assert_eq!(
        pipeline.prepare(succeed).call().unwrap(),
        7,
        "other calls go on"
    );
    let bulkhead = pipeline.bulkhead().unwrap().metrics();
    assert_eq!((bulkhead.running, bulkhead.waiting), (0, 0));
}

#[test]
fn a_stop_ends_the_waits_of_blocking_calls() {
    let (clock, token) = (TestClock::manual(), CancellationToken::new());
    let (pipeline, stop) = (
        with_retry(one_slot(), &clock),
        Stop::when(token.clone().cancelled_owned()),
    );
    thread::scope(|scope| {
        let backing_off = scope.spawn(|| pipeline.prepare(fail).until(&stop).call());
        wait_until(|| pipeline.retry().unwrap().metrics().retries == 1);
        let running = |attempt| {
            let queued = scope.spawn(|| pipeline.prepare(unreachable).until(&stop).call());
            wait_until(|| pipeline.bulkhead().unwrap().metrics().waiting == 1);
            token.cancel();
            assert_eq!(reason(queued.join().unwrap()), Some(Reason::Stopped));
            fail(attempt)
        };
        for result in [
            pipeline.prepare(running).until(&stop).call(),
            backing_off.join().unwrap(),
        ] {
            let error = result.unwrap_err();
            assert_eq!((error.attempts(), error.stop_reason()), (1, STOPPED));
        }
    });
    assert_eq!(pipeline.retry().unwrap().metrics().retries, 1);
}

#[test]
fn a_stop_ends_the_wait_in_every_kind_of_queue() {
    let stages: [Stage; 4] = [
        one_slot().into(),
        RateLimiter::builder().limit(1).max_wait(secs(60)).into(),
        ThreadPool::builder().core_threads(1).max_threads(1).into(),
        AdaptiveLimit::builder()
            .max_limit(1)
            .max_wait(secs(60))
            .into(),
    ];
    for stage in stages {
        let (clock, stop) = (TestClock::manual(), Stop::new());
        let pipeline = with_retry(stage, &clock);
        let permit = pipeline.try_acquire().unwrap();
        let queued = Task::waiting(
            pipeline
                .prepare(async |it| unreachable(it))
                .until(&stop)
                .run(),
        );
        stop.request();
        assert_eq!(
            reason(queued.finish()),
            Some(Reason::Stopped),
            "{pipeline:?}"
        );
        permit.cancel();
        assert!(pipeline.try_acquire().is_ok(), "{pipeline:?}");
    }
}

#[test]
fn a_stop_withdraws_a_queued_job_and_waits_for_a_running_one() {
    let (pool, stop) = (
        ThreadPool::builder()
            .core_threads(1)
            .max_threads(1)
            .build("reports")
            .unwrap(),
        Stop::new(),
    );
    let ((started, has_started), (release, released)) = (mpsc::channel(), mpsc::channel());
    let job = move |attempt| {
        started.send(()).unwrap();
        released
            .recv()
            .map_or(Err(Trouble::Down), |()| succeed(attempt))
    };
    let mut running = Task::waiting(pool.offload_once(job).until(&stop).run());
    has_started.recv().unwrap();
    let queued = Task::waiting(pool.offload(unreachable).until(&stop).run());

    stop.request();
    let error = queued.finish().unwrap_err();
    assert_eq!(
        (error.reason(), error.attempts()),
        (Some(Reason::Stopped), 0)
    );
    assert!(running.step().is_none());
    release.send(()).unwrap();
    assert_eq!(
        futures::executor::block_on(running.into_future()).unwrap(),
        7
    );
}

#[test]
fn no_hedge_starts_after_a_stop() {
    let (clock, stop) = (TestClock::manual(), Stop::new());
    let pipeline = with_retry(Hedge::builder().delay(ms(10)), &clock);
    let slow = async |attempt: Attempt| {
        assert_eq!(attempt.number(), 1);
        stop.request();
        answer_after(&clock, secs(1)).await
    };
    assert_eq!(
        clock
            .block_on(pipeline.prepare(slow).until(&stop).run())
            .unwrap(),
        7
    );
}

#[test]
fn a_stop_ends_a_wait_for_a_cache_and_fails_no_other_caller() {
    let (clock, stop) = (TestClock::manual(), Stop::new());
    let pipeline = with_retry(one_slot(), &clock);
    let cache: Cache<u32, u32> = Cache::builder().build_with_clock("prices", &clock).unwrap();
    let stopping = || {
        pipeline
            .prepare(async |it| fail(it))
            .until(&stop)
            .cached(&cache, &1)
            .run()
    };
    let (leader, follower) = (Task::waiting(stopping()), Task::waiting(stopping()));
    let other = Task::waiting(cache.run(&1, answer));

    stop.request();
    assert_eq!(reason(follower.finish()), Some(Reason::Stopped));
    assert_eq!(leader.finish().unwrap_err().stop_reason(), STOPPED);
    assert_eq!(*other.finish().unwrap(), 7);
}

#[test]
fn a_stop_interrupts_any_wait() {
    let stop = Stop::new();
    let waiting = Task::waiting(stop.interrupt(hang()));
    assert_eq!(
        futures::executor::block_on(stop.interrupt(answer())),
        Some(Ok(7))
    );
    stop.request();
    assert_eq!(waiting.finish(), None);
    assert_eq!(futures::executor::block_on(stop.interrupt(answer())), None);
    assert!(Stop::when(async {}).is_requested());
}
