//! What follows a miss: a load of the caller's own, another's load, or a stale value.

use std::hash::Hash;
use std::sync::Arc;

use super::cached::{Cached, Entry};
use super::contents::{Contents, Lookup};
use super::flights::{Flight, LoadResult, Member};
use super::reader::{Answer, Loaded, if_fresh, is_fresh};
use super::shared::{Count, Shared};
use super::{CacheSettings, CacheWrite};
use crate::base::Nanos;
use crate::engine::Stop;
use crate::model::{Error, Fault, Reason, view};
use crate::observe::{Described, EventKind, Level};

/// How a load ended, with the caller's own type of error.
type Ending<V, E> = LoadResult<V, Error<Arc<E>>>;

fn unwanted_value() -> Described {
    Described::public("an unwanted value".to_owned())
}

/// A call that found no fresh value, or one that is due to be refreshed.
pub(super) struct Miss<'a, K, V> {
    pub cache: &'a Shared,
    pub contents: &'a Contents<K, V>,
    pub key: Arc<K>,
    pub deadline: Nanos,
    pub stop: Option<&'a Stop>,
    pub seen: Lookup<V>,
}

impl<K: Hash + Eq, V: Clone> Miss<'_, K, V> {
    /// Waits for the turn to lead the key's flight. Gives the caller's answer instead, if that comes first.
    pub async fn take_turn<E, Via>(&mut self) -> Result<Member<K, V>, Answer<V, E>>
    where
        E: Fault<Via> + Send + Sync + 'static,
    {
        let until = self.end_of_patience();
        let mut member = self.contents.flights.join(&self.key, self.deadline);
        while !member.is_leader() {
            if let Some(ending) = self.follow(&mut member, until).await {
                return Err(self.answer(ending));
            }
            // Callers with one deadline would each begin a load that none has time for.
            if self.deadline <= self.cache.now() {
                return Err(self.instead_of_error(self.refuse(Reason::DeadlineExceeded)));
            }
            if !member.is_leader() {
                member = self.contents.flights.join(&self.key, self.deadline);
            }
        }
        Ok(member)
    }

    /// Waits for the load that this caller has handed to a task.
    pub async fn await_task<E, Via>(&mut self, mut member: Member<K, V>) -> Answer<V, E>
    where
        E: Fault<Via> + Send + Sync + 'static,
    {
        let ending = self.follow(&mut member, self.end_of_patience()).await;
        drop(member);
        self.answer(ending.unwrap_or_else(|| Ending::Failed(self.refuse(Reason::Abandoned))))
    }

    fn end_of_patience(&self) -> Nanos {
        let max_wait = self.cache.settings.read(|it| it.max_wait);
        self.deadline.min(self.cache.now() + max_wait.into())
    }

    /// Gives `None` if the flight has nothing for this caller, who may now be its leader.
    async fn follow<E, Via>(
        &mut self,
        member: &mut Member<K, V>,
        until: Nanos,
    ) -> Option<Ending<V, E>>
    where
        E: Fault<Via> + Send + Sync + 'static,
    {
        let (cache, flight) = (self.cache, Arc::clone(&member.flight));
        // A write can outlast its value's time to live, and a caller that comes only then has to wait
        // for its turn to load.
        let is_too_late = matches!(flight.result(), Some(LoadResult::Value(entry)) if !is_fresh(cache, entry, cache.now()));
        let waited = self.wait(until, async {
            match is_too_late {
                true => flight.over().await,
                false => member.follow().await,
            }
        });
        let waited = waited.await;
        self.notice_invalidation(&flight);
        if let Err(reason) = waited {
            return Some(Ending::Failed(self.refuse(reason)));
        }
        Some(match flight.result().filter(|_| !is_too_late)? {
            LoadResult::Value(entry) => Ending::Value(Arc::clone(entry)),
            LoadResult::Unwanted(entry) => Ending::Unwanted(Arc::clone(entry)),
            LoadResult::Failed(error) => Ending::Failed(error.downcast_ref().cloned()?),
        })
    }

    /// Fails with the reason for which the caller has stopped waiting.
    async fn wait(&self, until: Nanos, wait: impl Future<Output = ()>) -> Result<(), Reason> {
        let wait = self.cache.identity.clock.timeout_at(until, wait);
        let in_time = match self.stop {
            Some(stop) => stop.interrupt(wait).await.ok_or(Reason::Stopped)?,
            None => wait.await,
        };
        in_time.ok_or(match until == self.deadline {
            true => Reason::DeadlineExceeded,
            false => Reason::TimedOut,
        })
    }

    /// Makes the load, keeps its value under `key`, and answers the followers.
    pub async fn lead<F, E, Via>(
        &mut self,
        leader: Member<K, V>,
        key: K,
        load: impl FnOnce() -> F,
    ) -> Ending<V, E>
    where
        F: Future<Output = Loaded<V, E>>,
        E: Fault<Via> + Send + Sync + 'static,
    {
        let (cache, due) = (self.cache, leader.next_load());
        if due > cache.now()
            && let Err(reason) = self
                .wait(self.deadline, cache.identity.clock.sleep_until(due))
                .await
        {
            return Ending::Failed(self.refuse(reason));
        }
        if let Some(entry) = self.look_again().await {
            leader.complete(LoadResult::Value(Arc::clone(&entry)));
            return Ending::Value(entry);
        }
        cache.count(Count::Loads);
        let started = cache.now();
        leader.note_load(started);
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
                self.keep(leader, key, &entry).await;
                (cache.identity).emit(Level::Routine, || EventKind::Succeeded { duration });
                Ending::Value(entry)
            }
            Loaded::Unwanted(value) => {
                let entry = entry(value);
                leader.complete(LoadResult::Unwanted(Arc::clone(&entry)));
                report_failure(&unwanted_value);
                Ending::Unwanted(entry)
            }
            Loaded::Failed(error) => {
                let error = error.shared();
                self.fail(leader, &error).await;
                report_failure(&|| Described::error(error.view().to_string(), error.view()));
                Ending::Failed(error)
            }
        }
    }

    pub fn answer<E>(&self, ending: Ending<V, E>) -> Answer<V, E> {
        match ending {
            Ending::Value(entry) => Ok(entry.fresh(self.cache.now())),
            Ending::Unwanted(entry) => Ok(self.instead_of_value(&entry)),
            Ending::Failed(error) => self.instead_of_error(error),
        }
    }

    /// Another flight may have finished between the first look and this one's start.
    async fn look_again(&mut self) -> Option<Arc<Entry<V>>> {
        self.seen.version?;
        let mut seen = (self.contents.get(self.cache, &self.key, self.deadline)).await;
        if seen.version.is_none() {
            seen.entry = self.seen.entry.take();
        }
        self.seen = seen;
        let young = self.cache.settings.read(CacheSettings::age_of_next_load);
        self.seen
            .entry
            .clone()
            .filter(|entry| entry.age(self.cache.now()) < young)
    }

    async fn keep(&self, leader: Member<K, V>, key: K, entry: &Arc<Entry<V>>) {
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

    async fn fail<E>(&self, leader: Member<K, V>, error: &Error<Arc<E>>)
    where
        E: Send + Sync + 'static,
    {
        let mut removed = Ok(());
        if self.seen.entry.is_some() && self.forbids_stale(error) {
            let removal = (self.contents).remove(self.cache, Some(&self.key), self.deadline);
            removed = removal.await;
        }
        // One impatient caller must not fail the others, so one of them takes over.
        if self.deadline <= self.cache.now() || self.stop.is_some_and(Stop::is_requested) {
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

    fn refuse<E: Fault<Via>, Via>(&self, reason: Reason) -> Error<Arc<E>> {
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
        // A refresh that fails leaves the value as good as it was.
        if let Some(cached) = if_fresh(self.cache, self.seen.entry.as_ref()?) {
            return Some(cached);
        }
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
