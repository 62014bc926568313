//! A call with a cache in front of it.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Call;
use super::fallback::or_value;
use crate::base::Nanos;
use crate::cache::{Cache, Cached, Loaded, Reader};
use crate::engine::{Blocking, Classifier, Operation, StageList, Unset, Waits};
use crate::model::{Error, Fault, Task, Verdict};
use crate::pipeline::Pipeline;

/// # Caching
impl<'a, P: StageList, O, C, W> Call<'a, P, O, C, W> {
    /// Makes the call only if `cache` has no fresh value for `key`, and nobody else is loading one.
    ///
    /// A value that the [classifier](Self::classify) does not call a success is not kept, and a
    /// stale one can stand in for it. The time allowed by [`within`](Self::within) includes any wait
    /// for another caller's load.
    pub fn cached<K, V, Q: ?Sized>(
        self,
        cache: &'a Cache<K, V>,
        key: &'a Q,
    ) -> CachedCall<'a, P, O, K, V, Q, C, W> {
        CachedCall {
            call: self,
            cache,
            key,
        }
    }
}

/// A [`Call`] with a [`Cache`] in front of it.
#[must_use = "a prepared call does nothing until `call` or `run`"]
pub struct CachedCall<'a, P, O, K, V, Q: ?Sized, C = Unset, W = Unset> {
    call: Call<'a, P, O, C, W>,
    cache: &'a Cache<K, V>,
    key: &'a Q,
}

impl<'a, P: StageList, O, K, V, Q, C, W> CachedCall<'a, P, O, K, V, Q, C, W>
where
    K: Hash + Eq + Borrow<Q> + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
{
    /// The cached value, or else that of [`Call::call`].
    ///
    /// # Errors
    ///
    /// As for [`Cache::call`].
    pub fn call<E, Via>(self) -> Result<Cached<V>, Error<Arc<E>>>
    where
        O: Blocking<V, E>,
        C: Classifier<V, E>,
        W: Waits<V, E>,
        E: Fault<Via> + Send + Sync + 'static,
    {
        let reader = self.reader();
        reader.call(|left| {
            let last = LastVerdict::default();
            last.judge(last.watch(self.call).within(left.duration()).call())
        })
    }

    /// The cached value, or else that of [`Call::run`].
    ///
    /// # Errors
    ///
    /// As for [`Cache::call`].
    pub async fn run<F, E, Via>(self) -> Result<Cached<V>, Error<Arc<E>>>
    where
        O: Operation<F>,
        F: Future<Output = Result<V, E>>,
        C: Classifier<V, E>,
        W: Waits<V, E>,
        E: Fault<Via> + Send + Sync + 'static,
    {
        let reader = self.reader();
        let load = reader.run(move |left| async move {
            let last = LastVerdict::default();
            last.judge(last.watch(self.call).within(left.duration()).run().await)
        });
        load.await
    }

    /// Like [`call`](Self::call), with `value` if there is not even a stale one. That is not kept.
    pub fn call_or<E, Via>(self, value: V) -> V
    where
        O: Blocking<V, E>,
        C: Classifier<V, E>,
        W: Waits<V, E>,
        E: Fault<Via> + Send + Sync + 'static,
    {
        let stages = self.call.stages;
        or_value(stages, self.call().map(Cached::into_value), value)
    }

    /// Like [`run`](Self::run), with `value` if there is not even a stale one. That is not kept.
    pub async fn run_or<F, E, Via>(self, value: V) -> V
    where
        O: Operation<F>,
        F: Future<Output = Result<V, E>>,
        C: Classifier<V, E>,
        W: Waits<V, E>,
        E: Fault<Via> + Send + Sync + 'static,
    {
        let stages = self.call.stages;
        or_value(stages, self.run().await.map(Cached::into_value), value)
    }

    fn reader(&self) -> Reader<'a, K, V, Q> {
        let stop = self
            .call
            .extras
            .get()
            .and_then(|extras| extras.stop.as_ref());
        Reader {
            limit: self.call.options.limit,
            stop: stop.map(|listener| listener.stop.clone()),
            ..self.cache.reader(self.key)
        }
    }
}

impl<O, K, V, Q, C, W> CachedCall<'_, Pipeline, O, K, V, Q, C, W>
where
    K: Hash + Eq + Borrow<Q> + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
{
    /// Like [`run`](Self::run), with the load in a task of its own, as in [`Cache::run_spawned`]. The call's
    /// [`within`](Call::within) and [`until`](Call::until) then end only this caller's wait.
    ///
    /// # Errors
    ///
    /// As for [`Cache::call`].
    pub async fn run_spawned<F, E, Via, Handle>(
        self,
        spawn: impl FnOnce(Task) -> Handle,
    ) -> Result<Cached<V>, Error<Arc<E>>>
    where
        O: Operation<F> + Send + 'static,
        F: Future<Output = Result<V, E>> + Send + 'static,
        C: Classifier<V, E> + Send + 'static,
        W: Waits<V, E> + Send + 'static,
        E: Fault<Via> + Send + Sync + 'static,
        Via: 'static,
    {
        let reader = self.reader();
        let Call {
            stages,
            mut options,
            operation,
            classifier,
            waits,
            host,
            mut extras,
        } = self.call;
        let load = move || {
            let (stages, host) = (stages.clone(), host.map(str::to_owned));
            (options.limit, extras.edit().stop) = (Nanos::NEVER, None);
            async move {
                let (stages, host, last) = (&stages, host.as_deref(), LastVerdict::default());
                let call = Call {
                    stages,
                    options,
                    operation,
                    classifier,
                    waits,
                    host,
                    extras,
                };
                last.judge(last.watch(call).run().await)
            }
        };
        reader.run_spawned(|task| drop(spawn(task)), load).await
    }
}

impl<P: fmt::Debug, O, K, V, Q: ?Sized, C, W> fmt::Debug for CachedCall<'_, P, O, K, V, Q, C, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut call = f.debug_tuple("CachedCall");
        call.field(&self.call).field(self.cache).finish()
    }
}

/// A call can return a value that its classifier turned down, and does not say so.
#[derive(Default)]
struct LastVerdict {
    is_unwanted: AtomicBool,
}

struct Watched<'a, C> {
    classifier: C,
    last: &'a LastVerdict,
}

impl LastVerdict {
    fn watch<'a, P, O, C, W>(
        &self,
        call: Call<'a, P, O, C, W>,
    ) -> Call<'a, P, O, Watched<'_, C>, W> {
        call.map_classifier(|classifier| Watched {
            classifier,
            last: self,
        })
    }

    fn judge<V, E>(&self, result: Result<V, Error<E>>) -> Loaded<V, E> {
        match result {
            Ok(value) if self.is_unwanted.load(Relaxed) => Loaded::Unwanted(value),
            Ok(value) => Loaded::Value(value),
            Err(error) => Loaded::Failed(error),
        }
    }
}

impl<T, E, C: Classifier<T, E>> Classifier<T, E> for Watched<'_, C> {
    fn classify(&mut self, result: &Result<T, E>) -> Option<Verdict> {
        let verdict = self.classifier.classify(result);
        if result.is_ok() {
            let is_unwanted = verdict.as_ref().is_some_and(|it| !it.is_success());
            self.last.is_unwanted.store(is_unwanted, Relaxed);
        }
        verdict
    }
}
