//! Recent calls, and the odds that follow from them. It is handed the time.

use super::AdaptiveThrottleSettings;
use crate::base::{Buckets, Nanos};
use crate::model::Priority;

const BUCKETS: u64 = 20;

/// The counts before these are of calls by priority, the refused ones included.
const SUCCEEDED: usize = Priority::COUNT;
const FAILED: usize = Priority::COUNT + 1;
const COUNTS: usize = Priority::COUNT + 2;

#[derive(Clone, Copy, Debug)]
pub(super) enum End {
    Succeeded,
    Failed,
    Refused,
}

#[derive(Debug)]
pub(super) struct History {
    pub settings: AdaptiveThrottleSettings,
    counts: Buckets<COUNTS>,
}

fn bucket_width(settings: &AdaptiveThrottleSettings) -> Nanos {
    Nanos(Nanos::from(settings.window).0.div_ceil(BUCKETS))
}

impl History {
    pub fn new(settings: AdaptiveThrottleSettings) -> Self {
        let counts = Buckets::new(bucket_width(&settings), BUCKETS);
        Self { settings, counts }
    }

    pub fn reconfigure(&mut self, settings: AdaptiveThrottleSettings) {
        self.counts.reshape(bucket_width(&settings), BUCKETS);
        self.settings = settings;
    }

    pub fn expire(&mut self, now: Nanos) {
        self.counts.expire(now);
    }

    pub fn add(&mut self, now: Nanos, priority: Priority, end: End) {
        let mut counts = [0; COUNTS];
        counts[priority.rank()] = 1;
        match end {
            End::Succeeded => counts[SUCCEEDED] = 1,
            End::Failed => counts[FAILED] = 1,
            End::Refused => {}
        }
        self.counts.add(now, counts);
    }

    /// A percentage, once there are enough results.
    pub fn failure_rate(&self) -> Option<f64> {
        let totals = self.counts.totals();
        let results = totals[SUCCEEDED] + totals[FAILED];
        let is_known = results >= self.settings.minimum_calls.into();
        is_known.then(|| totals[FAILED] as f64 * 100.0 / results as f64)
    }

    /// The percentage of all calls to refuse.
    pub fn rejection_rate(&self) -> f64 {
        let tolerated = self.settings.failure_rate;
        let excess = self.failure_rate().map_or(0.0, |rate| rate - tolerated);
        (excess * 100.0 / (100.0 - tolerated)).clamp(0.0, self.settings.max_rejection_rate)
    }

    /// The chance that a call is refused. Lower priorities make up as much of the rate as they can.
    pub fn chance(&self, priority: Priority) -> f64 {
        let totals = self.counts.totals();
        let calls = |ranks: &[u64]| ranks.iter().sum::<u64>() as f64;
        let to_refuse = calls(&totals[..Priority::COUNT]) * self.rejection_rate() / 100.0;
        let left_to_refuse = to_refuse - calls(&totals[..priority.rank()]);
        (left_to_refuse / totals[priority.rank()].max(1) as f64).clamp(0.0, 1.0)
    }
}
