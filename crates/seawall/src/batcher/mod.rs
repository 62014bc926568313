//! Turns concurrent calls for single keys into one call for many.

mod batch;
mod queue;
mod settings;

use std::fmt;
use std::hash::Hash;
use std::pin::Pin;
use std::sync::Arc;

pub use settings::BatcherSettings;

use crate::base::Mutex;
use crate::model::{Erased, Error, Fault, PolicyKind, Reason, SettingsError, Task, Viewer, view};
use crate::observe::{Events, Identity};
use crate::time::{Clock, Inherited};
use batch::Batch;
use queue::Queue;

/// Gathers concurrent lookups of single keys into one guarded call, as Hystrix's collapser does.
///
/// A batch goes when it is full, or when its first key has waited for the delay. Equal keys that are
/// waiting are sent once. Clones share their batches.
///
/// ```
/// use seawall::{Batcher, Pipeline};
///
/// # async fn select_names(ids: &[u32]) -> std::io::Result<Vec<(u32, String)>> { Ok(vec![(7, "Ada".into())]) }
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let database = Pipeline::standard("users");
/// let names = Batcher::builder().build("names", tokio::spawn, move |ids: Vec<u32>| {
///     let database = database.clone();
///     async move {
///         let rows = database.run(|| select_names(&ids)).await?;
///         Ok(rows.into_iter().map(|(id, name)| (id, Ok(name))))
///     }
/// })?;
///
/// let (known, unknown) = tokio::join!(names.run(7), names.run(8));
/// assert_eq!((known?, unknown?), (Some("Ada".into()), None));
/// # Ok(()) }
/// ```
///
/// It is for reads: equal keys are merged, and a call around it cannot tell if a batch was sent.
///
/// # Defaults
///
/// Up to 100 keys a batch, a delay of 1 ms, and 10,000 keys waiting. See [`BatcherSettings`].
///
/// # Cancellation
///
/// A batch runs as a [`Task`] of its own, under its pipeline's deadline and not that of any caller. A
/// caller can leave at any time, and stops at its own [deadline](crate::Deadline). A key whose callers
/// have all left is not sent.
#[doc(alias = "collapser")]
#[doc(alias = "dataloader")]
pub struct Batcher<K = Erased, V = Erased, E = Erased>(Arc<Shared<K, V, E>>);

type Answer<V, E> = Result<Option<V>, Error<Arc<E>>>;
type Loading<K, V, E> =
    Pin<Box<dyn Future<Output = Result<Vec<(K, Result<V, Error<Arc<E>>>)>, Error<Arc<E>>>> + Send>>;
type Load<K, V, E> = Box<dyn Fn(Vec<K>) -> Loading<K, V, E> + Send + Sync>;

struct Shared<K, V, E> {
    identity: Identity,
    settings: BatcherSettings,
    queue: Mutex<Queue<K, Answer<V, E>>>,
    spawn: Box<dyn Fn(Task) + Send + Sync>,
    load: Load<K, V, E>,
    viewer: Viewer<Arc<E>>,
}

/// A snapshot of a [`Batcher`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct BatcherMetrics {
    /// The keys that have no answer yet.
    pub waiting: u32,
    /// All the calls that were ever made to it.
    pub calls: u64,
    /// How many of those found their key waiting already.
    pub merged: u64,
    /// How many of them it refused.
    pub rejected: u64,
    /// All the batches that it ever sent.
    pub batches: u64,
}

impl Batcher {
    /// The default settings, to be changed and then built.
    pub fn builder() -> BatcherSettings {
        BatcherSettings::default()
    }
}

impl BatcherSettings {
    /// Builds it on the system clock. `spawn` starts each batch's [`Task`].
    ///
    /// `load` makes the guarded call for a batch's keys. It gives a value or an error for each key that it
    /// found, in any order. If it fails as a whole, every caller of the batch gets that error.
    ///
    /// # Errors
    ///
    /// Every setting that is out of range.
    pub fn build<K, V, E, Via, F, Answers, Handle>(
        self,
        name: &str,
        spawn: impl Fn(Task) -> Handle + Send + Sync + 'static,
        load: impl Fn(Vec<K>) -> F + Send + Sync + 'static,
    ) -> Result<Batcher<K, V, E>, SettingsError>
    where
        K: Hash + Eq,
        E: Fault<Via>,
        Via: 'static,
        F: Future<Output = Result<Answers, Error<E>>> + Send + 'static,
        Answers: IntoIterator<Item = (K, Result<V, E>)>,
    {
        self.build_with_clock(name, &Clock::system(), spawn, load)
    }

    /// Like [`build`](Self::build), with time from `clock`.
    ///
    /// # Errors
    ///
    /// Every setting that is out of range.
    pub fn build_with_clock<K, V, E, Via, F, Answers, Handle>(
        self,
        name: &str,
        clock: &Clock,
        spawn: impl Fn(Task) -> Handle + Send + Sync + 'static,
        load: impl Fn(Vec<K>) -> F + Send + Sync + 'static,
    ) -> Result<Batcher<K, V, E>, SettingsError>
    where
        K: Hash + Eq,
        E: Fault<Via>,
        Via: 'static,
        F: Future<Output = Result<Answers, Error<E>>> + Send + 'static,
        Answers: IntoIterator<Item = (K, Result<V, E>)>,
    {
        self.check(name)?;
        let identity = Identity::new(PolicyKind::Batcher, name, clock);
        let name = identity.name.clone();
        let load = move |keys| -> Loading<K, V, E> {
            let (loading, name) = (load(keys), name.clone());
            Box::pin(async move {
                let own = |error| {
                    Error::unguarded(error, PolicyKind::Batcher, &name, view::<E, Via>).shared()
                };
                let answers = loading.await.map_err(Error::shared)?.into_iter();
                Ok(answers
                    .map(|(key, answer)| (key, answer.map_err(own)))
                    .collect())
            })
        };
        Ok(Batcher(Arc::new(Shared {
            identity,
            settings: self,
            queue: Mutex::new(Queue::new()),
            spawn: Box::new(move |task| drop(spawn(task))),
            load: Box::new(load),
            viewer: |error| view::<E, Via>(error),
        })))
    }
}

impl<K, V, E> Batcher<K, V, E>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    E: Send + Sync + 'static,
{
    /// The value for `key`, or `None` if its batch's answer does not have it. Keys are hashed and compared
    /// under a lock.
    ///
    /// # Errors
    ///
    /// The key's own error, or its batch's. It is a rejection if the queue is full or the caller's
    /// deadline passes.
    pub async fn run(&self, key: K) -> Result<Option<V>, Error<Arc<E>>> {
        let (shared, clock, key) = (&self.0, &self.0.identity.clock, Arc::new(key));
        let refuse = |reason| Error::lone(shared.identity.refuse(reason, None), shared.viewer);
        let deadline = Inherited::inherit(clock).earliest();
        let joined = shared.queue.lock().join(&key, &shared.settings);
        let joined = joined.ok_or_else(|| refuse(Reason::BulkheadFull))?;
        if let Some(batch) = joined.filled {
            batch.full.open();
        }
        if let Some(batch) = joined.begun {
            let due = clock.now() + shared.settings.max_delay.into();
            (shared.spawn)(Task::new(Batch::new(shared, batch).run(due)));
        }
        let in_time = clock.timeout_at(deadline, joined.slot.over.opened()).await;
        in_time.ok_or_else(|| refuse(Reason::DeadlineExceeded))?;
        (joined.slot.answer.get().cloned()).unwrap_or_else(|| Err(refuse(Reason::Abandoned)))
    }

    /// Like [`run`](Self::run), and blocks this thread. The batcher's `spawn` is called here, so that has
    /// to work outside a runtime.
    ///
    /// # Errors
    ///
    /// As for `run`.
    pub fn call(&self, key: K) -> Result<Option<V>, Error<Arc<E>>> {
        self.0.identity.clock.block_for(self.run(key))
    }
}

impl<K, V, E> Batcher<K, V, E> {
    /// The name that its errors and events carry.
    pub fn name(&self) -> &str {
        &self.0.identity.name
    }

    /// Its rejections, as events. Those of a batch are its pipeline's.
    pub fn events(&self) -> Events<'_> {
        self.0.identity.events()
    }

    /// How full it is, and its totals.
    pub fn metrics(&self) -> BatcherMetrics {
        self.0.queue.lock().metrics.clone()
    }
}

impl<K, V, E> Clone for Batcher<K, V, E> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<K, V, E> fmt::Debug for Batcher<K, V, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Batcher").field(&self.name()).finish()
    }
}
