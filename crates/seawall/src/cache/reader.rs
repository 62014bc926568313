//! One caller's way to a value: the lookup, blocking or async, up to a hit or a miss.

use std::borrow::Borrow;
use std::future::ready;
use std::hash::Hash;
use std::sync::Arc;

use super::cached::{Cached, Entry};
use super::contents::Contents;
use super::miss::Miss;
use super::shared::{Count, Shared};
use crate::base::Nanos;
use crate::model::{Cause, Error, Fault, view};
use crate::observe::{EventKind, Identity, Level};
use crate::time::Inherited;

pub(super) type Answer<V, E> = Result<Cached<V>, Error<Arc<E>>>;

/// What a caller's own load gave.
pub(crate) enum Loaded<V, E> {
    Value(V),
    /// A value that the call's classifier held something against.
    Unwanted(V),
    Failed(Error<E>),
}

impl<V, E> Loaded<V, E> {
    /// The result of a load that went through no policy.
    pub fn alone<Via>(cache: &Identity, result: Result<V, E>) -> Self
    where
        E: Fault<Via>,
    {
        result.map(Self::Value).unwrap_or_else(|error| {
            Self::Failed(Error {
                cause: Cause::Failed(error),
                reporter: Some((cache.kind, cache.name.clone())),
                attempts: 1,
                may_have_taken_effect: true,
                stop_reason: None,
                fallback_error: None,
                viewer: view::<E, Via>,
            })
        })
    }
}

pub(crate) struct Reader<'a, K, V, Q: ?Sized> {
    cache: &'a Shared,
    contents: &'a Contents<K, V>,
    key: &'a Q,
    limit: Nanos,
}

impl<'a, K, V, Q: ?Sized> Reader<'a, K, V, Q> {
    pub(super) fn new(
        cache: &'a Shared,
        contents: &'a Contents<K, V>,
        key: &'a Q,
        limit: Nanos,
    ) -> Self {
        Self {
            cache,
            contents,
            key,
            limit,
        }
    }
}

impl<K, V, Q> Reader<'_, K, V, Q>
where
    K: Hash + Eq + Borrow<Q>,
    V: Clone,
    Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
{
    /// `load` is handed what is left of the caller's limit.
    pub fn call<E, Via>(self, load: impl FnOnce(Nanos) -> Loaded<V, E>) -> Answer<V, E>
    where
        E: Fault<Via> + Send + Sync + 'static,
    {
        let clock = &self.cache.identity.clock;
        let fetch = || clock.block_for(self.fetch(|left| ready(load(left))));
        self.hit_in_memory().map_or_else(fetch, Ok)
    }

    /// `load` is handed what is left of the caller's limit.
    pub async fn run<F, E, Via>(self, load: impl FnOnce(Nanos) -> F) -> Answer<V, E>
    where
        F: Future<Output = Loaded<V, E>>,
        E: Fault<Via> + Send + Sync + 'static,
    {
        if let Some(cached) = self.hit_in_memory() {
            return Ok(cached);
        }
        // A hit should not pay for moving all that a miss needs.
        Box::pin(self.fetch(load)).await
    }

    #[inline]
    fn hit_in_memory(&self) -> Option<Cached<V>> {
        hit(self.cache, &*self.contents.get_from_memory(self.key)?)
    }

    async fn fetch<F, E, Via>(&self, load: impl FnOnce(Nanos) -> F) -> Answer<V, E>
    where
        F: Future<Output = Loaded<V, E>>,
        E: Fault<Via> + Send + Sync + 'static,
    {
        let (cache, contents) = (self.cache, self.contents);
        let own_deadline = cache.now() + self.limit;
        let deadline = own_deadline.min(Inherited::inherit(&cache.identity.clock).earliest());
        let key = Arc::new(self.key.to_owned());
        let seen = contents.get(cache, &key, deadline).await;
        if let Some(cached) = seen.entry.as_ref().and_then(|entry| hit(cache, entry)) {
            return Ok(cached);
        }
        cache.count(Count::Misses);
        cache.identity.emit(Level::Routine, || EventKind::Missed);
        let miss = Miss {
            cache,
            contents,
            key,
            deadline,
            seen,
        };
        let left = || (own_deadline.finite()).map_or(Nanos::NEVER, |end| end - cache.now());
        miss.answer(self.key, move || load(left())).await
    }
}

#[inline]
fn hit<V: Clone>(cache: &Shared, entry: &Entry<V>) -> Option<Cached<V>> {
    let cached = if_fresh(cache, entry)?;
    cache.count(Count::Hits);
    let age = cached.age();
    (cache.identity).emit(Level::Routine, || EventKind::Hit { age });
    Some(cached)
}

#[inline]
pub(super) fn if_fresh<V: Clone>(cache: &Shared, entry: &Entry<V>) -> Option<Cached<V>> {
    let now = cache.now();
    is_fresh(cache, entry, now).then(|| entry.fresh(now))
}

#[inline]
pub(super) fn is_fresh<V>(cache: &Shared, entry: &Entry<V>, now: Nanos) -> bool {
    entry.age(now) < cache.settings.read(|settings| settings.time_to_live).into()
}
