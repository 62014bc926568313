//! One caller's way to a value: the lookup, blocking or async, up to a hit or a miss.

use std::borrow::Borrow;
use std::future::ready;
use std::hash::Hash;
use std::sync::Arc;

use super::cached::{Cached, Entry};
use super::flights::Member;
use super::miss::Miss;
use super::shared::{Count, Shared};
use super::{Cache, CacheSettings};
use crate::base::Nanos;
use crate::engine::Stop;
use crate::model::{Error, Fault, Reason, Task, view};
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
        let failed = |error| {
            Self::Failed(Error::unguarded(
                error,
                cache.kind,
                &cache.name,
                view::<E, Via>,
            ))
        };
        result.map_or_else(failed, Self::Value)
    }
}

pub(crate) struct Reader<'a, K, V, Q: ?Sized> {
    pub cache: &'a Cache<K, V>,
    pub key: &'a Q,
    /// The time that the caller allows.
    pub limit: Nanos,
    pub stop: Option<Stop>,
}

/// A caller who is to begin the key's load.
struct Turn<'a, K: Hash + Eq, V> {
    miss: Miss<'a, K, V>,
    leader: Member<K, V>,
    /// The value, if the load only refreshes it.
    hit: Option<Cached<V>>,
}

impl<K, V, Q> Reader<'_, K, V, Q>
where
    K: Hash + Eq + Borrow<Q> + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
{
    /// `load` is handed what is left of the caller's limit.
    pub fn call<E, Via>(self, load: impl FnOnce(Nanos) -> Loaded<V, E>) -> Answer<V, E>
    where
        E: Fault<Via> + Send + Sync + 'static,
    {
        let fetch = || {
            self.cache
                .clock()
                .block_for(self.fetch(|left| ready(load(left))))
        };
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

    /// Like `run`, with the load in a task of its own.
    pub async fn run_spawned<F, E, Via>(
        self,
        spawn: impl FnOnce(Task),
        load: impl FnOnce() -> F,
    ) -> Answer<V, E>
    where
        F: Future<Output = Loaded<V, E>> + Send + 'static,
        E: Fault<Via> + Send + Sync + 'static,
        Via: 'static,
    {
        if let Some(cached) = self.hit_in_memory() {
            return Ok(cached);
        }
        Box::pin(async {
            let Turn {
                mut miss,
                leader,
                hit,
            } = match self.look(self.cache.0.now() + self.limit).await {
                Ok(turn) => turn,
                Err(answer) => return answer,
            };
            let follower = leader.follower();
            spawn(load_in_task(
                self.cache.clone(),
                &miss,
                leader,
                self.key.to_owned(),
                load(),
            ));
            match hit {
                Some(cached) => Ok(cached),
                None => miss.await_task(follower).await,
            }
        })
        .await
    }

    #[inline]
    fn hit_in_memory(&self) -> Option<Cached<V>> {
        let (cache, entry) = (
            &*self.cache.0,
            self.cache.contents().get_from_memory(self.key)?,
        );
        let now = cache.now();
        let is_young = entry.age(now) < cache.settings.read(CacheSettings::age_of_next_load);
        is_young.then(|| count_hit(cache, entry.fresh(now)))
    }

    async fn fetch<F, E, Via>(&self, load: impl FnOnce(Nanos) -> F) -> Answer<V, E>
    where
        F: Future<Output = Loaded<V, E>>,
        E: Fault<Via> + Send + Sync + 'static,
    {
        let (cache, own_deadline) = (&*self.cache.0, self.cache.0.now() + self.limit);
        let Turn {
            mut miss, leader, ..
        } = match self.look(own_deadline).await {
            Ok(turn) => turn,
            Err(answer) => return answer,
        };
        let left = || (own_deadline.finite()).map_or(Nanos::NEVER, |end| end - cache.now());
        let ending = miss
            .lead(leader, self.key.to_owned(), move || load(left()))
            .await;
        miss.answer(ending)
    }

    /// Gives the caller's answer instead, if it needs no load of its own.
    async fn look<E, Via>(&self, own_deadline: Nanos) -> Result<Turn<'_, K, V>, Answer<V, E>>
    where
        E: Fault<Via> + Send + Sync + 'static,
    {
        let (cache, contents) = (&*self.cache.0, self.cache.contents());
        let deadline = own_deadline.min(Inherited::inherit(&cache.identity.clock).earliest());
        let key = Arc::new(self.key.to_owned());
        let seen = contents.get(cache, &key, deadline).await;
        let found = seen
            .entry
            .clone()
            .and_then(|entry| Some((if_fresh(cache, &entry)?, entry)));
        let stop = self.stop.as_ref();
        let mut miss = Miss {
            cache,
            contents,
            key,
            deadline,
            stop,
            seen,
        };
        let Some((cached, entry)) = found else {
            cache.count(Count::Misses);
            cache.identity.emit(Level::Routine, || EventKind::Missed);
            let leader = miss.take_turn().await?;
            return Ok(Turn {
                miss,
                leader,
                hit: None,
            });
        };
        let cached = count_hit(cache, cached);
        let is_due = cache
            .settings
            .read(|settings| entry.take_refresh(settings, cache.now()));
        match is_due
            .then(|| contents.flights.join(&miss.key, deadline))
            .filter(Member::is_leader)
        {
            Some(leader) => Ok(Turn {
                miss,
                leader,
                hit: Some(cached),
            }),
            None => Err(Ok(cached)),
        }
    }
}

/// No caller's deadline ends such a load. It is given up when all who could want it would have left.
fn load_in_task<K, V, E, Via>(
    handle: Cache<K, V>,
    miss: &Miss<'_, K, V>,
    leader: Member<K, V>,
    owned_key: K,
    load: impl Future<Output = Loaded<V, E>> + Send + 'static,
) -> Task
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    E: Fault<Via> + Send + Sync + 'static,
    Via: 'static,
{
    let (key, seen) = (Arc::clone(&miss.key), miss.seen.clone());
    Task::new(async move {
        let (cache, contents) = (&*handle.0, handle.contents());
        let bounded = async {
            let until = cache.now() + cache.settings.read(|settings| settings.max_wait).into();
            let loaded = cache.identity.clock.timeout_at(until, load).await;
            let rejection = || {
                cache
                    .identity
                    .rejection(Reason::TimedOut, None)
                    .after_start()
            };
            loaded.unwrap_or_else(|| Loaded::Failed(Error::lone(rejection(), view::<E, Via>)))
        };
        let mut miss = Miss {
            cache,
            contents,
            key,
            deadline: Nanos::NEVER,
            stop: None,
            seen,
        };
        miss.lead(leader, owned_key, || bounded).await;
    })
}

#[inline]
fn count_hit<V>(cache: &Shared, cached: Cached<V>) -> Cached<V> {
    cache.count(Count::Hits);
    let age = cached.age();
    (cache.identity).emit(Level::Routine, || EventKind::Hit { age });
    cached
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
