//! Per-thread cells, so that busy threads never write to the same cache line.
//!
//! Every live thread holds a distinct slot number and hands it back when it exits. A stripe thus
//! has one writer, which can count with a plain load and store and still lose nothing.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

use super::primitives::{
    AtomicUsize, Mutex, OnceLock, is_busy, per_process, per_thread, stripe_count,
};

const NO_SLOT: usize = usize::MAX;

per_process! {
    static SLOTS_ISSUED: AtomicUsize = AtomicUsize::new(0);
    static FREE_SLOTS: Mutex<BinaryHeap<Reverse<usize>>> = Mutex::new(BinaryHeap::new());
}

per_thread! {
    // Kept apart from the lease, because a thread-local with no destructor is a bare load.
    static SLOT: Cell<usize> = const { Cell::new(NO_SLOT) };
    static LEASE: Lease = Lease::take();
}

struct Lease(usize);

impl Lease {
    fn take() -> Self {
        let mut free = FREE_SLOTS.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = free
            .pop()
            .map_or_else(|| SLOTS_ISSUED.fetch_add(1, Relaxed), |lowest| lowest.0);
        SLOT.set(slot);
        Self(slot)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        SLOT.set(NO_SLOT);
        let mut free = FREE_SLOTS.lock().unwrap_or_else(PoisonError::into_inner);
        free.push(Reverse(self.0));
    }
}

/// A small number that no other live thread has, or `usize::MAX` while this thread is exiting.
#[inline]
pub(crate) fn thread_slot() -> usize {
    match SLOT.get() {
        NO_SLOT => LEASE.try_with(|lease| lease.0).unwrap_or(NO_SLOT),
        slot => slot,
    }
}

/// Two cache lines, because processors fetch them in pairs.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub T);

#[derive(Debug, Default)]
pub(super) struct Stripes<T> {
    cells: OnceLock<Box<[Padded<T>]>>,
}

impl<T: Default> Stripes<T> {
    /// This thread's stripe, if it has one.
    #[inline]
    pub fn mine(&self) -> Option<&T> {
        Some(&self.cells.get()?.get(SLOT.get())?.0)
    }

    /// Provides this thread's stripe, once there have been enough `uses` without one.
    pub fn claim(&self, uses: u64) -> Option<&T> {
        if self.cells.get().is_none() && !is_busy(uses) {
            return None;
        }
        let cells = self
            .cells
            .get_or_init(|| (0..stripe_count()).map(|_| Padded::default()).collect());
        Some(&cells.get(thread_slot())?.0)
    }

    /// Every stripe that a thread may have used.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let cells = self.cells.get().map_or(&[][..], |cells| cells);
        let issued = SLOTS_ISSUED.load(Relaxed);
        cells.iter().take(issued).map(|cell| &cell.0)
    }
}
