use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use futures::future::join_all;
use seawall::{Bulkhead, BulkheadSettings, Clock, Pipeline, Reason, TestClock, Verdict};

use crate::support::*;

fn slots(count: u32, max_wait: Duration) -> BulkheadSettings {
    Bulkhead::builder()
        .max_concurrent_calls(count)
        .max_wait(max_wait)
}

fn build(settings: BulkheadSettings, clock: &Clock) -> Bulkhead {
    settings.build_with_clock("reports", clock).unwrap()
}

/// The calls that are running and waiting, and the free slots.
fn occupancy(bulkhead: &Bulkhead) -> [u32; 3] {
    let metrics = bulkhead.metrics();
    [metrics.running, metrics.waiting, metrics.available]
}

/// When each of three calls of two seconds starts, or why it does not.
fn three_async_calls(max_wait: Duration) -> Vec<Result<Duration, Option<Reason>>> {
    let clock = TestClock::manual();
    let bulkhead = build(slots(2, max_wait), &clock);
    let operation = async || {
        let started = clock.elapsed();
        answer_after(&clock, secs(2)).await.map(|_| started)
    };
    let results = clock.block_on(join_all([(); 3].map(|()| bulkhead.run(operation))));
    results
        .into_iter()
        .map(|result| result.map_err(|error| error.reason()))
        .collect()
}

fn three_blocking_calls(max_wait: Duration) -> Vec<Result<Duration, Option<Reason>>> {
    let clock = TestClock::manual();
    let bulkhead = build(slots(2, max_wait), &clock);
    let starts = Mutex::new(0);
    let started = || *starts.lock().unwrap();
    let operation = || {
        let started = clock.elapsed();
        *starts.lock().unwrap() += 1;
        wait_until(|| clock.elapsed() >= started + secs(2));
        Ok::<_, Trouble>(started)
    };
    let arrived = || started() + bulkhead.metrics().rejected + u64::from(occupancy(&bulkhead)[1]);
    thread::scope(|scope| {
        let calls = [1, 2, 3].map(|number| {
            let call = scope.spawn(|| bulkhead.call(operation));
            wait_until(|| arrived() == number);
            call
        });
        clock.advance(secs(2));
        wait_until(|| started() + bulkhead.metrics().rejected == 3);
        clock.advance(secs(2));
        calls
            .map(|call| call.join().unwrap().map_err(|error| error.reason()))
            .into()
    })
}

#[test]
fn bulkhead_third_caller_waits_or_is_refused() {
    for calls in [three_blocking_calls, three_async_calls] {
        assert_eq!(calls(secs(4)), [Ok(secs(0)), Ok(secs(0)), Ok(secs(2))]);
        assert_eq!(
            calls(secs(0)),
            [Ok(secs(0)), Ok(secs(0)), Err(Some(Reason::BulkheadFull))]
        );
    }
}

#[test]
fn a_waiter_is_refused_when_its_wait_or_its_deadline_is_over() {
    both_ways(|way| {
        let bulkhead = build(slots(1, secs(3)), &way.clock);
        let _held = bulkhead.try_acquire().unwrap();
        assert_eq!(
            reason(call!(way, bulkhead, unreachable)),
            Some(Reason::BulkheadFull)
        );
        assert_eq!(way.clock.elapsed(), secs(3));
        let hurried = call!(way, bulkhead, unreachable, within(secs(1)));
        assert_eq!(
            (reason(hurried), way.clock.elapsed()),
            (Some(Reason::BulkheadFull), secs(4))
        );
        assert_eq!(
            (occupancy(&bulkhead), bulkhead.metrics().rejected),
            ([1, 0, 0], 2)
        );
    });
}

#[test]
fn the_queue_is_bounded() {
    let clock = TestClock::manual();
    let bulkhead = build(slots(0, secs(9)).max_waiting(2), &clock);
    let _waiters = [(); 2].map(|()| Task::waiting(bulkhead.run(answer)));
    assert_eq!(
        reason(clock.block_on(bulkhead.run(answer))),
        Some(Reason::BulkheadFull)
    );
    assert_eq!(
        (occupancy(&bulkhead), clock.elapsed()),
        ([0, 2, 0], secs(0))
    );
}

#[test]
fn a_dropped_waiter_leaves_the_queue_and_never_starts() {
    let clock = TestClock::manual();
    let bulkhead = build(slots(1, secs(9)), &clock);
    let held = bulkhead.try_acquire().unwrap();
    drop(Task::waiting(
        bulkhead.prepare(async |attempt| unreachable(attempt)).run(),
    ));
    assert_eq!(
        (occupancy(&bulkhead), clock.next_timer()),
        ([1, 0, 0], None)
    );
    drop(held);
    assert_eq!(
        (occupancy(&bulkhead), bulkhead.metrics().admitted),
        ([0, 0, 1], 1)
    );
}

#[test]
fn a_slot_handed_to_a_waiter_that_is_then_dropped_passes_on() {
    let bulkhead = build(slots(1, secs(9)), &TestClock::manual());
    let held = bulkhead.try_acquire().unwrap();
    let [first, second] = [(); 2].map(|()| Task::waiting(bulkhead.run(answer)));
    drop(held);
    drop(first);
    second.finish().unwrap();
    assert_eq!(occupancy(&bulkhead), [0, 0, 1]);
}

#[test]
fn every_ending_frees_the_slot() {
    both_ways(|way| {
        let bulkhead = build(slots(1, secs(0)), &way.clock);
        call!(way, bulkhead, succeed).unwrap();
        assert_eq!(reason(call!(way, bulkhead, fail)), None);
        assert_panics(|| call!(way, bulkhead, unreachable));
        assert_panics(|| call!(way, bulkhead, succeed, classify(|_| panic!("classifier"))));
        drop(Task::waiting(bulkhead.run(hang)));
        assert_eq!(
            (occupancy(&bulkhead), bulkhead.metrics().admitted),
            ([0, 0, 1], 5)
        );
    });
}

#[test]
fn a_cancelled_operation_is_gone_before_its_slot_is_free() {
    struct Probe<'a>(&'a Bulkhead, &'a Mutex<Vec<u32>>);
    impl Drop for Probe<'_> {
        fn drop(&mut self) {
            self.1.lock().unwrap().push(self.0.metrics().running);
        }
    }

    let clock = TestClock::manual();
    let (bulkhead, running) = (build(slots(1, secs(0)), &clock), Mutex::default());
    let operation = async |_| {
        let _probe = Probe(&bulkhead, &running);
        hang().await
    };
    drop(Task::waiting(bulkhead.prepare(operation).run()));
    clock
        .block_on(bulkhead.prepare(operation).within(secs(1)).run())
        .unwrap_err();
    assert_eq!(*running.lock().unwrap(), [1, 1]);
}

#[test]
fn clones_and_both_kinds_of_call_share_the_slots_and_the_queue() {
    let bulkhead = build(slots(1, secs(9)), &TestClock::manual());
    let held = bulkhead.clone().try_acquire().unwrap();
    thread::scope(|scope| {
        let blocking = scope.spawn(|| bulkhead.acquire_blocking());
        wait_until(|| bulkhead.metrics().waiting == 1);
        let behind = Task::waiting(bulkhead.run(answer));
        held.finish(Verdict::success());
        let permit = blocking.join().unwrap().unwrap();
        assert!(!behind.is_woken());
        drop(permit);
        behind.finish().unwrap();
    });
}

#[test]
fn blocking_work_that_outlives_its_timeout_keeps_its_slot() {
    let clock = TestClock::sleepless();
    let bulkhead = build(slots(1, secs(0)), &clock);
    let pipeline = Pipeline::builder()
        .timeout(secs(1))
        .stage(&bulkhead)
        .build("p")
        .unwrap();
    let seen = pipeline.call(|| {
        clock.advance(secs(5));
        Ok::<_, Trouble>(occupancy(&bulkhead))
    });
    assert_eq!(
        (seen.unwrap(), occupancy(&bulkhead)),
        ([1, 0, 0], [0, 0, 1])
    );
}
