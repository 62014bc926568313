//! Counts that belong in a locked window, made without taking its lock.
//!
//! While more of the same event cannot change a decision, the lock's holder opens its thread's
//! counter. That thread then counts privately, and whoever takes the lock next collects the counts
//! before deciding anything. A counter remembers the tag and the time at which it was opened, so a
//! count that is collected late still lands where it belongs.
//!
//! Every method but `try_count` must be called under the window's lock.

use std::sync::atomic::Ordering::Relaxed;

use super::AtomicU64;
use super::primitives::is_busy;
use super::stripes::Stripes;
use crate::base::{AtomicNanos, Nanos};

#[derive(Debug, Default)]
struct Counter {
    /// The tag while the counter is open with no end, and else zero. No tag is zero.
    open_for_good: AtomicU64,
    /// Zero while the counter is closed.
    open_until: AtomicNanos,
    opened_at: AtomicNanos,
    tag: AtomicU64,
    /// The one field written outside the lock, and only by the counter's own thread.
    counted: AtomicU64,
    collected: AtomicU64,
}

/// Counts taken from one counter.
#[derive(Debug)]
pub(crate) struct Batch {
    pub tag: u64,
    pub at: Nanos,
    pub count: u64,
}

#[derive(Debug, Default)]
pub(crate) struct DeferredCounts {
    stripes: Stripes<Counter>,
    /// Stops counting once it is busy, as every call reads the cache line that it shares.
    openings: AtomicU64,
}

impl DeferredCounts {
    /// Counts one event, if this thread's counter is open for `tag`.
    #[inline(always)]
    pub fn try_count(&self, tag: u64, now: impl FnOnce() -> Nanos) -> bool {
        let Some(counter) = self.stripes.mine() else {
            return false;
        };
        let open = counter.open_for_good.load(Relaxed) == tag
            || (counter.tag.load(Relaxed) == tag && now() < counter.open_until.load(Relaxed));
        if open {
            counter
                .counted
                .store(counter.counted.load(Relaxed) + 1, Relaxed);
        }
        open
    }

    pub fn collect(&self, mut take: impl FnMut(Batch)) {
        for counter in self.stripes.iter() {
            let counted = counter.counted.load(Relaxed);
            let count = counted - counter.collected.load(Relaxed);
            if count > 0 {
                counter.collected.store(counted, Relaxed);
                take(Batch {
                    tag: counter.tag.load(Relaxed),
                    at: counter.opened_at.load(Relaxed),
                    count,
                });
            }
        }
    }

    /// Opens this thread's counter, unless it holds counts, which would take on the new tag and time.
    /// Even straight after `collect` it may: its last owner can count once more, and then exit.
    pub fn open(&self, tag: u64, now: Nanos, until: Nanos) {
        let openings = self.openings.load(Relaxed);
        if !is_busy(openings) {
            self.openings.store(openings + 1, Relaxed);
        }
        if let Some(counter) = self.stripes.claim(openings)
            && counter.counted.load(Relaxed) == counter.collected.load(Relaxed)
        {
            counter.tag.store(tag, Relaxed);
            counter.opened_at.store(now, Relaxed);
            counter.open_until.store(until, Relaxed);
            let for_good = if until == Nanos::NEVER { tag } else { 0 };
            counter.open_for_good.store(for_good, Relaxed);
        }
    }

    pub fn close_all(&self) {
        for counter in self.stripes.iter() {
            if counter.open_until.load(Relaxed) != Nanos::ZERO {
                counter.open_until.store(Nanos::ZERO, Relaxed);
                counter.open_for_good.store(0, Relaxed);
            }
        }
    }
}
