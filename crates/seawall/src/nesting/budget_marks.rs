//! How a call remembers the budgets that have counted it, in one word.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const BITS: u32 = 21;
const ONE: u64 = (1 << BITS) - 1;
const REMEMBERED: u32 = u64::BITS / BITS;

/// Tells a budget from the two million made before and after it. If two with the same mark are ever
/// nested, the inner misses those calls, and so errs towards fewer retries.
#[derive(Clone, Copy, Debug)]
pub struct BudgetMark(u32);

impl BudgetMark {
    pub fn next() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        Self(MADE.fetch_add(1, Relaxed) % ONE as u32 + 1)
    }
}

/// The marks of the last three budgets that have counted a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetMarks(u64);

impl BudgetMarks {
    pub const NONE: Self = Self(0);
    /// No call has these, as the top bit belongs to no mark.
    pub const IMPOSSIBLE: Self = Self(u64::MAX);

    #[inline]
    pub fn contains(self, mark: BudgetMark) -> bool {
        (0..REMEMBERED).any(|place| self.0 >> (place * BITS) & ONE == u64::from(mark.0))
    }

    #[inline]
    pub fn with(self, mark: BudgetMark) -> Self {
        let kept = self.0 & ((1 << ((REMEMBERED - 1) * BITS)) - 1);
        Self(kept << BITS | u64::from(mark.0))
    }
}
