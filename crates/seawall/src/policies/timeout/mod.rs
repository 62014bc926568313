//! Stops waiting for a call that takes too long.

mod describe;
mod settings;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use settings::TimeoutSettings;

use crate::base::{AfterUnlock, AtomicNanos, Counters, Mutex, Nanos};
use crate::engine::{CallContext, Exit, Pause, StageHooks, Ticket};
use crate::model::{PolicyKind, Reason, Rejection};
use crate::observe::{Described, EventKind, Identity, Level};
use crate::policies::handle;
use crate::time::Clock;

/// Gives everything inside it a deadline.
///
/// Outside a retry it limits the whole call, and inside one each attempt. The earliest deadline
/// wins, and time spent in queues counts against it. The operation can read the time left from its
/// [`Attempt`](crate::Attempt), and guarded calls nested in it inherit the
/// [`Deadline`](crate::Deadline).
///
/// ```
/// use std::{future, time::Duration};
/// use seawall::{Reason, Timeout};
///
/// # futures::executor::block_on(async {
/// let timeout = Timeout::builder().duration(Duration::from_millis(20)).build("search")?;
/// let error = timeout.run(future::pending::<Result<(), String>>).await.unwrap_err();
/// assert_eq!(error.reason(), Some(Reason::TimedOut));
/// # Ok::<(), seawall::SettingsError>(())
/// # }).unwrap();
/// ```
///
/// The default is 10 seconds.
///
/// # Cancellation
///
/// At the deadline an async operation is dropped, and may or may not have taken effect. A blocking
/// one cannot be interrupted: the deadline ends its waits and retries, a late error counts as a
/// timeout, and a late success is returned.
#[derive(Clone)]
pub struct Timeout(Arc<Shared>);

struct Shared {
    identity: Identity,
    limit: AtomicNanos,
    counters: Counters<4>,
    settings: Mutex<TimeoutSettings>,
}

const SUCCEEDED: usize = 0;
const FAILED: usize = 1;
const TIMED_OUT: usize = 2;
const CANCELLED: usize = 3;

/// The totals of a [`Timeout`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TimeoutMetrics {
    /// Calls that gave a value.
    pub succeeded: u64,
    /// Calls that failed for some other reason than this timeout.
    pub failed: u64,
    /// Calls that this timeout ended.
    pub timed_out: u64,
    /// Calls that were cancelled.
    pub cancelled: u64,
}

handle!(Timeout, TimeoutSettings);

impl Timeout {
    /// Its current settings.
    pub fn settings(&self) -> TimeoutSettings {
        self.0.settings.lock().clone()
    }

    /// Its totals.
    pub fn metrics(&self) -> TimeoutMetrics {
        TimeoutMetrics {
            succeeded: self.0.counters.get(SUCCEEDED),
            failed: self.0.counters.get(FAILED),
            timed_out: self.0.counters.get(TIMED_OUT),
            cancelled: self.0.counters.get(CANCELLED),
        }
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: TimeoutSettings) -> Self {
        Self(Arc::new(Shared {
            identity: Identity::new(PolicyKind::Timeout, name, clock),
            limit: AtomicNanos::new(settings.duration.into()),
            counters: Counters::default(),
            settings: Mutex::new(settings),
        }))
    }

    fn apply(&self, settings: TimeoutSettings) -> AfterUnlock {
        let mut current = self.0.settings.lock();
        self.0.limit.store(settings.duration.into(), Relaxed);
        *current = settings;
        Box::new(|| {})
    }
}

/// A ticket holds the deadline with which the call entered.
impl StageHooks for Timeout {
    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        let (since, outer) = (call.now(&self.0.identity.clock), call.deadline());
        call.inherited.deadline = outer.min(since + self.0.limit.load(Relaxed));
        Some(Ok(Ticket {
            since,
            word: outer.0,
        }))
    }

    #[inline(always)]
    fn succeed(&self, ticket: Ticket, call: &mut CallContext) {
        let identity = &self.0.identity;
        call.inherited.deadline = Nanos(ticket.word);
        self.0.counters.add(SUCCEEDED);
        identity.emit(Level::Routine, move || EventKind::Succeeded {
            duration: Some((identity.clock.now() - ticket.since).duration()),
        });
    }

    fn leave(&self, ticket: Ticket, call: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        let (identity, outcome) = (&self.0.identity, &exit.outcome);
        let (deadline, now) = (call.deadline(), call.now(&identity.clock));
        let has_expired = self.has_set(ticket, deadline) && now >= deadline;
        call.inherited.deadline = Nanos(ticket.word);
        if outcome.is_good() {
            self.succeed(ticket, call);
        } else if outcome.is_cancelled() {
            self.0.counters.add(CANCELLED);
        } else if has_expired && outcome.reason() == Some(Reason::TimedOut) {
            self.0.counters.add(TIMED_OUT);
            let limit = (deadline - ticket.since).duration();
            identity.emit(Level::Notable, || EventKind::TimedOut { limit });
        } else {
            self.0.counters.add(FAILED);
            identity.emit(Level::Notable, || {
                Described::outcome(outcome).in_event(|error| EventKind::Failed {
                    duration: Some((now - ticket.since).duration()),
                    error,
                })
            });
        }
        None
    }

    fn has_set(&self, ticket: Ticket, deadline: Nanos) -> bool {
        deadline < Nanos(ticket.word)
    }
}
