use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use seawall::{CacheLookup, CacheStore, CacheStoreError, CacheWrite, Pipeline, Registry};

use super::*;

/// A store that several caches can share, on a clock that began long before theirs.
#[derive(Clone)]
struct Shelf {
    clock: TestClock,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    values: HashMap<String, (u32, Duration)>,
    version: u64,
    ignores_versions: bool,
    requests: Vec<String>,
    slow: Option<(&'static str, Duration)>,
    is_broken: bool,
}

const HEAD_START: Duration = secs(1000);

impl Shelf {
    fn new() -> Self {
        Self {
            clock: TestClock::manual(),
            state: Arc::default(),
        }
    }

    fn cache(&self) -> Prices {
        let settings = settings().store_timeout(secs(5)).store(self.clone());
        settings.build_with_clock("prices", &self.clock).unwrap()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn now(&self) -> Duration {
        HEAD_START + self.clock.elapsed()
    }

    async fn serve(&self, request: String) -> Result<MutexGuard<'_, State>, CacheStoreError> {
        let slow = self
            .state()
            .slow
            .filter(|(verb, _)| request.starts_with(verb));
        self.state().requests.push(request);
        self.clock.sleep(slow.unwrap_or_default().1).await;
        let state = Some(self.state()).filter(|state| !state.is_broken);
        state.ok_or_else(|| CacheStoreError::new("the shelf fell"))
    }
}

impl CacheStore<String, u32> for Shelf {
    async fn get(&self, key: &String) -> Result<CacheLookup<u32>, CacheStoreError> {
        let state = self.serve("get".into()).await?;
        let found = |&(value, at)| CacheLookup::found(value, self.now() - at);
        let lookup = state.values.get(key).map_or(CacheLookup::missing(), found);
        Ok(lookup.with_version(state.version))
    }

    async fn put(
        &self,
        key: &String,
        value: &u32,
        write: CacheWrite,
    ) -> Result<(), CacheStoreError> {
        let mut state = self
            .serve(format!("put for {:?}", write.keep_for()))
            .await?;
        if state.ignores_versions || write.version() == state.version {
            state.values.insert(key.clone(), (*value, self.now()));
        }
        Ok(())
    }

    async fn remove(&self, key: &String) -> Result<(), CacheStoreError> {
        let mut state = self.serve("remove".into()).await?;
        state.version += 1;
        state.values.remove(key);
        Ok(())
    }
}

#[test]
fn nodes_share_values_and_keep_none_in_memory() {
    let shelf = Shelf::new();
    let (here, there) = (shelf.cache(), shelf.cache());
    assert_eq!((ask(&here, "tea", 1), ask(&there, "tea", 2)), (1, 1));
    assert_eq!(shelf.state().requests, ["get", "get", "put for 30s", "get"]);
    there.invalidate_blocking("tea").unwrap();
    assert_eq!((ask(&here, "tea", 3), here.metrics().entries), (3, 0));
}

#[test]
fn a_value_can_be_older_than_the_caches_clock() {
    let shelf = Shelf::new();
    (shelf.state().values).insert("tea".into(), (1, HEAD_START - secs(25)));
    let price = ask_in_outage(&shelf.cache()).unwrap();
    assert_eq!((*price, price.age(), price.is_stale()), (1, secs(25), true));
    shelf.clock.advance(secs(5));
    ask_in_outage(&shelf.cache()).unwrap_err();
}

#[test]
fn a_broken_store_is_reported_and_bypassed_and_callers_still_share_a_load() {
    let shelf = Shelf::new();
    let cache = shelf.cache();
    let log = Log::of(cache.events().notable());
    shelf.state().is_broken = true;
    let callers = [1, 2].map(|own| start(&cache, Ok(own)));
    shelf.clock.advance(secs(1));
    assert_eq!(callers.map(value), [1, 1]);
    assert_eq!(
        log.phrases(),
        ["could not use its store: the shelf fell"; 2]
    );
    assert_eq!(
        (cache.metrics().loads, cache.metrics().store_errors),
        (1, 2)
    );

    let error = anyhow::Error::new(cache.invalidate_blocking("tea").unwrap_err());
    assert_eq!(
        format!("{error:#}"),
        "the cache's store failed: the shelf fell"
    );
}

#[test]
fn a_store_that_hangs_costs_a_call_one_timeout() {
    for verb in ["get", "put"] {
        let shelf = Shelf::new();
        let cache = shelf.cache();
        shelf.state().slow = Some((verb, secs(1000)));
        assert_eq!(*shelf.clock.block_on(cache.run("tea", answer)).unwrap(), 7);
        assert_eq!(
            (shelf.clock.elapsed(), cache.metrics().store_errors),
            (secs(5), 1)
        );
    }
}

#[test]
fn a_callers_deadline_ends_its_wait_and_is_not_held_against_the_store() {
    let shelf = Shelf::new();
    let cache = shelf.cache();
    shelf.state().slow = Some(("put", secs(3)));
    let pipeline = Pipeline::builder()
        .build_with_clock("shop", &shelf.clock)
        .unwrap();
    let call = pipeline.prepare(|_| answer()).within(secs(1));
    assert_eq!(
        shelf.clock.block_on(call.cached(&cache, "tea").run_or(0)),
        7
    );
    assert_eq!(
        (shelf.clock.elapsed(), cache.metrics().store_errors),
        (secs(1), 0)
    );
}

#[test]
fn waiters_do_not_wait_for_the_write_and_an_invalidation_does() {
    let shelf = Shelf::new();
    let cache = shelf.cache();
    shelf.state().ignores_versions = true;
    shelf.state().slow = Some(("put", secs(2)));
    let [mut leader, waiter] = [1, 2].map(|own| start(&cache, Ok(own)));
    shelf.clock.advance(secs(1));
    assert!(leader.step().is_none());
    assert_eq!((value(waiter), ask(&cache, "tea", 3)), (1, 1));

    let invalidations = [(); 2].map(|()| Task::waiting(cache.invalidate("tea")));
    shelf.clock.advance(secs(2));
    assert_eq!(value(leader), 1);
    assert!(invalidations.map(Task::finish).iter().all(Result::is_ok));
    assert!(shelf.state().values.is_empty());
}

#[test]
fn a_value_that_expires_while_it_is_being_written_is_not_served_as_fresh() {
    let shelf = Shelf::new();
    let cache = shelf.cache();
    let brief = cache.settings().time_to_live(secs(1));
    cache.reconfigure(brief).unwrap();
    shelf.state().slow = Some(("put", secs(4)));
    let writer = Task::waiting(cache.run("tea", async || Answer::Ok(1)));
    shelf.state().slow = None;
    shelf.clock.advance(secs(1));
    let late = Task::waiting(cache.run("tea", async || Answer::Ok(2)));
    drop(writer);
    assert_eq!(value(late), 2);
}

#[test]
fn an_invalidation_gives_up_on_a_write_that_nobody_polls() {
    let shelf = Shelf::new();
    let cache = shelf.cache();
    shelf.state().slow = Some(("put", secs(2)));
    let _neglected = Task::waiting(cache.run("tea", answer));
    shelf.clock.block_on(cache.invalidate("tea")).unwrap_err();
    assert_eq!(shelf.clock.elapsed(), secs(30));
    shelf.state().slow = None;
    assert_eq!(ask(&cache, "tea", 8), 8);
}

#[test]
fn versions_let_another_node_overtake_a_load() {
    let shelf = Shelf::new();
    let (here, there) = (shelf.cache(), shelf.cache());
    let earlier = start(&here, Ok(1));
    there.invalidate_blocking("tea").unwrap();
    shelf.clock.advance(secs(1));
    assert_eq!((value(earlier), ask(&here, "tea", 2)), (1, 2));
}

#[test]
fn a_store_that_cannot_be_cleared_says_so() {
    Shelf::new().cache().clear_blocking().unwrap_err();
}

#[test]
fn a_registrys_cache_gets_its_store_at_its_first_use_or_never() {
    let (registry, shelf) = (Registry::standard(), Shelf::new());
    registry.cache_with_store("shared", shelf.clone()).unwrap();
    ask(&registry.cache("shared").unwrap(), "tea", 1);
    assert_eq!(shelf.state().values.len(), 1);

    registry.cache::<String, u32>("local").unwrap();
    registry.cache_with_store("local", shelf).unwrap_err();
}
