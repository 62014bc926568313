//! Stops calling a dependency that is failing, and finds out when it has recovered.

mod describe;
mod fleet;
mod latency;
mod machine;
mod outage;
mod settings;
mod shared;
mod stage;
mod thresholds;
mod window;

use std::sync::Arc;

use crate::model::{BreakerState, HalfOpenExpiry};
pub use latency::{CircuitBreakerLatency, LatencySummary};
pub use settings::{CircuitBreakerSettings, Window};

use crate::base::AfterUnlock;
use crate::policies::fleet::FleetMetrics;
use crate::policies::handle;
use crate::time::Clock;
use fleet::ChangeOrigin;
use machine::Machine;
use shared::Shared;

/// Refuses calls while a dependency is failing or slow, so that callers fail fast and it can recover.
///
/// It starts closed. When too many recent calls have gone badly it opens, and refuses everything
/// for a while. Then it goes half-open and admits a few probes, which close or reopen it. It never
/// limits concurrency while it is closed. Clones share their state.
///
/// ```
/// use seawall::{BreakerState, CircuitBreaker, Reason};
///
/// let breaker = CircuitBreaker::builder().failure_threshold(3, 5).build("payments")?;
/// let charge = || Err::<(), _>("connection refused");
///
/// for _ in 0..3 {
///     assert!(breaker.call(charge).is_err());
/// }
/// assert_eq!(breaker.state(), BreakerState::Open);
/// assert_eq!(breaker.call(charge).unwrap_err().reason(), Some(Reason::BreakerOpen));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
///
/// # Defaults
///
/// It opens when half of at least 10 calls in the last 10 seconds have failed, waits 5 seconds,
/// and then admits 3 probes, which have 60 seconds to finish. See [`CircuitBreakerSettings`].
/// The presets' breaker differs: it opens [only for an outage](CircuitBreakerSettings::outage_after).
///
/// # What counts
///
/// Errors and the pipeline's own timeouts are failures. Rejections by other policies count neither
/// way, and a [`Verdict`](crate::Verdict) can say otherwise. A call that finishes after the state
/// has changed counts only in the totals.
///
/// Only the time that the dependency had the last attempt counts, and not waits in our own queues or
/// backoffs. A timeout counts neither way if such waits took most of it, or if our process stood
/// still. A probe whose answer is a body or a stream has succeeded as soon as that begins.
///
/// # Cancellation
///
/// A call that is dropped, panics or outlives its caller's own deadline is neither a success nor a
/// failure, and its place as a probe is free at once. If it had already run for longer than the
/// [slow-call duration](CircuitBreakerSettings::slow_call_duration), it counts as slow.
#[derive(Clone)]
pub struct CircuitBreaker(Arc<Shared>);

/// A snapshot of a [`CircuitBreaker`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CircuitBreakerMetrics {
    /// Its state.
    pub state: BreakerState,
    /// The calls in its window. An open breaker keeps the window that opened it.
    pub window_calls: u64,
    /// How many of those failed.
    pub window_failed: u64,
    /// How many of those were slow.
    pub window_slow: u64,
    /// How many of the slow ones failed.
    pub window_slow_failed: u64,
    /// The percentage of the window that failed, once it holds the minimum of calls.
    pub failure_rate: Option<f64>,
    /// The percentage of the window that was slow, once it holds the minimum of calls.
    pub slow_call_rate: Option<f64>,
    /// The calls refused since the window was started.
    pub recently_rejected: u64,
    /// All the calls that ever succeeded.
    pub succeeded: u64,
    /// All the calls that ever failed.
    pub failed: u64,
    /// All the calls whose errors counted neither way.
    pub ignored: u64,
    /// All the calls that were cancelled, and the permits that were handed back.
    pub cancelled: u64,
    /// All the calls that it ever refused.
    pub rejected: u64,
    /// How it stands with its store, if it is shared.
    pub fleet: Option<FleetMetrics>,
}

handle!(CircuitBreaker, CircuitBreakerSettings);

impl CircuitBreaker {
    /// Its current settings.
    pub fn settings(&self) -> CircuitBreakerSettings {
        CircuitBreakerSettings(self.0.settings.get())
    }

    /// Its state. An open breaker reads as half-open whenever it would admit a probe, although the
    /// transition is made and announced only when a call arrives. Reading it uses no probe.
    pub fn state(&self) -> BreakerState {
        (self.0).with_machine(self.0.identity.clock.now(), |machine| machine.shown_state())
    }

    /// Its state, window and totals.
    pub fn metrics(&self) -> CircuitBreakerMetrics {
        self.0.metrics()
    }

    /// Moves it to `state`, unless it is there already. It stays forced open, disabled or metrics
    /// only until it is moved again. A [shared](CircuitBreakerSettings::shared) one moves its fleet.
    pub fn transition_to(&self, state: BreakerState) {
        (self.0).move_as(ChangeOrigin::Operator(state), |machine| {
            if state == BreakerState::Open {
                // One that only reads as half-open has to start a new wait.
                machine.transition_to(machine.shown_state());
            }
            machine.transition_to(state);
        });
    }

    /// Closes it and empties its window. The totals stay. A shared one closes its fleet.
    pub fn reset(&self) {
        (self.0).move_as(ChangeOrigin::Operator(BreakerState::Closed), Machine::reset);
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: CircuitBreakerSettings) -> Self {
        Self(Shared::new(name, clock, settings))
    }

    fn apply(&self, settings: CircuitBreakerSettings) -> AfterUnlock {
        self.0.apply(settings)
    }
}
