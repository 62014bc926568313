//! Refuses a share of calls while a dependency is failing.

mod describe;
mod history;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub use settings::AdaptiveThrottleSettings;

use crate::base::{AfterUnlock, Counters, Mutex, Nanos};
use crate::engine::{CallContext, Exit, Halt, Pause, StageHooks, Ticket};
use crate::model::{PolicyKind, Priority, Reason, Rejection};
use crate::observe::{EventKind, Identity, Level};
use crate::policies::handle;
use crate::time::Clock;
use history::{End, History};

/// Refuses calls at random, more of them the more have failed of late.
///
/// Where a breaker lets all calls through or none, this eases off by degrees, which suits a
/// dependency that turns away part of its load. The share that it refuses grows evenly from none at
/// the tolerated [failure rate](AdaptiveThrottleSettings::failure_rate) towards all when every call
/// fails. It is taken from the calls of the lowest [`Priority`] first.
///
/// A call has failed if its [`Verdict`](crate::Verdict) is a failure, or is to try again, as for a 429.
///
/// ```
/// use seawall::{AdaptiveThrottle, Reason, TestClock};
///
/// let throttle = AdaptiveThrottle::builder().build_with_clock("quotes", &TestClock::manual())?;
/// let errors = (0..1000).map(|_| throttle.call(|| Err::<(), _>("busy")).unwrap_err());
///
/// let refused = errors.filter(|error| error.reason() == Some(Reason::Throttled)).count();
/// assert!((850..950).contains(&refused));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
///
/// # Defaults
///
/// It starts once more than 10% of at least 10 calls in 30 seconds have failed, and refuses at most
/// 90% of calls. See [`AdaptiveThrottleSettings`].
///
/// # Cancellation
///
/// A call that is dropped, panics or is refused by a stage further in counts neither way.
#[derive(Clone)]
pub struct AdaptiveThrottle(Arc<Shared>);

struct Shared {
    identity: Identity,
    /// The rejection rate was above zero when the history last changed.
    is_throttling: AtomicBool,
    counters: Counters<2>,
    history: Mutex<History>,
}

const ADMITTED: usize = 0;
const REJECTED: usize = 1;

/// A snapshot of an [`AdaptiveThrottle`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AdaptiveThrottleMetrics {
    /// The percentage of calls in the window that failed, once it holds the minimum.
    pub failure_rate: Option<f64>,
    /// The percentage of calls that it now refuses.
    pub rejection_rate: f64,
    /// All the calls that it ever admitted.
    pub admitted: u64,
    /// All the calls that it ever refused.
    pub rejected: u64,
}

handle!(AdaptiveThrottle, AdaptiveThrottleSettings);

impl AdaptiveThrottle {
    /// Its current settings.
    pub fn settings(&self) -> AdaptiveThrottleSettings {
        self.0.history.lock().settings.clone()
    }

    /// Its rates and its totals.
    pub fn metrics(&self) -> AdaptiveThrottleMetrics {
        self.update(self.0.identity.clock.now(), |history| {
            AdaptiveThrottleMetrics {
                failure_rate: history.failure_rate(),
                rejection_rate: history.rejection_rate(),
                admitted: self.0.counters.get(ADMITTED),
                rejected: self.0.counters.get(REJECTED),
            }
        })
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: AdaptiveThrottleSettings) -> Self {
        Self(Arc::new(Shared {
            identity: Identity::new(PolicyKind::AdaptiveThrottle, name, clock),
            is_throttling: AtomicBool::new(false),
            counters: Counters::default(),
            history: Mutex::new(History::new(settings)),
        }))
    }

    fn apply(&self, settings: AdaptiveThrottleSettings) -> AfterUnlock {
        let now = self.0.identity.clock.now();
        self.update(now, |history| history.reconfigure(settings));
        Box::new(|| {})
    }

    fn update<R>(&self, now: Nanos, change: impl FnOnce(&mut History) -> R) -> R {
        let mut history = self.0.history.lock();
        history.expire(now);
        let result = change(&mut history);
        (self.0.is_throttling).store(history.rejection_rate() > 0.0, Relaxed);
        result
    }

    fn record(&self, now: Nanos, priority: Priority, end: End) {
        self.update(now, |history| history.add(now, priority, end));
    }

    fn admit(&self) -> Ticket {
        self.0.counters.add(ADMITTED);
        let wait = Duration::ZERO;
        (self.0.identity).emit(Level::Routine, move || EventKind::Admitted { wait });
        Ticket::default()
    }
}

impl StageHooks for AdaptiveThrottle {
    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, _: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        (!self.0.is_throttling.load(Relaxed)).then(|| Ok(self.admit()))
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        let (identity, priority) = (&self.0.identity, call.options.priority);
        let now = call.now(&identity.clock);
        if identity.clock.random() >= self.update(now, |history| history.chance(priority)) {
            return Ok(self.admit());
        }
        self.record(now, priority, End::Refused);
        self.0.counters.add(REJECTED);
        Err(Halt::Refused(identity.refuse(Reason::Throttled, None)))
    }

    #[inline(always)]
    fn succeed(&self, _: Ticket, call: &mut CallContext) {
        let now = call.present(&self.0.identity.clock);
        self.record(now, call.options.priority, End::Succeeded);
    }

    fn kept_until(&self, _: Nanos) -> Nanos {
        Nanos::never_if(self.metrics().rejection_rate > 0.0)
    }

    fn leave(&self, _: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        let (verdict, now) = (exit.outcome.verdict(), self.0.identity.clock.now());
        if verdict.is_success() {
            self.record(now, call.options.priority, End::Succeeded);
        } else if (verdict.is_failure() || verdict.is_retryable())
            && !exit.outcome.assessment.is_excused
        {
            self.record(now, call.options.priority, End::Failed);
        }
        None
    }
}
