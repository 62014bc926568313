//! Which policies fail the health check.

use seawall::{BreakerState, Policy, RateLimiter, RateLimiterMetrics};

use crate::inventory::Inventory;
use crate::{HealthRole, Monitor};

impl Monitor {
    /// Whether the health check passes, which it does unless a [critical](HealthRole::Critical)
    /// policy is refusing calls.
    pub fn is_healthy(&self) -> bool {
        !self
            .inventory_for_health()
            .pipelines
            .iter()
            .any(|pipeline| {
                (pipeline.stages.iter()).any(|stage| self.fails_check(&pipeline.owner, &stage.item))
            })
    }

    /// Whether the service should get traffic, which it should unless a policy that code has made
    /// [critical](HealthRole::Critical) is refusing calls. As in Spring, a file's keys play no part in this.
    pub fn is_ready(&self) -> bool {
        let fails = |owner: &str, policy: &Policy| {
            self.0
                .settings
                .role_from_code(policy.name(), owner)
                .is_some()
                && self.fails_check(owner, policy)
        };
        let pipelines = self.inventory_with(&fails).pipelines;
        !(pipelines.iter()).any(|pipeline| {
            pipeline
                .stages
                .iter()
                .any(|stage| fails(&pipeline.owner, &stage.item))
        })
    }

    /// An inventory that includes a key that fails the check, even if that key is not among those
    /// shown.
    pub(crate) fn inventory_for_health(&self) -> Inventory {
        self.inventory_with(&|owner, policy| self.fails_check(owner, policy))
    }

    pub(crate) fn role_in(&self, owner: &str, policy: &Policy) -> HealthRole {
        (self.0.settings).health_of(policy.kind(), policy.name(), owner)
    }

    fn fails_check(&self, owner: &str, policy: &Policy) -> bool {
        let is_refusing = match policy {
            Policy::CircuitBreaker(it) => it.state() == BreakerState::Open,
            Policy::RateLimiter(it) => is_limited(it, &it.metrics()),
            _ => false,
        };
        is_refusing && self.role_in(owner, policy) == HealthRole::Critical
    }
}

pub fn has_queue(now: &RateLimiterMetrics) -> bool {
    now.available <= 0 && now.waiting > 0
}

/// Whether calls are waiting, and a new call would be refused because its wait would be too long.
pub fn is_limited(limiter: &RateLimiter, now: &RateLimiterMetrics) -> bool {
    has_queue(now) && now.next_permit_in > Some(limiter.settings().get_max_wait())
}
