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
        self.change(counter, 1);
    }

    /// One thread may take away what another has added, so a stripe can wrap below zero.
    #[inline(always)]
    pub fn change(&self, counter: usize, by: i64) {
        match self.stripes.mine() {
            Some(row) => row.0[counter].store(
                row.0[counter].load(Relaxed).wrapping_add_signed(by),
                Relaxed,
            ),
            None => self.change_shared(counter, by),
        }
    }

    #[cold]
    fn change_shared(&self, counter: usize, by: i64) {
        let before = self.shared.0[counter].fetch_add(by.cast_unsigned(), Relaxed);
        self.stripes
            .claim(before.cast_signed().max(0).cast_unsigned());
    }

    pub fn get(&self, counter: usize) -> u64 {
        let rows = self.stripes.iter().chain([&self.shared]);
        rows.fold(0, |sum, row| sum.wrapping_add(row.0[counter].load(Relaxed)))
    }

    /// For a counter that also falls. A reader may see a fall before the rise that it undoes.
    pub fn level(&self, counter: usize) -> u64 {
        self.get(counter).cast_signed().max(0).cast_unsigned()
    }
}
