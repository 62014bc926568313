use seawall::{BreakerState, CircuitBreaker, Pipeline, Reason, Verdict};

use super::*;

/// A cache whose value for "tea", 1, has just expired.
fn expired(settings: CacheSettings) -> (Prices, TestClock) {
    let (cache, clock) = build(settings);
    ask(&cache, "tea", 1);
    clock.advance(secs(10));
    (cache, clock)
}

#[track_caller]
fn marked(price: Price) -> (u32, bool) {
    let price = price.unwrap();
    (*price, price.is_stale())
}

#[test]
fn cache_serves_stale_on_error() {
    let (cache, clock) = expired(settings());
    let breaker = CircuitBreaker::builder()
        .build_with_clock("shop", &clock)
        .unwrap();
    breaker.transition_to(BreakerState::ForcedOpen);
    let log = Log::of(cache.events().notable());
    let price = || breaker.prepare(unreachable).cached(&cache, "tea").call();

    assert_eq!(marked(price()), (1, true));
    let told = "served a stale value, 10.0s old: circuit breaker `shop` is open";
    assert!(log.phrases()[1].starts_with(told));
    clock.advance(secs(20) - TICK);
    assert_eq!(price().unwrap().age(), secs(30) - TICK);
    clock.advance(TICK);
    assert_eq!(reason(price()), Some(Reason::BreakerOpen));
    assert_eq!(
        (cache.metrics().stale, cache.metrics().failed_loads),
        (2, 3)
    );
}

#[test]
fn nothing_is_served_stale_by_default() {
    let (cache, _) = expired(Cache::builder().time_to_live(secs(10)));
    ask_in_outage(&cache).unwrap_err();
}

#[test]
fn a_load_that_works_replaces_the_stale_value() {
    let (cache, _) = expired(settings());
    assert_eq!(marked(ask_in_outage(&cache)), (1, true));
    assert_eq!(ask(&cache, "tea", 2), 2);
    assert_eq!(marked(ask_in_outage(&cache)), (2, false));
}

#[test]
fn every_waiter_gets_the_stale_value_unless_it_grew_too_old_meanwhile() {
    let (cache, clock) = expired(settings());
    let fail_after = |wait| {
        let callers = [(); 2].map(|()| start(&cache, Err(Trouble::Down)));
        clock.advance(wait);
        callers.map(Task::finish)
    };
    assert_eq!(fail_after(secs(1)).map(marked), [(1, true); 2]);
    assert!(fail_after(secs(19)).iter().all(Result::is_err));
}

#[test]
fn a_waiter_that_runs_out_of_time_gets_the_stale_value() {
    let (cache, clock) = expired(settings().max_wait(secs(1)));
    let _stuck = Task::waiting(cache.run("tea", hang));
    assert_eq!(marked(clock.block_on(cache.run("tea", answer))), (1, true));
}

#[test]
fn an_error_that_is_an_answer_is_passed_on_and_ends_the_stale_value() {
    let (cache, clock) = expired(settings().never_stale_on(Trouble::Invalid.kind()));
    assert_eq!(marked(ask_in_outage(&cache)), (1, true));
    let callers = [(); 2].map(|()| start(&cache, Err(Trouble::Invalid)));
    clock.advance(secs(1));
    assert!(callers.map(Task::finish).iter().all(Result::is_err));
    ask_in_outage(&cache).unwrap_err();
}

#[test]
fn an_unwanted_value_is_not_kept_and_a_stale_one_is_preferred() {
    let (cache, clock) = expired(settings());
    let pipeline = Pipeline::builder()
        .build_with_clock("shop", &clock)
        .unwrap();
    let fetch = |key, status| {
        let call = pipeline.prepare(|_| Answer::Ok(status));
        let call = call.classify(|result| (*result == Ok(503)).then(Verdict::failure));
        marked(call.cached(&cache, key).call())
    };
    assert_eq!(fetch("tea", 503), (1, true));
    assert_eq!(fetch("milk", 503), (503, false));
    assert_eq!(fetch("milk", 200), (200, false));
    assert_eq!(fetch("milk", 503), (200, false));
}

#[test]
fn a_fallback_comes_after_the_stale_value_and_is_not_kept() {
    let (cache, clock) = expired(settings());
    let pipeline = Pipeline::builder()
        .build_with_clock("shop", &clock)
        .unwrap();
    let price = |key| pipeline.prepare(fail).cached(&cache, key).call_or(0);
    assert_eq!((price("tea"), price("milk")), (1, 0));
    assert_eq!(ask(&cache, "milk", 5), 5);
    assert_eq!(
        (pipeline.metrics().failed, pipeline.metrics().fallbacks),
        (2, 1)
    );
}
