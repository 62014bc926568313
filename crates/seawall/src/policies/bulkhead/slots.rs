//! A fair semaphore whose size can change.
//!
//! One word holds the free slots and a flag that says that someone is waiting. While the flag is
//! clear, taking and giving back are one atomic operation each. While it is set, only the holder of
//! the lock takes slots, and hands them to the waiters in order; so nobody overtakes, and nobody is
//! woken in vain. A waiter that is no longer in the queue has been handed a slot.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::task::{Poll, Waker};

use smallvec::SmallVec;

use crate::base::{AtomicI64, Mutex, Padded, contain};

const HAS_WAITERS: i64 = 1;
/// No call takes a slot on the fast path, because the fleet's store decides.
const IS_SEALED: i64 = 2;
const SLOT: i64 = 4;

#[derive(Debug)]
pub(crate) struct Slots {
    /// Negative after the size has been lowered below what is in use.
    word: Padded<AtomicI64>,
    queue: Mutex<Queue>,
}

#[derive(Debug)]
struct Queue {
    size: u32,
    waiters: BTreeMap<u64, Option<Waker>>,
    joined_so_far: u64,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Joined {
    Granted,
    Waiting(u64),
    Full,
}

#[derive(Debug)]
pub(crate) struct Occupancy {
    pub size: u32,
    pub in_use: u32,
    pub waiting: u32,
}

/// Wakes its waiters when it is dropped, which has to be outside every lock.
#[derive(Debug, Default)]
#[must_use]
pub(crate) struct Granted(pub SmallVec<[Waker; 2]>);

impl Drop for Granted {
    fn drop(&mut self) {
        for waker in self.0.drain(..) {
            contain(|| waker.wake());
        }
    }
}

/// The word with one slot fewer, if a newcomer may have it.
#[inline]
fn taken(word: i64) -> Option<i64> {
    (word >= SLOT && word & (HAS_WAITERS | IS_SEALED) == 0).then(|| word - SLOT)
}

impl Slots {
    pub fn new(size: u32) -> Self {
        Self {
            word: Padded(AtomicI64::new(i64::from(size) * SLOT)),
            queue: Mutex::new(Queue {
                size,
                waiters: BTreeMap::new(),
                joined_so_far: 0,
            }),
        }
    }

    #[inline]
    pub fn try_take(&self) -> bool {
        self.word.0.fetch_update(Acquire, Relaxed, taken).is_ok()
    }

    /// For a call that was admitted by other means.
    pub fn take_regardless(&self) {
        self.word.0.fetch_sub(SLOT, AcqRel);
    }

    pub fn seal(&self, is_sealed: bool) {
        match is_sealed {
            true => self.word.0.fetch_or(IS_SEALED, AcqRel),
            false => self.word.0.fetch_and(!IS_SEALED, AcqRel),
        };
    }

    #[inline]
    pub fn give_back(&self) {
        if self.word.0.fetch_add(SLOT, AcqRel) & HAS_WAITERS != 0 {
            self.wake_waiters();
        }
    }

    #[cold]
    fn wake_waiters(&self) {
        let granted = self.grant(&mut self.queue.lock());
        drop(granted);
    }

    fn grant(&self, queue: &mut Queue) -> Granted {
        let mut granted = Granted::default();
        while self.word.0.load(Acquire) >= SLOT
            && let Some((_, waker)) = queue.waiters.pop_first()
        {
            self.word.0.fetch_sub(SLOT, AcqRel);
            granted.0.extend(waker);
        }
        if queue.waiters.is_empty() {
            self.word.0.fetch_and(!HAS_WAITERS, AcqRel);
        }
        granted
    }

    pub fn join(&self, max_waiting: u32) -> Joined {
        let mut queue = self.queue.lock();
        // One step, because a flag raised over free slots would turn away callers that cannot wait.
        // A slot given back after it takes the lock.
        let take_or_flag = |word| Some(taken(word).unwrap_or(word | HAS_WAITERS));
        let before = self.word.0.fetch_update(AcqRel, Relaxed, take_or_flag);
        if before.is_ok_and(|word| taken(word).is_some()) {
            return Joined::Granted;
        }
        queue.joined_so_far += 1;
        let id = queue.joined_so_far;
        queue.waiters.insert(id, None);
        let granted = self.grant(&mut queue);
        let joined = if !queue.waiters.contains_key(&id) {
            Joined::Granted
        } else if queue.waiters.len() <= max_waiting as usize {
            Joined::Waiting(id)
        } else {
            self.remove(&mut queue, id);
            Joined::Full
        };
        drop(queue);
        drop(granted);
        joined
    }

    /// Ready once the waiter has been handed a slot.
    pub fn poll(&self, id: u64, waker: &Waker) -> Poll<()> {
        let mut waker = Some(waker.clone());
        match self.queue.lock().waiters.get_mut(&id) {
            Some(stored) => std::mem::swap(stored, &mut waker),
            None => return Poll::Ready(()),
        }
        Poll::Pending
    }

    /// Stops waiting. Returns `true` if the waiter had just been handed a slot, and so holds it.
    pub fn leave(&self, id: u64) -> bool {
        let waker = self.remove(&mut self.queue.lock(), id);
        waker.is_none()
    }

    fn remove(&self, queue: &mut Queue, id: u64) -> Option<Option<Waker>> {
        let waker = queue.waiters.remove(&id);
        if queue.waiters.is_empty() {
            self.word.0.fetch_and(!HAS_WAITERS, AcqRel);
        }
        waker
    }

    pub fn resize(&self, size: u32) -> Granted {
        let mut queue = self.queue.lock();
        let change = i64::from(size) - i64::from(queue.size);
        queue.size = size;
        self.word.0.fetch_add(change * SLOT, AcqRel);
        self.grant(&mut queue)
    }

    pub fn occupancy(&self) -> Occupancy {
        let queue = self.queue.lock();
        Occupancy {
            size: queue.size,
            in_use: (i64::from(queue.size) - self.word.0.load(Relaxed).div_euclid(SLOT)) as u32,
            waiting: queue.waiters.len() as u32,
        }
    }
}
