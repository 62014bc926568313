//! How long the calls that a breaker admits take.

use std::time::Duration;

use super::CircuitBreaker;
use super::shared::{End, Shared, TIMED};
use crate::base::Nanos;
use crate::base::durations::{Durations, Peak, Row, Total};
use crate::engine::{CallContext, Ticket};

/// One for each [`End`] but a cancellation.
pub(super) type Recorder = [Durations<Times>; 3];

#[derive(Debug, Default)]
pub(super) struct Times {
    total: Total,
    peak: Peak,
}

impl Row for Times {
    #[inline(always)]
    fn add<const OWN: bool>(&self, end: Nanos, duration: Nanos) {
        self.total.add::<OWN>(duration);
        self.peak.add::<OWN>(end, duration);
    }
}

/// How long a [`CircuitBreaker`]'s calls have taken. Its [metrics](CircuitBreaker::metrics) count them.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CircuitBreakerLatency {
    /// The calls that succeeded.
    pub succeeded: LatencySummary,
    /// The calls that failed.
    pub failed: LatencySummary,
    /// The calls whose errors counted neither way.
    pub ignored: LatencySummary,
}

/// The durations of calls that ended in the same way.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LatencySummary {
    /// Their sum.
    pub total: Duration,
    /// The longest of the recent ones, in whole microseconds. A call stays recent for 68 to 138
    /// seconds.
    pub recent_max: Duration,
}

/// # Latency
impl CircuitBreaker {
    /// Times its calls from now on, whether or not it looks for slow ones. Its events then carry
    /// durations too.
    pub fn measure_latency(&self) {
        if self.0.latency.get().is_none() {
            self.0.latency.get_or_init(Box::default);
            // Publishes the admission word that has calls read the clock.
            self.0.with_machine(self.0.identity.clock.now(), |_| ());
        }
    }

    /// The durations of its calls since [`measure_latency`](Self::measure_latency), or `None` until
    /// that is called.
    pub fn latency(&self) -> Option<CircuitBreakerLatency> {
        let now = self.0.identity.clock.now();
        let [succeeded, failed, ignored] = self.0.latency.get()?.each_ref().map(|times| {
            let peaks = times.rows().map(|row| row.peak.get(now));
            LatencySummary {
                total: Total::sum(times.rows().map(|row| &row.total)),
                recent_max: peaks.max().unwrap_or_default(),
            }
        });
        Some(CircuitBreakerLatency {
            succeeded,
            failed,
            ignored,
        })
    }
}

impl Shared {
    #[inline(always)]
    pub fn record_latency(
        &self,
        ticket: Ticket,
        end: End,
        call: &mut CallContext,
        now: impl FnOnce(&mut CallContext) -> Nanos,
    ) {
        if ticket.word & TIMED != 0
            && let Some(times) = self.latency.get().and_then(|all| all.get(end as usize))
        {
            times.add(call.sent_at(ticket.since), now(call));
        }
    }
}
