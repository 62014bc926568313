//! The calls that are waiting for a slot.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use crate::base::Nanos;
use crate::model::Priority;

const PRIORITY_SHIFT: u32 = 60;

/// A waiter that is no longer in it has been handed a slot.
#[derive(Debug, Default)]
pub(super) struct Queue {
    /// By place: the highest priority first, and then by arrival.
    waiters: BTreeMap<u64, Waiter>,
    joined_so_far: u64,
}

#[derive(Debug)]
pub(super) struct Waiter {
    pub since: Nanos,
    /// The time that its deadline allowed it then.
    pub allowed: Nanos,
    /// It has to be woken or dropped outside the lock.
    pub waker: Option<Waker>,
}

impl Queue {
    pub fn len(&self) -> u32 {
        self.waiters.len() as u32
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Returns the waiter's place.
    pub fn join(&mut self, priority: Priority, allowed: Nanos, now: Nanos) -> u64 {
        self.joined_so_far += 1;
        let place =
            ((Priority::COUNT - priority.rank()) as u64) << PRIORITY_SHIFT | self.joined_so_far;
        self.waiters.insert(
            place,
            Waiter {
                since: now,
                allowed,
                waker: None,
            },
        );
        place
    }

    /// The oldest and the newest waiter of the highest priority, with their places.
    pub fn ends(&self) -> Option<[(u64, &Waiter); 2]> {
        let oldest = self.waiters.first_key_value()?;
        let newest = self
            .waiters
            .range(..=oldest.0 | ((1 << PRIORITY_SHIFT) - 1))
            .next_back()?;
        Some([oldest, newest].map(|(place, waiter)| (*place, waiter)))
    }

    /// Whether no waiter of the same priority has been there longer.
    pub fn is_oldest(&self, place: u64) -> bool {
        let first = place >> PRIORITY_SHIFT << PRIORITY_SHIFT;
        self.waiters.range(first..place).next().is_none()
    }

    /// Swaps the waker, so that the old one can be dropped outside the lock.
    pub fn poll(&mut self, place: u64, waker: &mut Option<Waker>) -> Poll<()> {
        match self.waiters.get_mut(&place) {
            Some(waiter) => std::mem::swap(&mut waiter.waker, waker),
            None => return Poll::Ready(()),
        }
        Poll::Pending
    }

    pub fn remove(&mut self, place: u64) -> Option<Waiter> {
        self.waiters.remove(&place)
    }
}
