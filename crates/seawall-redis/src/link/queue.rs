//! The calls that are waiting on a link, in order of arrival.

use std::collections::BTreeMap;
use std::mem;
use std::task::Waker;
use std::time::{Duration, Instant};

use seawall::fleet::{Claim, Ruling};

#[derive(Default)]
pub(crate) struct WaitQueue {
    waiting: BTreeMap<u64, Waiter>,
    /// Rulings that their callers have not collected yet.
    answered: BTreeMap<u64, (Ruling, Claim)>,
    to_wake: Vec<Waker>,
    last_id: u64,
}

pub(crate) struct Waiter {
    pub claim: Claim,
    /// The end of the wait that its policy allows.
    pub until: Instant,
    /// When it began to wait for the store's reply, if it still does. That may outlast `until`.
    pub awaits_store_since: Option<Instant>,
    waker: Option<Waker>,
}

impl WaitQueue {
    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, &Waiter)> {
        self.waiting.iter().map(|(id, waiter)| (*id, waiter))
    }

    pub fn first(&self) -> Option<(u64, &Waiter)> {
        self.iter().next()
    }

    pub fn last(&self) -> Option<(u64, &Waiter)> {
        self.iter().next_back()
    }

    pub fn join(
        &mut self,
        claim: &Claim,
        until: Instant,
        awaits_store_since: Option<Instant>,
    ) -> u64 {
        self.last_id += 1;
        let waiter = Waiter {
            claim: claim.clone(),
            until,
            awaits_store_since,
            waker: None,
        };
        self.waiting.insert(self.last_id, waiter);
        self.last_id
    }

    /// Does nothing if the call has already left the queue.
    pub fn answer(&mut self, id: u64, ruling: Ruling) {
        if let Some(waiter) = self.waiting.remove(&id) {
            self.answered.insert(id, (ruling, waiter.claim));
            self.to_wake.extend(waiter.waker);
        }
    }

    /// The store has no permits for this call yet. If it `stays`, it now waits for those and no
    /// longer for the store. If not, it is told to come back after `wait`.
    pub fn keep_if(&mut self, id: u64, stays: impl FnOnce(&Waiter) -> bool, wait: Duration) {
        match self.waiting.get_mut(&id).filter(|waiter| stays(waiter)) {
            Some(waiter) => waiter.awaits_store_since = None,
            None => self.answer(id, Ruling::Refused(Some(wait))),
        }
    }

    /// Shows `judge` each call in order, and answers those that it has an answer for.
    pub fn review(&mut self, mut judge: impl FnMut(u64, &mut Waiter) -> Option<Ruling>) {
        let waiting = self.waiting.iter_mut();
        let answers: Vec<_> = waiting
            .filter_map(|(id, waiter)| Some((*id, judge(*id, waiter)?)))
            .collect();
        for (id, answer) in answers {
            self.answer(id, answer);
        }
    }

    /// The deadline for a request that is sent now, such that no queued call waits too long. A call
    /// that would leave the store less than a tenth of `timeout` is refused instead.
    pub(super) fn request_deadline(&mut self, now: Instant, timeout: Duration) -> Instant {
        let mut deadline = now + timeout;
        self.review(|_, waiter| {
            let latest = waiter.until.max(waiter.awaits_store_since? + timeout);
            if latest < now + timeout / 10 {
                return Some(Ruling::Refused(None));
            }
            deadline = deadline.min(latest);
            None
        });
        deadline
    }

    /// When the call's `max_wait` ends, or `None` if it waits only for the store.
    pub(super) fn until(&self, id: u64) -> Option<Instant> {
        let waiter = self.waiting.get(&id)?;
        (waiter.awaits_store_since != Some(waiter.until)).then_some(waiter.until)
    }

    /// Exchanges `waker` for the previous one, which is to be dropped outside the lock.
    pub(super) fn poll(
        &mut self,
        id: u64,
        now: Instant,
        waker: &mut Option<Waker>,
    ) -> Option<Ruling> {
        if let Some(waiter) = self.waiting.get_mut(&id) {
            if waiter.awaits_store_since.is_some() || now < waiter.until {
                mem::swap(&mut waiter.waker, waker);
                return None;
            }
            self.answer(id, Ruling::Refused(None));
        }
        Some(self.answered.remove(&id)?.0)
    }

    /// Returns the call's claim, if it had been admitted without learning of it.
    pub(super) fn leave(&mut self, id: u64) -> Option<Claim> {
        self.answer(id, Ruling::Refused(None));
        let (ruling, claim) = self.answered.remove(&id)?;
        (ruling == Ruling::Granted).then_some(claim)
    }

    pub(super) fn take_wakers(&mut self) -> Vec<Waker> {
        mem::take(&mut self.to_wake)
    }
}
