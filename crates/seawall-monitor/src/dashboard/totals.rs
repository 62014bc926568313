//! Counts and histograms, which unlike percentages can be added up.

use std::sync::LazyLock;
use std::time::Duration;

use seawall::LatencyHistogram;
use serde::{Deserialize, Serialize};

/// The upper bound of each bucket, in seconds. They are finer than those of the series.
pub fn bounds() -> impl ExactSizeIterator<Item = f64> {
    static BOUNDS: LazyLock<Vec<f64>> = LazyLock::new(|| {
        let seconds = |(bound, _): (Duration, _)| {
            if bound == Duration::MAX {
                f64::INFINITY
            } else {
                bound.as_secs_f64()
            }
        };
        LatencyHistogram::default()
            .fine_buckets()
            .map(seconds)
            .collect()
    });
    BOUNDS.iter().copied()
}

macro_rules! counts {
    ($($count:ident),*) => {
        #[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Counts {$(
            #[serde(skip_serializing_if = "is_zero")]
            pub $count: f64,
        )*}

        impl Counts {
            fn all(mut self) -> impl Iterator<Item = f64> {
                self.all_mut().map(|count| *count).into_iter()
            }

            fn all_mut(&mut self) -> [&mut f64; [$(stringify!($count)),*].len()] {
                [$(&mut self.$count),*]
            }
        }
    };
}

counts!(
    succeeded, failed, rejected, other, retries, hedges, timeouts, fallbacks, hits, misses, stale
);

fn is_zero(count: &f64) -> bool {
    *count == 0.0
}

/// A pipeline's totals since it was made, or how fast they grow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub counts: Counts,
    /// How many calls took `seconds` between them.
    pub timed: f64,
    pub seconds: f64,
    /// The calls in each bucket, up to the last that has any.
    pub buckets: Vec<f64>,
}

impl Counts {
    pub fn calls(&self) -> f64 {
        self.succeeded + self.failed + self.rejected + self.other
    }

    /// The share of calls that failed or were rejected, from 0 to 1.
    pub fn error_rate(&self) -> Option<f64> {
        let errors = self.failed + self.rejected;
        Some(errors / (errors + self.succeeded)).filter(|rate| rate.is_finite())
    }
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.combine(other, |mine, theirs| mine + theirs);
    }

    pub fn per_second_since(&self, earlier: &Self, seconds: f64) -> Self {
        let mut rates = self.clone();
        rates.combine(earlier, |now, then| (now - then).max(0.0) / seconds);
        rates
    }

    /// Totals only grow, so one that has shrunk belongs to a new process or pipeline.
    pub fn continues(&self, earlier: &Self) -> bool {
        (self.counts.all().zip(earlier.counts.all())).all(|(now, then)| now >= then)
    }

    fn combine(&mut self, other: &Self, with: impl Fn(f64, f64) -> f64) {
        let length = self.buckets.len().max(other.buckets.len());
        self.buckets.resize(length.min(bounds().len()), 0.0);
        let mine = (self.counts.all_mut().into_iter())
            .chain([&mut self.timed, &mut self.seconds])
            .chain(&mut self.buckets);
        let theirs = (other.counts.all())
            .chain([other.timed, other.seconds])
            .chain(other.buckets.iter().copied())
            .chain(std::iter::repeat(0.0));
        mine.zip(theirs)
            .for_each(|(mine, theirs)| *mine = with(*mine, theirs));
    }

    pub fn mean(&self) -> Option<f64> {
        Some(self.seconds / self.timed).filter(|mean| mean.is_finite())
    }

    /// In seconds, taking the calls in a bucket to be evenly spread, as Prometheus does.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (mut rank, mut lower) = (share * self.buckets.iter().sum::<f64>(), 0.0);
        for (&count, upper) in self.buckets.iter().zip(bounds()) {
            if count > 0.0 && rank <= count {
                let width = if upper.is_finite() {
                    upper - lower
                } else {
                    0.0
                };
                return Some(lower + width * rank / count);
            }
            (rank, lower) = (rank - count, upper);
        }
        None
    }
}

/// Pours a histogram with other bounds into our buckets. It comes as the bound of each bucket with
/// the calls up to there, in order.
pub fn rebucket(theirs: &[(f64, f64)]) -> Vec<f64> {
    let calls_up_to = |bound: f64| {
        let next = theirs.partition_point(|(their_bound, _)| *their_bound <= bound);
        let (lower, below) = next.checked_sub(1).map_or((0.0, 0.0), |last| theirs[last]);
        match theirs.get(next) {
            Some(&(upper, calls)) if upper.is_finite() => {
                below + (calls - below) * (bound - lower) / (upper - lower)
            }
            // All that is known of their slowest calls is that they passed the last bound.
            Some(&(_, calls)) if bound > lower => calls,
            _ => below,
        }
    };
    let mut so_far = 0.0;
    let in_bucket = |bound| -std::mem::replace(&mut so_far, calls_up_to(bound)) + so_far;
    trimmed(bounds().map(in_bucket).collect())
}

pub fn trimmed(mut buckets: Vec<f64>) -> Vec<f64> {
    while buckets.pop_if(|count| *count == 0.0).is_some() {}
    buckets
}
