//! Limits how often calls start.

mod describe;
mod fleet;
mod periodic;
mod promises;
mod quota;
mod settings;
mod smooth;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

pub use settings::RateLimiterSettings;

use crate::base::{AfterUnlock, Counters, Nanos};
use crate::engine::{CallContext, Exit, Halt, Pause, StageHooks, Ticket};
use crate::model::{PolicyKind, Reason, Rejection};
use crate::observe::{EventKind, Identity, Level};
use crate::policies::fleet::{FleetMetrics, LimiterLink, RemoteAdmissions};
use crate::policies::handle;
use crate::time::Clock;
use fleet::RemoteRequest;
use quota::{Denial, Grant, Quota};

/// Keeps calls within a quota, such as a provider's 100 a second.
///
/// Time is cut into periods, counted from when it is built, and each starts with the full number of
/// permits. Unused ones do not carry over. Two periods' permits can thus be spent close together,
/// on either side of a boundary; [`smooth`](RateLimiterSettings::smooth_burst) mode spreads them out.
///
/// A call that finds no permit is told when one is due. If it may wait that long, the permit is
/// promised to it and it sleeps; otherwise it is refused at once. A [costly](crate::Call::cost)
/// call borrows from later periods in the same way. Clones share their permits.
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
/// A permit is spent once its call is admitted. One that was promised to a call which is then
/// dropped goes back as soon as no later promise stands behind it.
#[derive(Clone)]
pub struct RateLimiter(Arc<Shared>);

struct Shared {
    identity: Identity,
    quota: Quota,
    counters: Counters<2>,
    waiting: AtomicU32,
    remote: RemoteAdmissions<dyn LimiterLink>,
}

const ADMITTED: usize = 0;
const REJECTED: usize = 1;

/// A snapshot of a [`RateLimiter`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RateLimiterMetrics {
    /// The permits that can be taken now. It is negative while later ones are promised. If it is
    /// shared, they are the fleet's as last heard, and never negative.
    pub available: i64,
    /// How long a call that came now would have to wait for one permit, unless it is shared.
    pub next_permit_in: Option<Duration>,
    /// The calls that are waiting for their permits.
    pub waiting: u32,
    /// All the calls and reservations that it ever gave or promised permits.
    pub admitted: u64,
    /// All those that it ever refused.
    pub rejected: u64,
    /// How it stands with its store, if it is shared.
    pub fleet: Option<FleetMetrics>,
}

/// Permits taken from a [`RateLimiter`], which may be used after a wait.
#[derive(Debug)]
#[must_use = "the permits must not be used before `due_in` has passed"]
pub struct Reservation {
    limiter: RateLimiter,
    permits: u32,
    place: Option<u64>,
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
        if let Some(place) = self.place {
            self.limiter
                .0
                .quota
                .cancel(self.limiter.now(), place, self.permits);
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
        RateLimiterMetrics {
            available: self.0.quota.balance(self.now()),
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
    /// # Errors
    ///
    /// [`Reason::RateLimited`] if they are not due within the allowed wait, and
    /// [`Reason::CostTooHigh`] if they are more than a smooth limiter's burst.
    pub fn reserve(&self, permits: u32) -> Result<Reservation, Rejection> {
        let now = self.now();
        let (place, wait) = match self.grant(now, permits, Nanos::NEVER)? {
            Ok(grant) => (grant.place, grant.wait_from(now)),
            Err(request) => (None, self.reserve_in_fleet(&request)?),
        };
        Ok(Reservation {
            limiter: self.clone(),
            permits,
            place,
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

    fn grant(
        &self,
        now: Nanos,
        permits: u32,
        latest: Nanos,
    ) -> Result<Result<Grant, RemoteRequest>, Rejection> {
        match self.0.quota.reserve(now, permits, latest) {
            Ok(grant) => {
                self.count_admission(grant.wait_from(now));
                Ok(Ok(grant))
            }
            Err(Denial::Remote(request)) => Ok(Err(request)),
            Err(Denial::DueIn(wait)) => Err(self.refuse(Some(wait))),
            Err(Denial::AboveBurst) => {
                self.0.counters.add(REJECTED);
                Err(self.0.identity.refuse(Reason::CostTooHigh, None))
            }
        }
    }

    fn refuse(&self, wait: Option<Nanos>) -> Rejection {
        self.0.counters.add(REJECTED);
        self.0.identity.refuse(Reason::RateLimited, wait)
    }
}

impl Grant {
    fn wait_from(self, now: Nanos) -> Duration {
        self.place
            .map_or(Duration::ZERO, |_| (self.due - now).duration())
    }
}

/// The ticket of a pause holds the place of its promise.
impl StageHooks for RateLimiter {
    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        let now = call.now(&self.0.identity.clock);
        if !self.0.quota.try_take(now, call.options.cost) {
            return None;
        }
        self.count_admission(Duration::ZERO);
        Some(Ok(Ticket::default()))
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        let now = call.now(&self.0.identity.clock);
        // A permit that comes at the deadline would be wasted.
        let latest = if call.options.may_wait {
            call.deadline() - Nanos(1)
        } else {
            now
        };
        let grant = self.grant(now, call.options.cost, latest);
        let grant = match grant.map_err(Halt::Refused)? {
            Ok(grant) => grant,
            Err(request) => return self.enter_fleet(&request, call),
        };
        let Some(word) = grant.place else {
            return Ok(Ticket::default());
        };
        self.0.waiting.fetch_add(1, Relaxed);
        Err(Halt::Paused(Pause {
            ticket: Ticket { since: now, word },
            until: grant.due,
        }))
    }

    #[inline(always)]
    fn succeed(&self, _: Ticket, _: &mut CallContext) {}

    fn leave(&self, _: Ticket, _: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        let settings = &self.0.quota.settings;
        if settings.read(|settings| exit.outcome.is_any_of(&settings.drain_on)) {
            self.drain();
        }
        None
    }

    fn kept_until(&self, now: Nanos) -> Nanos {
        self.0.quota.full_at(now)
    }

    fn poll_pause(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        match ticket.is_remote() {
            true => self.poll_fleet(ticket, call, context),
            false => Poll::Pending,
        }
    }

    fn end_pause(&self, ticket: Ticket, _: &mut CallContext) -> Result<Ticket, Rejection> {
        if ticket.is_remote() {
            self.0.remote.remove(ticket);
            return Err(self.refuse(None));
        }
        self.0.waiting.fetch_sub(1, Relaxed);
        Ok(ticket)
    }

    fn abandon_pause(&self, ticket: Ticket, call: &mut CallContext) {
        if ticket.is_remote() {
            return drop(self.0.remote.remove(ticket));
        }
        self.0.waiting.fetch_sub(1, Relaxed);
        self.0
            .quota
            .cancel(self.now(), ticket.word, call.options.cost);
    }
}
