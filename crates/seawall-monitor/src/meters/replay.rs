//! Turns totals back into what has happened since, for libraries that take only that.

use std::collections::HashMap;
use std::mem;

use seawall::LatencyHistogram;

/// Keeps a duration clear of the bucket below, whose bound is inclusive.
const CLEARANCE: f64 = 1e-6;

/// The last reading of each series. One that a round does not see is forgotten.
pub struct Readings<T> {
    last: HashMap<String, T>,
    this_round: HashMap<String, T>,
}

impl<T> Default for Readings<T> {
    fn default() -> Self {
        let (last, this_round) = Default::default();
        Self { last, this_round }
    }
}

impl<T> Readings<T> {
    /// Keeps `reading`, and returns the one before it.
    pub fn replace<'a>(
        &mut self,
        meter: &str,
        labels: impl Iterator<Item = (&'a str, &'a str)>,
        reading: T,
    ) -> Option<T> {
        let key = format!("{meter}{:?}", Vec::from_iter(labels));
        let before = self.last.remove(&key);
        self.this_round.insert(key, reading);
        before
    }

    /// Returns the last readings of the series that have gone.
    pub fn end_round(&mut self) -> Vec<T> {
        let gone = mem::replace(&mut self.last, mem::take(&mut self.this_round));
        gone.into_values().collect()
    }
}

/// Durations in seconds, each with a count, that fill the same buckets and have the same sum as the calls
/// between two readings.
pub fn calls_since(before: Option<LatencyHistogram>, now: &LatencyHistogram) -> Vec<(f64, u64)> {
    // A histogram that has shrunk is that of a new pipeline.
    let continues = |it: &LatencyHistogram| {
        it.fine_buckets()
            .zip(now.fine_buckets())
            .all(|(then, now)| then.1 <= now.1)
    };
    let before = before.filter(continues).unwrap_or_default();
    let sum = now.total().saturating_sub(before.total()).as_secs_f64();
    let (mut buckets, mut lower) = (Vec::new(), 0.0_f64);
    for ((bound, count), (_, earlier)) in now.fine_buckets().zip(before.fine_buckets()) {
        // The last bucket has no bound, but no call took longer than all of them together.
        let upper = bound.as_secs_f64().min(sum.max(2.0 * lower).max(1.0));
        if count > earlier {
            buckets.push((lower, upper - lower, count - earlier));
        }
        lower = upper;
    }
    let total = |part: fn(&(f64, f64, u64)) -> f64| {
        buckets.iter().map(|it| part(it) * it.2 as f64).sum::<f64>()
    };
    let share = ((sum - total(|it| it.0)) / total(|it| it.1)).clamp(CLEARANCE, 1.0 - CLEARANCE);
    buckets
        .iter()
        .map(|(lower, width, count)| (lower + width * share, *count))
        .collect()
}
