//! What a submitter can do with its job.

use std::panic::{AssertUnwindSafe, catch_unwind, panic_any};
use std::thread;

use seawall::{Deadline, Reason, TestClock, Timeout};

use super::*;
use crate::support::Task as Stepped;

fn deadline_in(seconds: u64, clock: &TestClock) -> Deadline {
    let timeout = Timeout::builder().duration(secs(seconds));
    let timeout = timeout.build_with_clock("t", clock).unwrap();
    let deadline = timeout.call(|| Ok::<_, Trouble>(Deadline::current()));
    deadline.unwrap()
}

#[tokio::test]
async fn a_task_can_be_awaited_in_a_spawned_task() {
    let (pool, latch) = (pool(1, 1, 0), Latch::default());
    let awaited = tokio::spawn(latch.submit(&pool, 7));
    tokio::task::yield_now().await;
    latch.open();
    assert_eq!(awaited.await.unwrap(), Ok(7));
}

#[test]
fn dropping_a_task_frees_its_place_and_its_job_never_starts() {
    let pool = pool(1, 1, 1);
    let latch = stuck(&pool);
    drop(latch.submit(&pool, 1));
    assert_eq!((load(&pool), pool.metrics().cancelled), ((1, 0), 1));
    let task = latch.submit(&pool, 2);
    latch.open();
    task.wait().unwrap();
    assert_eq!(latch.arrived(), [0, 2]);
}

#[test]
fn a_running_job_keeps_its_slot_when_its_task_is_dropped() {
    let (pool, latch) = (pool(1, 1, 0), Latch::default());
    let task = latch.submit(&pool, 0);
    latch.await_arrivals(1);
    drop(task);
    assert!(pool.submit(|| ()).is_err());
    latch.open();
    wait_until(|| load(&pool) == (0, 0));
    assert_eq!((pool.metrics().completed, pool.metrics().cancelled), (1, 0));
}

#[test]
fn a_detached_job_keeps_its_place() {
    let pool = pool(1, 1, 1);
    let latch = stuck(&pool);
    latch.submit(&pool, 1).detach();
    assert_eq!(load(&pool), (1, 1));
    latch.open();
    latch.await_arrivals(2);
}

#[test]
fn a_panic_reaches_the_waiter_and_costs_no_thread() {
    let pool = pool(1, 1, 1);
    let id = || pool.submit(|| thread::current().id()).unwrap().wait();
    let before = id();
    let task = pool.submit(|| panic_any(Trouble::Down)).unwrap();
    let panic = catch_unwind(AssertUnwindSafe(|| task.wait())).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&Trouble::Down));
    pool.submit(|| panic!("unheard")).unwrap().detach();
    assert_eq!((id(), pool.metrics().panicked), (before, 2));
}

#[test]
fn what_a_job_owns_can_use_the_pool_and_panic_as_it_is_dropped() {
    struct Bomb(ThreadPool);
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("{:?}", self.0.metrics());
        }
    }
    let pool = pool(1, 1, 2);
    let latch = stuck(&pool);
    let (returned, captured) = (Bomb(pool.clone()), Bomb(pool.clone()));
    pool.submit(move || returned).unwrap().detach();
    let withdrawn = pool.submit(move || drop(captured)).unwrap();
    assert_panics(|| drop(withdrawn));
    latch.open();
    assert_eq!(pool.submit(|| 7).unwrap().wait(), Ok(7));
    assert_eq!(load(&pool), (0, 0));
}

#[test]
fn the_deadline_follows_the_job_and_does_not_stay_on_the_thread() {
    let (pool, clock) = (pool(1, 1, 0), TestClock::manual());
    let time_left = || pool.submit(|| Deadline::current().remaining());
    let task = deadline_in(5, &clock).enter(time_left).unwrap();
    assert_eq!(task.wait(), Ok(Some(secs(5))));
    assert_eq!(time_left().unwrap().wait(), Ok(None));
}

#[test]
fn a_waiter_is_freed_at_its_deadline_while_every_thread_is_stuck() {
    let (pool, clock, latch) = (pool(1, 1, 1), TestClock::manual(), Latch::default());
    let deadline = deadline_in(5, &clock);
    let tasks = deadline.enter(|| [0, 1].map(|id| Stepped::waiting(latch.submit(&pool, id))));
    latch.await_arrivals(1);
    clock.advance(secs(5));
    for task in tasks {
        let rejection = task.finish().unwrap_err();
        assert_eq!(rejection.reason(), Reason::DeadlineExceeded);
    }
    assert_eq!(load(&pool), (1, 0));
    latch.open();
}

#[test]
fn a_job_does_not_start_after_its_deadline() {
    let (pool, clock) = (pool(1, 1, 3), TestClock::manual());
    let (latch, deadline) = (stuck(&pool), deadline_in(5, &clock));
    deadline.enter(|| latch.submit(&pool, 1)).detach();
    let unwatched = deadline.enter(|| latch.submit(&pool, 2));
    let patient = latch.submit(&pool, 3);
    clock.advance(secs(5));
    latch.open();
    patient.wait().unwrap();
    assert_eq!((latch.arrived(), pool.metrics().cancelled), (vec![0, 3], 2));

    let too_late = deadline.enter(|| pool.submit(|| 4)).unwrap_err();
    assert_eq!(too_late.reason(), Reason::DeadlineExceeded);
    assert_eq!(unwatched.wait(), Err(too_late));
}
