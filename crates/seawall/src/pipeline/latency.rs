//! How long a pipeline's calls take.

use std::time::Duration;

use super::{Pipeline, Policy};
use crate::base::Nanos;
use crate::base::durations::{Count, Durations, Row, Total};

/// The bounds that are exported. Each costs a series, so they are far apart.
const BOUNDS_IN_MICROS: [u64; 30] = [
    100, 250, 500, 1_000, 2_000, 3_000, 5_000, 7_500, 10_000, 15_000, 20_000, 30_000, 50_000,
    75_000, 100_000, 150_000, 200_000, 300_000, 500_000, 750_000, 1_000_000, 1_500_000, 2_000_000,
    3_000_000, 5_000_000, 7_500_000, 10_000_000, 20_000_000, 30_000_000, 60_000_000,
];
const BUCKETS: usize = BOUNDS_IN_MICROS.len() + 1;

/// Calls are counted in finer buckets, each of which is at most a tenth as wide as its lower bound.
const FINE_BUCKETS: usize = {
    let (mut count, mut bucket) = (1, 0);
    while bucket < BOUNDS_IN_MICROS.len() {
        count += parts_of(bucket) as usize;
        bucket += 1;
    }
    count
};

/// The bound of each fine bucket in nanoseconds, and the exported bucket that it is part of.
static FINE: [(u64, u8); FINE_BUCKETS] = {
    let (mut fine, mut index, mut bucket) = ([(u64::MAX, BUCKETS as u8 - 1); FINE_BUCKETS], 0, 0);
    let mut lower = 0;
    while bucket < BOUNDS_IN_MICROS.len() {
        let (upper, parts, mut part) = (BOUNDS_IN_MICROS[bucket] * 1000, parts_of(bucket), 1);
        while part <= parts {
            fine[index] = (lower + (upper - lower) * part / parts, bucket as u8);
            (index, part) = (index + 1, part + 1);
        }
        (lower, bucket) = (upper, bucket + 1);
    }
    fine
};

const fn parts_of(bucket: usize) -> u64 {
    if bucket == 0 {
        return 1;
    }
    let (lower, upper) = (BOUNDS_IN_MICROS[bucket - 1], BOUNDS_IN_MICROS[bucket]);
    (10 * (upper - lower)).div_ceil(lower)
}

/// All the bounds lie between these powers of two.
const LOWEST_POWER: u32 = 16;
const HIGHEST_POWER: u32 = 36;
const SLICE_BITS: u32 = 5;

/// A search would cost a call eight loads in a row. Instead, each power of two is cut into 32 slices, which
/// are too narrow to hold two bounds, and this has the first fine bucket of each.
static SLICES: [u8; ((HIGHEST_POWER - LOWEST_POWER) as usize) << SLICE_BITS] = {
    let (mut slices, mut slice, mut bucket) = ([0; _], 0, 0);
    while slice < ((HIGHEST_POWER - LOWEST_POWER) as usize) << SLICE_BITS {
        let steps = (1 << SLICE_BITS) + slice as u64 % (1 << SLICE_BITS);
        let start = steps << ((slice as u32 >> SLICE_BITS) + LOWEST_POWER - SLICE_BITS);
        while FINE[bucket].0 < start {
            bucket += 1;
        }
        slices[slice] = bucket as u8;
        slice += 1;
    }
    slices
};

#[inline(always)]
fn bucket(nanos: u64) -> usize {
    let nanos = nanos.clamp(1 << LOWEST_POWER, (1 << HIGHEST_POWER) - 1);
    let power = nanos.ilog2();
    let step = (nanos >> (power - SLICE_BITS)) as usize % (1 << SLICE_BITS);
    let first = usize::from(SLICES[(((power - LOWEST_POWER) as usize) << SLICE_BITS) + step]);
    first + usize::from(nanos > FINE[first].0)
}

pub(super) type Recorder = Durations<Buckets>;

#[derive(Debug)]
pub(super) struct Buckets {
    total: Total,
    counts: [Count; FINE_BUCKETS],
}

impl Default for Buckets {
    fn default() -> Self {
        Self {
            total: Total::default(),
            counts: std::array::from_fn(|_| Count::default()),
        }
    }
}

impl Row for Buckets {
    #[inline(always)]
    fn add<const OWN: bool>(&self, _: Nanos, duration: Nanos) {
        self.counts[bucket(duration.0)].add::<OWN>();
        self.total.add::<OWN>(duration);
    }
}

/// The durations of a [`Pipeline`]'s calls, in buckets from 100 µs to a minute.
///
/// Every histogram has the same buckets, so those of several pipelines or processes can be
/// [merged](Self::merge), which percentiles cannot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LatencyHistogram {
    counts: [u64; BUCKETS],
    fine: Box<[u64; FINE_BUCKETS]>,
    total: Duration,
}

impl Default for LatencyHistogram {
    fn default() -> Self {
        Self {
            counts: [0; BUCKETS],
            fine: Box::new([0; FINE_BUCKETS]),
            total: Duration::ZERO,
        }
    }
}

impl LatencyHistogram {
    /// The longest duration that each bucket holds, in order. One more bucket holds all the rest.
    pub fn bounds() -> impl ExactSizeIterator<Item = Duration> + Clone {
        BOUNDS_IN_MICROS.into_iter().map(Duration::from_micros)
    }

    /// The calls in each bucket: one count for each of the [`bounds`](Self::bounds), and one more.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    /// The same calls in narrower buckets, for percentiles: the longest duration of each, and its count. From
    /// 100 µs to a minute, each bound is at most a tenth above the one before. The last is `Duration::MAX`.
    pub fn fine_buckets(&self) -> impl ExactSizeIterator<Item = (Duration, u64)> + Clone {
        let bounds = FINE.iter().map(|(nanos, _)| match *nanos {
            u64::MAX => Duration::MAX,
            nanos => Duration::from_nanos(nanos),
        });
        bounds.zip(self.fine.iter().copied())
    }

    /// How many calls it holds.
    pub fn calls(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The sum of their durations.
    pub fn total(&self) -> Duration {
        self.total
    }

    /// Adds the calls of another histogram.
    pub fn merge(&mut self, other: &Self) {
        self.add(other.fine.iter().copied());
        self.total = self.total.saturating_add(other.total);
    }

    fn add(&mut self, fine_counts: impl Iterator<Item = u64>) {
        for ((sum, (_, bucket)), count) in self.fine.iter_mut().zip(&FINE).zip(fine_counts) {
            *sum += count;
            self.counts[usize::from(*bucket)] += count;
        }
    }
}

/// # Latency
impl Pipeline {
    /// Times its calls from now on, and has [its breakers](crate::CircuitBreaker::measure_latency),
    /// present and future, time theirs.
    ///
    /// A call is timed from its first stage to its last, with every wait and retry. Calls that are
    /// rejected or cancelled are left out, as they would make a failing dependency look fast.
    ///
    /// ```
    /// let pipeline = seawall::Pipeline::standard("rates");
    /// pipeline.measure_latency();
    ///
    /// pipeline.call(|| "1.1".parse::<f64>())?;
    /// assert_eq!(pipeline.latency().map(|latency| latency.calls()), Some(1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn measure_latency(&self) {
        self.0.latency.get_or_init(Box::default);
        for policy in self.policies() {
            if let Policy::CircuitBreaker(breaker) = policy {
                breaker.measure_latency();
            }
        }
    }

    /// The durations of the calls that began after [`measure_latency`](Self::measure_latency), or
    /// `None` until that is called.
    pub fn latency(&self) -> Option<LatencyHistogram> {
        let recorder = self.0.latency.get()?;
        let mut histogram = LatencyHistogram {
            total: Total::sum(recorder.rows().map(|row| &row.total)),
            ..LatencyHistogram::default()
        };
        for row in recorder.rows() {
            histogram.add(row.counts.iter().map(Count::get));
        }
        Some(histogram)
    }
}

#[cfg(test)]
mod tests {
    use super::{FINE, bucket};

    #[test]
    fn each_bound_is_the_last_of_its_bucket_and_within_a_tenth_of_the_one_before() {
        for (index, pair) in FINE.windows(2).enumerate() {
            let (bound, next) = (pair[0].0, pair[1].0);
            assert_eq!((bucket(bound), bucket(bound + 1)), (index, index + 1));
            assert!(next == u64::MAX || next - bound <= bound / 10);
        }
        assert_eq!((bucket(0), bucket(u64::MAX)), (0, FINE.len() - 1));
    }
}
