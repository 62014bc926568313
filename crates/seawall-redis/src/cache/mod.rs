//! A cache's entries in the store.

mod fingerprint;
mod json;
mod key_hash;

use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use redis::FromRedisValue;
use seawall::{CacheLookup, CacheStore, CacheStoreError, CacheWrite};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::connection::Script;
use crate::link::micros;
use crate::node::Node;
use crate::{StoreError, keys, lock};

static ENTRY: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("entry.lua")));

/// Buckets spread a cache over a Cluster, and still let it be cleared with a few commands.
const BUCKETS: usize = 64;
/// A removal is remembered for this long, so a load that took longer is not written.
const LONGEST_LOAD: Duration = Duration::from_secs(300);
/// A bucket that failed is not read for this long.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);

/// Keeps the entries of a [`Cache`](seawall::Cache) where a whole fleet can read them.
///
/// Keys and values are written as JSON. Each value is read back before it is written, and one that
/// comes back different, such as `Some(None)` or `Some(f64::NAN)`, is not stored: its callers get it,
/// the key's older entry is removed, and the cache reports `StoreFailed`. Values are compared by what
/// their `Serialize` shows, so a `#[serde(skip)]` field is no part of one, and a hit has its default.
/// Two keys with the same JSON and different hashes take turns in one entry, and neither gets the other's value.
///
/// An entry that cannot be read, such as one from a release with another type, counts as missing and
/// is replaced. An invalidation on any node keeps the loads that had begun from writing their
/// results. Its futures run on any executor.
///
/// ```no_run
/// use seawall::Cache;
/// use seawall_redis::RedisStore;
///
/// let store = RedisStore::builder("redis://127.0.0.1:6379").build()?;
/// let titles = Cache::builder().store(store.cache("titles")).build("titles")?;
///
/// # fn load_title(_: u32) -> std::io::Result<String> { Ok("Emma".into()) }
/// let title = titles.call(&7, || load_title(7))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct RedisCache(Arc<Shared>);

struct Shared {
    node: Arc<Node>,
    name: String,
    failures: Mutex<[Option<Failure>; BUCKETS]>,
}

struct Failure {
    error: StoreError,
    retry_at: Instant,
}

/// The keys that one run of the script uses.
struct Location {
    bucket: usize,
    keys: Vec<String>,
}

impl RedisCache {
    pub(crate) fn new(node: &Arc<Node>, name: &str) -> Self {
        Self(Arc::new(Shared {
            node: Arc::clone(node),
            name: name.to_owned(),
            failures: Mutex::new([const { None }; BUCKETS]),
        }))
    }

    fn bucket(&self, bucket: usize) -> Location {
        let key = keys::of_bucket(&self.0.node.settings.namespace, &self.0.name, bucket);
        let keys = vec![key];
        Location { bucket, keys }
    }

    fn entry(&self, key: &impl Serialize) -> Result<Location, CacheStoreError> {
        let key = json::encode_key(key)?;
        let hash = crc16::State::<crc16::XMODEM>::calculate(key.as_bytes());
        let mut location = self.bucket(usize::from(hash) % BUCKETS);
        location.keys.push(keys::of_entry(&location.keys[0], &key));
        Ok(location)
    }

    /// Fails at once if the bucket has failed lately. One call is let through after each pause, so
    /// that the others do not wait for a store that hangs.
    fn check_health(&self, bucket: usize) -> Result<(), CacheStoreError> {
        if let Some(failure) = &mut lock(&self.0.failures)[bucket] {
            let now = Instant::now();
            if now < failure.retry_at {
                return Err(CacheStoreError::new(failure.error.clone()));
            }
            failure.retry_at = now + self.0.node.settings.timeout + FAILURE_PAUSE;
        }
        Ok(())
    }

    /// Starts at once, on the store's thread, and goes on if the future is dropped.
    fn run<T: FromRedisValue + Send + 'static>(
        &self,
        verb: &str,
        location: Location,
        extra_arguments: Vec<String>,
    ) -> impl Future<Output = Result<T, CacheStoreError>> + use<T> {
        let mut arguments = vec![verb.to_owned(), micros(LONGEST_LOAD).to_string()];
        arguments.extend(extra_arguments);
        let (shared, is_write) = (Arc::clone(&self.0), verb != "get");
        let deadline = Instant::now() + shared.node.settings.timeout;
        let task = self.0.node.runtime.spawn(async move {
            let reply = (shared.node.connection).run(&ENTRY, &location.keys, &arguments, deadline);
            let reply: Result<T, _> = reply.await;
            let error = reply.as_ref().err();
            // A server that refuses writes, such as a full one, may well serve reads.
            if !(is_write && error.is_some_and(|error| error.is_reply)) {
                lock(&shared.failures)[location.bucket] = error.map(|error| Failure {
                    error: error.clone(),
                    retry_at: Instant::now() + FAILURE_PAUSE,
                });
            }
            reply
        });
        async { (task.await.map_err(CacheStoreError::new)?).map_err(CacheStoreError::new) }
    }
}

impl<K, V> CacheStore<K, V> for RedisCache
where
    K: Serialize + Hash + Sync,
    V: Serialize + DeserializeOwned + Sync,
{
    async fn get(&self, key: &K) -> Result<CacheLookup<V>, CacheStoreError> {
        let location = self.entry(key)?;
        self.check_health(location.bucket)?;
        let (version, age, json): (u64, u64, Option<Vec<u8>>) =
            self.run("get", location, vec![key_hash::of(key)]).await?;
        let lookup = match json.and_then(|json| json::decode_value(&json)) {
            Some(value) => CacheLookup::found(value, Duration::from_micros(age)),
            None => CacheLookup::missing(),
        };
        Ok(lookup.with_version(version))
    }

    async fn put(&self, key: &K, value: &V, write: CacheWrite) -> Result<(), CacheStoreError> {
        let life = micros(write.keep_for()).max(1);
        let mut arguments = vec![
            key_hash::of(key),
            write.version().to_string(),
            life.to_string(),
        ];
        // Without a value, the script removes the entry that the value would have replaced.
        let encoded = json::encode_value(value).map(|json| arguments.push(json));
        self.run::<()>("put", self.entry(key)?, arguments).await?;
        encoded
    }

    async fn remove(&self, key: &K) -> Result<(), CacheStoreError> {
        match self.entry(key) {
            Ok(location) => self.run("remove", location, Vec::new()).await,
            // Nothing is ever stored under a key that is refused.
            Err(_) => Ok(()),
        }
    }

    async fn clear(&self) -> Result<(), CacheStoreError> {
        let start = |bucket| self.run::<()>("clear", self.bucket(bucket), Vec::new());
        for clearing in (0..BUCKETS).map(start).collect::<Vec<_>>() {
            clearing.await?;
        }
        Ok(())
    }
}

impl fmt::Debug for RedisCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RedisCache").field(&self.0.name).finish()
    }
}
