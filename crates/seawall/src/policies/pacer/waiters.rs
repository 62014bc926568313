//! The calls that are waiting for a provider.
//!
//! Each has a timer, and looks for itself when that fires. News can let a call go sooner, so those
//! that wait for one scope also wake each other, in order of arrival.

use std::collections::{BTreeSet, HashMap};
use std::task::Waker;

use crate::base::Nanos;
use crate::policies::Granted;

#[derive(Debug, Default)]
pub(super) struct Waiters {
    all: HashMap<u64, Waiter>,
    by_scope: HashMap<u32, BTreeSet<u64>>,
    joined_so_far: u64,
}

#[derive(Debug)]
pub(super) struct Waiter {
    pub looks_at: Nanos,
    /// The last moment at which it could start.
    pub until: Nanos,
    pub waker: Option<Waker>,
    /// The scope that it listens to. One that sits out a pause listens to none.
    scope: Option<u32>,
}

impl Waiters {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn waiting_for(&self, scope: u32) -> usize {
        self.by_scope.get(&scope).map_or(0, BTreeSet::len)
    }

    pub fn is_first(&self, id: u64, scope: u32) -> bool {
        self.by_scope
            .get(&scope)
            .and_then(BTreeSet::first)
            .is_none_or(|first| id <= *first)
    }

    pub fn get_mut(&mut self, id: u64) -> &mut Waiter {
        self.all
            .get_mut(&id)
            .expect("a waiter stays until its own call takes it out")
    }

    pub fn join(&mut self, until: Nanos) -> u64 {
        self.joined_so_far += 1;
        self.all.insert(
            self.joined_so_far,
            Waiter {
                looks_at: until,
                until,
                waker: None,
                scope: None,
            },
        );
        self.joined_so_far
    }

    pub fn sleep(&mut self, id: u64, scope: Option<u32>, looks_at: Nanos, woken: &mut Granted) {
        let waiter = self.get_mut(id);
        waiter.looks_at = looks_at;
        let before = std::mem::replace(&mut waiter.scope, scope);
        if let Some(before) = before.filter(|before| Some(*before) != scope) {
            self.by_scope.entry(before).or_default().remove(&id);
            self.wake_first(before, woken);
        }
        if let Some(scope) = scope {
            self.by_scope.entry(scope).or_default().insert(id);
        }
    }

    /// Returns the waiter's waker, which is user code and so must leave the lock.
    #[must_use]
    pub fn remove(&mut self, id: u64, woken: &mut Granted) -> Option<Waker> {
        self.sleep(id, None, Nanos::NEVER, woken);
        self.all.remove(&id)?.waker
    }

    pub fn wake_first(&mut self, scope: u32, woken: &mut Granted) {
        match self.by_scope.get(&scope).map(|ids| ids.first().copied()) {
            Some(Some(first)) => {
                let first = self.get_mut(first);
                first.looks_at = Nanos::ZERO;
                woken.0.extend(first.waker.take());
            }
            Some(None) => drop(self.by_scope.remove(&scope)),
            None => {}
        }
    }
}
