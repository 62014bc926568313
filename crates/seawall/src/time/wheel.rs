//! A hierarchical timing wheel: inserting and removing cost the same however many timers wait.
//!
//! Time is counted in ticks, written as base-64 digits. A timer sits on the level of the highest
//! digit in which its tick differs from the wheel's, in the bucket of that digit. When the wheel
//! reaches a bucket, its timers are either due or move to a lower level.

#[cfg(test)]
mod tests;

use slab::Slab;

use super::Nanos;

/// A tick is about a quarter of a millisecond.
const TICK_BITS: u32 = 18;
const DIGIT_BITS: u32 = 6;
const BUCKETS_PER_LEVEL: usize = 1 << DIGIT_BITS;
const LEVELS: usize = 8;
/// Bounds how long one `advance` keeps other threads waiting for the wheel.
const STEPS_PER_ADVANCE: usize = 512;
/// An emptied wheel gives back its memory if it has grown past this many timers.
const KEPT_CAPACITY: usize = 16_384;
const NIL: u32 = u32::MAX;

#[derive(Debug)]
pub(super) struct Wheel<T> {
    entries: Slab<Entry<T>>,
    /// The first entry of each bucket's doubly linked list.
    heads: Box<[u32; LEVELS * BUCKETS_PER_LEVEL]>,
    /// A bit for each bucket that holds something.
    occupied: [u64; LEVELS],
    tick: u64,
    /// The last timer joins its bucket only when the wheel is next used, so one that is cancelled
    /// before then never does.
    unlinked: u32,
}

#[derive(Debug)]
struct Entry<T> {
    /// `None` once the timer has fired. The entry then belongs to no bucket.
    value: Option<T>,
    deadline: Nanos,
    bucket: u16,
    previous: u32,
    next: u32,
}

impl<T> Entry<T> {
    /// Rounded up, so that no timer is early.
    fn tick(&self) -> u64 {
        self.deadline.0.div_ceil(1 << TICK_BITS)
    }
}

impl<T> Wheel<T> {
    pub fn new() -> Self {
        Self {
            entries: Slab::new(),
            heads: Box::new([NIL; LEVELS * BUCKETS_PER_LEVEL]),
            occupied: [0; LEVELS],
            tick: 0,
            unlinked: NIL,
        }
    }

    /// The key stays valid until it is removed, even after the timer has fired.
    #[inline(always)]
    pub fn insert(&mut self, deadline: Nanos, value: T) -> u32 {
        self.link_last();
        self.unlinked = self.entries.insert(Entry {
            value: Some(value),
            deadline,
            bucket: 0,
            previous: NIL,
            next: NIL,
        }) as u32;
        self.unlinked
    }

    /// The value of a timer that has not fired.
    pub fn pending(&mut self, key: u32) -> Option<&mut T> {
        self.entries[key as usize].value.as_mut()
    }

    #[inline(always)]
    pub fn remove(&mut self, key: u32) -> Option<T> {
        if key == self.unlinked {
            self.unlinked = NIL;
        } else if self.entries[key as usize].value.is_some() {
            self.unlink(key);
        }
        let value = self.entries.remove(key as usize).value;
        if self.entries.capacity() > KEPT_CAPACITY && self.entries.is_empty() {
            self.entries = Slab::new();
        }
        value
    }

    /// Moves due values into `due`, and returns when there is next work to do, which may be now.
    pub fn advance(&mut self, now: Nanos, due: &mut Vec<T>) -> Nanos {
        self.link_last();
        let present = now.0 >> TICK_BITS;
        let mut steps = 0;
        while let Some((bucket, start)) = self.first_bucket() {
            if start > present || steps == STEPS_PER_ADVANCE {
                return Nanos(start) * (1 << TICK_BITS);
            }
            steps += 1;
            self.tick = self.tick.max(start);
            let key = self.heads[bucket];
            self.unlink(key);
            let entry = &mut self.entries[key as usize];
            if entry.tick() <= present {
                due.extend(entry.value.take());
            } else {
                self.link(key);
            }
        }
        self.tick = self.tick.max(present);
        Nanos::NEVER
    }

    /// The occupied bucket that starts first, and the tick at which it does.
    fn first_bucket(&self) -> Option<(usize, u64)> {
        let levels = self.occupied.iter().enumerate();
        let firsts = levels.filter(|(_, bits)| **bits != 0).map(|(level, bits)| {
            let digit = bits.trailing_zeros();
            let shift = level as u32 * DIGIT_BITS;
            let higher_digits = self.tick >> (shift + DIGIT_BITS) << DIGIT_BITS;
            let start = (higher_digits | u64::from(digit)) << shift;
            (level * BUCKETS_PER_LEVEL + digit as usize, start)
        });
        // On a tie the higher level goes first: the wheel must not pass a half-emptied bucket.
        firsts.rev().min_by_key(|&(_, start)| start)
    }

    #[inline(always)]
    fn link_last(&mut self) {
        if self.unlinked != NIL {
            self.link(self.unlinked);
            self.unlinked = NIL;
        }
    }

    #[inline]
    fn link(&mut self, key: u32) {
        let entry = &mut self.entries[key as usize];
        let tick = entry.tick().max(self.tick);
        let level = ((tick ^ self.tick) | 1).ilog2() / DIGIT_BITS;
        let digit = (tick >> (level * DIGIT_BITS)) as usize % BUCKETS_PER_LEVEL;
        let bucket = level as usize * BUCKETS_PER_LEVEL + digit;
        let next = std::mem::replace(&mut self.heads[bucket], key);
        (entry.bucket, entry.previous, entry.next) = (bucket as u16, NIL, next);
        match next {
            NIL => self.occupied[level as usize] |= 1 << digit,
            next => self.entries[next as usize].previous = key,
        }
    }

    #[inline]
    fn unlink(&mut self, key: u32) {
        let entry = &self.entries[key as usize];
        let (bucket, previous, next) = (usize::from(entry.bucket), entry.previous, entry.next);
        match previous {
            NIL => self.heads[bucket] = next,
            previous => self.entries[previous as usize].next = next,
        }
        if next != NIL {
            self.entries[next as usize].previous = previous;
        } else if previous == NIL {
            self.occupied[bucket / BUCKETS_PER_LEVEL] &= !(1 << (bucket % BUCKETS_PER_LEVEL));
        }
    }
}
