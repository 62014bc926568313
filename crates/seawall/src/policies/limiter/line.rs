//! The calls that are waiting for permits, in the order in which they are served.
//!
//! A waiter holds nothing, and takes its permits itself at the moment when it starts. So one that
//! leaves costs no quota, and those behind it move up. Only the first needs to know its time exactly.
//! The others look now and then, in case the first is no longer being polled.

use std::collections::BTreeMap;
use std::mem;
use std::task::Waker;

use crate::base::Nanos;
use crate::policies::Granted;
use crate::policies::fleet::Amounts;

/// The places below this are for calls that had their permits once, and so go first.
const FIRST_ORDINARY_PLACE: u64 = 1 << 54;
/// How long the first waiter may leave its turn unused before it is passed over.
const GRACE: Nanos = Nanos(50 * Nanos::MILLISECOND.0);

#[derive(Debug, Default)]
pub(super) struct Line {
    waiters: BTreeMap<u64, Waiter>,
    joined_so_far: u64,
    /// What they all need of each limit.
    needs: Vec<Need>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Need {
    pub permits: u64,
    /// Divides the cost of each of the calls.
    pub grain: u32,
}

#[derive(Debug)]
pub(super) struct Waiter {
    pub amounts: Amounts,
    pub looks_at: Nanos,
    waker: Option<Waker>,
    /// When another call first found it late for its look.
    missed_at: Nanos,
}

impl Need {
    pub fn with(self, permits: u32) -> Self {
        let (mut grain, mut rest) = (self.grain, permits);
        while rest != 0 {
            (grain, rest) = (rest, grain % rest);
        }
        Self {
            permits: self.permits + u64::from(permits),
            grain,
        }
    }
}

pub(super) fn is_ordinary(place: u64) -> bool {
    place >= FIRST_ORDINARY_PLACE
}

impl Line {
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn need(&self, limit: usize) -> Need {
        self.needs.get(limit).copied().unwrap_or_default()
    }

    pub fn first(&self) -> Option<(u64, &Waiter)> {
        self.waiters
            .first_key_value()
            .map(|(place, waiter)| (*place, waiter))
    }

    pub fn get(&self, place: u64) -> Option<&Waiter> {
        self.waiters.get(&place)
    }

    pub fn new_place(&mut self, goes_first: bool) -> u64 {
        self.joined_so_far += 1;
        self.joined_so_far + if goes_first { 0 } else { FIRST_ORDINARY_PLACE }
    }

    pub fn insert(&mut self, place: u64, amounts: Amounts, looks_at: Nanos) {
        self.needs.resize(amounts.len(), Need::default());
        for (need, permits) in self.needs.iter_mut().zip(&amounts) {
            *need = need.with(*permits);
        }
        self.waiters.insert(
            place,
            Waiter {
                amounts,
                looks_at,
                waker: None,
                missed_at: Nanos::NEVER,
            },
        );
    }

    /// Returns the waiter's waker, which is user code and so must leave the lock.
    #[must_use]
    pub fn remove(&mut self, place: u64) -> Option<Waker> {
        let waiter = self.waiters.remove(&place)?;
        for (need, permits) in self.needs.iter_mut().zip(&waiter.amounts) {
            need.permits -= u64::from(*permits);
        }
        if self.is_empty() {
            self.needs.clear();
        }
        waiter.waker
    }

    /// The waiter has looked, and will again at `looks_at`.
    pub fn sleep(&mut self, place: u64, looks_at: Nanos) {
        if let Some(waiter) = self.waiters.get_mut(&place) {
            (waiter.looks_at, waiter.missed_at) = (looks_at, Nanos::NEVER);
        }
    }

    pub fn swap_waker(&mut self, place: u64, waker: &mut Option<Waker>) {
        if let Some(waiter) = self.waiters.get_mut(&place) {
            mem::swap(&mut waiter.waker, waker);
        }
    }

    /// The waiter has taken its permits as a debt, and now waits only for that to be paid.
    pub fn need_nothing(&mut self, place: u64) {
        let amounts = self
            .waiters
            .get_mut(&place)
            .into_iter()
            .flat_map(|it| &mut it.amounts);
        for (need, permits) in self.needs.iter_mut().zip(amounts) {
            need.permits -= u64::from(mem::take(permits));
        }
    }

    /// Wakes the first waiter, if it would otherwise sleep past `due`.
    pub fn hurry_first(&mut self, due: Nanos, woken: &mut Granted) {
        if let Some(first) = self
            .waiters
            .values_mut()
            .next()
            .filter(|it| due < it.looks_at)
        {
            first.looks_at = due;
            woken.0.extend(first.waker.take());
        }
    }

    /// Takes out a first waiter that nobody polls, which joins again if it ever is. Returns when to
    /// ask again.
    pub fn pass_over_absent(&mut self, now: Nanos, woken: &mut Granted) -> Nanos {
        while let Some((&place, first)) = self.waiters.iter_mut().next() {
            if first.looks_at > now {
                return first.looks_at + GRACE;
            }
            first.missed_at = first.missed_at.min(now);
            if now < first.missed_at + GRACE {
                return first.missed_at + GRACE;
            }
            woken.0.extend(self.remove(place));
        }
        now
    }

    /// Wakes them all. Each joins again in its old place, with what it needs under new settings.
    pub fn disband(&mut self, woken: &mut Granted) {
        woken.0.extend(
            mem::take(&mut self.waiters)
                .into_values()
                .filter_map(|it| it.waker),
        );
        self.needs.clear();
    }
}
