//! The policies. Each has its settings, a state machine that is handed the time, and a handle.

mod adaptive;
mod backoff;
mod balancer;
mod breaker;
mod budget;
mod bulkhead;
mod describe;
pub mod fleet;
mod gate;
mod handle;
mod hedge;
mod injector;
mod limiter;
mod pacer;
mod pool;
mod retry;
mod setting_list;
mod throttle;
mod timeout;
mod waits;

pub use adaptive::{AdaptiveLimit, AdaptiveLimitMetrics, AdaptiveLimitSettings};
pub use backoff::{Backoff, BackoffShape, Jitter};
pub use balancer::{Balancer, BalancerMetrics, BalancerSettings, EndpointMetrics, EndpointState};
pub use breaker::{
    CircuitBreaker, CircuitBreakerLatency, CircuitBreakerMetrics, CircuitBreakerSettings,
    LatencySummary, Window,
};
pub use budget::{BudgetSource, RetryBudget, RetryBudgetMetrics, RetryBudgetSettings};
pub use bulkhead::{Bulkhead, BulkheadMetrics, BulkheadSettings};
pub use gate::{Admission, CustomGate, CustomGateMetrics, Gate, GateRelease, GateRequest};
pub use hedge::{Hedge, HedgeMetrics, HedgeSettings};
pub use injector::{FaultInjector, FaultInjectorMetrics, FaultInjectorSettings};
pub use limiter::{
    Limit, LimitMetrics, RateLimiter, RateLimiterMetrics, RateLimiterSettings, Reservation,
};
pub use pacer::{Pacer, PacerMetrics, PacerSettings};
pub use pool::{RejectedJob, SubmittedJob, ThreadPool, ThreadPoolMetrics, ThreadPoolSettings};
pub use retry::{Retry, RetryMetrics, RetrySettings};
pub use throttle::{AdaptiveThrottle, AdaptiveThrottleMetrics, AdaptiveThrottleSettings};
pub use timeout::{Timeout, TimeoutMetrics, TimeoutSettings};
pub use waits::BackoffWaits;

pub(crate) use backoff::Step;
pub(crate) use bulkhead::Granted;
pub(crate) use describe::{Describe, Explain};
pub use describe::{Figure, PolicyStatus};
pub(crate) use handle::{getters, handle};
pub(crate) use limiter::Spent;
pub(crate) use setting_list::SettingList;

/// The one list of the built-in policies that can be stages, which it hands to another macro.
///
/// Each line has the name of the pipeline's accessor, the handle and its settings, and says whether
/// the policy gives out permits. `Policy`, `StageSource` and the verbs are made from it.
macro_rules! each_policy {
    ($then:ident) => {
        $then! {
            circuit_breaker: CircuitBreaker(CircuitBreakerSettings) with permits,
            retry: Retry(RetrySettings),
            rate_limiter: RateLimiter(RateLimiterSettings) with permits,
            pacer: Pacer(PacerSettings) with permits,
            bulkhead: Bulkhead(BulkheadSettings) with permits,
            thread_pool: ThreadPool(ThreadPoolSettings) with permits,
            timeout: Timeout(TimeoutSettings),
            hedge: Hedge(HedgeSettings),
            adaptive_limit: AdaptiveLimit(AdaptiveLimitSettings) with permits,
            adaptive_throttle: AdaptiveThrottle(AdaptiveThrottleSettings) with permits,
            balancer: Balancer(BalancerSettings),
            fault_injector: FaultInjector(FaultInjectorSettings) with permits,
        }
    };
}

pub(crate) use each_policy;
