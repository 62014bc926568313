//! How a pool's threads come and go.

use std::cell::Cell;
use std::collections::HashSet;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;
use std::{env, thread};

use seawall::{Reason, SubmittedJob};

use super::*;

/// More than any machine can map.
const HUGE_STACK: usize = isize::MAX.unsigned_abs();

#[test]
fn pool_lets_the_process_exit() {
    const AS_CHILD: &str = "SEAWALL_TEST_EXITS_WITH_WORKERS";
    let (pool, latch) = (pool(3, 3, 0), Latch::default());
    assert_eq!(pool.metrics().threads, 0);
    let tasks = [0, 1, 2].map(|id| latch.submit(&pool, id));
    latch.open();
    results(tasks);
    if env::var_os(AS_CHILD).is_some() {
        let endless = || thread::sleep(PATIENCE * 10);
        pool.submit(endless).unwrap().detach();
        return std::mem::forget(pool);
    }
    pool.reconfigure(pool.settings().keep_alive(ms(5))).unwrap();
    wait_until(|| pool.metrics().threads == 0);
    assert_eq!(pool.submit(|| 7).unwrap().wait(), Ok(7));
    wait_until(|| pool.metrics().threads == 0);

    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--exact", "pool::threads::pool_lets_the_process_exit"])
        .env(AS_CHILD, "1")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until(|| child.try_wait().unwrap().is_some());
    let report = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
}

#[test]
fn a_dropped_pool_finishes_its_work_and_its_threads_go() {
    thread_local!(static WITNESS: Cell<Option<Arc<()>>> = const { Cell::new(None) });
    let (pool, latch, alive) = (pool(2, 2, 2), Latch::default(), Arc::new(()));
    let tasks = [0, 1, 2, 3].map(|id| {
        let (latch, alive) = (latch.clone(), Arc::clone(&alive));
        let job = move || {
            WITNESS.set(Some(alive));
            latch.pass(id)
        };
        pool.submit(job).unwrap()
    });
    drop(pool);
    latch.open();
    assert_eq!(results(tasks), [0, 1, 2, 3]);
    wait_until(|| Arc::strong_count(&alive) == 1);
}

#[test]
fn one_job_at_a_time_needs_one_thread() {
    let pool = pool(8, 8, 0);
    let id = |_| pool.submit(|| thread::current().id()).unwrap().wait();
    let ids: HashSet<_> = (0..50).map(id).map(Result::unwrap).collect();
    assert_eq!((ids.len(), pool.metrics().threads), (1, 1));
}

#[test]
fn threads_carry_the_pools_name_whatever_it_is() {
    let pool = ThreadPool::builder().build("led\0ger").unwrap();
    let task = pool.submit(|| thread::current().name().map(str::to_owned));
    assert_eq!(task.unwrap().wait().unwrap().unwrap(), r"led\u{0}ger");
}

#[test]
fn the_shortest_and_the_longest_keep_alive_work() {
    for keep_alive in [Duration::ZERO, Duration::MAX] {
        let pool = sized(2, 2, 0).keep_alive(keep_alive).build("p").unwrap();
        for round in 0..20 {
            assert_eq!(pool.submit(move || round).unwrap().wait(), Ok(round));
        }
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_thread_that_cannot_start_is_a_rejection() {
    let pool = sized(1, 1, 5).stack_size(HUGE_STACK).build("p").unwrap();
    let rejection = pool.submit(|| ()).unwrap_err();
    assert_eq!(rejection.reason(), Reason::SpawnFailed);
    assert_eq!(rejection.to_string(), "thread pool `p` could not grow");
    assert_eq!((load(&pool), pool.metrics().threads), ((0, 0), 0));

    pool.reconfigure(sized(1, 1, 5)).unwrap();
    assert_eq!(pool.submit(|| 7).unwrap().wait(), Ok(7));
}

#[test]
#[cfg(target_pointer_width = "64")]
fn an_accepted_job_runs_although_no_more_threads_can_start() {
    let settings = sized(1, 1, 5).keep_alive(Duration::ZERO);
    let pool = settings.clone().build("p").unwrap();
    let permit = pool.try_acquire().unwrap();
    let tasks = [1, 2, 3].map(|id| pool.submit(move || id).unwrap());
    let wider = settings.core_threads(3).max_threads(3);
    pool.reconfigure(wider.stack_size(HUGE_STACK)).unwrap();
    drop(permit);
    assert_eq!(results(tasks), [1, 2, 3]);
}

#[test]
fn racing_jobs_and_calls_never_exceed_the_limit_or_lose_a_slot() {
    static BUSY: AtomicU32 = AtomicU32::new(0);
    fn work() -> Answer {
        let beside = BUSY.fetch_add(1, SeqCst);
        thread::yield_now();
        BUSY.fetch_sub(1, SeqCst);
        assert!(beside < 3, "{beside} others were running");
        Ok(7)
    }
    let settings = sized(1, 3, 2).keep_alive(Duration::from_micros(50));
    let pool = settings.build("p").unwrap();
    let mix = || {
        for round in 0..100 {
            match round % 4 {
                0 => drop(pool.submit(work)),
                1 => drop(pool.submit(work).map(SubmittedJob::detach)),
                2 => drop(pool.submit(work).map(SubmittedJob::wait)),
                _ => drop(pool.call(work)),
            }
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(mix)));
    wait_until(|| pool.metrics().threads == 0);
    let end = pool.metrics();
    assert_eq!((load(&pool), end.panicked), ((0, 0), 0));
    assert_eq!(end.admitted, end.completed);
    assert_eq!(end.admitted + end.rejected + end.cancelled, 400);
}
