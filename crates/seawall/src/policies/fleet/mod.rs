//! What a store implements, so that a fleet can share its limits and breakers.
//!
//! To use a store you need nothing from here: pass one, such as `seawall_redis::RedisStore`, to the
//! `shared` setting of a [rate limiter](crate::RateLimiterSettings::shared), a
//! [bulkhead](crate::BulkheadSettings::shared) or a
//! [circuit breaker](crate::CircuitBreakerSettings::shared).
//!
//! To write one, implement [`Backend`]. Each shared policy asks it for a *link*, through which the
//! policy deals with the fleet, and gives it a [`Member`], through which it brings the policy news.
//! The policy keeps its own events, totals and deadlines. It drops the link when it has no more use
//! for it, and the link then gives back what it holds.

mod admissions;
mod breaker;
mod limits;
mod link;
mod member;
mod pacer;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use breaker::{BreakerLink, BreakerMember, Cause, Change};
pub use limits::{Answer, BulkheadLink, Claim, Correction, LimiterLink, Ruling};
pub use member::{FleetMetrics, Member};
pub use pacer::PacerLink;

pub(crate) use admissions::RemoteAdmissions;
pub(crate) use breaker::Movable;
pub(crate) use limits::Amounts;
pub(crate) use link::{ActiveLink, StoreLink};
pub(crate) use member::SharedPolicy;

use crate::policies::{BulkheadSettings, CircuitBreakerSettings, RateLimiterSettings};

/// Links policies to those of the same kind and name on other nodes.
///
/// These methods, and each link's `reconfigure`, `available` and `balance`, are called while a policy is
/// locked. They must return at once, and must not use the policy. Its `Debug` form is shown to
/// operators, so it must hold no secret.
pub trait Backend: fmt::Debug + Send + Sync + 'static {
    /// Links a rate limiter.
    fn rate_limiter(&self, member: Member, settings: &RateLimiterSettings) -> Box<dyn LimiterLink>;

    /// Links a bulkhead.
    fn bulkhead(&self, member: Member, settings: &BulkheadSettings) -> Box<dyn BulkheadLink>;

    /// Links a circuit breaker.
    fn circuit_breaker(
        &self,
        member: BreakerMember,
        settings: &CircuitBreakerSettings,
    ) -> Box<dyn BreakerLink>;

    /// Links a pacer. By default each node keeps its pauses to itself.
    fn pacer(&self, _member: Member) -> Box<dyn PacerLink> {
        Box::new(pacer::Unshared)
    }

    /// Whether its rate limiters keep to [several limits](RateLimiterSettings::limits) and to units.
    /// By default they do not, and such settings are invalid.
    fn has_several_limits(&self) -> bool {
        false
    }

    /// The longest that its links keep a call waiting, beyond the call's patience. The default is
    /// zero.
    fn timeout(&self) -> Duration {
        Duration::ZERO
    }
}

/// A [`Backend`] as settings hold it. A policy keeps its link for as long as new settings name the
/// same store.
#[derive(Clone)]
pub struct Store(Arc<Box<dyn Backend>>);

impl Store {
    /// Wraps `backend`.
    pub fn new(backend: impl Backend) -> Self {
        // The box keeps the pointer to one word in the settings of every policy, shared or not.
        Self(Arc::new(Box::new(backend)))
    }

    /// The longest that a call waits for it.
    pub fn timeout(&self) -> Duration {
        self.0.timeout()
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &**self.0
    }
}

/// Stores are equal when they are clones.
impl PartialEq for Store {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Store {}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
