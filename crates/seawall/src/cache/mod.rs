//! Keeps answers for a while, loads each once, and falls back on old ones.

mod cached;
mod contents;
mod flights;
mod memory;
mod miss;
mod reader;
mod settings;
mod shared;
mod store;

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

pub use cached::Cached;
pub(crate) use reader::{Loaded, Reader};
pub use settings::{CacheSettings, StoredCacheSettings};
pub use shared::CacheMetrics;
pub use store::{CacheLookup, CacheStore, CacheStoreError, CacheWrite};

use crate::base::{AfterUnlock, Nanos};
use crate::model::{Erased, Error, Fault, SettingsError, Task};
use crate::observe::{Events, Identity};
use crate::time::Clock;
use contents::Contents;
use shared::Shared;
pub(crate) use store::AnyStore;

/// Keeps loaded values for a while, so that a dependency gets fewer calls and its outages hurt less.
///
/// However many callers miss a key, blocking or async, one loads it and the others wait for that.
/// If the load fails, an expired value can stand in for it. Clones share their entries.
///
/// A cache depends on the value's type, so it belongs to a call and is always outside the stages: a
/// hit takes no permit and counts in no breaker. Add it with [`Call::cached`](crate::Call::cached),
/// or use it alone with [`call`](Self::call) and [`run`](Self::run).
///
/// ```
/// use std::time::Duration;
/// use seawall::{BreakerState, Cache, CircuitBreaker, TestClock};
///
/// let clock = TestClock::manual();
/// let breaker = CircuitBreaker::builder().build_with_clock("rates", &clock)?;
/// let cache: Cache<String, f64> = Cache::builder()
///     .time_to_live(Duration::from_secs(60))
///     .max_stale(Duration::from_secs(3600))
///     .build_with_clock("rates", &clock)?;
/// let euro = || breaker.prepare(|_| "1.1".parse()).cached(&cache, "EUR").call();
///
/// assert_eq!(*euro()?, 1.1);
/// assert_eq!(*euro()?, 1.1);
/// assert_eq!(cache.metrics().loads, 1);
///
/// clock.advance(Duration::from_secs(90));
/// breaker.transition_to(BreakerState::ForcedOpen);
/// assert!(euro()?.is_stale());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Every caller gets a clone of the value, so put a large one in an `Arc`. Keys are hashed and
/// compared under a lock. [`Registry::cache`](crate::Registry::cache) gives a cache that follows a
/// registry's settings, and a [`CacheStore`] keeps the entries somewhere other than memory.
///
/// # Defaults
///
/// Up to 10,000 entries in memory, each good for 60 seconds, and no stale values. A caller waits up
/// to 30 seconds for another's load. See [`CacheSettings`].
///
/// # Errors
///
/// The callers that waited for a load all get its error, which is why that is in an `Arc`;
/// [`Error::cloned`] takes it out. Errors are never kept, so the next caller loads again. To keep
/// a "not found", make it a value, such as `None`.
///
/// # Cancellation
///
/// A load that may take longer than its callers wait belongs in a task of its own, where it survives them:
/// use [`run_spawned`](Self::run_spawned).
///
/// Any other load may borrow from its caller, and so ends with it. If that caller is dropped, panics or
/// runs out of its own time, the waiting caller with the most time left takes over with its own operation.
/// If that happens again and again, the loads start up to a second apart. The cache does not time such a
/// load out, so make it through a pipeline that has a timeout.
///
/// A caller that waits can be dropped at any time, and stops at its [deadline](crate::Deadline). A load that
/// asks for its own key waits for itself, until [`max_wait`](CacheSettings::max_wait).
pub struct Cache<K = Erased, V = Erased>(Arc<Shared>, Invariant<(K, V)>);

type Invariant<T> = PhantomData<fn(T) -> T>;

impl Cache {
    pub(crate) fn has_other_handles(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// The default settings, to be changed and then built.
    pub fn builder() -> CacheSettings {
        CacheSettings::default()
    }

    /// One that has no contents until it is given its types.
    pub(crate) fn create(name: &str, clock: &Clock, settings: CacheSettings) -> Self {
        Self(Arc::new(Shared::new(name, clock, settings)), PhantomData)
    }

    /// Whether it has been given its types.
    pub(crate) fn is_filled(&self) -> bool {
        self.0.is_filled()
    }

    /// The first caller decides the types and the store. Others get `None` if they disagree.
    pub(crate) fn typed<K, V>(&self, store: Option<Box<dyn AnyStore<K, V>>>) -> Option<Cache<K, V>>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        let needs_store = store.is_some();
        self.0.fill(|settings| Contents::new(settings, store));
        let contents = self.0.contents::<K, V>()?;
        (contents.has_store() || !needs_store).then(|| Cache(Arc::clone(&self.0), PhantomData))
    }
}

impl<K, V> Cache<K, V>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    /// The value for `key`, from a blocking `load` if need be. This thread blocks during any wait.
    ///
    /// # Errors
    ///
    /// The load's error, or a rejection if the wait for another caller's load timed out, unless a
    /// stale value stands in.
    pub fn call<Q, E, Via>(
        &self,
        key: &Q,
        load: impl FnOnce() -> Result<V, E>,
    ) -> Result<Cached<V>, Error<Arc<E>>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        E: Fault<Via> + Send + Sync + 'static,
    {
        self.reader(key)
            .call(|_| Loaded::alone(self.identity(), load()))
    }

    /// The value for `key`, from an async `load` if need be.
    ///
    /// # Errors
    ///
    /// As for [`call`](Self::call).
    pub async fn run<Q, F, E, Via>(
        &self,
        key: &Q,
        load: impl FnOnce() -> F,
    ) -> Result<Cached<V>, Error<Arc<E>>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<V, E>>,
        E: Fault<Via> + Send + Sync + 'static,
    {
        let load = move |_| async move { Loaded::alone(self.identity(), load().await) };
        self.reader(key).run(load).await
    }

    /// Like [`run`](Self::run), and hands the load to `spawn` as a [`Task`]. It then goes on although its
    /// callers leave, so later ones find its value. A [refresh](CacheSettings::refresh_after) keeps nobody waiting.
    ///
    /// ```
    /// use seawall::Cache;
    ///
    /// # async fn build_report(_: u32) -> std::io::Result<String> { Ok("All is well".into()) }
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let reports: Cache<u32, String> = Cache::builder().build("reports")?;
    /// let report = reports.run_spawned(&2026, tokio::spawn, || build_report(2026)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`call`](Self::call).
    pub async fn run_spawned<Q, F, E, Via, Handle>(
        &self,
        key: &Q,
        spawn: impl FnOnce(Task) -> Handle,
        load: impl FnOnce() -> F,
    ) -> Result<Cached<V>, Error<Arc<E>>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<V, E>> + Send + 'static,
        E: Fault<Via> + Send + Sync + 'static,
        Via: 'static,
    {
        let load = || {
            let (cache, loading) = (self.erased(), load());
            async move { Loaded::alone(cache.identity(), loading.await) }
        };
        self.reader(key)
            .run_spawned(|task| drop(spawn(task)), load)
            .await
    }

    /// Forgets the value for `key`, so that it is not even served stale. A load that is under way
    /// still answers those who wait for it, but its value is not kept and no later caller gets it.
    ///
    /// # Errors
    ///
    /// Only if there is a [`CacheStore`], and that fails or times out. The value may remain then,
    /// as it may if this future is dropped.
    pub async fn invalidate<Q>(&self, key: &Q) -> Result<(), CacheStoreError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        self.contents().invalidate(&self.0, Some(key)).await
    }

    /// Like [`invalidate`](Self::invalidate), and blocks this thread.
    ///
    /// # Errors
    ///
    /// Only if there is a [`CacheStore`], and that fails or times out.
    pub fn invalidate_blocking<Q>(&self, key: &Q) -> Result<(), CacheStoreError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        self.clock().block_for(self.invalidate(key))
    }

    /// [Invalidates](Self::invalidate) every key.
    ///
    /// # Errors
    ///
    /// Only if there is a [`CacheStore`], and that fails, times out or cannot be cleared.
    pub async fn clear(&self) -> Result<(), CacheStoreError>
    where
        K: Clone,
    {
        self.contents().invalidate::<K>(&self.0, None).await
    }

    /// Like [`clear`](Self::clear), and blocks this thread.
    ///
    /// # Errors
    ///
    /// Only if there is a [`CacheStore`], and that fails, times out or cannot be cleared.
    pub fn clear_blocking(&self) -> Result<(), CacheStoreError>
    where
        K: Clone,
    {
        self.clock().block_for(self.clear())
    }

    /// One caller's way to the value for `key`.
    pub(crate) fn reader<'a, Q: ?Sized>(&'a self, key: &'a Q) -> Reader<'a, K, V, Q> {
        Reader {
            cache: self,
            key,
            limit: Nanos::NEVER,
            stop: None,
        }
    }

    fn contents(&self) -> &Contents<K, V> {
        let contents = self.0.contents();
        contents.expect("a handle with types is only made for contents of those types")
    }
}

impl<K, V> Cache<K, V> {
    /// The name that its errors, events and metrics carry.
    pub fn name(&self) -> &str {
        &self.0.identity.name
    }

    /// The clock by which its entries age.
    pub fn clock(&self) -> &Clock {
        &self.0.identity.clock
    }

    /// Its events. They never hold a key or a value.
    pub fn events(&self) -> Events<'_> {
        self.0.identity.events()
    }

    /// How full it is, and its totals.
    pub fn metrics(&self) -> CacheMetrics {
        self.0.metrics()
    }

    /// Its current settings.
    pub fn settings(&self) -> CacheSettings {
        self.0.settings.read(CacheSettings::clone)
    }

    /// Takes new settings while it is in use. Its entries stay, as far as there is room, and are
    /// judged by the new limits on age.
    ///
    /// # Errors
    ///
    /// Every problem with the settings. Nothing is changed then.
    pub fn reconfigure(&self, settings: CacheSettings) -> Result<(), SettingsError> {
        settings.check(self.name())?;
        self.adopt(settings)();
        Ok(())
    }

    pub(crate) fn adopt(&self, settings: CacheSettings) -> AfterUnlock {
        self.0.adopt(settings)
    }

    pub(crate) fn erased(&self) -> Cache {
        Cache(Arc::clone(&self.0), PhantomData)
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.0.identity
    }
}

impl<K, V> Clone for Cache<K, V> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0), PhantomData)
    }
}

impl<K, V> fmt::Debug for Cache<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(&self.name()).finish()
    }
}
