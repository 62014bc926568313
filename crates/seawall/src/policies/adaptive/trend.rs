//! Watches a service that has no limit for a queue that is growing.
//!
//! A service that has merely become slower levels off, and a queue does not.

use super::round::Reading;
use crate::base::Nanos;

/// A round is a rise if even its quickest call is slower than a typical one was at the last rise, and
/// slower than the quickest was by this factor.
const RISE: f64 = 1.15;
const FALL: f64 = 0.7;
const RISES_OF_A_QUEUE: u32 = 3;
/// Chance makes small rises after a step, but does not double the latency.
const GROWTH_OF_A_QUEUE: f64 = 2.0;
/// An overload of 3% adds 30 ms of queueing each second. Slower drifts have other causes.
const SLOPE_OF_A_QUEUE: f64 = 0.03;
/// So many rounds with no rise show a new normal.
const LEVEL_ROUNDS: u32 = 12;

#[derive(Debug, Default)]
pub(super) struct Trend {
    /// The round of the last rise. It is all zeros at first, so any round replaces it.
    peak: Reading,
    rises: u32,
    /// When the first of them was sent, and its typical latency.
    first_rise: (Nanos, f64),
    level_rounds: u32,
    least_since_peak: f64,
}

pub(super) enum Direction {
    Unclear,
    KeepsRising,
    /// With the least latency of that time.
    Level(f64),
}

impl Trend {
    pub fn is_rising(&self) -> bool {
        self.rises > 0
    }

    /// Only a round that `is_slow`, compared with the latency without load, can be a rise.
    pub fn add(&mut self, reading: Reading, is_slow: bool, sent_at: Nanos) -> Direction {
        let peak = self.peak;
        if reading.least > peak.typical.max(peak.least * RISE) {
            self.restart(reading, if is_slow { self.rises + 1 } else { 0 });
            if self.rises == 1 {
                self.first_rise = (sent_at, reading.typical);
            }
        } else if self.is_rising() && reading.least < peak.least * FALL {
            self.restart(reading, 0);
        } else {
            self.level_rounds += 1;
        }
        self.least_since_peak = self.least_since_peak.min(reading.least);
        if self.level_rounds >= LEVEL_ROUNDS {
            let floor = self.least_since_peak;
            self.restart(reading, 0);
            Direction::Level(floor)
        } else if self.rises >= RISES_OF_A_QUEUE
            && self.level_rounds == 0
            && self.is_steep(reading, sent_at)
        {
            Direction::KeepsRising
        } else {
            Direction::Unclear
        }
    }

    fn is_steep(&self, reading: Reading, sent_at: Nanos) -> bool {
        let (since, first) = self.first_rise;
        reading.least
            > (first * GROWTH_OF_A_QUEUE).max(first + (sent_at - since).0 as f64 * SLOPE_OF_A_QUEUE)
    }

    fn restart(&mut self, peak: Reading, rises: u32) {
        let first_rise = self.first_rise;
        *self = Self {
            peak,
            rises,
            first_rise,
            level_rounds: 0,
            least_since_peak: peak.least,
        };
    }
}
