//! A pipeline for each host or tenant, in bounded memory.

mod absent;
mod name;
mod settings;
mod shared;
mod table;

use std::borrow::Borrow;
use std::fmt::{self, Display};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::sync::Arc;

pub use settings::{KeyedSettings, WhenFull};

use crate::base::AfterUnlock;
use crate::model::{Erased, Error, Fault, Rejection, SettingsError, view};
use crate::observe::{Events, Identity};
use crate::pipeline::{Pipeline, PipelineMetrics};
use crate::time::Clock;
use shared::Shared;

/// A [`Pipeline`] for each key, such as a host or a tenant, so that one key's trouble stays its own.
///
/// Each is built from the same settings when its key is first used. There are never more than
/// [`max_keys`](KeyedSettings::max_keys), so keys may come from a program's input. Clones share
/// their pipelines.
///
/// ```
/// use std::time::Duration;
/// use seawall::{Bulkhead, KeyedPipelines, Pipeline, RateLimiter, Reason};
///
/// let workers = Bulkhead::builder().build("workers")?;
/// let stages = Pipeline::builder()
///     .stage(RateLimiter::builder().limit(1).period(Duration::from_secs(60))) // one each
///     .stage(&workers); // one between them
/// let tenants = KeyedPipelines::builder().pipeline(stages).build::<String>("tenants")?;
/// let export = || Ok::<_, String>("exported");
///
/// assert!(tenants.call("acme", export).is_ok());
/// assert_eq!(tenants.call("acme", export).unwrap_err().reason(), Some(Reason::RateLimited));
/// assert!(tenants.call("globex", export).is_ok());
/// assert_eq!(tenants.pipeline("acme")?.name(), "tenants[acme]");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// [`Registry::keyed`](crate::Registry::keyed) gives ones that follow a registry's settings.
///
/// # Defaults
///
/// Up to 20,000 keys, each with a [standard pipeline](Pipeline::standard). See [`KeyedSettings`].
///
/// # Eviction
///
/// At the cap, a new key takes the place of one that has not been used lately. A key is protected
/// from that while starting afresh would let its calls off something:
///
/// | Protected by | Until |
/// |---|---|
/// | a call or a pool's job in flight, a permit, or any handle to its pipeline | that has gone |
/// | an open breaker | its wait is over |
/// | a half-open breaker | its trial ends, or has lasted a minute if it has no limit, unless the one before it passed without a call |
/// | a breaker that was forced open, disabled or set to metrics only | it is moved again |
/// | any spent permit of a rate limiter | all have been earned back |
/// | a pacer's pause | that is over |
/// | a retry budget with nothing left | it would allow a retry |
/// | an adaptive throttle that is shedding calls | it has stopped |
///
/// Shared stages outlive the keys, and protect none.
///
/// If every key is protected, a new one gets what [`WhenFull`] says.
/// Making room looks at a constant number of keys on average,
/// however many are protected. A protection that ends with time is noticed at once. Any other is
/// noticed by going round the protected keys, at least 16 for each key that finds no room.
///
/// # Names
///
/// A key's pipeline is named `name[key]`, and the overflow pipeline `name:overflow`. Control
/// characters are escaped and the key is cut to 64 bytes; one that is changed so is followed by a
/// hash. Names reach errors, logs and metrics, so give a secret key a type whose `Display` shows
/// an id in its place. Keys that print alike have one name, by which monitoring and a shared
/// [`Store`](crate::fleet::Store) cannot tell them apart. The key itself is kept whole, and is
/// compared under a lock.
///
/// # Cancellation
///
/// Finding a pipeline never waits for a call. After that, it is as for [`Pipeline`].
pub struct KeyedPipelines<K = Erased>(Arc<Shared>, PhantomData<fn(K) -> K>);

/// A snapshot of [`KeyedPipelines`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KeyedMetrics {
    /// How many keys may have a pipeline.
    pub max_keys: u32,
    /// The keys that have one. It can be above the cap for a while after that is lowered.
    pub keys: u32,
    /// All the pipelines that were ever built for a key.
    pub created: u64,
    /// All those that were evicted or removed.
    pub evicted: u64,
    /// How many times a key was given the overflow pipeline.
    pub overflowed: u64,
    /// How many times a key was refused.
    pub rejected: u64,
    /// The totals of all the pipelines, past and present.
    pub calls: PipelineMetrics,
}

impl KeyedPipelines {
    /// The default settings, to be changed and then built.
    pub fn builder() -> KeyedSettings {
        KeyedSettings::default()
    }
}

impl<K: Hash + Eq + Send + Sync + 'static> KeyedPipelines<K> {
    /// The pipeline for this key, which is created if need be. The key is protected while the
    /// handle exists, so take one for each call and do not store it.
    ///
    /// # Errors
    ///
    /// [`Reason::TooManyKeys`](crate::Reason::TooManyKeys), only with [`WhenFull::Refuse`].
    pub fn pipeline<Q>(&self, key: &Q) -> Result<Pipeline, Rejection>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + Display + ToOwned<Owned = K> + ?Sized,
    {
        let hash = self.0.hasher.hash_one(key);
        if let Some(entry) = self.0.read().table.find::<K, Q>(hash, key) {
            return Ok(entry.use_pipeline());
        }
        let name = name::of_key(self.name(), key);
        self.0.admit::<K, Q>(hash, key.to_owned(), &name)
    }

    /// The key's own pipeline, if it has one. This never creates one, and does not count as a use.
    pub fn get<Q>(&self, key: &Q) -> Option<Pipeline>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let hash = self.0.hasher.hash_one(key);
        Some(
            self.0
                .read()
                .table
                .find::<K, Q>(hash, key)?
                .pipeline
                .clone(),
        )
    }

    /// Forgets a key, even a protected one. Handles to its pipeline keep working.
    pub fn remove<Q>(&self, key: &Q) -> Option<Pipeline>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.0.remove::<K, Q>(self.0.hasher.hash_one(key), key)
    }

    /// [Calls](Pipeline::call) a blocking operation through the key's pipeline.
    ///
    /// # Errors
    ///
    /// The operation's last error, or the rejection of a policy or of the key.
    pub fn call<Q, T, E: Fault<Via>, Via>(
        &self,
        key: &Q,
        operation: impl FnMut() -> Result<T, E>,
    ) -> Result<T, Error<E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + Display + ToOwned<Owned = K> + ?Sized,
    {
        self.pipeline(key).map_err(refused)?.call(operation)
    }

    /// [Runs](Pipeline::run) an async operation through the key's pipeline.
    ///
    /// # Errors
    ///
    /// The operation's last error, or the rejection of a policy or of the key.
    pub async fn run<Q, F, T, E: Fault<Via>, Via>(
        &self,
        key: &Q,
        operation: impl FnMut() -> F,
    ) -> Result<T, Error<E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + Display + ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Result<T, E>>,
    {
        let pipeline = self.pipeline(key).map_err(refused)?;
        pipeline.run(operation).await
    }
}

impl<K> KeyedPipelines<K> {
    /// The name that its errors, events and metrics carry, and that its pipelines' names start with.
    pub fn name(&self) -> &str {
        &self.0.identity.name
    }

    /// The clock of its pipelines.
    pub fn clock(&self) -> &Clock {
        &self.0.identity.clock
    }

    /// Its events, with those of all its pipelines, present and future.
    pub fn events(&self) -> Events<'_> {
        let locked = self.0.read();
        (self.0.identity.emitter).events(locked.pipelines().map(Pipeline::events))
    }

    /// How full it is, and its totals.
    pub fn metrics(&self) -> KeyedMetrics {
        self.0.metrics()
    }

    /// Its pipelines in the order of their names, with the overflow pipeline once that has been used.
    ///
    /// They come one at a time, because a handle protects its key. Collecting them all leaves a new
    /// key no room for as long as the collection lives.
    pub fn pipelines(&self) -> impl Iterator<Item = Pipeline> + use<K> {
        let mut all: Vec<_> = self.0.read().pipelines().map(Pipeline::watch).collect();
        all.sort_by(|one, other| one.name.cmp(&other.name));
        all.into_iter().filter_map(|watched| watched.pipeline())
    }

    /// Its current settings.
    pub fn settings(&self) -> KeyedSettings {
        self.0.read().settings.clone()
    }

    /// Takes new settings while it is in use, and [passes them on](Pipeline::reconfigure) to every
    /// key's pipeline, which keeps its state.
    ///
    /// # Errors
    ///
    /// Every problem with the settings. Nothing is changed then.
    pub fn reconfigure(&self, settings: KeyedSettings) -> Result<(), SettingsError> {
        settings.check(self.name(), self.clock())?;
        self.0.adopt(|_| settings)();
        Ok(())
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: KeyedSettings) -> Self {
        Self(Arc::new(Shared::new(name, clock, settings)), PhantomData)
    }

    /// Takes the checked settings that `change` makes of its current ones.
    pub(crate) fn follow(
        &self,
        change: impl FnOnce(KeyedSettings) -> KeyedSettings,
    ) -> AfterUnlock {
        self.0.adopt(|settings| change(settings.clone()))
    }

    pub(crate) fn with_keys<Other>(&self) -> KeyedPipelines<Other> {
        KeyedPipelines(Arc::clone(&self.0), PhantomData)
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.0.identity
    }
}

fn refused<E: Fault<Via>, Via>(rejection: Rejection) -> Error<E> {
    Error::lone(rejection, view::<E, Via>)
}

impl<K> Clone for KeyedPipelines<K> {
    fn clone(&self) -> Self {
        self.with_keys()
    }
}

impl<K> fmt::Debug for KeyedPipelines<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyedPipelines").field(&self.name()).finish()
    }
}
