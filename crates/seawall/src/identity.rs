//! What every policy has: a kind, a name, a clock and listeners.

use std::fmt;
use std::hint::cold_path;

use smol_str::SmolStr;

use crate::clock::{Clock, Nanos};
use crate::error::{Reason, Rejection};
use crate::event::{Draft, Event, EventKind, Events, LazyEmitter, Level};
use crate::trace;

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
}

impl PolicyKind {
    /// A word for labels and logs, such as `circuit_breaker`, which never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::CircuitBreaker => "circuit_breaker",
            Self::Retry => "retry",
            Self::RetryBudget => "retry_budget",
            Self::RateLimiter => "rate_limiter",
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
        }
    }
}

impl fmt::Display for PolicyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::CircuitBreaker => "circuit breaker",
            Self::Retry => "retry",
            Self::RetryBudget => "retry budget",
            Self::RateLimiter => "rate limiter",
            Self::Bulkhead => "bulkhead",
            Self::AdaptiveLimit => "adaptive limit",
            Self::AdaptiveThrottle => "adaptive throttle",
            Self::FaultInjector => "fault injector",
            Self::ThreadPool => "thread pool",
            Self::Timeout => "timeout",
            Self::Hedge => "hedge",
            Self::Gate => "gate",
            Self::Pipeline => "pipeline",
            Self::KeyedPipelines => "keyed pipeline",
            Self::Cache => "cache",
        })
    }
}

#[derive(Debug)]
pub struct Identity {
    pub kind: PolicyKind,
    pub name: Name,
    pub clock: Clock,
    pub(crate) emitter: LazyEmitter,
}

impl Identity {
    pub fn new(kind: PolicyKind, name: &str, clock: &Clock) -> Self {
        Self {
            kind,
            name: name.into(),
            clock: clock.clone(),
            emitter: LazyEmitter::default(),
        }
    }

    /// For a policy that has no other below it.
    pub fn events(&self) -> Events<'_> {
        self.emitter.events(None)
    }

    #[inline(always)]
    pub fn rejection(&self, reason: Reason, retry_after: Option<Nanos>) -> Rejection {
        Rejection::by(self, reason, retry_after)
    }

    /// Builds the rejection of a call that this policy turned away, and announces it.
    #[inline(always)]
    pub fn refuse(&self, reason: Reason, retry_after: Option<Nanos>) -> Rejection {
        self.emit(Level::Notable, || EventKind::Rejected { reason });
        self.rejection(reason, retry_after)
    }

    /// With no listener this is one load, and `kind` is not called.
    #[inline(always)]
    pub fn emit<K: Into<Draft>>(&self, level: Level, kind: impl FnOnce() -> K) {
        if self.emitter.wants(level) {
            cold_path();
            self.emit_at(None, level, kind);
        }
    }

    /// Announces a notable event that is also worth a line in the log.
    pub fn report<K: Into<Draft>>(&self, kind: impl Fn() -> K) {
        trace::log(self, || kind().into().kind);
        self.emit(Level::Notable, kind);
    }

    #[cold]
    #[inline(never)]
    pub fn emit_at<K: Into<Draft>>(
        &self,
        at: Option<Nanos>,
        level: Level,
        kind: impl FnOnce() -> K,
    ) {
        let at = at.unwrap_or_else(|| self.clock.now());
        self.emitter
            .deliver(level, || Event::new(self, at, kind().into()));
    }
}
