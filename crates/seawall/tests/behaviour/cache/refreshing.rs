//! Loads that begin before a value has expired.

use std::cell::RefCell;

use super::*;

fn refreshing() -> (Prices, TestClock) {
    let (cache, clock) = build(settings().refresh_after(secs(6)));
    assert_eq!(ask(&cache, "tea", 1), 1);
    (cache, clock)
}

#[test]
fn a_spawned_refresh_keeps_nobody_waiting() {
    let ((cache, clock), tasks) = (refreshing(), RefCell::new(Vec::new()));
    let ask = || {
        *clock
            .block_on(cache.run_spawned("tea", |task| tasks.borrow_mut().push(task), answer))
            .unwrap()
    };
    clock.advance(secs(6) - TICK);
    assert_eq!((ask(), tasks.borrow().len()), (1, 0));
    clock.advance(TICK);
    assert_eq!((ask(), ask(), tasks.borrow().len()), (1, 1, 1));

    tasks.borrow_mut().remove(0).wait();
    clock.advance(secs(5));
    assert_eq!(
        (ask(), cache.metrics().misses, cache.metrics().loads),
        (7, 1, 2)
    );
}

#[test]
fn otherwise_one_caller_refreshes_while_the_others_hit() {
    let (cache, clock) = refreshing();
    clock.advance(secs(6));
    let refresher = start(&cache, Ok(2));
    assert_eq!(ask(&cache, "tea", 3), 1);
    clock.advance(secs(1));
    assert_eq!((value(refresher), ask(&cache, "tea", 4)), (2, 2));
}

#[test]
fn a_refresh_that_fails_changes_nothing_and_is_not_repeated_at_once() {
    let (cache, clock) = refreshing();
    clock.advance(secs(6));
    for _ in 0..399 {
        let price = ask_in_outage(&cache).unwrap();
        assert_eq!((*price, price.is_stale()), (1, false));
        clock.advance(ms(10));
    }
    assert_eq!(
        (cache.metrics().failed_loads, cache.metrics().stale),
        (8, 0)
    );
}

#[test]
fn a_refresh_does_not_undo_an_invalidation() {
    let (cache, clock) = refreshing();
    clock.advance(secs(6));
    let refresher = start(&cache, Ok(2));
    cache.invalidate_blocking("tea").unwrap();
    clock.advance(secs(1));
    assert_eq!((value(refresher), ask(&cache, "tea", 3)), (2, 3));
}

#[test]
fn a_refresh_has_to_come_before_the_expiry() {
    for age in [secs(0), secs(10)] {
        assert!(
            settings()
                .refresh_after(age)
                .build::<u32, u32>("prices")
                .is_err()
        );
    }
}
