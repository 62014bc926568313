//! A pool as a concurrency limit, for calls that run with their callers.

use std::thread;

use seawall::{Pipeline, Reason, TestClock, Verdict};

use super::*;
use crate::support::Task as Stepped;

#[test]
fn calls_queue_and_grow_as_jobs_do_and_need_no_thread() {
    let (pool, clock) = (pool(1, 2, 1), TestClock::manual());
    let call = || Stepped::waiting(pool.run(|| answer_after(&clock, secs(2))));
    let (first, mut second) = (call(), call());
    assert_eq!(load(&pool), (1, 1));
    let mut third = call();
    assert!(second.is_woken() && second.step().is_none());
    let refused = clock.block_on(pool.run(answer));
    assert_eq!(reason(refused), Some(Reason::BulkheadFull));
    assert_eq!((load(&pool), pool.metrics().threads), ((2, 1), 0));

    clock.advance(secs(2));
    assert!(first.finish().is_ok() && second.finish().is_ok() && third.step().is_none());
    clock.advance(secs(2));
    assert!(third.finish().is_ok());
    assert_eq!((load(&pool), pool.metrics().completed), ((0, 0), 3));
}

#[test]
fn jobs_and_calls_take_turns_in_one_queue() {
    let pool = pool(1, 1, 3);
    let permit = pool.try_acquire().unwrap();
    let latch = Latch::default();
    let first = latch.submit(&pool, 1);
    let second = Stepped::waiting(pool.run(async || Ok::<_, Trouble>(latch.pass(2))));
    let third = latch.submit(&pool, 3);
    latch.open();
    permit.finish(Verdict::success());
    first.wait().unwrap();
    assert_eq!(load(&pool), (1, 1));
    second.finish().unwrap();
    third.wait().unwrap();
    assert_eq!(latch.arrived(), [1, 2, 3]);
}

#[test]
fn a_blocking_call_waits_for_a_job_and_runs_on_its_own_thread() {
    let pool = pool(1, 1, 1);
    let latch = stuck(&pool);
    thread::scope(|scope| {
        scope.spawn(|| {
            wait_until(|| load(&pool) == (1, 1));
            latch.open();
        });
        let ran_on = pool.call(|| Ok::<_, Trouble>(thread::current().id()));
        assert_eq!(ran_on.unwrap(), thread::current().id());
    });
}

#[test]
fn a_call_waits_no_longer_than_its_deadline() {
    both_ways(|way| {
        let pool = sized(1, 1, 1).build_with_clock("p", &way.clock).unwrap();
        let pipeline = Pipeline::builder().timeout(secs(3)).stage(&pool);
        let pipeline = pipeline.build("p").unwrap();
        let _permit = pool.try_acquire().unwrap();
        let result = call!(way, pipeline, unreachable);
        assert_eq!(reason(result), Some(Reason::BulkheadFull));
        assert_eq!((way.clock.elapsed(), load(&pool)), (secs(3), (1, 0)));
    });
}

#[test]
fn a_slot_passes_on_from_a_waiter_that_is_dropped_as_it_gets_it() {
    let pool = pool(1, 1, 3);
    let permit = pool.try_acquire().unwrap();
    let [first, second, third] = [(); 3].map(|()| Stepped::waiting(pool.run(answer)));
    drop(second);
    drop(permit);
    assert!(first.is_woken() && !third.is_woken());
    drop(first);
    assert_eq!(third.finish().unwrap(), 7);
    assert_eq!((load(&pool), pool.metrics().cancelled), ((0, 0), 2));
}

#[test]
fn a_call_that_cannot_wait_grows_the_pool_but_overtakes_nobody() {
    let pool = pool(1, 3, 5);
    let _permits = [(); 2].map(|()| pool.try_acquire().unwrap());
    let waiter = Stepped::waiting(pool.run(answer));
    assert!(pool.try_acquire().is_err());
    drop(waiter);
    pool.try_acquire().unwrap().cancel();
    assert_eq!(load(&pool), (2, 0));
}

#[test]
fn a_call_that_panics_frees_its_slot() {
    both_ways(|way| {
        let pool = pool(1, 1, 0);
        assert_panics(|| call!(way, pool, unreachable));
        assert_eq!(call!(way, pool, succeed).unwrap(), 7);
    });
}
