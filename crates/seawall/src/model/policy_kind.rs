//! The kind and the name by which errors and events refer to a policy.

use std::fmt::{self, Display};

use smol_str::SmolStr;

use crate::base::OneLine;

/// Short names are stored inline, so a rejection copies one without touching a shared counter.
pub(crate) type Name = SmolStr;

/// The sort of thing that an event or a stage belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PolicyKind {
    /// A [`CircuitBreaker`](crate::CircuitBreaker).
    CircuitBreaker,
    /// A [`Retry`](crate::Retry).
    Retry,
    /// A [`RetryBudget`](crate::RetryBudget).
    RetryBudget,
    /// A [`RateLimiter`](crate::RateLimiter).
    RateLimiter,
    /// A [`Bulkhead`](crate::Bulkhead).
    Bulkhead,
    /// An [`AdaptiveLimit`](crate::AdaptiveLimit).
    AdaptiveLimit,
    /// An [`AdaptiveThrottle`](crate::AdaptiveThrottle).
    AdaptiveThrottle,
    /// A [`FaultInjector`](crate::FaultInjector).
    FaultInjector,
    /// A [`ThreadPool`](crate::ThreadPool).
    ThreadPool,
    /// A [`Timeout`](crate::Timeout).
    Timeout,
    /// A [`Hedge`](crate::Hedge).
    Hedge,
    /// A [`CustomGate`](crate::CustomGate).
    Gate,
    /// A whole [`Pipeline`](crate::Pipeline).
    Pipeline,
    /// A set of [`KeyedPipelines`](crate::KeyedPipelines).
    KeyedPipelines,
    /// A `Cache`.
    Cache,
    /// A [`Pacer`](crate::Pacer).
    Pacer,
    /// A [`Balancer`](crate::Balancer).
    Balancer,
    /// A [`Batcher`](crate::Batcher).
    Batcher,
}

impl PolicyKind {
    /// A word for labels and logs, such as `circuit_breaker`, which never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::CircuitBreaker => "circuit_breaker",
            Self::Retry => "retry",
            Self::RetryBudget => "retry_budget",
            Self::RateLimiter => "rate_limiter",
            Self::Pacer => "pacer",
            Self::Balancer => "balancer",
            Self::Bulkhead => "bulkhead",
            Self::AdaptiveLimit => "adaptive_limit",
            Self::AdaptiveThrottle => "adaptive_throttle",
            Self::FaultInjector => "fault_injector",
            Self::ThreadPool => "thread_pool",
            Self::Timeout => "timeout",
            Self::Hedge => "hedge",
            Self::Gate => "gate",
            Self::Pipeline => "pipeline",
            Self::KeyedPipelines => "keyed_pipelines",
            Self::Cache => "cache",
            Self::Batcher => "batcher",
        }
    }
}

impl Display for PolicyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KeyedPipelines => f.pad("keyed pipeline"),
            kind => f.pad(&kind.name().replace('_', " ")),
        }
    }
}

/// Prints as ``circuit breaker `payments` ``.
pub(crate) struct Titled<'a>(pub PolicyKind, pub &'a str);

impl Display for Titled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.0, OneLine(self.1))
    }
}
