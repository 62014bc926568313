mod impatient;
mod intruding;
mod invalidating;
mod keeping;
mod loading;
mod named;
mod refreshing;
mod stale;
mod stores;

use std::sync::Arc;

use seawall::{Cache, CacheSettings, Cached, Error, TestClock};

use crate::support::*;

type Prices = Cache<String, u32>;
type Price = Result<Cached<u32>, Error<Arc<Trouble>>>;

/// Values are fresh for 10 seconds, and can be stale for 20 more.
fn settings() -> CacheSettings {
    Cache::builder().time_to_live(secs(10)).max_stale(secs(20))
}

fn build(settings: CacheSettings) -> (Prices, TestClock) {
    let clock = TestClock::manual();
    (settings.build_with_clock("prices", &clock).unwrap(), clock)
}

/// What a caller gets whose own load would give `value`.
#[track_caller]
fn ask(cache: &Prices, key: &str, value: u32) -> u32 {
    *cache.call(key, || Answer::Ok(value)).unwrap()
}

fn ask_in_outage(cache: &Prices) -> Price {
    cache.call("tea", || Err(Trouble::Down))
}

/// A caller of "tea" whose own load would take a second.
#[track_caller]
fn start(cache: &Prices, answer: Answer) -> Task<'_, Price> {
    Task::waiting(cache.run("tea", async move || {
        cache.clock().sleep(secs(1)).await;
        answer
    }))
}

#[track_caller]
fn value(task: Task<'_, Price>) -> u32 {
    *task.finish().unwrap()
}
