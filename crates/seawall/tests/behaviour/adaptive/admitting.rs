//! Who gets a slot, while the limit stands still.

use std::cell::RefCell;
use std::iter;

use futures::future::join_all;
use seawall::Priority::{Critical, High, Low, Lowest, Normal};
use seawall::{AdaptiveLimit, AdaptiveLimitSettings, Permit, Priority, Reason, TestClock};

use super::build;
use crate::support::*;

fn fixed(limit: u32) -> AdaptiveLimitSettings {
    AdaptiveLimit::builder().min_limit(limit).max_limit(limit)
}

/// Takes every slot that calls of this priority can get.
fn fill(limit: &AdaptiveLimit, clock: &TestClock, priority: Priority) -> Vec<Permit> {
    let call = || limit.prepare(|_| answer()).priority(priority).run_held();
    iter::from_fn(|| Some(clock.block_on(call()).ok()?.1)).collect()
}

#[test]
fn calls_past_the_limit_are_refused_at_once() {
    both_ways(|way| {
        let limit = build(AdaptiveLimit::builder().initial_limit(20), &way.clock);
        let mut running = Vec::from_iter((0..30).filter_map(|_| limit.try_acquire().ok()));
        assert_eq!(running.len(), 20);

        let error = call!(way, limit, unreachable).unwrap_err();
        assert_eq!(error.reason(), Some(Reason::Overloaded));
        assert!(error.to_string().contains("`search`"), "{error}");

        running.pop();
        assert_eq!(call!(way, limit, succeed).unwrap(), 7);
        let metrics = limit.metrics();
        assert_eq!((metrics.admitted, metrics.rejected), (21, 11));
        assert!(way.clock.elapsed().is_zero());
    });
}

#[test]
fn the_least_important_calls_are_shed_first() {
    let clock = TestClock::manual();
    let limit = build(fixed(60), &clock);
    drop([High, Critical].map(|priority| fill(&limit, &clock, priority)));

    let held = [Lowest, Low, Normal, High, Critical].map(|it| fill(&limit, &clock, it));
    assert_eq!(held.map(|permits| permits.len()), [20, 10, 10, 10, 10]);
}

#[test]
fn room_is_kept_for_a_high_priority_only_while_it_is_in_use() {
    let clock = TestClock::manual();
    let limit = build(fixed(60), &clock);
    assert_eq!(fill(&limit, &clock, Normal).len(), 60);

    limit.prepare(succeed).priority(High).call().unwrap();
    clock.advance(secs(10));
    assert_eq!(fill(&limit, &clock, Normal).len(), 50);

    clock.advance(secs(1));
    assert_eq!(fill(&limit, &clock, Normal).len(), 60);
}

#[test]
fn an_idle_limit_admits_a_call_of_any_priority() {
    let clock = TestClock::manual();
    let limit = build(fixed(1), &clock);
    for priority in [Critical, High, Normal, Low, Lowest] {
        assert_eq!(fill(&limit, &clock, priority).len(), 1, "{priority:?}");
    }
}

#[test]
fn waiters_are_served_by_priority_and_then_in_order() {
    let (clock, served) = (TestClock::manual(), RefCell::new(Vec::new()));
    let limit = build(fixed(1).max_wait(secs(60)), &clock);
    let arrivals = [Normal, Low, Normal, Critical, Low, High].into_iter();
    let calls = arrivals.enumerate().map(|(number, priority)| {
        let (served, clock) = (&served, &clock);
        let operation = move |_| {
            served.borrow_mut().push(number);
            answer_after(clock, secs(1))
        };
        limit.prepare(operation).priority(priority).run()
    });
    assert!(clock.block_on(join_all(calls)).iter().all(Result::is_ok));
    assert_eq!(*served.borrow(), [0, 3, 5, 2, 1, 4]);
}

#[test]
fn the_queue_is_bounded_and_keeps_room_for_more_important_calls() {
    let clock = TestClock::manual();
    let limit = build(fixed(1).max_wait(secs(60)).max_waiting(6), &clock);
    let _running = limit.try_acquire().unwrap();
    let call = |priority| limit.prepare(|_| answer()).priority(priority).run();

    let _low = [Low; 5].map(|priority| Task::waiting(call(priority)));
    assert_eq!(reason(clock.block_on(call(Low))), Some(Reason::Overloaded));
    let _normal = Task::waiting(call(Normal));
    assert_eq!(
        reason(clock.block_on(call(Normal))),
        Some(Reason::Overloaded)
    );
    assert_eq!((limit.metrics().waiting, clock.elapsed()), (6, secs(0)));
}

#[test]
fn a_waiter_gives_up_after_its_wait() {
    both_ways(|way| {
        let limit = build(fixed(1).max_wait(secs(2)), &way.clock);
        let _running = limit.try_acquire().unwrap();
        assert_eq!(
            reason(call!(way, limit, unreachable)),
            Some(Reason::Overloaded)
        );
        assert_eq!((limit.metrics().waiting, way.clock.elapsed()), (0, secs(2)));
    });
}

#[test]
fn a_waiter_that_is_dropped_as_it_is_granted_passes_the_slot_on() {
    let limit = build(fixed(1).max_wait(secs(60)), &TestClock::manual());
    let running = limit.try_acquire().unwrap();
    let [first, second] = [(); 2].map(|()| Task::waiting(limit.run(answer)));

    drop(running);
    assert!(first.is_woken() && !second.is_woken());
    drop(first);
    assert_eq!(second.finish().unwrap(), 7);
    assert_eq!(limit.metrics().running, 0);
}

#[test]
fn calls_that_are_dropped_soon_or_panic_free_their_slots_and_teach_nothing() {
    let clock = TestClock::manual();
    let limit = build(AdaptiveLimit::builder().initial_limit(20), &clock);
    for _ in 0..50 {
        let hanging = Task::waiting(limit.run(hang));
        clock.advance(ms(200));
        drop(hanging);
    }
    assert_panics(|| limit.prepare(unreachable).call());
    let metrics = limit.metrics();
    assert_eq!(
        (metrics.running, metrics.limit, metrics.latency),
        (0, 20, None)
    );
}

#[test]
fn a_stream_counts_against_the_maximum_and_not_against_the_limit_that_is_searched_for() {
    let clock = TestClock::manual();
    let limit = build(
        AdaptiveLimit::builder().initial_limit(2).max_limit(30),
        &clock,
    );
    let streams = fill(&limit, &clock, Normal);
    assert_eq!((streams.len(), limit.metrics().running), (30, 30));

    drop(streams);
    let _running = [(); 2].map(|()| limit.try_acquire().unwrap());
    assert!(limit.try_acquire().is_err());
}

#[test]
fn a_limit_that_shrinks_lets_running_calls_finish_and_starts_no_more() {
    let clock = TestClock::manual();
    let limit = build(fixed(4), &clock);
    let (mut running, log) = (
        fill(&limit, &clock, Normal),
        Log::of(limit.events().notable()),
    );

    limit.reconfigure(fixed(2)).unwrap();
    assert!(
        log.phrases()
            .contains(&"went from 4 to 2 calls at once".to_owned())
    );
    running.truncate(2);
    assert!(limit.try_acquire().is_err());
    running.pop();
    assert!(limit.try_acquire().is_ok());
}
