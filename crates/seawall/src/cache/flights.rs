//! The loads in flight, one for each key.
//!
//! An invalidation takes a flight out of the table, so that later callers start another, and marks
//! it so that its value is not kept. A flight that has begun to write is past that: it stays in the
//! table, and the invalidation waits for it. Both steps happen under the table's lock.

use std::any::Any;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use super::cached::Entry;
use super::latch::Latch;
use crate::base::Mutex;

pub(super) struct Flights<K, V>(Mutex<HashMap<Arc<K>, Arc<Flight<V>>>>);

pub(super) struct Flight<V> {
    result: OnceLock<LoadResult<V>>,
    is_invalidated: AtomicBool,
    is_writing: AtomicBool,
    /// Opens when the load has a result, or its leader has given up.
    ended: Latch,
    /// Opens when the leader has gone, and so will write nothing more to the store.
    over: Latch,
}

/// How a load ended.
pub(super) enum LoadResult<V> {
    Value(Arc<Entry<V>>),
    Unwanted(Arc<Entry<V>>),
    /// An `Error<Arc<E>>`. The callers of one key need not agree on `E`.
    Failed(Box<dyn Any + Send + Sync>),
}

pub(super) enum Role<'a, K: Hash + Eq, V> {
    Leader(Leader<'a, K, V>),
    Follower(Arc<Flight<V>>),
}

/// The duty to load a key. Dropping it ends the flight, and if it has no result a follower takes over.
pub(super) struct Leader<'a, K: Hash + Eq, V> {
    flights: &'a Flights<K, V>,
    key: Arc<K>,
    pub flight: Arc<Flight<V>>,
}

impl<K, V> Default for Flights<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V> Flights<K, V> {
    pub fn join(&self, key: &Arc<K>) -> Role<'_, K, V> {
        let mut table = self.0.lock();
        if let Some(flight) = table.get(key) {
            return Role::Follower(Arc::clone(flight));
        }
        let flight = Arc::new(Flight {
            result: OnceLock::new(),
            is_invalidated: AtomicBool::new(false),
            is_writing: AtomicBool::new(false),
            ended: Latch::closed(),
            over: Latch::closed(),
        });
        table.insert(Arc::clone(key), Arc::clone(&flight));
        Role::Leader(Leader {
            flights: self,
            key: Arc::clone(key),
            flight,
        })
    }

    /// Invalidates the key's flight, or with no key all of them. With `spares_writers`, those that
    /// are writing stay in the table, where other invalidations find them too, and are returned.
    pub fn invalidate(&self, key: Option<&K>, spares_writers: bool) -> Vec<Arc<Flight<V>>> {
        let mut writers = Vec::new();
        let mut must_stay = |flight: &Arc<Flight<V>>| {
            flight.is_invalidated.store(true, SeqCst);
            let is_writing = spares_writers && flight.is_writing.load(SeqCst);
            writers.extend(is_writing.then(|| Arc::clone(flight)));
            is_writing
        };
        // Each leader still holds its key and its flight, so nothing of the user's is dropped here.
        let mut table = self.0.lock();
        match key {
            Some(key) if table.get(key).is_some_and(&mut must_stay) => {}
            Some(key) => drop(table.remove(key)),
            None => table.retain(|_, flight| must_stay(flight)),
        }
        writers
    }
}

impl<V> Flight<V> {
    /// Gives `None` if its leader gave up.
    pub async fn result(&self) -> Option<&LoadResult<V>> {
        self.ended.opened().await;
        self.result.get()
    }

    pub async fn over(&self) {
        self.over.opened().await;
    }

    /// The value, if it has one already. A flight stays in the table while that is being written.
    pub fn value(&self) -> Option<&Entry<V>> {
        match self.result.get()? {
            LoadResult::Value(entry) => Some(entry),
            _ => None,
        }
    }

    pub fn is_invalidated(&self) -> bool {
        self.is_invalidated.load(SeqCst)
    }
}

impl<K: Hash + Eq, V> Leader<'_, K, V> {
    /// Answers the followers, and those who join until it is dropped. It gives `false`, and the
    /// value must not be written, if the key was invalidated.
    pub fn complete_and_write(&self, entry: &Arc<Entry<V>>) -> bool {
        let table = self.flights.0.lock();
        let may_write = !self.flight.is_invalidated();
        self.flight.is_writing.store(may_write, SeqCst);
        drop(table);
        self.announce(LoadResult::Value(Arc::clone(entry)));
        may_write
    }

    /// Answers the followers, and nobody who comes later.
    pub fn complete(self, result: LoadResult<V>) {
        self.leave_table();
        self.announce(result);
    }

    fn announce(&self, result: LoadResult<V>) {
        self.flight.result.get_or_init(|| result);
        self.flight.ended.open();
    }

    fn leave_table(&self) {
        let mut table = self.flights.0.lock();
        let is_ours = |flight| Arc::ptr_eq(flight, &self.flight);
        if table.get(&self.key).is_some_and(is_ours) {
            table.remove(&self.key);
        }
    }
}

impl<K: Hash + Eq, V> Drop for Leader<'_, K, V> {
    fn drop(&mut self) {
        self.leave_table();
        self.flight.ended.open();
        self.flight.over.open();
    }
}
