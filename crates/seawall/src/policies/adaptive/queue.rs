//! The calls that are waiting for a slot.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use crate::model::Priority;

const PRIORITY_SHIFT: u32 = 60;

/// A waiter that is no longer in it has been handed a slot.
#[derive(Debug, Default)]
pub(super) struct Queue {
    /// By priority, the highest first, and then by arrival.
    waiters: BTreeMap<u64, Option<Waker>>,
    joined_so_far: u64,
}

impl Queue {
    pub fn len(&self) -> u32 {
        self.waiters.len() as u32
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Returns the waiter's place.
    pub fn join(&mut self, priority: Priority) -> u64 {
        self.joined_so_far += 1;
        let place =
            ((Priority::COUNT - priority.rank()) as u64) << PRIORITY_SHIFT | self.joined_so_far;
        self.waiters.insert(place, None);
        place
    }

    /// Takes out a waiter of the highest priority, and returns its waker if it has left one.
    pub fn serve(&mut self, is_newest_first: bool) -> Option<Waker> {
        let mut place = *self.waiters.keys().next()?;
        if is_newest_first {
            place = *self
                .waiters
                .range(..=place | ((1 << PRIORITY_SHIFT) - 1))
                .next_back()?
                .0;
        }
        self.waiters.remove(&place)?
    }

    /// Whether no waiter of the same priority has been there longer.
    pub fn is_oldest(&self, place: u64) -> bool {
        let first = place >> PRIORITY_SHIFT << PRIORITY_SHIFT;
        self.waiters.range(first..place).next().is_none()
    }

    /// Swaps the waker, so that the old one can be dropped outside the lock.
    pub fn poll(&mut self, place: u64, waker: &mut Option<Waker>) -> Poll<()> {
        match self.waiters.get_mut(&place) {
            Some(stored) => std::mem::swap(stored, waker),
            None => return Poll::Ready(()),
        }
        Poll::Pending
    }

    /// Returns `None` if the waiter has been handed a slot.
    pub fn leave(&mut self, place: u64) -> Option<Option<Waker>> {
        self.waiters.remove(&place)
    }
}
