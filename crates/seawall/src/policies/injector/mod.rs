//! Makes a healthy dependency look failing or slow.

mod describe;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
pub use settings::FaultInjectorSettings;

use crate::base::{AfterUnlock, Counters, Mutex, Nanos};
use crate::engine::{CallContext, Exit, Halt, Pause, StageHooks, Ticket};
use crate::model::{PolicyKind, Reason, Rejection};
use crate::observe::{EventKind, Identity, Level};
use crate::policies::handle;
use crate::time::Clock;

/// Fails or holds up a share of attempts, to rehearse an outage in a test or on a game day.
///
/// Make it the innermost stage. The stages outside take what it does for the dependency's doing: a
/// failure counts as an attempt, is retried and opens breakers, and latency makes slow calls and
/// timeouts. The operation is not started for an attempt that fails, so no classifier sees it, and
/// the caller gets [`Reason::InjectedFault`]. That passes for every kind of error that a policy
/// retries or records.
///
/// ```
/// use seawall::{FaultInjector, PipelineSettings, Reason, TestClock};
///
/// let faults = FaultInjector::builder().failure_rate(100.0).active(false);
/// let clock = TestClock::sleepless();
/// let orders = PipelineSettings::standard().stage(faults).build_with_clock("orders", &clock)?;
/// let order = || orders.call(|| Ok::<_, String>("placed"));
/// assert!(order().is_ok());
///
/// orders.fault_injector().unwrap().set_active(true);
/// let error = order().unwrap_err();
/// assert_eq!((error.reason(), error.attempts()), (Some(Reason::InjectedFault), 3));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
///
/// # Defaults
///
/// It is on, and injects nothing until it has a failure rate or a latency. While it has nothing to
/// inject, a call pays one atomic load for it. See [`FaultInjectorSettings`].
///
/// # Cancellation
///
/// Latency ends at the call's deadline, for blocking calls too, and the attempt has then timed out.
/// A call that is dropped during it never starts its operation. `try_acquire` is never held up.
#[derive(Clone)]
pub struct FaultInjector(Arc<Shared>);

struct Shared {
    identity: Identity,
    injects_anything: AtomicBool,
    counters: Counters<2>,
    chances: Mutex<Chances>,
}

struct Chances {
    settings: FaultInjectorSettings,
    random: Rng,
}

impl Chances {
    /// Whether an attempt fails, and its latency. Both are always drawn, so that with one seed a
    /// change to either rate leaves the other's picks alone.
    fn roll(&mut self) -> (bool, Nanos) {
        let fails = self.random.f64() * 100.0 < self.settings.failure_rate;
        let is_slow = self.random.f64() * 100.0 < self.settings.latency_rate;
        (fails, Nanos::from(self.settings.latency) * is_slow.into())
    }
}

const FAILURES: usize = 0;
const DELAYS: usize = 1;

/// A snapshot of a [`FaultInjector`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FaultInjectorMetrics {
    /// Whether it is switched on.
    pub is_active: bool,
    /// All the attempts that it ever failed.
    pub failures: u64,
    /// All the attempts that it ever held up.
    pub delays: u64,
}

handle!(FaultInjector, FaultInjectorSettings);

impl FaultInjector {
    /// Its current settings.
    pub fn settings(&self) -> FaultInjectorSettings {
        self.0.chances.lock().settings.clone()
    }

    /// Its switch and its totals.
    pub fn metrics(&self) -> FaultInjectorMetrics {
        FaultInjectorMetrics {
            is_active: self.settings().active,
            failures: self.0.counters.get(FAILURES),
            delays: self.0.counters.get(DELAYS),
        }
    }

    /// Changes the [`active`](FaultInjectorSettings::active) setting alone. Attempts that it is
    /// already holding up are not affected.
    pub fn set_active(&self, is_on: bool) {
        self.change(|chances| chances.settings.active = is_on);
        (self.0.identity).emit(Level::Notable, || EventKind::Reconfigured);
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: FaultInjectorSettings) -> Self {
        let random = (settings.seed).map_or_else(|| clock.fork_random(), Rng::with_seed);
        Self(Arc::new(Shared {
            identity: Identity::new(PolicyKind::FaultInjector, name, clock),
            injects_anything: AtomicBool::new(settings.injects_anything()),
            counters: Counters::default(),
            chances: Mutex::new(Chances { settings, random }),
        }))
    }

    fn apply(&self, settings: FaultInjectorSettings) -> AfterUnlock {
        self.change(|chances| {
            if let Some(seed) = (settings.seed).filter(|seed| chances.settings.seed != Some(*seed))
            {
                chances.random.seed(seed);
            }
            chances.settings = settings;
        });
        Box::new(|| {})
    }

    fn change(&self, change: impl FnOnce(&mut Chances)) {
        let mut chances = self.0.chances.lock();
        change(&mut chances);
        (self.0.injects_anything).store(chances.settings.injects_anything(), Relaxed);
    }

    fn fail(&self) -> Rejection {
        self.0.counters.add(FAILURES);
        (self.0.identity).emit(Level::Notable, || EventKind::FailureInjected);
        self.0.identity.rejection(Reason::InjectedFault, None)
    }
}

/// It counts an attempt that it stands in for. A pause's ticket says whether that is to fail.
impl StageHooks for FaultInjector {
    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, _: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        (!self.0.injects_anything.load(Relaxed)).then_some(Ok(Ticket::default()))
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        let (identity, (fails, latency)) = (&self.0.identity, self.0.chances.lock().roll());
        let wait = call.allowed_wait(&identity.clock, latency);
        if wait == Nanos::ZERO && !fails {
            return Ok(Ticket::default());
        }
        let since = call.now(&identity.clock);
        call.start_attempt();
        if wait == Nanos::ZERO {
            return Err(Halt::Refused(self.fail()));
        }
        self.0.counters.add(DELAYS);
        let (latency, word) = (latency.duration(), fails.into());
        identity.emit(Level::Notable, || EventKind::LatencyInjected { latency });
        Err(Halt::Paused(Pause {
            ticket: Ticket { since, word },
            until: since + wait,
        }))
    }

    #[inline(always)]
    fn succeed(&self, _: Ticket, _: &mut CallContext) {}

    fn leave(&self, _: Ticket, _: &mut CallContext, _: &mut Exit<'_>) -> Option<Pause> {
        None
    }

    fn end_pause(&self, ticket: Ticket, call: &mut CallContext) -> Result<Ticket, Rejection> {
        let identity = &self.0.identity;
        if call.is_late(&identity.clock) {
            // The driver turns a fault at the deadline into a timeout.
            Err(identity.rejection(Reason::InjectedFault, None))
        } else if ticket.word != 0 {
            Err(self.fail())
        } else {
            // The operation's start counts the attempt again.
            call.attempts -= 1;
            Ok(ticket)
        }
    }
}
