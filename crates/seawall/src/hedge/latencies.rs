//! A percentile of the latest calls' durations.

use crate::clock::Nanos;

const KEPT: usize = 1000;
/// Finding the percentile takes time in proportion to what is kept, so it is not done every time.
const RECORDS_PER_ESTIMATE: usize = 20;

#[derive(Debug, Default)]
pub(super) struct Latencies {
    latest: Vec<Nanos>,
    recorded: usize,
}

impl Latencies {
    /// Returns whether it is time for a new estimate.
    pub fn record(&mut self, duration: Nanos) -> bool {
        match self.latest.get_mut(self.recorded % KEPT) {
            Some(oldest) => *oldest = duration,
            None => self.latest.push(duration),
        }
        self.recorded += 1;
        self.recorded.is_multiple_of(RECORDS_PER_ESTIMATE)
    }

    /// `None` until there are enough durations for one of them to lie above it.
    pub fn percentile(&self, percent: f64) -> Option<Nanos> {
        let rank = (self.latest.len() as f64 * percent / 100.0).ceil() as usize;
        let is_known = self.latest.len() >= RECORDS_PER_ESTIMATE && rank < self.latest.len();
        is_known.then(|| *self.latest.clone().select_nth_unstable(rank - 1).1)
    }
}
