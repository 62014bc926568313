//! Which policies fail the health check.

use seawall::{BreakerState, Policy, RateLimiter, RateLimiterMetrics};

use crate::inventory::PolicyFilter;
use crate::{HealthRole, Monitor};

impl Monitor {
    /// Whether the health check passes, which it does unless a [critical](HealthRole::Critical)
    /// policy is refusing calls.
    pub fn is_healthy(&self) -> bool {
        !self.has_any(&|owner, policy| self.fails_check(owner, policy))
    }

    /// Whether the service should get traffic, which it should unless a policy that code has made
    /// [critical](HealthRole::Critical) is refusing calls. As in Spring, a file's keys play no part in this.
    pub fn is_ready(&self) -> bool {
        !self.has_any(&|owner, policy| {
            let role = self.0.settings.role_from_code(policy.name(), owner);
            role.is_some() && self.fails_check(owner, policy)
        })
    }

    /// Whether `filter` accepts any policy, also among the keys that are not shown.
    fn has_any(&self, filter: PolicyFilter<'_>) -> bool {
        let pipelines = self.inventory_with(filter).pipelines;
        (pipelines.iter()).any(|it| it.stages.iter().any(|stage| filter(&it.owner, &stage.item)))
    }

    /// An inventory that includes a key that fails the check, even if that key is not among those
    /// shown.
    #[cfg(feature = "axum_0_8")]
    pub(crate) fn inventory_for_health(&self) -> crate::inventory::Inventory {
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
