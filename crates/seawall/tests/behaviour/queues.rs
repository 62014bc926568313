//! What holds for every policy that has a queue.

use seawall::{AdaptiveLimit, Bulkhead, Pipeline, Reason, Stage, TestClock, ThreadPool};

use crate::support::*;

/// Each has one slot, and room for five calls to wait.
fn with_each_queue(test: impl Fn(&Pipeline, &TestClock)) {
    let bulkhead = Bulkhead::builder().max_concurrent_calls(1);
    let adaptive = AdaptiveLimit::builder().initial_limit(1).max_limit(1);
    let stages: [Stage; 3] = [
        bulkhead.max_wait(secs(9)).max_waiting(5).into(),
        adaptive.max_wait(secs(9)).max_waiting(5).into(),
        (ThreadPool::builder().max_threads(1).queue_capacity(5)).into(),
    ];
    for stage in stages {
        println!("with a {}", stage.kind());
        let (clock, settings) = (TestClock::manual(), Pipeline::builder().stage(stage));
        let pipeline = settings.build_with_clock("p", &clock).unwrap();
        test(&pipeline, &clock);

        let only = pipeline.try_acquire();
        assert!(only.is_ok() && pipeline.try_acquire().is_err());
    }
}

#[test]
fn a_slot_wakes_only_the_waiter_that_came_first() {
    with_each_queue(|pipeline, _| {
        let mut held = pipeline.try_acquire().unwrap();
        let mut waiters: Vec<_> = (0..5).map(|_| Task::waiting(pipeline.acquire())).collect();
        while !waiters.is_empty() {
            assert!(!waiters.iter().any(Task::is_woken));
            drop(held);
            let newcomer = pipeline.try_acquire();
            assert!(newcomer.is_err(), "a newcomer overtook the queue");
            held = waiters.remove(0).finish().unwrap();
        }
    });
}

#[test]
fn a_slot_handed_to_a_waiter_whose_time_is_up_passes_on() {
    with_each_queue(|pipeline, clock| {
        let held = pipeline.try_acquire().unwrap();
        let late = pipeline.prepare(async |attempt| unreachable(attempt));
        let late = Task::waiting(late.within(secs(1)).run());
        let patient = Task::waiting(pipeline.run(answer));
        clock.advance(secs(1));
        drop(held);
        assert_eq!(reason(late.finish()), Some(Reason::DeadlineExceeded));
        patient.finish().unwrap();
    });
}
