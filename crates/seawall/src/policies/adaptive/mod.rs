//! Finds out how many calls a service can take at once, and sheds the rest.

mod admission;
mod baseline;
mod control;
mod describe;
mod queue;
mod refusals;
mod reserve;
mod round;
mod search;
mod settings;
mod shared;
mod shedding;
mod stage;
mod trend;

use std::sync::Arc;
use std::time::Duration;

pub use settings::AdaptiveLimitSettings;

use crate::base::AfterUnlock;
use crate::policies::handle;
use crate::time::Clock;
use shared::{Shared, TAKEN};

/// A limit on concurrent calls that appears when a service is overloaded, and finds its capacity.
///
/// Past its capacity a service only queues, until every call times out and all its work is wasted.
/// This limit keeps it busy with calls that can still be answered, and holds back the rest. Put it
/// inside any retry, so that it times single attempts, and outside their timeout. Every
/// [`Preset`](crate::Preset) has one.
///
/// ```
/// use seawall::{AdaptiveLimit, Priority, Reason};
///
/// let limit = AdaptiveLimit::builder().initial_limit(6).build("search")?;
/// let running: Vec<_> = (0..5).map(|_| limit.try_acquire()).collect::<Result<_, _>>()?;
///
/// let search = |priority| limit.prepare(|_| Ok::<_, String>("found")).priority(priority).call();
/// assert_eq!(search(Priority::Low).unwrap_err().reason(), Some(Reason::Overloaded));
/// assert_eq!(search(Priority::Normal)?, "found");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # How the limit moves
///
/// - There is none until even the quickest calls keep getting slower, nothing but timeouts come back,
///   or the service turns calls away at once. A slow class of calls, or a step in latency, is not that.
/// - It then falls while calls take longer than the [tolerance](AdaptiveLimitSettings::tolerance)
///   allows, and grows while they do not. It can fall below one, by pausing between calls.
/// - If deep cuts do not help, the service is only slow or flaky, and the limit goes back up.
/// - It goes away after five seconds with room for every call.
/// - It leaves out the delays and failures of nested calls that have a limit and a breaker of their own.
///   So a server's limit answers to the server's own load, and not to that of one dependency.
///
/// A body or a stream counts only until it begins to arrive, except against the
/// [maximum](AdaptiveLimitSettings::max_limit).
///
/// # Waiting
///
/// A call that finds no slot waits for most of its deadline, or for a second if it has none, so that
/// a burst is served and not refused. Once the queue has outlasted such a wait, the overload is no
/// burst: calls then wait about as long as an answer takes, and the newest is served first. A retry
/// never waits. Until the limit has been seen to help, a call whose wait is over is let through, and
/// no call waits once callers have begun to leave the queue.
///
/// # Priorities
///
/// A call leaves a sixth of the limit free for each [`Priority`](crate::Priority) above its own.
/// Those above normal count only if they were used in the last ten seconds. Calls that may wait share
/// the queue in that way instead, and are served by priority.
///
/// # Cancellation
///
/// A call that is dropped or panics frees its slot, and a waiter leaves the queue. If it had waited
/// unusually long for an answer, it counts as a timeout, but not against more patient callers.
#[derive(Clone)]
pub struct AdaptiveLimit(Arc<Shared>);

/// A snapshot of an [`AdaptiveLimit`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AdaptiveLimitMetrics {
    /// How many calls may now run at once. It is `u32::MAX` while there is no limit.
    pub limit: u32,
    /// The calls that hold a slot. It is above the limit for a while after that falls.
    pub running: u32,
    /// The calls in the queue.
    pub waiting: u32,
    /// How long a typical call takes without load, once it has been measured.
    pub baseline: Option<Duration>,
    /// How long a typical call has taken of late, once it has been measured.
    pub latency: Option<Duration>,
    /// All the calls that it ever admitted.
    pub admitted: u64,
    /// All the calls that it ever refused.
    pub rejected: u64,
}

handle!(AdaptiveLimit, AdaptiveLimitSettings);

impl AdaptiveLimit {
    /// Its current settings.
    pub fn settings(&self) -> AdaptiveLimitSettings {
        self.0.locked.lock().admission.search.settings.clone()
    }

    /// Its limit, what that rests on, and its totals.
    pub fn metrics(&self) -> AdaptiveLimitMetrics {
        let duration = |nanos: f64| Duration::from_nanos(nanos.round() as u64);
        let locked = self.0.locked.lock();
        let (admission, search) = (&locked.admission, &locked.admission.search);
        AdaptiveLimitMetrics {
            limit: admission.limit(),
            running: self.0.load().running,
            waiting: admission.queue.len(),
            baseline: search.baseline().map(duration),
            latency: search.reading.map(|it| duration(it.mean)),
            admitted: self
                .0
                .counters
                .get(TAKEN)
                .saturating_sub(locked.not_admitted),
            rejected: locked.rejected,
        }
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: AdaptiveLimitSettings) -> Self {
        Self(Shared::new(name, clock, settings))
    }

    fn apply(&self, settings: AdaptiveLimitSettings) -> AfterUnlock {
        let (now, shared) = (self.0.identity.clock.now(), Arc::clone(&self.0));
        let ((), aftermath) =
            shared.update(now, |locked| locked.admission.search.reconfigure(settings));
        Box::new(move || shared.announce(aftermath))
    }
}
