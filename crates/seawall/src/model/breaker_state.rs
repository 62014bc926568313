//! The states of a circuit breaker.

use std::fmt;

/// What a [`CircuitBreaker`](crate::CircuitBreaker) does with calls at the moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BreakerState {
    /// Admits every call, and opens when too many go badly.
    Closed,
    /// Refuses every call until its wait is over.
    Open,
    /// Admits some calls, whose results close or reopen it.
    HalfOpen,
    /// Refuses every call until it is told otherwise. Refusals are counted but not announced.
    ForcedOpen,
    /// Admits every call, and records nothing.
    Disabled,
    /// Admits and records every call, and never opens. Each threshold is announced once.
    MetricsOnly,
}

/// What a breaker does when it has been half-open for as long as it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HalfOpenExpiry {
    /// Opens again.
    Reopen,
    /// Closes.
    Close,
    /// Judges by the probes that have finished, and opens again if none has. This suits a
    /// dependency that is called too seldom to finish its probes in time.
    ByResults,
}

impl fmt::Display for BreakerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half-open",
            Self::ForcedOpen => "forced open",
            Self::Disabled => "disabled",
            Self::MetricsOnly => "metrics only",
        })
    }
}
