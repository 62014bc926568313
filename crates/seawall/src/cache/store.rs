//! The contract of a place other than memory to keep entries in.

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::time::Duration;

/// Somewhere other than this process's memory for a [`Cache`](crate::Cache) to keep its entries.
///
/// The cache still decides what is fresh, and makes one load per key in each process. A store that
/// fails or [is slow](crate::CacheSettings::store_timeout) is reported and bypassed: the call loads
/// its value, once, and never fails for that.
///
/// Blocking callers wait for these futures on their own threads, so a store that needs an async
/// runtime has to bring its own. A future may be dropped at any point.
///
/// ```
/// use std::{collections::HashMap, sync::Mutex, time::Instant};
/// use seawall::{Cache, CacheLookup, CacheStore, CacheStoreError, CacheWrite};
///
/// #[derive(Default)]
/// struct Shelf(Mutex<HashMap<u32, (String, Instant)>>);
///
/// impl CacheStore<u32, String> for Shelf {
///     async fn get(&self, key: &u32) -> Result<CacheLookup<String>, CacheStoreError> {
///         Ok(match self.0.lock().unwrap().get(key) {
///             Some((value, written)) => CacheLookup::found(value.clone(), written.elapsed()),
///             None => CacheLookup::missing(),
///         })
///     }
///
///     async fn put(&self, key: &u32, value: &String, _: CacheWrite) -> Result<(), CacheStoreError> {
///         self.0.lock().unwrap().insert(*key, (value.clone(), Instant::now()));
///         Ok(())
///     }
///
///     async fn remove(&self, key: &u32) -> Result<(), CacheStoreError> {
///         self.0.lock().unwrap().remove(key);
///         Ok(())
///     }
/// }
///
/// let titles = Cache::builder().store(Shelf::default()).build("titles")?;
/// assert_eq!(*titles.call(&7, || Ok::<_, ()>("Emma".to_owned()))?, "Emma");
/// assert_eq!(*titles.call(&7, || Err(()))?, "Emma");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Invalidation during a load
///
/// Within a process, the cache orders its writes and removals, as long as each write is over when
/// its future is. Across processes that is the store's to do: give every lookup a
/// [version](CacheLookup::with_version) that `remove` and `clear` change, and let `put` do nothing
/// if [its version](CacheWrite::version) is no longer the key's.
pub trait CacheStore<K, V>: Send + Sync + 'static {
    /// Looks for a value, expired or not.
    fn get(&self, key: &K) -> impl Future<Output = Result<CacheLookup<V>, CacheStoreError>> + Send;

    /// Keeps a value that has just been loaded, in place of any other.
    fn put(
        &self,
        key: &K,
        value: &V,
        write: CacheWrite,
    ) -> impl Future<Output = Result<(), CacheStoreError>> + Send;

    /// Forgets a value. It is no error if there is none.
    fn remove(&self, key: &K) -> impl Future<Output = Result<(), CacheStoreError>> + Send;

    /// Forgets all of this cache's values. By default it fails.
    fn clear(&self) -> impl Future<Output = Result<(), CacheStoreError>> + Send {
        async { Err(CacheStoreError::new("it cannot be cleared")) }
    }
}

/// What a [`CacheStore`] has for a key.
#[derive(Clone, Debug)]
pub struct CacheLookup<V> {
    pub(super) found: Option<(V, Duration)>,
    pub(super) version: u64,
}

impl<V> CacheLookup<V> {
    /// A value that was put there `age` ago. Measure that on the store's clock, as nodes disagree.
    pub fn found(value: V, age: Duration) -> Self {
        let found = Some((value, age));
        Self { found, version: 0 }
    }

    /// No value.
    pub fn missing() -> Self {
        let found = None;
        Self { found, version: 0 }
    }

    /// A number that comes back with the write that follows this lookup. The default is zero.
    #[must_use]
    pub fn with_version(mut self, version: u64) -> Self {
        self.version = version;
        self
    }
}

/// The terms on which a [`CacheStore`] is given a value.
#[derive(Clone, Debug)]
pub struct CacheWrite {
    pub(super) keep_for: Duration,
    pub(super) version: u64,
}

impl CacheWrite {
    /// How long the value can be of use, fresh or stale. It is never zero.
    pub fn keep_for(&self) -> Duration {
        self.keep_for
    }

    /// The [version](CacheLookup::with_version) that the key had just before the value's load began.
    pub fn version(&self) -> u64 {
        self.version
    }
}

/// A [`CacheStore`] failed or timed out. Its [`source`](Error::source) says how.
#[derive(Debug)]
pub struct CacheStoreError(pub(super) Box<dyn Error + Send + Sync>);

impl CacheStoreError {
    /// Wraps any error or message.
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}

impl fmt::Display for CacheStoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the cache's store failed")
    }
}

impl Error for CacheStoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.0)
    }
}

pub(crate) type Reply<'a, T> =
    Pin<Box<dyn Future<Output = Result<T, CacheStoreError>> + Send + 'a>>;

/// A [`CacheStore`] that can be boxed.
pub(crate) trait AnyStore<K, V>: Send + Sync {
    fn get<'a>(&'a self, key: &'a K) -> Reply<'a, CacheLookup<V>>;
    fn put<'a>(&'a self, key: &'a K, value: &'a V, write: CacheWrite) -> Reply<'a, ()>;
    /// With no key, it removes all.
    fn remove<'a>(&'a self, key: Option<&'a K>) -> Reply<'a, ()>;
}

impl<K: 'static, V: 'static, S: CacheStore<K, V>> AnyStore<K, V> for S {
    fn get<'a>(&'a self, key: &'a K) -> Reply<'a, CacheLookup<V>> {
        Box::pin(CacheStore::get(self, key))
    }

    fn put<'a>(&'a self, key: &'a K, value: &'a V, write: CacheWrite) -> Reply<'a, ()> {
        Box::pin(CacheStore::put(self, key, value, write))
    }

    fn remove<'a>(&'a self, key: Option<&'a K>) -> Reply<'a, ()> {
        match key {
            Some(key) => Box::pin(CacheStore::remove(self, key)),
            None => Box::pin(self.clear()),
        }
    }
}
