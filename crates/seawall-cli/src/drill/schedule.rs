//! When calls start.

use std::fmt;
use std::time::Duration;

/// Evenly spaced calls. They start on time whatever became of the earlier ones.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub calls: u32,
    /// Calls a second.
    pub rate: f64,
}

impl Schedule {
    /// Every call that is due before `seconds` are over.
    pub fn lasting(seconds: f64, rate: f64) -> Self {
        // In floating point, 1.1 × 50 is a little more than 55.
        let calls = (seconds * rate - 1e-6).ceil() as u32;
        Self { calls, rate }
    }

    /// When the call with this index, from 0, is due.
    pub fn due(self, call: u32) -> Duration {
        Duration::from_secs_f64(f64::from(call) / self.rate)
    }

    pub fn length(self) -> Duration {
        self.due(self.calls)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.calls == 1 { "" } else { "s" };
        write!(f, "{} call{plural}, {} a second,", self.calls, self.rate)
    }
}
