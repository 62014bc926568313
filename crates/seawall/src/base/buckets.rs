//! Counts over a sliding span of time.

use std::collections::VecDeque;

use crate::base::Nanos;

/// Only buckets that hold something are stored, so a long span costs nothing while it is idle and
/// a long gap expires in the time it takes to drop what there was.
#[derive(Debug)]
pub(crate) struct Buckets<const N: usize> {
    width: Nanos,
    /// The present bucket is one of them.
    count: u64,
    /// By the time at which each starts, oldest first.
    filled: VecDeque<(Nanos, [u64; N])>,
    totals: [u64; N],
}

impl<const N: usize> Buckets<N> {
    pub fn new(width: Nanos, count: u64) -> Self {
        Self {
            width: width.max(Nanos(1)),
            count,
            filled: VecDeque::new(),
            totals: [0; N],
        }
    }

    /// Keeps the counts, which expire by the new span.
    pub fn reshape(&mut self, width: Nanos, count: u64) {
        let before = std::mem::replace(self, Self::new(width, count));
        for (start, counts) in before.filled {
            self.add(start, counts);
        }
    }

    /// The end of the bucket that `now` falls in. Nothing expires before then.
    pub fn end_of_bucket(&self, now: Nanos) -> Nanos {
        self.start_of_bucket(now) + self.width
    }

    fn start_of_bucket(&self, now: Nanos) -> Nanos {
        Nanos(now.0 - now.0 % self.width.0)
    }

    pub fn add(&mut self, at: Nanos, counts: [u64; N]) {
        let start = self.start_of_bucket(at);
        let before = self.filled.iter().rposition(|bucket| bucket.0 <= start);
        let index = match before {
            Some(index) if self.filled[index].0 == start => index,
            _ => {
                let index = before.map_or(0, |index| index + 1);
                // A policy that is seldom called never needs a second.
                if self.filled.capacity() == 0 {
                    self.filled.reserve_exact(1);
                }
                self.filled.insert(index, (start, [0; N]));
                index
            }
        };
        for (which, count) in counts.into_iter().enumerate() {
            self.filled[index].1[which] += count;
            self.totals[which] += count;
        }
    }

    pub fn expire(&mut self, now: Nanos) {
        self.expire_keeping(now, 0, Nanos::ZERO);
    }

    /// Spares buckets for up to `longest`, while the first total would fall short of `fewest`.
    pub fn expire_keeping(&mut self, now: Nanos, fewest: u64, longest: Nanos) {
        let span = self.width * self.count;
        while let Some((_, counts)) = self.filled.pop_front_if(|(start, counts)| {
            let is_spared = self.totals[0] - counts[0] < fewest && now < *start + longest;
            *start + span <= now && !is_spared
        }) {
            for (total, count) in self.totals.iter_mut().zip(counts) {
                *total -= count;
            }
        }
    }

    /// Whether it holds a bucket that has been spared.
    pub fn is_stretched(&self, now: Nanos) -> bool {
        let span = self.width * self.count;
        (self.filled.front()).is_some_and(|(start, _)| *start + span <= now)
    }

    pub fn totals(&self) -> [u64; N] {
        self.totals
    }
}
