//! The keys that have a pipeline, and the choice of one to evict. It is handed the time.
//!
//! Candidates wait in a queue, where one that has been used since its last turn gets a second
//! chance. One that turns out to be protected leaves the queue, so that later evictions do not
//! step over it. It comes back when its protection is due to lapse. Protection can also end
//! unannounced, as when a call finishes, so each eviction looks again at a few of those set aside.

use std::any::Any;
use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;

use crate::base::Nanos;
use crate::pipeline::Pipeline;
use crate::pipeline::retention::Spending;

/// How many protected keys of each sort get another look before a new key is told there is no room.
const LAST_LOOKS: usize = 16;

#[derive(Default)]
pub(super) struct Table {
    /// By the hash of the key, which is worked out before the lock is taken.
    entries: HashMap<u64, SmallVec<[Entry; 1]>>,
    len: usize,
    added_so_far: u64,
    /// These three hold each entry's id once between them, and may hold ids of removed entries.
    queue: VecDeque<Id>,
    lapsing: SetAside,
    lasting: SetAside,
    /// The entries that were added last. In a flood, they are the flood's.
    newest: VecDeque<Id>,
}

pub(super) struct Entry {
    key: Box<dyn Any + Send + Sync>,
    pub pipeline: Pipeline,
    serial: u64,
    was_used: AtomicBool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Id {
    serial: u64,
    hash: u64,
}

/// Protected entries, by when their protection ends.
#[derive(Default)]
struct SetAside {
    ids: BTreeSet<(Nanos, Id)>,
    last_seen: (Nanos, Id),
}

impl Table {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn added_so_far(&self) -> u64 {
        self.added_so_far
    }

    pub fn pipelines(&self) -> impl Iterator<Item = &Pipeline> {
        self.entries.values().flatten().map(|entry| &entry.pipeline)
    }

    pub fn find<K, Q>(&self, hash: u64, key: &Q) -> Option<&Entry>
    where
        K: Borrow<Q> + 'static,
        Q: Eq + ?Sized,
    {
        let has_key = |entry: &&Entry| entry.key.downcast_ref().map(K::borrow) == Some(key);
        self.entries.get(&hash)?.iter().find(has_key)
    }

    pub fn add(&mut self, hash: u64, key: Box<dyn Any + Send + Sync>, pipeline: Pipeline) {
        self.len += 1;
        self.added_so_far += 1;
        let serial = self.added_so_far;
        self.queue.push_back(Id { serial, hash });
        self.newest.push_front(Id { serial, hash });
        self.newest.truncate(LAST_LOOKS);
        self.entries.entry(hash).or_default().push(Entry {
            key,
            pipeline,
            serial,
            was_used: AtomicBool::new(false),
        });
    }

    pub fn remove<K, Q>(&mut self, hash: u64, key: &Q) -> Option<Entry>
    where
        K: Borrow<Q> + 'static,
        Q: Eq + ?Sized,
    {
        let serial = self.find::<K, Q>(hash, key)?.serial;
        self.take_out_of_turn(Id { serial, hash })
    }

    /// Takes out an entry that has nothing to keep but its spending, and has spent least of those
    /// that it looks at. Returns the hash of its key too.
    pub fn displace(&mut self, now: Nanos) -> Option<(Entry, u64, Spending)> {
        let in_turn = self
            .lapsing
            .ids
            .range((Excluded(self.lapsing.last_seen), Unbounded))
            .chain(&self.lapsing.ids);
        let candidates = self
            .newest
            .iter()
            .chain(in_turn.map(|(_, id)| id).take(LAST_LOOKS));
        let spending = |id: &Id| Some((*id, self.get(*id)?.pipeline.only_spending_kept(now)?));
        let (id, spending) = (candidates.filter_map(spending))
            .min_by_key(|(id, it)| (it.share, Reverse(id.serial)))?;
        Some((self.take_out_of_turn(id)?, id.hash, spending))
    }

    fn get(&self, id: Id) -> Option<&Entry> {
        self.entries
            .get(&id.hash)?
            .iter()
            .find(|entry| entry.serial == id.serial)
    }

    fn take_out_of_turn(&mut self, id: Id) -> Option<Entry> {
        let removed = self.take(id);
        if self.queue.len() + self.lapsing.ids.len() + self.lasting.ids.len() > 2 * self.len {
            self.start_afresh();
        }
        removed
    }

    /// Forgets what it knew about protection, and the ids of removed entries.
    pub fn start_afresh(&mut self) {
        let ids = self.entries.iter().flat_map(|(&hash, entries)| {
            let serials = entries.iter().map(|entry| entry.serial);
            serials.map(move |serial| Id { serial, hash })
        });
        self.queue = ids.collect();
        self.queue.make_contiguous().sort_unstable();
        (self.lapsing, self.lasting) = Default::default();
    }

    /// Takes out an entry that is not protected, if it finds one.
    pub fn evict(&mut self, now: Nanos) -> Option<Entry> {
        while let Some(id) = self.lapsing.take_lapsed(now) {
            self.queue.push_back(id);
        }
        self.look_again(1);
        self.evict_from_queue(now).or_else(|| {
            self.look_again(LAST_LOOKS);
            self.evict_from_queue(now)
        })
    }

    /// When the first protection with a known end lapses.
    pub fn next_lapse(&self) -> Option<Nanos> {
        self.lapsing.ids.first().map(|(until, _)| *until)
    }

    fn look_again(&mut self, count: usize) {
        for aside in [&mut self.lasting, &mut self.lapsing] {
            self.queue
                .extend((0..count).map_while(|_| aside.take_next()));
        }
    }

    fn evict_from_queue(&mut self, now: Nanos) -> Option<Entry> {
        while let Some(id) = self.queue.pop_front() {
            let Some(entry) = self.get(id) else {
                continue;
            };
            if entry.was_used.swap(false, Relaxed) {
                self.queue.push_back(id);
                continue;
            }
            match entry.pipeline.kept_until(now) {
                until if until <= now => return self.take(id),
                Nanos::NEVER => self.lasting.ids.insert((Nanos::NEVER, id)),
                until => self.lapsing.ids.insert((until, id)),
            };
        }
        None
    }

    fn take(&mut self, id: Id) -> Option<Entry> {
        let entries = self.entries.get_mut(&id.hash)?;
        let entry = entries.remove(entries.iter().position(|it| it.serial == id.serial)?);
        if entries.is_empty() {
            self.entries.remove(&id.hash);
        }
        self.len -= 1;
        Some(entry)
    }
}

impl Entry {
    pub fn use_pipeline(&self) -> Pipeline {
        // A write would take the cache line from the other threads that use this key.
        if !self.was_used.load(Relaxed) {
            self.was_used.store(true, Relaxed);
        }
        self.pipeline.clone()
    }
}

impl SetAside {
    fn take_lapsed(&mut self, now: Nanos) -> Option<Id> {
        self.ids.first().filter(|(until, _)| *until <= now)?;
        self.ids.pop_first().map(|(_, id)| id)
    }

    /// Takes the entries in turn, and starts again after the last.
    fn take_next(&mut self) -> Option<Id> {
        let mut later = self.ids.range((Excluded(self.last_seen), Unbounded));
        self.last_seen = *later.next().or(self.ids.first())?;
        self.ids.take(&self.last_seen).map(|(_, id)| id)
    }
}
