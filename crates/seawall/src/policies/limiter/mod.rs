//! Limits how often calls start.

mod admission;
mod describe;
mod fleet;
mod limit;
mod limits;
mod line;
mod meter;
mod periodic;
mod promises;
mod quota;
mod settings;
mod smooth;
mod stage;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

pub use limit::Limit;
pub(crate) use meter::Spent;
pub use settings::RateLimiterSettings;

use crate::base::{AfterUnlock, Counters, Nanos};
use crate::model::{PolicyKind, Reason, Rejection};
use crate::observe::{EventKind, Identity, Level};
use crate::policies::fleet::{FleetMetrics, LimiterLink, RemoteAdmissions};
use crate::policies::handle;
use crate::time::Clock;
use admission::Decision;
use promises::Promise;
use quota::Quota;

/// Keeps calls within a quota, such as a provider's 100 a second.
///
/// Time is cut into periods, counted from when it is built, and each starts with the full number of
/// permits. Unused ones do not carry over. Two periods' permits can thus be spent close together,
/// on either side of a boundary; [`smooth`](RateLimiterSettings::smooth_burst) mode spreads them out.
///
/// A call that finds no permit waits in line if its turn will come in time, and is otherwise refused
/// at once. It can have [several limits](Limit), and count [tokens](crate::Usage) as well as
/// requests. Clones share their permits.
///
/// ```
/// use std::time::Duration;
/// use seawall::RateLimiter;
///
/// let limiter = RateLimiter::builder().limit(2).period(Duration::from_secs(60)).build("sms")?;
/// let send = || Ok::<_, String>("sent");
///
/// assert!(limiter.call(send).is_ok() && limiter.call(send).is_ok());
/// let rejection = limiter.call(send).unwrap_err().into_inner().unwrap_err();
/// assert!(rejection.retry_after() <= Some(Duration::from_secs(60)));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
///
/// # Defaults
///
/// 50 permits a second, and no waiting. See [`RateLimiterSettings`].
///
/// # Cancellation
///
/// A permit is spent only by a request that starts, and at the moment when it does. A waiter holds
/// none, so one that leaves costs nothing. If a stage further in refuses the call, or no connection
/// can be made, the permits come back. If such a stage keeps it waiting, it takes them again
/// afterwards, ahead of the line and within what is left of its wait.
#[derive(Clone)]
pub struct RateLimiter(Arc<Shared>);

struct Shared {
    identity: Identity,
    quota: Quota,
    counters: Counters<2>,
    waiting: AtomicU32,
    has_missed_unit: AtomicBool,
    remote: RemoteAdmissions<dyn LimiterLink>,
}

const ADMITTED: usize = 0;
const REJECTED: usize = 1;

/// A snapshot of a [`RateLimiter`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RateLimiterMetrics {
    /// What is [available](LimitMetrics::available) of its first limit.
    pub available: i64,
    /// Each of its limits.
    pub limits: Vec<LimitMetrics>,
    /// How long a call that came now would have to wait for one permit, unless it is shared.
    pub next_permit_in: Option<Duration>,
    /// The calls that are waiting for their permits.
    pub waiting: u32,
    /// All the calls that it ever admitted, and all the reservations that it made.
    pub admitted: u64,
    /// All those that it ever refused. That includes admitted calls which found no permits after a
    /// wait further in.
    pub rejected: u64,
    /// How it stands with its store, if it is shared.
    pub fleet: Option<FleetMetrics>,
}

/// A snapshot of one of a [`RateLimiter`]'s limits.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LimitMetrics {
    /// The limit.
    pub limit: Limit,
    /// The permits that can be taken now. It is negative while later ones are waited for or owed. If
    /// the limiter is shared, they are the fleet's as last heard, and never negative.
    pub available: i64,
    /// The time until its period ends, or until a smooth limit is whole again, if that is known.
    pub resets_in: Option<Duration>,
}

/// Permits taken from a [`RateLimiter`], which may be used after a wait.
#[derive(Debug)]
#[must_use = "the permits must not be used before `due_in` has passed"]
pub struct Reservation {
    limiter: RateLimiter,
    promise: Option<Promise>,
    wait: Duration,
}

impl Reservation {
    /// How long the caller has to wait before using them, from when the reservation was made.
    #[must_use = "this does not wait"]
    pub fn due_in(&self) -> Duration {
        self.wait
    }

    /// Gives back permits that are not due yet. Dropping the reservation leaves them spent.
    pub fn cancel(self) {
        if let Some(promise) = self.promise {
            self.limiter.0.quota.cancel(self.limiter.now(), promise);
        }
    }
}

handle!(RateLimiter, RateLimiterSettings);

impl RateLimiter {
    /// Its current settings.
    pub fn settings(&self) -> RateLimiterSettings {
        self.0.quota.settings.read(Clone::clone)
    }

    /// Its balance and its totals.
    pub fn metrics(&self) -> RateLimiterMetrics {
        let limits = self.0.quota.metrics(self.now());
        RateLimiterMetrics {
            available: limits[0].available,
            limits,
            waiting: self.0.waiting.load(Relaxed) + self.0.remote.waiting(),
            next_permit_in: self.0.quota.next_permit_in(self.now()).map(Nanos::duration),
            admitted: self.0.counters.get(ADMITTED),
            rejected: self.0.counters.get(REJECTED),
            fleet: self.0.quota.fleet(),
        }
    }

    /// Takes permits without blocking, and leaves the waiting to the caller. A shared limiter may
    /// have to ask its store, and blocks for at most the store's timeout.
    ///
    /// A reservation goes ahead of the calls that are waiting. With several limits, it is made only
    /// if its permits are there now.
    ///
    /// # Errors
    ///
    /// [`Reason::RateLimited`] if they are not due within the allowed wait, and
    /// [`Reason::CostTooHigh`] if they are more than the whole limit or burst.
    pub fn reserve(&self, permits: u32) -> Result<Reservation, Rejection> {
        let (promise, wait) = match self.0.quota.reserve(self.now(), permits) {
            Ok(promise) => (
                promise,
                promise.map_or(Duration::ZERO, |it| it.wait.duration()),
            ),
            Err(Decision::Remote(request)) => (None, self.reserve_in_fleet(&request)?),
            Err(Decision::Refused(wait)) => {
                return Err(self.refuse(Reason::RateLimited, Some(wait)));
            }
            Err(_) => return Err(self.refuse(Reason::CostTooHigh, None)),
        };
        self.count_admission(wait);
        Ok(Reservation {
            limiter: self.clone(),
            promise,
            wait,
        })
    }

    /// Gives up the permits that could be taken now. Promises stand.
    pub fn drain(&self) {
        if let Some(link) = self.0.quota.drain(self.now()) {
            link.drain();
        }
        self.0.identity.emit(Level::Notable, || EventKind::Drained);
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: RateLimiterSettings) -> Self {
        let to_share = settings.shared.is_some().then(|| settings.clone());
        let limiter = Self(Arc::new(Shared {
            identity: Identity::new(PolicyKind::RateLimiter, name, clock),
            quota: Quota::new(settings.shared(None), clock.now()),
            counters: Counters::default(),
            waiting: AtomicU32::new(0),
            has_missed_unit: AtomicBool::new(false),
            remote: RemoteAdmissions::default(),
        }));
        // A link needs a policy to report to.
        drop(to_share.map(|settings| limiter.apply(settings)));
        limiter
    }

    fn apply(&self, settings: RateLimiterSettings) -> AfterUnlock {
        let replaced = self.0.quota.reconfigure(self.now(), settings, &self.0);
        Box::new(|| drop(replaced))
    }

    fn now(&self) -> Nanos {
        self.0.identity.clock.now()
    }

    #[inline(always)]
    fn count_admission(&self, wait: Duration) {
        self.0.counters.add(ADMITTED);
        (self.0.identity).emit(Level::Routine, move || EventKind::Admitted { wait });
    }

    fn refuse(&self, reason: Reason, wait: Option<Nanos>) -> Rejection {
        self.0.counters.add(REJECTED);
        self.0.identity.refuse(reason, wait)
    }

    /// What it has spent, for a limiter with the same settings to [`resume`](Self::resume) from.
    pub(crate) fn spent(&self) -> Vec<Spent> {
        self.0.quota.spent(self.now())
    }

    /// Takes the place of `other`, so it must have no more left than if it had made the same calls.
    pub(crate) fn take_over_from(&self, other: &Self) {
        let (now, limits) = (self.now(), other.settings().get_limits());
        self.0
            .quota
            .take_over(now, &Vec::from_iter(limits.into_iter().zip(other.spent())));
    }

    pub(crate) fn resume(&self, spent: &[Spent]) {
        self.0.quota.resume(self.now(), spent);
    }
}
