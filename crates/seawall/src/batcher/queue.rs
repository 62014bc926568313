//! The keys that wait for their batches to be sent.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use slab::Slab;

use super::{BatcherMetrics, BatcherSettings};
use crate::base::Latch;

/// Where the callers of one key get their answer, `A`.
pub(super) struct Slot<A> {
    pub answer: OnceLock<A>,
    /// Opens when the batch is over, with an answer or without.
    pub over: Latch,
}

pub(super) type Entry<K, A> = (Arc<K>, Arc<Slot<A>>);

/// Names a batch that has not been sent.
#[derive(Clone)]
pub(super) struct Unsent {
    index: usize,
    pub full: Arc<Latch>,
}

pub(super) struct Queue<K, A> {
    /// A key that has been sent is not here, as its answer could be older than a later caller's write.
    slots: HashMap<Arc<K>, Arc<Slot<A>>>,
    batches: Slab<Vec<Entry<K, A>>>,
    filling: Option<Unsent>,
    pub metrics: BatcherMetrics,
}

/// What a caller has to do once the lock is released.
pub(super) struct Joined<A> {
    pub slot: Arc<Slot<A>>,
    pub begun: Option<Unsent>,
    pub filled: Option<Unsent>,
}

impl<K: Hash + Eq, A> Queue<K, A> {
    pub fn new() -> Self {
        Self {
            slots: HashMap::new(),
            batches: Slab::new(),
            filling: None,
            metrics: BatcherMetrics::default(),
        }
    }

    /// Returns `None` if it is full.
    pub fn join(&mut self, key: &Arc<K>, settings: &BatcherSettings) -> Option<Joined<A>> {
        self.metrics.calls += 1;
        if let Some(slot) = self.slots.get(key).cloned() {
            self.metrics.merged += 1;
            return Some(Joined {
                slot,
                begun: None,
                filled: None,
            });
        }
        if self.metrics.waiting >= settings.max_waiting {
            self.metrics.rejected += 1;
            return None;
        }
        let slot = Arc::new(Slot {
            answer: OnceLock::new(),
            over: Latch::default(),
        });
        self.slots.insert(Arc::clone(key), Arc::clone(&slot));
        self.metrics.waiting += 1;
        let is_first = self.filling.is_none();
        let batch = self.filling.get_or_insert_with(|| Unsent {
            index: self.batches.insert(Vec::new()),
            full: Arc::default(),
        });
        let (begun, entries) = (
            is_first.then(|| batch.clone()),
            &mut self.batches[batch.index],
        );
        entries.push((Arc::clone(key), Arc::clone(&slot)));
        let filled = self
            .filling
            .take_if(|_| entries.len() >= settings.max_size as usize);
        Some(Joined {
            slot,
            begun,
            filled,
        })
    }

    /// Closes a batch to further callers, and gives its keys in the order of their arrival.
    pub fn take(&mut self, batch: &Unsent) -> Vec<Entry<K, A>> {
        self.filling.take_if(|it| it.index == batch.index);
        let entries = self.batches.remove(batch.index);
        for (key, _) in &entries {
            self.slots.remove(key);
        }
        entries
    }
}
