//! A signal that is given once, to any number of waiters.
//!
//! Wakers are user code. The notifiers of other crates run them under a lock, where one that drops
//! its task would deadlock, and let one that panics keep the rest from being woken.

use std::future::poll_fn;
use std::mem;
use std::task::{Poll, Waker};

use slab::Slab;

use crate::base::{Mutex, contain};

/// It holds `None` once it is open.
pub(super) struct Latch(Mutex<Option<Slab<Waker>>>);

struct Waiter<'a> {
    latch: &'a Latch,
    place: Option<usize>,
}

impl Latch {
    pub fn closed() -> Self {
        Self(Mutex::new(Some(Slab::new())))
    }

    pub fn open(&self) {
        let wakers = self.0.lock().take();
        for (_, waker) in wakers.into_iter().flatten() {
            contain(|| waker.wake());
        }
    }

    pub async fn opened(&self) {
        let (latch, place) = (self, None);
        let mut waiter = Waiter { latch, place };
        poll_fn(|context| waiter.poll(context.waker())).await;
    }
}

impl Waiter<'_> {
    fn poll(&mut self, waker: &Waker) -> Poll<()> {
        // Declared first, so that whichever waker it ends up with is dropped after the lock.
        let mut waker = waker.clone();
        let mut wakers = self.latch.0.lock();
        match (&mut *wakers, self.place) {
            (None, _) => return Poll::Ready(()),
            (Some(wakers), Some(place)) => mem::swap(&mut wakers[place], &mut waker),
            (Some(wakers), None) => self.place = Some(wakers.insert(waker)),
        }
        Poll::Pending
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if let Some(place) = self.place {
            let waker = (self.latch.0.lock().as_mut()).map(|wakers| wakers.remove(place));
            drop(waker);
        }
    }
}
