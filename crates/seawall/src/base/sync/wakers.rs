//! Any number of futures that wait for one thing.
//!
//! Wakers are user code. The notifiers of other crates run them under a lock, where one that drops
//! its task would deadlock, and let one that panics keep the rest from being woken.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Poll, Waker};

use slab::Slab;

use super::{Mutex, contain};

#[derive(Debug, Default)]
pub(crate) struct Wakers(Mutex<Slab<Option<Waker>>>);

impl Wakers {
    /// Has the next `wake_all` wake `waker`. Returns its place, to be passed in again or removed.
    pub fn register(&self, place: Option<usize>, waker: &Waker) -> usize {
        let waker = waker.clone();
        let Some(place) = place else {
            return self.0.lock().insert(Some(waker));
        };
        let _replaced = self.0.lock()[place].replace(waker);
        place
    }

    pub fn remove(&self, place: usize) {
        let _waker = self.0.lock().remove(place);
    }

    pub fn wake_all(&self) {
        let wakers = Vec::from_iter(self.0.lock().iter_mut().filter_map(|(_, it)| it.take()));
        wake_each(wakers);
    }

    /// Waits for something that is followed by `wake_all` whenever it may have come about.
    pub async fn wait_for(&self, mut is_there: impl FnMut() -> bool) {
        if is_there() {
            return;
        }
        let mut place = Place(self, None);
        poll_fn(|context| {
            place.1 = Some(self.register(place.1, context.waker()));
            if is_there() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }
}

pub(crate) fn wake_each(wakers: impl IntoIterator<Item = Waker>) {
    for waker in wakers {
        contain(|| waker.wake());
    }
}

struct Place<'a>(&'a Wakers, Option<usize>);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(place) = self.1 {
            self.0.remove(place);
        }
    }
}

/// A signal that is given once.
#[derive(Debug, Default)]
pub(crate) struct Latch {
    is_open: AtomicBool,
    waiters: Wakers,
}

impl Latch {
    pub fn open(&self) {
        if !self.is_open.swap(true, SeqCst) {
            self.waiters.wake_all();
        }
    }

    pub async fn opened(&self) {
        self.waiters.wait_for(|| self.is_open.load(SeqCst)).await;
    }
}
