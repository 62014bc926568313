//! What a simulation found.

use std::time::Duration;

/// What became of one client's calls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// The whole run in figures.
    pub summary: Summary,
    /// Each second of the scenario.
    pub seconds: Vec<Second>,
    /// The requests that each replica was sent.
    pub requests_by_replica: Vec<u64>,
}

/// A whole run in figures.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The calls that arrived.
    pub calls: u64,
    /// Those that succeeded. A call gets a minute past the scenario's end to do so.
    pub succeeded: u64,
    /// Those that a policy turned away before any attempt.
    pub rejected: u64,
    /// The requests that the service was sent.
    pub requests: u64,
    /// The share of calls that succeeded, from 0 to 1.
    pub success_rate: f64,
    /// Successful calls a second, up to the scenario's end.
    pub goodput: f64,
    /// The median time of the successful calls, if there were any. A stream is timed to its start.
    pub p50: Option<Duration>,
    /// The time within which 99% of the successful calls ended, if there were any.
    pub p99: Option<Duration>,
    /// Requests for each call.
    pub amplification: f64,
    /// Requests sent during the faults for each call that arrived in them, if any did. A scenario
    /// without faults is the same throughout, and counts whole.
    pub fault_amplification: Option<f64>,
    /// The time from the end of the last fault until 99% of the calls that arrive in every later second
    /// succeed. It is `None` if that never happens, or if no fault ends.
    pub recovery: Option<Duration>,
}

/// One second of a run.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Second {
    /// The calls that arrived in it.
    pub calls: u64,
    /// How many of those succeeded in the end.
    pub succeeded: u64,
    /// The requests that the service was sent in it.
    pub requests: u64,
    /// The successful calls that ended in it.
    pub goodput: u64,
    /// The time within which 99% of those ended, if there were any.
    pub p99: Option<Duration>,
    /// How the clients' breakers spent it, if they have any.
    pub breakers: Option<BreakerShares>,
    /// The sum of the clients' adaptive limits at its end, if any is in force.
    pub limit: Option<u64>,
}

/// The shares of a second, from 0 to 1, that the average breaker spent in the states that refuse calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct BreakerShares {
    /// Open, or forced open.
    pub open: f64,
    /// Half-open.
    pub half_open: f64,
}
