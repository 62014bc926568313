//! Stops waiting for a call that takes too long.

mod describe;
mod settings;
mod stage;
mod usual;

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub use settings::TimeoutSettings;

use crate::base::{AfterUnlock, AtomicNanos, Counters, Mutex};
use crate::model::PolicyKind;
use crate::observe::Identity;
use crate::policies::handle;
use crate::time::Clock;
use usual::Usual;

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
/// # Adaptive timeouts
///
/// An [adaptive](TimeoutSettings::adaptive) one has no duration. It drops a call's first attempt
/// only if that is stuck and a retry will follow, which takes all of these:
///
/// - The attempt has run for a tenth of the time allowed, and three times as long as any answer has
///   taken of late. At least two thirds of the time are left.
/// - The call is async and may be repeated, and its retry has attempts and budget left.
/// - The dependency has answered later requests, or this is the first to be dropped since it last did.
///
/// So a write, a blocking call and a dependency that it knows nothing of get the whole deadline.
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
    idle_timeout: AtomicNanos,
    /// The flags that a new ticket gets.
    mode: AtomicU8,
    usual: Usual,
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
        let timeout = Self(Arc::new(Shared {
            identity: Identity::new(PolicyKind::Timeout, name, clock),
            limit: AtomicNanos::default(),
            idle_timeout: AtomicNanos::default(),
            mode: AtomicU8::default(),
            usual: Usual::default(),
            counters: Counters::default(),
            settings: Mutex::default(),
        }));
        drop(timeout.apply(settings));
        timeout
    }

    fn apply(&self, settings: TimeoutSettings) -> AfterUnlock {
        let mut current = self.0.settings.lock();
        self.0.limit.store(settings.duration.into(), Relaxed);
        self.0
            .idle_timeout
            .store(settings.get_idle_timeout().into(), Relaxed);
        self.0.mode.store(stage::mode(&settings), Relaxed);
        *current = settings;
        Box::new(|| {})
    }
}
