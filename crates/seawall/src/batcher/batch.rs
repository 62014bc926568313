//! One batch's task: it waits for its keys, makes the call, and hands out the answers.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use super::queue::{Entry, Unsent};
use super::{Answer, Shared};
use crate::base::{Nanos, unless};

/// Dropping it at any point frees its callers and its room in the queue.
pub(super) struct Batch<K: Hash + Eq, V, E> {
    batcher: Arc<Shared<K, V, E>>,
    unsent: Option<Unsent>,
    entries: Vec<Entry<K, Answer<V, E>>>,
}

impl<K: Hash + Eq, V, E> Batch<K, V, E> {
    pub fn new(batcher: &Arc<Shared<K, V, E>>, unsent: Unsent) -> Self {
        Self {
            batcher: Arc::clone(batcher),
            unsent: Some(unsent),
            entries: Vec::new(),
        }
    }

    pub async fn run(mut self, due: Nanos)
    where
        K: Clone,
    {
        if let Some(Unsent { full, .. }) = &self.unsent {
            unless(self.batcher.identity.clock.sleep_until(due), full.opened()).await;
        }
        self.close();
        // Each caller holds its slot, so one that only the batch holds has nobody waiting.
        let wanted = Vec::from_iter(
            self.entries
                .iter()
                .filter(|(_, slot)| Arc::strong_count(slot) > 1),
        );
        if wanted.is_empty() {
            return;
        }
        self.batcher.queue.lock().metrics.batches += 1;
        let keys = wanted.iter().map(|(key, _)| K::clone(key)).collect();
        let for_the_rest = match (self.batcher.load)(keys).await {
            Ok(answers) => {
                let slots: HashMap<&K, _> =
                    wanted.iter().map(|(key, slot)| (&**key, slot)).collect();
                for (key, answer) in answers {
                    if let Some(slot) = slots.get(&key) {
                        slot.answer.get_or_init(|| answer.map(Some));
                    }
                }
                None
            }
            Err(error) => Some(error),
        };
        for (_, slot) in wanted {
            slot.answer
                .get_or_init(|| for_the_rest.clone().map_or(Ok(None), Err));
        }
    }

    fn close(&mut self) {
        if let Some(unsent) = self.unsent.take() {
            self.entries = self.batcher.queue.lock().take(&unsent);
        }
    }
}

impl<K: Hash + Eq, V, E> Drop for Batch<K, V, E> {
    fn drop(&mut self) {
        self.close();
        self.batcher.queue.lock().metrics.waiting -= self.entries.len() as u32;
        self.entries.iter().for_each(|(_, slot)| slot.over.open());
    }
}
