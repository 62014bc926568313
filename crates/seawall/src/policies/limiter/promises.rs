//! Which reserved permits can be taken back when their reservations are cancelled.
//!
//! Each reservation knows its own start time, and those behind it do not move up. Taking back a promise
//! from the middle would therefore put the next caller on top of someone else. Only the end of the
//! line is refunded; a gap is remembered until the line has shrunk back to it.

use std::collections::BTreeMap;

use crate::base::Nanos;

/// Permits that are taken and not due yet.
#[derive(Clone, Copy, Debug)]
pub(super) struct Promise {
    pub wait: Nanos,
    pub place: u64,
    pub charged: u64,
}

#[derive(Debug, Default)]
pub(super) struct Promises {
    /// Where the line ends, counted in permits.
    end: u64,
    /// The size of each gap, by where it ends.
    gaps: BTreeMap<u64, u64>,
    /// The promises that end by here were made before the latest drain.
    drained_up_to: u64,
}

impl Promises {
    /// Returns the promise's place.
    pub fn add(&mut self, permits: u64) -> u64 {
        self.end += permits;
        self.end
    }

    /// Returns how many permits can be refunded. `owed` is how many are not due yet.
    pub fn cancel(&mut self, place: u64, permits: u64, owed: u64) -> u64 {
        let (end_before, due_up_to) = (self.end, self.end.saturating_sub(owed));
        if permits > 0 {
            self.gaps.insert(place, permits);
        }
        while let Some(gap) = self
            .gaps
            .first_entry()
            .filter(|gap| *gap.key() <= due_up_to)
        {
            gap.remove();
        }
        while let Some(size) = self.gaps.remove(&self.end) {
            self.end -= size;
        }
        let refund = end_before - self.end;
        if self.end >= self.drained_up_to {
            return refund;
        }
        self.drained_up_to = self.end;
        refund.min(owed)
    }

    /// A costly promise also holds permits that are there already. A drain takes those too.
    pub fn drain(&mut self) {
        self.drained_up_to = self.end;
    }

    /// Makes every promise so far final.
    pub fn seal(&mut self) {
        self.gaps.clear();
        self.end += 1;
    }
}
