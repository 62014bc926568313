//! What follows a miss: a load of the caller's own, another's load, or a stale value.

use std::hash::Hash;
use std::sync::Arc;

use super::cached::{Cached, Entry};
use super::contents::{Contents, Lookup};
use super::flights::{Flight, Leader, LoadResult, Role};
use super::reader::{Answer, Loaded, if_fresh, is_fresh};
use super::shared::{Count, Shared};
use super::{CacheSettings, CacheWrite};
use crate::base::Nanos;
use crate::model::{Error, Fault, Reason, view};
use crate::observe::{Described, EventKind, Level};

fn unwanted_value() -> Described {
    Described::public("an unwanted value".to_owned())
}

/// A call that found no fresh value.
pub(super) struct Miss<'a, K, V> {
    pub cache: &'a Shared,
    pub contents: &'a Contents<K, V>,
    pub key: Arc<K>,
    pub deadline: Nanos,
    pub seen: Lookup<V>,
}

impl<K: Hash + Eq, V: Clone> Miss<'_, K, V> {
    pub async fn answer<Q, F, E, Via>(mut self, key: &Q, load: impl FnOnce() -> F) -> Answer<V, E>
    where
        Q: ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Loaded<V, E>>,
        E: Fault<Via> + Send + Sync + 'static,
    {
        let (cache, flights) = (self.cache, &self.contents.flights);
        let patience = cache.now() + cache.settings.read(|it| it.max_wait).into();
        let until = patience.min(self.deadline);
        loop {
            let flight = match flights.join(&self.key) {
                Role::Leader(leader) => return self.lead(leader, key, load).await,
                Role::Follower(flight) => flight,
            };
            let result = cache.until(until, follow(cache, &flight)).await;
            self.notice_invalidation(&flight);
            match result {
                Some(Some(LoadResult::Value(entry))) => return Ok(entry.fresh(cache.now())),
                Some(Some(LoadResult::Unwanted(entry))) => return Ok(self.instead_of_value(entry)),
                Some(Some(LoadResult::Failed(error))) => {
                    if let Some(error) = error.downcast_ref::<Error<Arc<E>>>() {
                        return self.instead_of_error(error.clone());
                    }
                }
                Some(None) => {}
                None => return self.instead_of_error(self.out_of_time(until)),
            }
            // Callers with one deadline would each begin a load that none has time for.
            if self.deadline <= cache.now() {
                return self.instead_of_error(self.out_of_time(self.deadline));
            }
        }
    }

    async fn lead<Q, F, E, Via>(
        mut self,
        leader: Leader<'_, K, V>,
        key: &Q,
        load: impl FnOnce() -> F,
    ) -> Answer<V, E>
    where
        Q: ToOwned<Owned = K> + ?Sized,
        F: Future<Output = Loaded<V, E>>,
        E: Fault<Via> + Send + Sync + 'static,
    {
        let cache = self.cache;
        if let Some(cached) = self.look_again().await {
            leader.complete(LoadResult::Value(
                self.seen.entry.expect("it was just seen"),
            ));
            return Ok(cached);
        }
        cache.count(Count::Loads);
        let started = cache.now();
        let loaded = load().await;
        let now = cache.now();
        let entry = |value| Arc::new(Entry::new(value, Nanos::ZERO, now));
        let duration = Some((now - started).duration());
        let report_failure = |error: &dyn Fn() -> Described| {
            cache.count(Count::FailedLoads);
            cache.identity.emit(Level::Notable, || {
                error().in_event(|error| EventKind::Failed { duration, error })
            });
        };
        self.notice_invalidation(&leader.flight);
        match loaded {
            Loaded::Value(value) => {
                let entry = entry(value);
                self.keep(leader, key.to_owned(), &entry).await;
                (cache.identity).emit(Level::Routine, || EventKind::Succeeded { duration });
                Ok(entry.fresh(now))
            }
            Loaded::Unwanted(value) => {
                let entry = entry(value);
                leader.complete(LoadResult::Unwanted(Arc::clone(&entry)));
                report_failure(&unwanted_value);
                Ok(self.instead_of_value(&entry))
            }
            Loaded::Failed(error) => {
                let error = error.shared();
                self.fail(leader, &error).await;
                report_failure(&|| Described::error(error.view().to_string(), error.view()));
                self.instead_of_error(error)
            }
        }
    }

    /// Another flight may have finished between the first look and this one's start.
    async fn look_again(&mut self) -> Option<Cached<V>> {
        self.seen.version?;
        let mut seen = (self.contents.get(self.cache, &self.key, self.deadline)).await;
        if seen.version.is_none() {
            seen.entry = self.seen.entry.take();
        }
        self.seen = seen;
        if_fresh(self.cache, self.seen.entry.as_ref()?)
    }

    async fn keep(&self, leader: Leader<'_, K, V>, key: K, entry: &Arc<Entry<V>>) {
        let keep_for = self.cache.settings.read(CacheSettings::max_age).duration();
        let Some(version) = self.seen.version.filter(|_| !keep_for.is_zero()) else {
            return leader.complete(LoadResult::Value(Arc::clone(entry)));
        };
        if leader.complete_and_write(entry) {
            let write = CacheWrite { keep_for, version };
            let written = (self.contents).put(self.cache, key, entry, write, self.deadline);
            let written = written.await;
            drop(leader);
            written.unwrap_or_else(|error| self.cache.report_store(&error));
        }
    }

    async fn fail<E>(&self, leader: Leader<'_, K, V>, error: &Error<Arc<E>>)
    where
        E: Send + Sync + 'static,
    {
        let mut removed = Ok(());
        if self.seen.entry.is_some() && self.forbids_stale(error) {
            let removal = (self.contents).remove(self.cache, Some(&self.key), self.deadline);
            removed = removal.await;
        }
        // One impatient caller must not fail the others, so one of them takes over.
        if self.deadline <= self.cache.now() {
            drop(leader);
        } else {
            leader.complete(LoadResult::Failed(Box::new(error.clone())));
        }
        removed.unwrap_or_else(|error| self.cache.report_store(&error));
    }

    fn notice_invalidation(&mut self, flight: &Flight<V>) {
        if flight.is_invalidated() {
            self.seen.entry = None;
        }
    }

    fn out_of_time<E: Fault<Via>, Via>(&self, at: Nanos) -> Error<Arc<E>> {
        let reason = match at == self.deadline {
            true => Reason::DeadlineExceeded,
            false => Reason::TimedOut,
        };
        Error::lone(self.cache.identity.refuse(reason, None), view::<E, Via>).shared()
    }

    fn forbids_stale<E>(&self, error: &Error<E>) -> bool {
        let settings = self.cache.settings.get();
        let mut kinds = settings.never_stale_on.iter();
        kinds.any(|kind| kind.accepts(error.view(), None))
    }

    fn instead_of_error<E>(&self, error: Error<Arc<E>>) -> Answer<V, E> {
        if self.forbids_stale(&error) {
            return Err(error);
        }
        self.stale(|| Described::call(&error)).ok_or(error)
    }

    fn instead_of_value(&self, unwanted: &Entry<V>) -> Cached<V> {
        let stale = self.stale(unwanted_value);
        stale.unwrap_or_else(|| unwanted.fresh(self.cache.now()))
    }

    fn stale(&self, error: impl Fn() -> Described) -> Option<Cached<V>> {
        let (now, max_age) = (self.cache.now(), CacheSettings::max_age);
        let is_usable = |entry: &&Arc<Entry<V>>| entry.age(now) < self.cache.settings.read(max_age);
        let cached = self.seen.entry.as_ref().filter(is_usable)?.stale(now);
        self.cache.count(Count::Stale);
        let age = cached.age();
        (self.cache.identity)
            .report(|| error().in_event(|error| EventKind::ServedStale { age, error }));
        Some(cached)
    }
}

/// Gives `None` if the flight ends with nothing for this caller. A write can outlast its value's time
/// to live, and a caller that comes only then has to wait for its turn to load.
async fn follow<'a, V>(cache: &Shared, flight: &'a Flight<V>) -> Option<&'a LoadResult<V>> {
    if (flight.value()).is_some_and(|entry| !is_fresh(cache, entry, cache.now())) {
        flight.over().await;
        return None;
    }
    flight.result().await
}
