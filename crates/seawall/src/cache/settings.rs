//! What a cache can be told.

use std::hash::Hash;
use std::time::Duration;

use super::store::AnyStore;
use super::{Cache, CacheStore};
use crate::base::Nanos;
use crate::model::{Checker, ErrorKind, PolicyKind, SettingsError};
use crate::policies::getters;
use crate::time::Clock;

/// The settings of a [`Cache`]. Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct CacheSettings {
    pub(super) max_entries: u32,
    pub(super) time_to_live: Duration,
    pub(super) refresh_after: Option<Duration>,
    pub(super) max_stale: Duration,
    pub(super) never_stale_on: Vec<ErrorKind>,
    pub(super) max_wait: Duration,
    pub(super) store_timeout: Duration,
    pub(super) shared: bool,
}

impl Default for CacheSettings {
    fn default() -> Self {
        Self {
            max_entries: 10_000,
            time_to_live: Duration::from_secs(60),
            refresh_after: None,
            max_stale: Duration::ZERO,
            never_stale_on: Vec::new(),
            max_wait: Duration::from_secs(30),
            store_timeout: Duration::from_secs(1),
            shared: false,
        }
    }
}

impl CacheSettings {
    /// How many values it keeps in memory, expired ones included. The default is 10,000. Keys that
    /// are used often outlast a flood of one-off keys. A [`CacheStore`] has its own limit instead.
    ///
    /// A cache that is built for 2048 or more is split into as many as 64 parts, so it can begin to
    /// evict a little early, and keeps one value in each part however far this is lowered.
    pub fn max_entries(mut self, entries: u32) -> Self {
        self.max_entries = entries;
        self
    }

    /// How long a value is served without another load, from the end of its own. The default is 60
    /// seconds. With zero, every call loads, or shares a load that is under way.
    pub fn time_to_live(mut self, duration: Duration) -> Self {
        self.time_to_live = duration;
        self
    }

    /// The age from which a hit also begins a load, so that a key in use never expires. By default there
    /// is none. It is shorter than the time to live, and a refresh that fails changes nothing.
    ///
    /// With [`run_spawned`](Cache::run_spawned), nobody waits for a refresh. Otherwise one caller does.
    pub fn refresh_after(mut self, age: impl Into<Option<Duration>>) -> Self {
        self.refresh_after = age.into();
        self
    }

    /// For how long after it has expired a value may stand in for a load that fails. The default is
    /// zero, so none does. Such a value [says so](crate::Cached::is_stale).
    pub fn max_stale(mut self, duration: Duration) -> Self {
        self.max_stale = duration;
        self
    }

    /// Adds a kind of error that is an answer and not an outage, such as "deleted" or "forbidden".
    /// It reaches the caller, and the expired value is forgotten. By default there is none.
    pub fn never_stale_on(mut self, kind: impl Into<ErrorKind>) -> Self {
        self.never_stale_on.push(kind.into());
        self
    }

    /// How long a caller waits for other callers' loads. It then gets a stale value or
    /// [`Reason::TimedOut`](crate::Reason::TimedOut). The default is 30 seconds. A load in a task of
    /// its own is dropped after as long.
    pub fn max_wait(mut self, duration: Duration) -> Self {
        self.max_wait = duration;
        self
    }

    /// How long each request to a [`CacheStore`] may take. The default is 1 second.
    pub fn store_timeout(mut self, duration: Duration) -> Self {
        self.store_timeout = duration;
        self
    }

    /// Says that its entries belong in a store, so that it is an error to build it or to
    /// [ask a registry for it](crate::Registry::cache) without one. This is how a file declares a shared cache.
    pub fn shared(mut self, is_shared: bool) -> Self {
        self.shared = is_shared;
        self
    }

    /// Keeps the entries in `store`, and none in memory.
    pub fn store<S>(self, store: S) -> StoredCacheSettings<S> {
        StoredCacheSettings {
            settings: self,
            store,
        }
    }

    /// Builds it on the system clock.
    ///
    /// # Errors
    ///
    /// Every setting that is out of range.
    pub fn build<K, V>(self, name: &str) -> Result<Cache<K, V>, SettingsError>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        self.build_with_clock(name, &Clock::system())
    }

    /// Like [`build`](Self::build), with time from `clock`.
    ///
    /// # Errors
    ///
    /// Every setting that is out of range.
    pub fn build_with_clock<K, V>(
        self,
        name: &str,
        clock: &Clock,
    ) -> Result<Cache<K, V>, SettingsError>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        self.assemble(name, clock, None)
    }

    fn assemble<K, V>(
        self,
        name: &str,
        clock: &Clock,
        store: Option<Box<dyn AnyStore<K, V>>>,
    ) -> Result<Cache<K, V>, SettingsError>
    where
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        self.check(name)?;
        self.check_store(name, store.is_some())?;
        let cache = Cache::create(name, clock, self).typed(store);
        Ok(cache.expect("a new cache takes any types"))
    }

    pub(crate) fn check(&self, name: &str) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::Cache, name);
        checker.at_least_one("max_entries", self.max_entries);
        checker.not_zero("max_wait", self.max_wait);
        checker.not_zero("store_timeout", self.store_timeout);
        if let Some(age) = self.refresh_after {
            let holds = !age.is_zero() && age < self.time_to_live;
            checker.require(
                holds,
                "refresh_after",
                age,
                "between zero and `time_to_live`",
            );
        }
        checker.finish()
    }

    pub(crate) fn check_store(&self, name: &str, has_store: bool) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::Cache, name);
        let allowed = "false unless it is given a store, as `Config::cache` and `Registry::cache_with_store` do";
        checker.require(has_store || !self.shared, "shared", true, allowed);
        checker.finish()
    }

    /// The age from which a value is loaded again, as a refresh or because it has expired.
    #[inline]
    pub(super) fn age_of_next_load(&self) -> Nanos {
        self.refresh_after.unwrap_or(self.time_to_live).into()
    }

    /// The age at which a value is of no more use.
    pub(super) fn max_age(&self) -> Nanos {
        Nanos::from(self.time_to_live) + self.max_stale.into()
    }

    /// Kinds of error are compared by name.
    pub(super) fn reads_as(&self, other: &Self) -> bool {
        let Self {
            max_entries,
            time_to_live,
            refresh_after,
            shared,
            max_stale,
            never_stale_on,
            max_wait,
            store_timeout,
        } = self;
        let names = |kinds| <[_]>::iter(kinds).map(ErrorKind::name);
        (*max_entries, *time_to_live, *max_stale)
            == (other.max_entries, other.time_to_live, other.max_stale)
            && (*max_wait, *store_timeout) == (other.max_wait, other.store_timeout)
            && (*refresh_after, *shared) == (other.refresh_after, other.shared)
            && names(never_stale_on).eq(names(&other.never_stale_on))
    }
}

getters!(CacheSettings {
    get_max_entries => max_entries: u32,
    get_time_to_live => time_to_live: Duration,
    get_refresh_after => refresh_after: Option<Duration>,
    get_shared => shared: bool,
    get_max_stale => max_stale: Duration,
    get_never_stale_on => never_stale_on: Vec<ErrorKind>,
    get_max_wait => max_wait: Duration,
    get_store_timeout => store_timeout: Duration,
});

/// [`CacheSettings`] with a [`CacheStore`], ready to be built.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built"]
pub struct StoredCacheSettings<S> {
    settings: CacheSettings,
    store: S,
}

impl<S> StoredCacheSettings<S> {
    /// Builds it on the system clock.
    ///
    /// # Errors
    ///
    /// Every setting that is out of range.
    pub fn build<K, V>(self, name: &str) -> Result<Cache<K, V>, SettingsError>
    where
        S: CacheStore<K, V>,
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        self.build_with_clock(name, &Clock::system())
    }

    /// Like [`build`](Self::build), with time from `clock`.
    ///
    /// # Errors
    ///
    /// Every setting that is out of range.
    pub fn build_with_clock<K, V>(
        self,
        name: &str,
        clock: &Clock,
    ) -> Result<Cache<K, V>, SettingsError>
    where
        S: CacheStore<K, V>,
        K: Hash + Eq + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        (self.settings).assemble(name, clock, Some(Box::new(self.store)))
    }
}
