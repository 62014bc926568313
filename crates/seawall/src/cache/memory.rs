//! Entries in this process's memory.

use std::hash::{Hash, RandomState};
use std::sync::Arc;

use quick_cache::sync::Cache;
use quick_cache::{Lifecycle, OptionsBuilder, UnitWeighter};
use smallvec::SmallVec;

use super::cached::Entry;

/// Keys may come from a program's input, so their hash is keyed. Values are behind an `Arc`, so
/// that they are cloned outside the lock.
pub(super) type Memory<K, V> = Cache<K, Arc<Entry<V>>, UnitWeighter, RandomState, DropAfterLock>;

/// The default puts off dropping only two evicted entries, and shrinking evicts any number.
#[derive(Clone)]
pub(super) struct DropAfterLock;

impl<K, V> Lifecycle<K, V> for DropAfterLock {
    type RequestState = SmallVec<[(K, V); 2]>;

    fn on_evict(&self, evicted: &mut Self::RequestState, key: K, value: V) {
        evicted.push((key, value));
    }
}

const MOST_SHARDS: u32 = 64;
/// Smaller shards fill too unevenly.
const SMALLEST_SHARD: u32 = 1024;

pub(super) fn new<K: Hash + Eq, V>(max_entries: u32) -> Memory<K, V> {
    let shards = 1 << (max_entries / SMALLEST_SHARD).clamp(1, MOST_SHARDS).ilog2();
    let options = OptionsBuilder::new()
        .shards(shards)
        .estimated_items_capacity(max_entries as usize)
        .weight_capacity(capacity(max_entries, shards))
        .build()
        .expect("both capacities are set");
    Cache::with_options(options, UnitWeighter, RandomState::new(), DropAfterLock)
}

pub(super) fn resize<K: Hash + Eq, V>(memory: &Memory<K, V>, max_entries: u32) {
    memory.set_capacity(capacity(max_entries, memory.num_shards()));
}

/// Each shard's share would otherwise be rounded up, and the whole would pass the limit.
fn capacity(max_entries: u32, shards: usize) -> u64 {
    let shards = shards as u64;
    (u64::from(max_entries) / shards).max(1) * shards
}
