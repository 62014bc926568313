//! The course of the built-in service: its phases, and how it answers in each.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hyper::StatusCode;

use super::schedule::Schedule;

/// The latencies are those of a drill of this length.
const FULL_LENGTH: Duration = Duration::from_secs(100);
const USUAL_LATENCY: Duration = Duration::from_millis(50);
const SLOW_LATENCY: Duration = Duration::from_secs(15);
const SLOW_REQUESTS_PER_SUCCESS: u32 = 5;

/// Any faster, and a busy machine's own delays would hide the difference between the phases.
const FASTEST_PACE: f64 = 0.05;
/// Any slower, and a long drill would hold ever more sockets.
const SLOWEST_PACE: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Healthy,
    Slow,
    Down,
    WellAgain,
}

/// The phase that every copy of the service is in.
///
/// It follows the calls and not the clock, so a phase has the same calls on a machine that lags.
pub struct Outage {
    schedule: Schedule,
    latest_call: AtomicU32,
    ended: OnceLock<Instant>,
}

impl Outage {
    pub fn new(schedule: Schedule) -> Self {
        Self {
            schedule,
            latest_call: AtomicU32::new(0),
            ended: OnceLock::new(),
        }
    }

    /// What the service's latencies are multiplied by, so that a short drill has room for them.
    fn pace(&self) -> f64 {
        let pace = self.schedule.length().div_duration_f64(FULL_LENGTH);
        pace.clamp(FASTEST_PACE, SLOWEST_PACE)
    }

    /// Moves on to the call with this index, and gives the phase that it begins, if any.
    pub fn advance(&self, call: u32) -> Option<Phase> {
        let before = self.phase();
        self.latest_call.store(call, Relaxed);
        let phase = self.phase();
        if phase == Phase::WellAgain {
            self.ended.get_or_init(Instant::now);
        }
        (call == 0 || phase != before).then_some(phase)
    }

    pub fn phase(&self) -> Phase {
        let call = u64::from(self.latest_call.load(Relaxed));
        match call * 100 / u64::from(self.schedule.calls) {
            0..20 => Phase::Healthy,
            20..45 => Phase::Slow,
            45..70 => Phase::Down,
            _ => Phase::WellAgain,
        }
    }

    /// When the service became well again.
    pub fn ended(&self) -> Option<Instant> {
        self.ended.get().copied()
    }

    /// How a copy answers its request with this number, and after how long.
    pub fn answer(&self, request: u32) -> (StatusCode, Duration) {
        let phase = self.phase();
        let status = match phase {
            Phase::Slow if !request.is_multiple_of(SLOW_REQUESTS_PER_SUCCESS) => {
                StatusCode::GATEWAY_TIMEOUT
            }
            Phase::Down => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::OK,
        };
        (status, self.latency(phase))
    }

    /// A phase in words, for the person watching.
    pub fn describe(&self, phase: Phase) -> String {
        let latency = self.latency(phase).as_millis();
        let answers = match phase {
            Phase::Healthy | Phase::WellAgain => format!("200 after {latency} ms"),
            Phase::Down => format!("503 after {latency} ms"),
            Phase::Slow => {
                format!("504 after {latency} ms, but 200 for one in {SLOW_REQUESTS_PER_SUCCESS}")
            }
        };
        format!("the service is {phase}: {answers}")
    }

    fn latency(&self, phase: Phase) -> Duration {
        match phase {
            Phase::Slow => SLOW_LATENCY.mul_f64(self.pace()),
            _ => USUAL_LATENCY.mul_f64(self.pace()),
        }
    }
}

impl Phase {
    pub fn is_struggling(self) -> bool {
        matches!(self, Self::Slow | Self::Down)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Healthy => "healthy",
            Self::Slow => "slow",
            Self::Down => "down",
            Self::WellAgain => "well again",
        })
    }
}
