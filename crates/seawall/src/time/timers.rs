//! Timers shared between the threads that arm them and the one that fires them.
//!
//! Each thread arms into its own shard, so arming and cancelling take an uncontended lock. Wakers
//! are other people's code: they are cloned, woken and dropped outside that lock.

#[cfg(all(test, seawall_loom))]
mod models;

use std::mem;
use std::task::{Poll, Waker};

use super::Nanos;
use super::wheel::Wheel;
use crate::base::{BriefMutex, Notify, Padded, contain};

#[derive(Debug)]
pub(super) struct Timers {
    shards: Box<[Padded<BriefMutex<Shard>>]>,
    /// Tells the firing thread that it may be asleep past a deadline.
    notify: Notify,
}

#[derive(Debug)]
struct Shard {
    wheel: Wheel<Waker>,
    /// The firing thread will look at this shard no later than this. It outlasts the timer that
    /// set it, so a stream of calls that finish in time wakes that thread once per timeout.
    next_visit: Nanos,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Key {
    shard: u32,
    entry: u32,
}

impl Timers {
    /// `shards` is a power of two.
    pub fn new(shards: usize) -> Self {
        let shard = |_| {
            Padded(BriefMutex::new(Shard {
                wheel: Wheel::new(),
                next_visit: Nanos::NEVER,
            }))
        };
        Self {
            shards: (0..shards).map(shard).collect(),
            notify: Notify::default(),
        }
    }

    #[inline(always)]
    pub fn arm(&self, thread: usize, deadline: Nanos, waker: Waker) -> Key {
        let index = thread & (self.shards.len() - 1);
        let mut shard = self.shards[index].0.lock();
        let is_earliest = deadline < shard.next_visit;
        if is_earliest {
            shard.next_visit = deadline;
        }
        let key = Key {
            shard: index as u32,
            entry: shard.wheel.insert(deadline, waker),
        };
        drop(shard);
        if is_earliest {
            self.notify.notify();
        }
        key
    }

    /// Ready once the timer has fired. Until then, `waker` replaces the one it was armed with.
    pub fn poll(&self, key: Key, waker: &Waker) -> Poll<()> {
        let shard = &self.shards[key.shard as usize].0;
        match shard.lock().wheel.pending(key.entry) {
            None => return Poll::Ready(()),
            Some(armed) if armed.will_wake(waker) => return Poll::Pending,
            Some(_) => {}
        }
        let mut waker = waker.clone();
        match shard.lock().wheel.pending(key.entry) {
            None => return Poll::Ready(()),
            Some(armed) => mem::swap(armed, &mut waker),
        }
        Poll::Pending
    }

    #[inline(always)]
    pub fn cancel(&self, key: Key) {
        let shard = &self.shards[key.shard as usize].0;
        let waker = shard.lock().wheel.remove(key.entry);
        drop(waker);
    }

    /// One round of the firing thread: wakes what is due, and sleeps until there may be more.
    pub fn serve(&self, now: impl Fn() -> Nanos) {
        let next = self.fire(now()).finite();
        self.notify.wait(next.map(|next| (next - now()).duration()));
    }

    /// Wakes timers that are due, and says when to call again.
    fn fire(&self, now: Nanos) -> Nanos {
        let mut due = Vec::new();
        let mut next = Nanos::NEVER;
        for shard in &self.shards {
            let mut shard = shard.0.lock();
            let next_work = shard.wheel.advance(now, &mut due);
            if shard.next_visit <= now || next_work < shard.next_visit {
                shard.next_visit = next_work;
            }
            next = next.min(shard.next_visit);
            drop(shard);
            for waker in due.drain(..) {
                contain(|| waker.wake());
            }
        }
        next
    }
}
