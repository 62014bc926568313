//! Sums of calls' durations, kept in stripes as [`Counters`](super::Counters) are.

use std::array;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::AtomicU64;
use super::stripes::Stripes;
use crate::base::Nanos;

/// A period is 2^36 nanoseconds, a little over a minute.
const PERIOD_BITS: u32 = 36;
const LONGEST_MICROS: u64 = (1 << PERIOD_BITS) - 1;

/// What one stripe keeps. `OWN` says that the calling thread is its only writer.
pub(crate) trait Row: Default {
    fn add<const OWN: bool>(&self, end: Nanos, duration: Nanos);
}

#[derive(Debug, Default)]
pub(crate) struct Durations<R> {
    stripes: Stripes<R>,
    /// Takes the calls of threads that have no stripe.
    shared: R,
    shared_uses: AtomicU64,
}

impl<R: Row> Durations<R> {
    /// Out of line, so that it takes no room in the calls that are not measured.
    #[inline(never)]
    pub fn add(&self, start: Nanos, end: Nanos) {
        match self.stripes.mine() {
            Some(row) => row.add::<true>(end, end - start),
            None => self.add_shared(start, end),
        }
    }

    #[cold]
    fn add_shared(&self, start: Nanos, end: Nanos) {
        self.shared.add::<false>(end, end - start);
        self.stripes.claim(self.shared_uses.fetch_add(1, Relaxed));
    }

    pub fn rows(&self) -> impl Iterator<Item = &R> {
        self.stripes.iter().chain([&self.shared])
    }
}

#[derive(Debug, Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    #[inline(always)]
    pub fn add<const OWN: bool>(&self) {
        update::<OWN>(&self.0, |count| count + 1);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Nanoseconds as a float: 10,000 calls in flight would overflow an integer in three weeks.
#[derive(Debug, Default)]
pub(crate) struct Total(AtomicU64);

impl Total {
    #[inline(always)]
    pub fn add<const OWN: bool>(&self, duration: Nanos) {
        // A signed integer becomes a float in one instruction.
        let nanos = i64::try_from(duration.0).unwrap_or(i64::MAX) as f64;
        let add = |bits| (f64::from_bits(bits) + nanos).to_bits();
        update::<OWN>(&self.0, add);
    }

    pub fn sum<'a>(totals: impl Iterator<Item = &'a Self>) -> Duration {
        let nanos: f64 = totals.map(|it| f64::from_bits(it.0.load(Relaxed))).sum();
        Duration::from_nanos_u128((nanos as u128).min(Duration::MAX.as_nanos()))
    }
}

/// The longest duration in this period and the one before it.
///
/// A word holds its period above the microseconds, so any call of a later period outranks it.
#[derive(Debug)]
pub(crate) struct Peak([AtomicU64; 2]);

impl Default for Peak {
    fn default() -> Self {
        Self(array::from_fn(|_| AtomicU64::new(0)))
    }
}

impl Peak {
    #[inline(always)]
    pub fn add<const OWN: bool>(&self, end: Nanos, duration: Nanos) {
        let period = end.0 >> PERIOD_BITS;
        let word = period << PERIOD_BITS | (duration.0 / 1000).min(LONGEST_MICROS);
        update::<OWN>(&self.0[period as usize % 2], |peak| peak.max(word));
    }

    pub fn get(&self, now: Nanos) -> Duration {
        let words = self.0.iter().map(|word| word.load(Relaxed));
        let recent = words.filter(|word| (word >> PERIOD_BITS) + 1 >= now.0 >> PERIOD_BITS);
        Duration::from_micros(recent.fold(0, |peak, word| peak.max(word & LONGEST_MICROS)))
    }
}

#[inline(always)]
fn update<const OWN: bool>(word: &AtomicU64, change: impl Fn(u64) -> u64) {
    if OWN {
        word.store(change(word.load(Relaxed)), Relaxed);
    } else {
        let _always_stored = word.fetch_update(Relaxed, Relaxed, |old| Some(change(old)));
    }
}
