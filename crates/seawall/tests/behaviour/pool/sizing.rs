//! When a pool queues, grows and refuses.

use std::thread;

use seawall::{PolicyKind, Reason, TestClock};

use super::*;

/// The seconds at which four jobs of two seconds start.
fn starts(settings: ThreadPoolSettings) -> Vec<u64> {
    let clock = TestClock::manual();
    let pool = settings.build_with_clock("p", &clock).unwrap();
    let sleeping = Arc::new(Mutex::new(0));
    let tasks = [(); 4].map(|()| {
        let (clock, sleeping) = (clock.clone(), Arc::clone(&sleeping));
        let job = move || {
            let start = clock.elapsed();
            *sleeping.lock().unwrap() += 1;
            wait_until(|| clock.elapsed() >= start + secs(2));
            start.as_secs()
        };
        pool.submit(job).unwrap()
    });
    let mut started = 0;
    while started < 4 {
        started += u64::from(pool.metrics().running);
        wait_until(|| *sleeping.lock().unwrap() >= started);
        clock.advance(secs(2));
        wait_until(|| {
            let (metrics, count) = (pool.metrics(), *sleeping.lock().unwrap());
            metrics.completed == started && count == started + u64::from(metrics.running)
        });
    }
    tasks.map(|task| task.wait().unwrap()).to_vec()
}

#[test]
fn pool_grows_only_when_its_queue_is_full() {
    assert_eq!(starts(sized(1, 10, 100)), [0, 2, 4, 6]);
    assert_eq!(starts(sized(1, 4, 1)), [0, 0, 0, 2]);
    assert_eq!(starts(sized(1, 10, 100).grow_first(true)), [0, 0, 0, 0]);
}

#[test]
fn pool_refuses_past_its_queue() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&seen);
    let with_handler = sized(1, 2, 1)
        .rejection_handler(move |job| noted.lock().unwrap().push(job.rejection().to_string()));
    for (settings, accepted) in [(sized(1, 2, 1), 3), (with_handler, 3), (sized(1, 2, 0), 2)] {
        let (pool, latch) = (settings.build("p").unwrap(), Latch::default());
        let tasks: Vec<_> = (0..accepted).map(|id| latch.submit(&pool, id)).collect();
        let rejection = pool.submit(|| panic!("it was refused")).unwrap_err();
        assert_eq!(rejection.reason(), Reason::BulkheadFull);
        assert_eq!(rejection.policy_kind(), PolicyKind::ThreadPool);
        assert_eq!(load(&pool), (2, accepted - 2));

        latch.open();
        assert_eq!(results(tasks), Vec::from_iter(0..accepted));
        let metrics = pool.metrics();
        assert_eq!((metrics.admitted, metrics.rejected), (accepted.into(), 1));
    }
    assert_eq!(*seen.lock().unwrap(), ["thread pool `p` is full"]);
}

#[test]
fn growing_starts_the_oldest_job_and_queues_the_newest() {
    let (pool, latch) = (pool(1, 3, 2), Latch::default());
    let mut tasks = Vec::new();
    for (id, started) in [(0, 1), (1, 1), (2, 1), (3, 2), (4, 3)] {
        tasks.push(latch.submit(&pool, id));
        latch.await_arrivals(started);
    }
    assert_eq!((latch.arrived(), load(&pool)), (vec![0, 1, 2], (3, 2)));
    latch.open();
    assert_eq!(results(tasks), [0, 1, 2, 3, 4]);
}

#[test]
fn threads_that_it_has_grown_take_jobs_while_they_last() {
    let (pool, first, second) = (pool(1, 2, 1), Latch::default(), Latch::default());
    let tasks = [0, 1, 2].map(|id| first.submit(&pool, id));
    first.open();
    results(tasks);

    let tasks = [0, 1].map(|id| second.submit(&pool, id));
    second.await_arrivals(2);
    second.open();
    results(tasks);
}

#[test]
fn whoever_has_a_result_finds_its_slot_free() {
    let pool = pool(1, 1, 0);
    for round in 0..200 {
        assert_eq!(pool.submit(move || round).unwrap().wait(), Ok(round));
    }
}

#[test]
fn a_handler_can_run_a_refused_job_on_the_callers_thread() {
    let settings = sized(1, 1, 0).rejection_handler(|job| {
        job.run();
        job.run();
    });
    let pool = settings.build("p").unwrap();
    let latch = stuck(&pool);
    let task = pool.submit(|| thread::current().id()).unwrap();
    assert_eq!(task.wait(), Ok(thread::current().id()));

    let task = pool.submit(|| panic!("in the job")).unwrap();
    assert_panics(|| task.wait());
    let metrics = pool.metrics();
    assert_eq!((metrics.admitted, metrics.rejected), (1, 2));
    latch.open();
}

#[test]
fn a_handler_can_call_back_in_and_panic() {
    let pool = pool(1, 1, 0);
    let again = pool.clone();
    let settings = (pool.settings()).rejection_handler(move |_| panic!("{:?}", again.metrics()));
    pool.reconfigure(settings).unwrap();
    let latch = stuck(&pool);
    let rejection = pool.submit(|| ()).unwrap_err();
    assert_eq!(rejection.reason(), Reason::BulkheadFull);
    latch.open();
    pool.reconfigure(sized(1, 1, 1)).unwrap();
    assert_eq!(pool.submit(|| 7).unwrap().wait(), Ok(7));
}

#[test]
fn a_larger_core_starts_queued_jobs_at_once() {
    let (pool, latch) = (pool(1, 1, 5), Latch::default());
    let tasks = [0, 1, 2, 3].map(|id| latch.submit(&pool, id));
    pool.reconfigure(sized(3, 8, 5)).unwrap();
    latch.await_arrivals(3);
    assert_eq!(load(&pool), (3, 1));
    latch.open();
    results(tasks);
}

#[test]
fn a_shorter_queue_makes_it_grow_and_drops_nobody() {
    let (pool, latch) = (pool(1, 2, 5), Latch::default());
    let tasks = [0, 1, 2, 3].map(|id| latch.submit(&pool, id));
    pool.reconfigure(sized(1, 2, 1)).unwrap();
    assert_eq!((load(&pool), pool.metrics().queue_remaining), ((2, 2), 0));
    assert!(pool.submit(|| ()).is_err());
    latch.open();
    assert_eq!(results(tasks), [0, 1, 2, 3]);
}

#[test]
fn after_shrinking_nothing_starts_until_there_is_room() {
    let (pool, latches) = (pool(2, 2, 1), [(); 3].map(|()| Latch::default()));
    let [first, second, third] = latches.each_ref().map(|latch| latch.submit(&pool, 0));
    pool.reconfigure(sized(1, 1, 1)).unwrap();
    assert_eq!(pool.metrics().available, 0);

    latches[0].open();
    first.wait().unwrap();
    assert_eq!(load(&pool), (1, 1));
    latches.iter().for_each(Latch::open);
    results([second, third]);
    wait_until(|| pool.metrics().threads == 1);
}

#[test]
fn metrics_and_events_show_each_job() {
    let clock = TestClock::manual();
    let pool = sized(1, 3, 4).build_with_clock("p", &clock).unwrap();
    let log = Log::of(pool.events());
    let latch = stuck(&pool);
    let task = latch.submit(&pool, 1);
    let now = pool.metrics();
    assert_eq!((now.core_threads, now.max_threads, now.threads), (1, 3, 1));
    assert_eq!((now.running, now.available), (1, 2));
    let queue = (now.queue_capacity, now.waiting, now.queue_remaining);
    assert_eq!(queue, (4, 1, 3));

    clock.advance(secs(2));
    latch.open();
    task.wait().unwrap();
    let (first, second) = ("admitted a call", "admitted a call after 2.0s");
    let end = "saw a call finish";
    assert_eq!(log.phrases(), [first, end, second, end]);
    assert_eq!((pool.metrics().admitted, pool.metrics().completed), (2, 2));
}

#[test]
fn by_default_it_has_ten_threads_and_a_queue_of_a_hundred() {
    let threads = |it: ThreadPoolSettings| (it.get_core_threads(), it.get_max_threads());
    let settings = ThreadPool::builder();
    assert_eq!(settings.get_queue_capacity(), 100);
    assert_eq!(settings.get_keep_alive(), secs(10));
    assert!(!settings.get_grow_first());
    assert_eq!(threads(settings.clone()), (10, 10));
    assert_eq!(threads(settings.clone().max_threads(2)), (2, 2));
    assert_eq!(threads(settings.clone().core_threads(2)), (2, 10));
    assert_eq!(threads(settings.core_threads(50)), (50, 50));
}

#[test]
fn impossible_sizes_are_named() {
    let problem = |settings: ThreadPoolSettings| settings.build("p").unwrap_err().to_string();
    assert_eq!(
        problem(sized(3, 2, 0)),
        "thread pool `p`: `core_threads` is 3, but must be at most `max_threads`, which is 2"
    );
    assert!(problem(sized(0, 2, 0)).contains("`core_threads` is 0"));
    assert!(problem(ThreadPool::builder().max_threads(0)).contains("`max_threads` is 0"));
    assert!(problem(ThreadPool::builder().stack_size(1)).contains("`stack_size` is 1"));
}
