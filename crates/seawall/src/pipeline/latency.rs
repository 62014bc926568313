//! How long a pipeline's calls take.

use std::time::Duration;

use super::{Pipeline, Policy};
use crate::base::Nanos;
use crate::base::durations::{Count, Durations, Row, Total};

/// With the open bucket and the total, these fill a stripe of 256 bytes.
const BOUNDS_IN_MICROS: [u64; 30] = [
    100, 250, 500, 1_000, 2_000, 3_000, 5_000, 7_500, 10_000, 15_000, 20_000, 30_000, 50_000,
    75_000, 100_000, 150_000, 200_000, 300_000, 500_000, 750_000, 1_000_000, 1_500_000, 2_000_000,
    3_000_000, 5_000_000, 7_500_000, 10_000_000, 20_000_000, 30_000_000, 60_000_000,
];
const BUCKETS: usize = BOUNDS_IN_MICROS.len() + 1;

/// A search would cost a call five loads in a row. Instead, each power of two is cut into quarters,
/// which are too narrow to hold two bounds, and this has the first bucket of each with its bound.
static QUARTERS: [(u8, u64); 256] = {
    let (mut quarters, mut quarter, mut bucket) = ([(0, 0); 256], 0, 0);
    while quarter < quarters.len() {
        let start = ((4 + quarter as u128 % 4) << (quarter / 4)) / 4;
        while (bound(bucket) as u128) < start {
            bucket += 1;
        }
        quarters[quarter] = (bucket as u8, bound(bucket));
        quarter += 1;
    }
    quarters
};

const fn bound(bucket: usize) -> u64 {
    match bucket < BOUNDS_IN_MICROS.len() {
        true => BOUNDS_IN_MICROS[bucket] * 1000,
        false => u64::MAX,
    }
}

#[inline(always)]
fn bucket(nanos: u64) -> usize {
    let power = (nanos | 4).ilog2();
    let (first, bound) = QUARTERS[(4 * u64::from(power) + (nanos >> (power - 2)) % 4) as usize];
    usize::from(first) + usize::from(nanos > bound)
}

pub(super) type Recorder = Durations<Buckets>;

#[derive(Debug, Default)]
pub(super) struct Buckets {
    counts: [Count; BUCKETS],
    total: Total,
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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LatencyHistogram {
    counts: [u64; BUCKETS],
    total: Duration,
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
        for (count, more) in self.counts.iter_mut().zip(other.counts) {
            *count += more;
        }
        self.total = self.total.saturating_add(other.total);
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
        let mut counts = [0; BUCKETS];
        for row in recorder.rows() {
            for (sum, count) in counts.iter_mut().zip(&row.counts) {
                *sum += count.get();
            }
        }
        let total = Total::sum(recorder.rows().map(|row| &row.total));
        Some(LatencyHistogram { counts, total })
    }
}
