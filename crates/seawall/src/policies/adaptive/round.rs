//! One measurement of the service's latency, at one limit.
//!
//! A round is measured in calls and not in time, so it suits microseconds and minutes alike. It
//! takes the geometric mean, which a few very slow calls hardly move.

use crate::base::Nanos;

const FEWEST_SAMPLES: u32 = 10;
/// Latencies that vary widely take more samples, until the mean is known to within this.
const WANTED_ERROR: f64 = 0.08;
const ENOUGH_SAMPLES: u32 = 1000;
/// Clocks and schedulers make shorter times meaningless.
const SHORTEST_LATENCY: Nanos = Nanos(50_000);

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub latency: Nanos,
    pub is_failure: bool,
    /// The calls that were running as it ended, itself included.
    pub running: u32,
    /// How many calls have found no free slot since the last sample.
    pub crowded_out: u64,
}

#[derive(Debug, Default)]
pub(super) struct Round {
    /// The first calls to end began under the previous limit, and are passed over.
    is_settling: bool,
    passed_over: u32,
    samples: u32,
    failures: u32,
    log_sum: f64,
    log_squares: f64,
    peak: u32,
    crowded_out: u64,
}

/// What a round found. Latencies are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    pub latency: f64,
    /// The factor by which the true latency may well be higher or lower.
    pub error: f64,
    pub failed_share: f64,
    /// The most calls that ran at once.
    pub peak: u32,
    /// The share of calls that found no free slot.
    pub crowded_share: f64,
}

impl Round {
    /// Returns the reading if this ends the round, and starts the next.
    pub fn add(&mut self, sample: Sample) -> Option<Reading> {
        self.peak = self.peak.max(sample.running);
        self.crowded_out += sample.crowded_out;
        if self.is_settling && self.passed_over < self.peak {
            self.passed_over += 1;
            return None;
        }
        let log = (sample.latency.max(SHORTEST_LATENCY).0 as f64).ln();
        self.samples += 1;
        self.failures += u32::from(sample.is_failure);
        self.log_sum += log;
        self.log_squares += log * log;
        let reading = self.reading()?;
        *self = Self {
            is_settling: true,
            ..Self::default()
        };
        Some(reading)
    }

    fn reading(&self) -> Option<Reading> {
        if self.samples < FEWEST_SAMPLES.max(self.peak) {
            return None;
        }
        let (samples, crowded_out) = (f64::from(self.samples), self.crowded_out as f64);
        let mean = self.log_sum / samples;
        let variance = (self.log_squares / samples - mean * mean).max(0.0);
        let error = (variance / samples).sqrt();
        (error <= WANTED_ERROR || self.samples >= ENOUGH_SAMPLES).then(|| Reading {
            latency: mean.exp(),
            error: error.exp(),
            failed_share: f64::from(self.failures) / samples,
            peak: self.peak,
            crowded_share: crowded_out / (crowded_out + samples + f64::from(self.passed_over)),
        })
    }
}

impl Reading {
    /// Calls that timed out say only that the latency is at least so long.
    pub fn is_mostly_failures(&self) -> bool {
        self.failed_share > 0.5
    }
}
