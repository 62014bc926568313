//! A percentile of how long the latest first attempts took.
//!
//! One that is outrun is dropped, so all that is known is that it would have taken longer. Counting
//! it as it stands would hold the percentile just above a delay that is too short. Its weight is
//! shared among the longer ones instead, which is the Kaplan-Meier estimate.

use crate::base::Nanos;

const KEPT: usize = 1000;
/// Finding the percentile takes time in proportion to what is kept, so it is not done every time.
const RECORDS_PER_ESTIMATE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Latency {
    pub duration: Nanos,
    /// The first attempt had given no answer by then.
    pub is_lower_bound: bool,
}

#[derive(Debug, Default)]
pub(super) struct Latencies {
    latest: Vec<Latency>,
    recorded: usize,
}

impl Latencies {
    /// Returns whether it is time for a new estimate.
    pub fn record(&mut self, latency: Latency) -> bool {
        match self.latest.get_mut(self.recorded % KEPT) {
            Some(oldest) => *oldest = latency,
            None => self.latest.push(latency),
        }
        self.recorded += 1;
        self.recorded.is_multiple_of(RECORDS_PER_ESTIMATE)
    }

    /// `None` until there are enough durations for one of them to lie above it.
    pub fn percentile(&self, percent: f64) -> Option<Nanos> {
        let count = self.latest.len();
        let rank = (count as f64 * percent / 100.0).ceil() as usize;
        if count < RECORDS_PER_ESTIMATE || rank >= count {
            return None;
        }
        let tail = self.sorted_tail(rank);
        let mut weight = 1.0;
        for (longer, latency) in (1..tail.len()).rev().map(|it| it as f64).zip(&tail) {
            if latency.is_lower_bound {
                weight += weight / longer;
            } else if weight * longer <= (count - rank) as f64 {
                return Some(latency.duration);
            }
        }
        tail.last().map(|longest| longest.duration)
    }

    /// Leaves out those below both the rank and every lower bound, as their order does not matter.
    fn sorted_tail(&self, rank: usize) -> Vec<Latency> {
        let mut tail = self.latest.clone();
        let at_rank = *tail.select_nth_unstable(rank - 1).1;
        let bounds = tail.iter().copied().filter(|it| it.is_lower_bound);
        let least = bounds.fold(at_rank, Latency::min);
        tail.retain(|latency| *latency >= least);
        tail.sort_unstable();
        tail
    }
}
