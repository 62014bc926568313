//! Exact lifetime counters that cost a busy thread no atomic read-modify-write.

use std::array;
use std::sync::atomic::Ordering::Relaxed;

use super::AtomicU64;
use super::stripes::Stripes;

#[derive(Debug)]
struct Row<const N: usize>([AtomicU64; N]);

impl<const N: usize> Default for Row<N> {
    fn default() -> Self {
        Self(array::from_fn(|_| AtomicU64::new(0)))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Counters<const N: usize> {
    stripes: Stripes<Row<N>>,
    /// Takes the counts of threads that have no stripe.
    shared: Row<N>,
}

impl<const N: usize> Counters<N> {
    #[inline(always)]
    pub fn add(&self, counter: usize) {
        match self.stripes.mine() {
            Some(row) => row.0[counter].store(row.0[counter].load(Relaxed) + 1, Relaxed),
            None => self.add_shared(counter),
        }
    }

    #[cold]
    fn add_shared(&self, counter: usize) {
        let uses = self.shared.0[counter].fetch_add(1, Relaxed);
        self.stripes.claim(uses);
    }

    pub fn get(&self, counter: usize) -> u64 {
        let rows = self.stripes.iter().chain([&self.shared]);
        rows.map(|row| row.0[counter].load(Relaxed)).sum()
    }
}
