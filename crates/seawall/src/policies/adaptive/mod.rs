//! Finds out how many calls a service can take at once, and sheds the rest.

mod baseline;
mod describe;
mod reserve;
mod round;
mod search;
mod settings;
mod stage;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub use settings::AdaptiveLimitSettings;

use crate::base::{AfterUnlock, AtomicNanos, Counters, Mutex};
use crate::model::PolicyKind;
use crate::observe::{EventKind, Identity, Level};
use crate::policies::{Slots, handle};
use crate::time::Clock;
use reserve::Reserve;
use search::Search;

/// A limit on concurrent calls that finds a service's capacity from its latency.
///
/// Past its capacity a service only queues, and every call gets slower. This limit grows while
/// calls are nearly as quick as without load, and falls when they are not, so the service stays busy
/// and the excess is refused at once. Put it inside any retry, so that it times single attempts, and
/// outside their timeout. [`Preset::Adaptive`](crate::Preset::Adaptive) does.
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
/// - It grows to at most three times what calls have used, so it stays put while traffic is light.
/// - It falls when calls take longer than the [tolerance](AdaptiveLimitSettings::tolerance) allows,
///   and either fill the limit or fail. Slow failures count as latency, and quick ones do not count.
/// - Under overload, it now and then halves itself for a few calls' time to measure the latency
///   without load. That is also how it learns that a service has become slower or quicker for good.
///
/// Queueing that other clients cause looks like a slower service. So until a higher latency has
/// lasted through a long spell with room for every call, the limit tolerates only a quarter more than
/// it. That keeps some ten clients of one service from driving each other's limits up. Where there are
/// more clients than it has workers, the service does best to have a limit of its own.
///
/// # Priorities
///
/// A call leaves a sixth of the limit free for each [`Priority`](crate::Priority) above its own.
/// Those above normal count only if they were used in the last ten seconds. Calls that may wait share
/// the queue in that way instead, and are served by priority and then in order of arrival.
///
/// # Defaults
///
/// It starts at 20, stays between 1 and 1000, tolerates twice the latency without load, and lets no
/// call wait. See [`AdaptiveLimitSettings`].
///
/// # Cancellation
///
/// A call that is dropped or panics frees its slot, and a waiter leaves the queue. Neither those nor
/// calls that a stage further in refuses have any effect on the limit.
#[derive(Clone)]
pub struct AdaptiveLimit(Arc<Shared>);

struct Shared {
    identity: Identity,
    slots: Slots,
    /// The size of `slots`. It changes under the lock of `search`.
    limit: AtomicU32,
    max_wait: AtomicNanos,
    reserve: Reserve,
    /// The calls that found no free slot since the last sample.
    crowded_out: AtomicU64,
    counters: Counters<2>,
    search: Mutex<Search>,
}

const ADMITTED: usize = 0;
const REJECTED: usize = 1;

/// A snapshot of an [`AdaptiveLimit`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AdaptiveLimitMetrics {
    /// How many calls may now run at once.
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
        self.0.search.lock().settings.clone()
    }

    /// Its limit, what that rests on, and its totals.
    pub fn metrics(&self) -> AdaptiveLimitMetrics {
        let (search, duration) = (self.0.search.lock(), |nanos: f64| {
            Duration::from_nanos(nanos.round() as u64)
        });
        let occupancy = self.0.slots.occupancy();
        AdaptiveLimitMetrics {
            limit: occupancy.size,
            running: occupancy.in_use,
            waiting: occupancy.waiting,
            baseline: search.baseline.latency().map(duration),
            latency: search.latency.map(duration),
            admitted: self.0.counters.get(ADMITTED),
            rejected: self.0.counters.get(REJECTED),
        }
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: AdaptiveLimitSettings) -> Self {
        let limit = settings.get_initial_limit();
        Self(Arc::new(Shared {
            identity: Identity::new(PolicyKind::AdaptiveLimit, name, clock),
            slots: Slots::new(limit),
            limit: AtomicU32::new(limit),
            max_wait: AtomicNanos::new(settings.max_wait.into()),
            reserve: Reserve::default(),
            crowded_out: AtomicU64::new(0),
            counters: Counters::default(),
            search: Mutex::new(Search::new(settings)),
        }))
    }

    fn apply(&self, settings: AdaptiveLimitSettings) -> AfterUnlock {
        let mut search = self.0.search.lock();
        self.0.max_wait.store(settings.max_wait.into(), Relaxed);
        search.reconfigure(settings);
        self.follow(&search).unwrap_or_else(|| Box::new(|| {}))
    }

    /// Puts the search's limit into effect, if it has changed.
    fn follow(&self, search: &Search) -> Option<AfterUnlock> {
        let (from, to) = (self.0.limit.load(Relaxed), search.limit());
        if from == to {
            return None;
        }
        self.0.limit.store(to, Relaxed);
        let (granted, this) = (self.0.slots.resize(to), self.clone());
        Some(Box::new(move || {
            drop(granted);
            (this.0.identity).emit(Level::Notable, || EventKind::LimitChanged { from, to });
        }))
    }
}
