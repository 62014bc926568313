//! A cache's entries, wherever they are kept, and its loads in flight.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use super::cached::Entry;
use super::flights::Flights;
use super::memory::{self, Memory};
use super::shared::{AnyContents, Shared};
use super::store::AnyStore;
use super::{CacheSettings, CacheStoreError, CacheWrite};
use crate::base::Nanos;
use crate::observe::{EventKind, Level};

pub(super) struct Contents<K, V> {
    place: Place<K, V>,
    pub flights: Flights<K, V>,
}

enum Place<K, V> {
    Memory(Memory<K, V>),
    Store(Box<dyn AnyStore<K, V>>),
}

/// What a lookup saw.
#[derive(Clone)]
pub(super) struct Lookup<V> {
    pub entry: Option<Arc<Entry<V>>>,
    /// `None` if the store gave no answer, and so is left alone for the rest of the call.
    pub version: Option<u64>,
}

impl<K: Hash + Eq, V> Contents<K, V> {
    pub fn new(settings: &CacheSettings, store: Option<Box<dyn AnyStore<K, V>>>) -> Self {
        let in_memory = || Place::Memory(memory::new(settings.max_entries));
        Self {
            place: store.map_or_else(in_memory, Place::Store),
            flights: Flights::default(),
        }
    }

    pub fn has_store(&self) -> bool {
        matches!(self.place, Place::Store(_))
    }

    pub fn get_from_memory<Q>(&self, key: &Q) -> Option<Arc<Entry<V>>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        match &self.place {
            Place::Memory(memory) => memory.get(key),
            Place::Store(_) => None,
        }
    }

    pub async fn get(&self, cache: &Shared, key: &K, deadline: Nanos) -> Lookup<V> {
        let Place::Store(store) = &self.place else {
            let (entry, version) = (self.get_from_memory(key), Some(0));
            return Lookup { entry, version };
        };
        let reply = cache.ask_store(deadline, store.get(key)).await;
        let lookup = reply.and_then(|it| it.inspect_err(|error| cache.report_store(error)).ok());
        let version = lookup.as_ref().map(|lookup| lookup.version);
        let found = lookup.and_then(|lookup| lookup.found);
        let entry = found.map(|(value, age)| Arc::new(Entry::new(value, age.into(), cache.now())));
        Lookup { entry, version }
    }

    pub async fn put(
        &self,
        cache: &Shared,
        key: K,
        entry: &Arc<Entry<V>>,
        write: CacheWrite,
        deadline: Nanos,
    ) -> Result<(), CacheStoreError> {
        match &self.place {
            Place::Memory(memory) => {
                memory.insert(key, Arc::clone(entry));
                Ok(())
            }
            Place::Store(store) => {
                let reply = store.put(&key, &entry.value, write);
                cache.ask_store(deadline, reply).await.unwrap_or(Ok(()))
            }
        }
    }

    /// With no key, it removes all.
    pub async fn remove(
        &self,
        cache: &Shared,
        key: Option<&K>,
        deadline: Nanos,
    ) -> Result<(), CacheStoreError> {
        match (&self.place, key) {
            (Place::Memory(memory), Some(key)) => drop(memory.remove(key)),
            (Place::Memory(memory), None) => memory.drain().for_each(drop),
            (Place::Store(store), _) => {
                let reply = cache.ask_store(deadline, store.remove(key)).await;
                return reply.unwrap_or(Ok(()));
            }
        }
        Ok(())
    }

    /// With no key, it invalidates all.
    pub async fn invalidate<Q>(
        &self,
        cache: &Shared,
        key: Option<&Q>,
    ) -> Result<(), CacheStoreError>
    where
        Q: ToOwned<Owned = K> + ?Sized,
    {
        let key = key.map(Q::to_owned);
        // A write that has begun has to finish before the removal, or it would undo that.
        let writers = self.flights.invalidate(key.as_ref(), true);
        let landed = async {
            for writer in writers {
                writer.over().await;
            }
        };
        // The caller that is writing may be one that nobody polls.
        let patience = cache.settings.read(|settings| settings.max_wait);
        let has_landed = cache
            .identity
            .clock
            .timeout_at(cache.now() + patience.into(), landed)
            .await;
        let removed = self.remove(cache, key.as_ref(), Nanos::NEVER).await;
        // A flight that began meanwhile may have read the old value.
        self.flights.invalidate(key.as_ref(), has_landed.is_some());
        let unfinished = || CacheStoreError::new("a write of the old value did not finish");
        let result = removed.and(has_landed.ok_or_else(unfinished));
        match &result {
            Ok(()) => (cache.identity).emit(Level::Routine, || EventKind::Invalidated),
            Err(error) => cache.report_store(error),
        }
        result
    }
}

impl<K, V> AnyContents for Contents<K, V>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
{
    fn len(&self) -> usize {
        match &self.place {
            Place::Memory(memory) => memory.len(),
            Place::Store(_) => 0,
        }
    }

    fn resize(&self, max_entries: u32) {
        if let Place::Memory(memory) = &self.place {
            memory::resize(memory, max_entries);
        }
    }
}
