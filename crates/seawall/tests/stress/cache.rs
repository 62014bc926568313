//! Callers that fail, panic and give up on a few keys of a cache, while it is resized.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{join_all, select};
use seawall::{
    Cache, CacheLookup, CacheSettings, CacheStore, CacheStoreError, CacheWrite, Cached, Clock,
    Error, Pipeline,
};

use crate::caller::{Planned, Record, answer, latency};
use crate::rig::up_to_micros;
use crate::support::{Count, crowd_size, in_a_crowd, while_meddling, without_hanging};

const KEYS: usize = 6;
const ROUNDS: u64 = 3000;

#[derive(Clone)]
struct Value {
    key: usize,
    version: u64,
    _alive: Arc<()>,
}

type Reading = thread::Result<Result<Cached<Value>, Error<Arc<&'static str>>>>;

#[derive(Default)]
struct Row {
    version: AtomicU64,
    /// The cache has been told to forget every version below this.
    floor: AtomicU64,
    loads: Record,
}

#[derive(Default)]
struct Database {
    rows: [Row; KEYS],
    reads: Count,
    alive: Arc<()>,
}

/// No wait has an end, so a lost wake-up is a hang.
fn settings(random: &mut Rng) -> CacheSettings {
    Cache::builder()
        .max_entries(random.u32(1..=KEYS as u32))
        .time_to_live(up_to_micros(2000, random) * random.u32(..3))
        .max_stale(up_to_micros(20_000, random) * random.u32(..2))
        .max_wait(Duration::MAX)
        .store_timeout(Duration::MAX)
}

impl Database {
    async fn load(&self, key: usize, mut random: Rng) -> Result<Value, &'static str> {
        let _running = self.rows[key].loads.start_operation();
        let version = self.rows[key].version.load(SeqCst);
        Clock::system().sleep(latency(&mut random)).await;
        let _alive = Arc::clone(&self.alive);
        answer(&mut random).map(|()| Value {
            key,
            version,
            _alive,
        })
    }

    /// Notes a read that is about to begin, and gives the check of its result.
    fn expect(&self, key: usize) -> impl FnOnce(Reading) + use<> {
        self.reads.add();
        let floor = self.rows[key].floor.load(SeqCst);
        move |reading| match reading {
            Ok(Ok(value)) => assert!(value.key == key && value.version >= floor),
            Err(panic) if !panic.is::<Planned>() => resume_unwind(panic),
            _ => {}
        }
    }

    fn read_blocking(&self, cache: &Cache<usize, Value>, random: &mut Rng) {
        let key = random.usize(..KEYS);
        let load = || block_on(self.load(key, random.fork()));
        self.expect(key)(catch_unwind(AssertUnwindSafe(|| cache.call(&key, load))));
    }

    async fn read(&self, cache: &Cache<usize, Value>, pipeline: &Pipeline, mut random: Rng) {
        let key = random.usize(..KEYS);
        let [limit, patience] = [(); 2].map(|()| match random.u8(..5) {
            0 => up_to_micros(1000, &mut random),
            _ => Duration::MAX,
        });
        let check = self.expect(key);
        let call = pipeline.prepare(|_| self.load(key, random.fork()));
        let call = AssertUnwindSafe(call.within(limit).cached(cache, &key).run());
        let (call, clock) = (call.catch_unwind().map(check), pipeline.clock());
        select(Box::pin(call), Box::pin(clock.sleep(patience))).await;
    }

    fn write(&self, cache: &Cache<usize, Value>, random: &mut Rng) {
        let key = random.usize(..KEYS);
        let version = self.rows[key].version.fetch_add(1, SeqCst) + 1;
        match random.u8(..4) {
            0 => cache.clear_blocking().unwrap(),
            _ => cache.invalidate_blocking(&key).unwrap(),
        }
        self.rows[key].floor.fetch_max(version, SeqCst);
    }

    /// So many rounds in ten are writes.
    fn serve_a_crowd(&self, cache: &Cache<usize, Value>, writes: u8) {
        let (pipeline, mut random) = (
            Pipeline::builder().build("rows").unwrap(),
            Rng::with_seed(1),
        );
        let resize = || {
            thread::sleep(up_to_micros(2000, &mut random));
            cache.reconfigure(settings(&mut random)).unwrap();
            assert!(cache.metrics().entries <= KEYS as u32);
        };
        let work = |thread| {
            let random = &mut Rng::with_seed(thread);
            for _ in 0..ROUNDS / crowd_size() {
                match random.u8(..10) {
                    round if round < writes => self.write(cache, random),
                    ..5 => self.read_blocking(cache, random),
                    _ => {
                        let reads = (0..3).map(|_| self.read(cache, &pipeline, random.fork()));
                        block_on(join_all(reads));
                    }
                }
            }
        };
        while_meddling(resize, || in_a_crowd(work));
        println!("{:?}", cache.metrics());

        // A load that was left behind would answer this, or hold it up.
        let uncached = settings(&mut random).time_to_live(Duration::ZERO);
        cache.reconfigure(uncached).unwrap();
        for key in 0..KEYS {
            let mut has_loaded = false;
            self.reads.add();
            _ = cache.call(&key, || {
                has_loaded = true;
                Err(())
            });
            assert!(has_loaded);
        }
        cache.clear_blocking().unwrap();
        assert_eq!(Arc::strong_count(&self.alive), 1);
    }
}

#[test]
fn a_key_never_has_two_loads_at_once_and_every_call_is_a_hit_or_a_miss() {
    without_hanging(|| {
        let cache = settings(&mut Rng::with_seed(1)).build("rows").unwrap();
        let database = Database::default();
        database.serve_a_crowd(&cache, 0);

        let totals = cache.metrics();
        assert_eq!(totals.hits + totals.misses, database.reads.get());
        assert!(totals.loads < totals.misses);
        for row in &database.rows {
            assert_eq!(row.loads.most_running.load(Relaxed), 1);
        }
    });
}

#[test]
fn no_call_gets_a_value_that_was_invalidated_before_it_began() {
    without_hanging(|| {
        let cache = settings(&mut Rng::with_seed(1)).build("rows").unwrap();
        Database::default().serve_a_crowd(&cache, 2);
    });
}

/// It takes its time before and after each request, and knows nothing of versions.
struct Shelf {
    values: Mutex<HashMap<usize, (Value, Instant)>>,
    random: Mutex<Rng>,
}

impl Shelf {
    async fn serve<T>(
        &self,
        request: impl FnOnce(&mut HashMap<usize, (Value, Instant)>) -> T,
    ) -> Result<T, CacheStoreError> {
        let (clock, mut random) = (Clock::system(), self.random.lock().unwrap().fork());
        clock.sleep(latency(&mut random) / 4).await;
        let reply = request(&mut self.values.lock().unwrap());
        clock.sleep(latency(&mut random) / 4).await;
        Ok(reply)
    }
}

impl CacheStore<usize, Value> for Shelf {
    async fn get(&self, key: &usize) -> Result<CacheLookup<Value>, CacheStoreError> {
        let kept = self.serve(|values| values.get(key).cloned()).await?;
        let found = |(value, at): (_, Instant)| CacheLookup::found(value, at.elapsed());
        Ok(kept.map_or(CacheLookup::missing(), found))
    }

    async fn put(&self, key: &usize, value: &Value, _: CacheWrite) -> Result<(), CacheStoreError> {
        let kept = (value.clone(), Instant::now());
        self.serve(|values| _ = values.insert(*key, kept)).await
    }

    async fn remove(&self, key: &usize) -> Result<(), CacheStoreError> {
        self.serve(|values| _ = values.remove(key)).await
    }

    async fn clear(&self) -> Result<(), CacheStoreError> {
        self.serve(HashMap::clear).await
    }
}

#[test]
fn a_slow_store_never_brings_back_a_value_that_was_invalidated() {
    without_hanging(|| {
        let shelf = Shelf {
            values: Mutex::default(),
            random: Mutex::new(Rng::with_seed(1)),
        };
        let cache = settings(&mut Rng::with_seed(1)).store(shelf).build("rows");
        Database::default().serve_a_crowd(&cache.unwrap(), 2);
    });
}
