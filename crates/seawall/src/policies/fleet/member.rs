//! A policy as its store sees it, and how the two stand with each other.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use crate::model::Name;
use crate::observe::{Described, Draft, EventKind, Identity};

/// How a shared policy stands with its store.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FleetMetrics {
    /// The last known number of nodes that share the policy, this one included.
    pub nodes: u32,
    /// Whether it is deciding alone, because the store does not answer.
    pub is_degraded: bool,
    /// How many times it has become degraded.
    pub outages: u64,
    /// Whether the store is set to drop keys when it is full.
    pub may_evict: bool,
}

/// A shared policy, as its link reports to it. It does not keep the policy alive.
///
/// [`degrade`](Self::degrade), [`heal`](Self::heal) and [`note_eviction`](Self::note_eviction) run the application's listeners.
#[derive(Clone)]
pub struct Member(Arc<MemberState>);

struct MemberState {
    name: Name,
    policy: Weak<dyn SharedPolicy>,
    nodes: AtomicU32,
    is_degraded: AtomicBool,
    outages: AtomicU64,
    may_evict: AtomicBool,
}

pub(crate) trait SharedPolicy: Send + Sync + 'static {
    fn identity(&self) -> &Identity;
}

impl Member {
    /// The policy's name, by which the fleet knows it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Sets the size of the fleet in its metrics.
    pub fn count_nodes(&self, nodes: u32) {
        self.0.nodes.store(nodes, Relaxed);
    }

    /// The store has stopped answering. `cause` goes into an event, so it must hold no secret.
    pub fn degrade(&self, cause: &dyn fmt::Display) {
        if !self.0.is_degraded.swap(true, Relaxed) {
            self.0.outages.fetch_add(1, Relaxed);
            self.report(|| {
                Described::public(cause.to_string()).in_event(|error| EventKind::Degraded { error })
            });
        }
    }

    /// The store answers again.
    pub fn heal(&self) {
        if self.0.is_degraded.swap(false, Relaxed) {
            self.report(|| EventKind::Healed);
        }
    }

    /// Says whether the store is set to drop keys when it is full.
    pub fn note_eviction(&self, may_evict: bool) {
        if !self.0.may_evict.swap(may_evict, Relaxed) && may_evict {
            self.report(|| EventKind::StoreMayEvict);
        }
    }

    fn report<K: Into<Draft>>(&self, kind: impl Fn() -> K) {
        if let Some(policy) = self.0.policy.upgrade() {
            policy.identity().report(kind);
        }
    }

    pub(super) fn new(policy: &Arc<impl SharedPolicy>) -> Self {
        Self(Arc::new(MemberState {
            name: policy.identity().name.clone(),
            policy: Arc::downgrade(policy) as Weak<_>,
            nodes: AtomicU32::new(1),
            is_degraded: AtomicBool::new(false),
            outages: AtomicU64::new(0),
            may_evict: AtomicBool::new(false),
        }))
    }

    pub(super) fn metrics(&self) -> FleetMetrics {
        FleetMetrics {
            nodes: self.0.nodes.load(Relaxed),
            is_degraded: self.0.is_degraded.load(Relaxed),
            outages: self.0.outages.load(Relaxed),
            may_evict: self.0.may_evict.load(Relaxed),
        }
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Member").field(&self.name()).finish()
    }
}
