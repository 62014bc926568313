use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread;

use super::*;

const WAYS_TO_FORGET: [fn(&Prices); 2] = [
    |cache| cache.invalidate_blocking("tea").unwrap(),
    |cache| cache.clear_blocking().unwrap(),
];

#[test]
fn one_key_or_all_can_be_forgotten() {
    let (cache, _) = build(settings());
    let both = |own| (ask(&cache, "tea", own), ask(&cache, "milk", own));
    both(1);
    cache.invalidate_blocking("tea").unwrap();
    assert_eq!(both(2), (2, 1));
    cache.clear_blocking().unwrap();
    assert_eq!(both(3), (3, 3));
}

#[test]
fn a_load_that_is_overtaken_answers_its_waiters_and_is_not_kept() {
    for forget in WAYS_TO_FORGET {
        let (cache, clock) = build(settings());
        let earlier = [1, 2].map(|own| start(&cache, Ok(own)));
        forget(&cache);
        clock.advance(secs(1));
        assert_eq!(earlier.map(value), [1, 1]);
        assert_eq!(ask(&cache, "tea", 3), 3);
    }
}

#[test]
fn a_later_caller_neither_joins_an_overtaken_load_nor_loses_to_it() {
    for forget in WAYS_TO_FORGET {
        let (cache, clock) = build(settings());
        let earlier = start(&cache, Ok(1));
        forget(&cache);
        assert_eq!(ask(&cache, "tea", 2), 2);
        clock.advance(secs(1));
        assert_eq!((value(earlier), ask(&cache, "tea", 3)), (1, 2));
    }
}

#[test]
fn the_end_of_an_overtaken_load_leaves_its_successor_in_place() {
    let (cache, clock) = build(settings());
    let earlier = start(&cache, Ok(1));
    cache.invalidate_blocking("tea").unwrap();
    let later = start(&cache, Ok(2));
    drop(earlier);
    let last = start(&cache, Ok(3));
    clock.advance(secs(1));
    assert_eq!([later, last].map(value), [2, 2]);
}

#[test]
fn a_value_that_was_invalidated_during_a_load_is_not_served_stale() {
    for forget in WAYS_TO_FORGET {
        let (cache, clock) = build(settings());
        ask(&cache, "tea", 1);
        clock.advance(secs(10));
        let callers = [(); 2].map(|()| start(&cache, Err(Trouble::Down)));
        forget(&cache);
        clock.advance(secs(1));
        assert!(callers.map(Task::finish).iter().all(Result::is_err));
    }
}

#[test]
fn a_writer_always_reads_its_own_write_while_others_load() {
    let (cache, _) = build(settings());
    let (database, is_done) = (AtomicU32::new(0), AtomicBool::new(false));
    let read = || {
        *cache
            .call("tea", || Answer::Ok(database.load(SeqCst)))
            .unwrap()
    };
    let lost = thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_done.load(SeqCst) {
                    read();
                }
            });
        }
        let lost = (1..=3000).find(|&version| {
            database.store(version, SeqCst);
            cache.invalidate_blocking("tea").unwrap();
            read() != version
        });
        is_done.store(true, SeqCst);
        lost
    });
    assert_eq!(lost, None);
}
