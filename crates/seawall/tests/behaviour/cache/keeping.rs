use std::time::Duration;

use super::*;

fn numbers(max_entries: u32) -> Cache<u32, u32> {
    let settings = Cache::builder().max_entries(max_entries);
    settings
        .build_with_clock("numbers", &TestClock::manual())
        .unwrap()
}

fn fill(cache: &Cache<u32, u32>, keys: std::ops::Range<u32>) {
    for key in keys {
        cache.call(&key, || Answer::Ok(key)).unwrap();
    }
}

#[test]
fn the_defaults_are_as_documented() {
    let defaults = Cache::builder();
    assert_eq!(defaults.get_max_entries(), 10_000);
    assert_eq!(
        (defaults.get_time_to_live(), defaults.get_max_stale()),
        (secs(60), secs(0))
    );
    assert_eq!(
        (defaults.get_max_wait(), defaults.get_store_timeout()),
        (secs(30), secs(1))
    );
}

#[test]
fn every_bad_setting_is_named() {
    let bad = Cache::builder()
        .max_entries(0)
        .max_wait(secs(0))
        .store_timeout(secs(0));
    let error = bad.build::<u32, u32>("prices").unwrap_err();
    let named: Vec<_> = error.problems().iter().map(|it| it.setting()).collect();
    assert_eq!(named, ["max_entries", "max_wait", "store_timeout"]);
}

#[test]
fn it_fills_to_its_limit_and_never_passes_it() {
    for (limit, kept) in [(1, 1), (2, 2), (100, 100), (2049, 2048)] {
        let cache = numbers(limit);
        fill(&cache, 0..3 * limit);
        assert_eq!(cache.metrics().entries, kept);
    }
}

#[test]
fn a_flood_of_keys_takes_no_more_memory_and_spares_a_busy_one() {
    let cache = numbers(100);
    let flood = |rounds: std::ops::Range<u32>| {
        for round in rounds {
            fill(&cache, 0..1);
            fill(&cache, round * 200..(round + 1) * 200);
        }
    };
    flood(0..10);
    let hits = cache.metrics().hits;
    let heap = allocation_counter::measure(|| flood(10..60));
    assert!(heap.bytes_max < 32 << 10, "{heap:?}");
    assert_eq!(cache.metrics().hits - hits, 50);
}

#[test]
fn a_hit_allocates_nothing() {
    let (cache, _) = build(settings());
    let hit = || {
        assert_eq!(ask(&cache, "tea", 7), 7);
        let call = futures::FutureExt::now_or_never(cache.run("tea", hang));
        assert_eq!(*call.unwrap().unwrap(), 7);
    };
    (0..1000).for_each(|_| hit());
    assert_eq!(allocation_counter::measure(hit).count_total, 0);
}

#[test]
fn with_no_time_to_live_callers_share_a_load_and_nothing_is_kept() {
    let (cache, clock) = build(Cache::builder().time_to_live(secs(0)));
    let callers = [1, 2].map(|own| start(&cache, Ok(own)));
    clock.advance(secs(1));
    assert_eq!(callers.map(value), [1, 1]);
    assert_eq!((ask(&cache, "tea", 3), cache.metrics().entries), (3, 0));
}

#[test]
fn the_longest_durations_are_accepted() {
    let forever = Duration::MAX;
    let (cache, clock) = build(
        settings()
            .time_to_live(forever)
            .max_stale(forever)
            .max_wait(forever),
    );
    let callers = [1, 2].map(|own| start(&cache, Ok(own)));
    clock.advance(secs(1 << 32));
    assert_eq!(callers.map(value), [1, 1]);
    clock.advance(secs(1 << 32));
    assert_eq!(ask(&cache, "tea", 3), 1);
}

#[test]
fn new_settings_judge_the_entries_that_it_has() {
    let (cache, clock) = build(settings());
    ask(&cache, "tea", 1);
    clock.advance(secs(15));
    cache
        .reconfigure(settings().time_to_live(secs(16)))
        .unwrap();
    assert_eq!(ask(&cache, "tea", 2), 1);
    cache.reconfigure(settings().max_entries(0)).unwrap_err();
    assert_eq!(ask(&cache, "tea", 2), 1);
    cache.reconfigure(settings()).unwrap();
    assert_eq!(ask(&cache, "tea", 2), 2);
}

#[test]
fn it_shrinks_and_grows_while_it_is_in_use() {
    let cache = numbers(100);
    fill(&cache, 0..100);
    cache.reconfigure(cache.settings().max_entries(10)).unwrap();
    assert_eq!(cache.metrics().entries, 10);
    cache
        .reconfigure(cache.settings().max_entries(500))
        .unwrap();
    fill(&cache, 100..1000);
    assert_eq!(cache.metrics().entries, 500);
}

#[test]
fn its_values_go_with_it() {
    let (value, cache) = (Arc::new(()), Cache::builder().build("handles").unwrap());
    cache.call(&1, || Ok::<_, ()>(Arc::clone(&value))).unwrap();
    assert_eq!(Arc::strong_count(&value), 2);
    drop(cache);
    assert_eq!(Arc::strong_count(&value), 1);
}
