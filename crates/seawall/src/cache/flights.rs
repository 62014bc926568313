//! The loads in flight, one for each key.
//!
//! The callers of a key are the members of its flight, and one of them leads: it makes the load. If it
//! leaves, the member with the most time left takes over, and only that one is woken.
//!
//! An invalidation takes a flight out of the table, so that later callers start another, and marks
//! it so that its value is not kept. A flight that has begun to write is past that: it stays in the
//! table, and the invalidation waits for it. Both steps happen under the table's lock.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::hash::Hash;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use super::cached::Entry;
use crate::base::{Latch, Mutex, Nanos, wake_each};

/// The first load that is given up is followed by another at once. After that, loads start this far
/// apart, and each gap is twice the one before. Callers who all leave together then start only two.
const FIRST_GAP: Nanos = Nanos(50 * Nanos::MILLISECOND.0);
const LONGEST_GAP: Nanos = Nanos::SECOND;

type Table<K, V> = HashMap<Arc<K>, Arc<Flight<V>>>;

pub(super) struct Flights<K, V>(Arc<Mutex<Table<K, V>>>);

pub(super) struct Flight<V> {
    result: OnceLock<LoadResult<V>>,
    is_invalidated: AtomicBool,
    is_writing: AtomicBool,
    /// Locked after the table, where both are needed.
    members: Mutex<Members>,
    /// Opens when the leader has gone for good, and so will write nothing more to the store.
    over: Latch,
}

#[derive(Default)]
struct Members {
    has_leader: bool,
    followers: BTreeMap<Rank, Option<Waker>>,
    arrivals: u64,
    /// It has a result, or will never have one.
    has_ended: bool,
    loads: u32,
    next_load: Nanos,
}

/// A follower's deadline and its number. With no deadline to go by, the newest will stay longest.
type Rank = (Nanos, u64);

/// How a load ended. The callers of one key need not agree on the type of its error.
pub(super) enum LoadResult<V, F = Box<dyn Any + Send + Sync>> {
    Value(Arc<Entry<V>>),
    Unwanted(Arc<Entry<V>>),
    Failed(F),
}

/// One caller's place in a flight.
pub(super) struct Member<K: Hash + Eq, V> {
    table: Arc<Mutex<Table<K, V>>>,
    /// The table's own key, so that taking it out under the lock never drops it.
    key: Arc<K>,
    pub flight: Arc<Flight<V>>,
    /// The leader has none.
    rank: Option<Rank>,
}

impl<K, V> Default for Flights<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Hash + Eq, V> Flights<K, V> {
    pub fn join(&self, key: &Arc<K>, deadline: Nanos) -> Member<K, V> {
        let mut table = self.0.lock();
        let entry = table.entry(Arc::clone(key));
        let key = Arc::clone(entry.key());
        let flight = Arc::clone(entry.or_insert_with(Flight::new));
        let rank = flight.members.lock().join(deadline);
        let table = Arc::clone(&self.0);
        Member {
            table,
            key,
            flight,
            rank,
        }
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
        // The members still hold each key and its flight, so nothing of the user's is dropped here.
        let mut table = self.0.lock();
        match key {
            Some(key) if table.get(key).is_some_and(&mut must_stay) => {}
            Some(key) => drop(table.remove(key)),
            None => table.retain(|_, flight| must_stay(flight)),
        }
        writers
    }
}

impl Members {
    fn join(&mut self, deadline: Nanos) -> Option<Rank> {
        self.arrivals += 1;
        let rank = mem::replace(&mut self.has_leader, true).then_some((deadline, self.arrivals));
        self.followers.extend(rank.map(|rank| (rank, None)));
        rank
    }

    /// Returns those that are to be woken.
    fn end(&mut self) -> Vec<Waker> {
        self.has_ended = true;
        mem::take(&mut self.followers)
            .into_values()
            .flatten()
            .collect()
    }
}

impl<V> Flight<V> {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            result: OnceLock::new(),
            is_invalidated: AtomicBool::new(false),
            is_writing: AtomicBool::new(false),
            members: Mutex::default(),
            over: Latch::default(),
        })
    }

    /// A flight stays in the table while its value is being written, so it may have one already.
    pub fn result(&self) -> Option<&LoadResult<V>> {
        self.result.get()
    }

    pub async fn over(&self) {
        self.over.opened().await;
    }

    pub fn is_invalidated(&self) -> bool {
        self.is_invalidated.load(SeqCst)
    }
}

impl<K: Hash + Eq, V> Member<K, V> {
    pub fn is_leader(&self) -> bool {
        self.rank.is_none()
    }

    /// Waits until the flight has ended, or this member leads it.
    pub async fn follow(&mut self) {
        poll_fn(|context| {
            let Some(rank) = self.rank else {
                return Poll::Ready(());
            };
            // These are declared first, so that the wakers which they end up with are dropped after the lock.
            let mut waker = Some(context.waker().clone());
            let _own_waker;
            let members = &mut *self.flight.members.lock();
            if members.has_ended {
                return Poll::Ready(());
            }
            if !members.has_leader && members.followers.keys().next_back() == Some(&rank) {
                _own_waker = members.followers.remove(&rank);
                (members.has_leader, self.rank) = (true, None);
                return Poll::Ready(());
            }
            mem::swap(members.followers.entry(rank).or_default(), &mut waker);
            Poll::Pending
        })
        .await;
    }

    /// Another place in the leader's flight, from which its caller waits while a task leads. It is the last
    /// to take over.
    pub fn follower(&self) -> Self {
        Self {
            table: Arc::clone(&self.table),
            key: Arc::clone(&self.key),
            flight: Arc::clone(&self.flight),
            rank: self.flight.members.lock().join(Nanos::ZERO),
        }
    }

    /// When the leader may begin its load.
    pub fn next_load(&self) -> Nanos {
        self.flight.members.lock().next_load
    }

    pub fn note_load(&self, now: Nanos) {
        let mut members = self.flight.members.lock();
        if let Some(doublings) = members.loads.checked_sub(1) {
            members.next_load = now + (FIRST_GAP * (1 << doublings.min(8))).min(LONGEST_GAP);
        }
        members.loads = members.loads.saturating_add(1);
    }

    /// Answers the followers, and those who join until it is dropped. It gives `false`, and the
    /// value must not be written, if the key was invalidated.
    pub fn complete_and_write(&self, entry: &Arc<Entry<V>>) -> bool {
        let table = self.table.lock();
        let may_write = !self.flight.is_invalidated();
        self.flight.is_writing.store(may_write, SeqCst);
        drop(table);
        self.announce(LoadResult::Value(Arc::clone(entry)));
        may_write
    }

    /// Answers the followers, and nobody who comes later.
    pub fn complete(self, result: LoadResult<V>) {
        self.leave(&mut self.table.lock());
        self.announce(result);
    }

    fn announce(&self, result: LoadResult<V>) {
        self.flight.result.get_or_init(|| result);
        let followers = self.flight.members.lock().end();
        wake_each(followers);
    }

    /// Takes the flight out of the table.
    fn leave(&self, table: &mut Table<K, V>) {
        if table
            .get(&self.key)
            .is_some_and(|flight| Arc::ptr_eq(flight, &self.flight))
        {
            table.remove(&self.key);
        }
    }
}

impl<K: Hash + Eq, V> Drop for Member<K, V> {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        let mut members = self.flight.members.lock();
        let own_waker = self.rank.and_then(|rank| members.followers.remove(&rank));
        members.has_leader &= !self.is_leader();
        let is_over = !members.has_leader
            && (members.has_ended || members.followers.is_empty() || self.flight.is_invalidated());
        let to_wake = if is_over {
            self.leave(&mut table);
            members.end()
        } else if members.has_leader {
            Vec::new()
        } else {
            Vec::from_iter(
                members
                    .followers
                    .values_mut()
                    .next_back()
                    .and_then(Option::take),
            )
        };
        drop((members, table, own_waker));
        wake_each(to_wake);
        if is_over {
            self.flight.over.open();
        }
    }
}
