//! The catalogue of events.

use std::fmt;
use std::time::Duration;

use crate::base::{Attempts, OneLine};
use crate::model::{BreakerState, Reason, StopReason};

/// What an [`Event`](crate::Event) reports.
///
/// Those marked *routine* happen on calls that go well, and are left out by
/// [`Events::notable`](crate::Events::notable). An `error` is the failure's message with those of
/// its sources, and may hold secrets unless the event is [redacted](crate::Event::redacted). Every
/// kind may gain fields, so match it with `{ .. }`, as in `EventKind::Reset { .. }`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum EventKind {
    /// A limit, bulkhead, throttle or gate let a call in. Routine.
    #[non_exhaustive]
    Admitted {
        /// How long the call has to wait, or has waited, for that.
        wait: Duration,
    },
    /// A breaker, limit, bulkhead, throttle or gate turned a call away, or a wait for a cache ran out.
    #[non_exhaustive]
    Rejected {
        /// Why.
        reason: Reason,
    },
    /// A call left a bulkhead or an adaptive limit. Routine.
    #[non_exhaustive]
    Finished,
    /// A breaker or timeout saw a call succeed, or a cache a load. Routine.
    #[non_exhaustive]
    Succeeded {
        /// How long it took, if the policy times calls.
        duration: Option<Duration>,
    },
    /// A breaker or timeout saw a call fail, or a cache a load.
    #[non_exhaustive]
    Failed {
        /// How long it took, if the policy times calls.
        duration: Option<Duration>,
        /// The failure.
        error: String,
    },
    /// A breaker did not count a failure, or a retry passed one on untried.
    #[non_exhaustive]
    Ignored {
        /// How long the call took, if the policy times calls.
        duration: Option<Duration>,
        /// The number of the attempt.
        attempt: u32,
        /// The failure.
        error: String,
    },
    /// A breaker's failures reached their threshold.
    #[non_exhaustive]
    FailureRateExceeded {
        /// The percentage of calls in the window that failed.
        rate: f64,
    },
    /// A breaker's slow calls reached their threshold.
    #[non_exhaustive]
    SlowCallRateExceeded {
        /// The percentage of calls in the window that were slow.
        rate: f64,
    },
    /// A breaker changed state.
    #[non_exhaustive]
    StateChanged {
        /// The state that it left.
        from: BreakerState,
        /// The state that it entered.
        to: BreakerState,
    },
    /// A breaker was reset.
    #[non_exhaustive]
    Reset,
    /// A call entered a retry. Routine.
    #[non_exhaustive]
    Started,
    /// An attempt failed, and a retry will make another.
    #[non_exhaustive]
    Retrying {
        /// The number of the attempt that failed, from 1.
        attempt: u32,
        /// The wait before the next.
        wait: Duration,
        /// The failure.
        error: String,
    },
    /// A call left a retry with a good result. Routine if it took one attempt.
    #[non_exhaustive]
    Completed {
        /// How many attempts it took.
        attempts: u32,
    },
    /// A retry stopped trying.
    #[non_exhaustive]
    GaveUp {
        /// How many attempts it made.
        attempts: u32,
        /// Why it made no more.
        reason: StopReason,
        /// The last failure.
        error: String,
    },
    /// A call was dropped, or panicked, inside a retry.
    #[non_exhaustive]
    Cancelled {
        /// The number of the attempt that was running or awaited.
        attempt: u32,
    },
    /// A hedge started an extra attempt.
    #[non_exhaustive]
    Hedged {
        /// Its place among the call's attempts in that hedge, from 2.
        attempt: u32,
    },
    /// An adaptive limit moved.
    #[non_exhaustive]
    LimitChanged {
        /// How many calls could run at once.
        from: u32,
        /// How many can now.
        to: u32,
    },
    /// A fault injector failed an attempt.
    #[non_exhaustive]
    FailureInjected,
    /// A fault injector began to hold up an attempt.
    #[non_exhaustive]
    LatencyInjected {
        /// For how long, unless the deadline comes first.
        latency: Duration,
    },
    /// A retry budget had nothing left for an extra attempt.
    #[non_exhaustive]
    BudgetSpent,
    /// A rate limiter gave up the permits that it had left.
    #[non_exhaustive]
    Drained,
    /// A provider has said to wait, and a pacer holds back the calls that this concerns.
    #[non_exhaustive]
    Paused {
        /// For how long.
        wait: Duration,
    },
    /// A balancer took an endpoint out of service.
    #[non_exhaustive]
    Ejected {
        /// The endpoint, as it prints.
        endpoint: String,
        /// Its health checks have failed, and not its calls.
        by_health_check: bool,
    },
    /// An endpoint is back in service.
    #[non_exhaustive]
    Returned {
        /// The endpoint, as it prints.
        endpoint: String,
    },
    /// An attempt could not reach its endpoint, and the call goes to another.
    #[non_exhaustive]
    MovedOn {
        /// The one that could not be reached.
        endpoint: String,
    },
    /// A balancer has a new list of endpoints.
    #[non_exhaustive]
    EndpointsChanged {
        /// How many have come.
        added: u32,
        /// How many have gone.
        removed: u32,
    },
    /// No address was found for an endpoint's name, so the last ones stay.
    #[non_exhaustive]
    LookupFailed {
        /// The endpoint, as it prints.
        endpoint: String,
    },
    /// A timeout expired.
    #[non_exhaustive]
    TimedOut {
        /// The time that was allowed.
        limit: Duration,
    },
    /// A call's fallback ran.
    #[non_exhaustive]
    FellBack {
        /// The failure that it stood in for.
        error: String,
        /// Whether it gave a value.
        succeeded: bool,
    },
    /// A shared policy's store stopped answering, so it decides alone.
    #[non_exhaustive]
    Degraded {
        /// What went wrong with the store.
        error: String,
    },
    /// A shared policy's store is set to drop keys when it is full, which would lose the policy's state.
    #[non_exhaustive]
    StoreMayEvict,
    /// A shared policy's store answers again.
    #[non_exhaustive]
    Healed,
    /// A shared breaker changes state for a quorum, another node's probes or an operator elsewhere.
    /// The [`StateChanged`](Self::StateChanged) comes next.
    #[non_exhaustive]
    FollowedFleet {
        /// The state that it enters.
        to: BreakerState,
    },
    /// A rate limiter got a [usage](crate::Usage) with none of the units that its limits count, which
    /// is most likely a misspelling. Each limiter says so once.
    #[non_exhaustive]
    UnitMissing {
        /// A unit that it counts.
        unit: String,
    },
    /// A policy or pipeline took new settings.
    #[non_exhaustive]
    Reconfigured,
    /// A pipeline joined a registry.
    #[non_exhaustive]
    Added,
    /// A pipeline left a registry.
    #[non_exhaustive]
    Removed,
    /// A key's pipeline was evicted or removed. Routine.
    #[non_exhaustive]
    Evicted,
    /// A key found no room, and was given the overflow pipeline.
    #[non_exhaustive]
    Overflowed,
    /// A cache had a fresh value for a call. Routine.
    #[non_exhaustive]
    Hit {
        /// How long ago it was loaded.
        age: Duration,
    },
    /// A cache had no fresh value for a call. Routine.
    #[non_exhaustive]
    Missed,
    /// A cache answered with an expired value.
    #[non_exhaustive]
    ServedStale {
        /// How long ago it was loaded.
        age: Duration,
        /// The failure that it stood in for.
        error: String,
    },
    /// A cache was told to forget one key, or all. Routine.
    #[non_exhaustive]
    Invalidated,
    /// A request to a cache's store failed or timed out.
    #[non_exhaustive]
    StoreFailed {
        /// The failure.
        error: String,
    },
}

impl EventKind {
    /// Every kind is listed, so that a new one cannot keep its message out of redaction unnoticed.
    pub(super) fn error_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Failed { error, .. }
            | Self::Ignored { error, .. }
            | Self::Retrying { error, .. }
            | Self::GaveUp { error, .. }
            | Self::FellBack { error, .. }
            | Self::Degraded { error, .. }
            | Self::ServedStale { error, .. }
            | Self::StoreFailed { error, .. } => Some(error),
            Self::Admitted { .. }
            | Self::Rejected { .. }
            | Self::Finished
            | Self::Succeeded { .. }
            | Self::FailureRateExceeded { .. }
            | Self::SlowCallRateExceeded { .. }
            | Self::StateChanged { .. }
            | Self::Reset
            | Self::Started
            | Self::Completed { .. }
            | Self::Cancelled { .. }
            | Self::Hedged { .. }
            | Self::LimitChanged { .. }
            | Self::FailureInjected
            | Self::LatencyInjected { .. }
            | Self::BudgetSpent
            | Self::Drained
            | Self::Paused { .. }
            | Self::Ejected { .. }
            | Self::Returned { .. }
            | Self::MovedOn { .. }
            | Self::EndpointsChanged { .. }
            | Self::LookupFailed { .. }
            | Self::StoreMayEvict
            | Self::UnitMissing { .. }
            | Self::TimedOut { .. }
            | Self::Healed
            | Self::FollowedFleet { .. }
            | Self::Reconfigured
            | Self::Added
            | Self::Removed
            | Self::Evicted
            | Self::Overflowed
            | Self::Hit { .. }
            | Self::Missed
            | Self::Invalidated => None,
        }
    }
}

struct After(Option<Duration>);

impl fmt::Display for After {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let took = self.0.filter(|duration| !duration.is_zero());
        took.map_or(Ok(()), |duration| write!(f, " after {duration:.1?}"))
    }
}

/// The rest of a sentence that starts with the policy.
impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Admitted { wait } => write!(f, "admitted a call{}", After(Some(*wait))),
            Self::Rejected { reason } => write!(f, "rejected a call: {reason}"),
            Self::Finished => f.write_str("saw a call finish"),
            Self::Succeeded { duration } => write!(f, "saw a success{}", After(*duration)),
            Self::Failed { duration, error } => {
                write!(f, "saw a failure{}: {}", After(*duration), OneLine(error))
            }
            Self::Ignored { attempt, error, .. } => {
                write!(f, "ignored attempt {attempt}: {}", OneLine(error))
            }
            Self::FailureRateExceeded { rate } => write!(f, "reached a failure rate of {rate:.1}%"),
            Self::SlowCallRateExceeded { rate } => {
                write!(f, "reached a slow-call rate of {rate:.1}%")
            }
            Self::StateChanged { from, to } => write!(f, "went from {from} to {to}"),
            Self::Reset => f.write_str("was reset"),
            Self::Started => f.write_str("started a call"),
            Self::Retrying {
                attempt,
                wait,
                error,
            } => {
                let error = OneLine(error);
                write!(
                    f,
                    "waits {wait:.1?} after attempt {attempt} failed: {error}"
                )
            }
            Self::Completed { attempts } => write!(f, "succeeded after {}", Attempts(*attempts)),
            Self::GaveUp {
                attempts,
                reason,
                error,
            } => {
                let (attempts, error) = (Attempts(*attempts), OneLine(error));
                write!(f, "gave up after {attempts}, as {reason}: {error}")
            }
            Self::Cancelled { attempt } => write!(f, "was cancelled at attempt {attempt}"),
            Self::Hedged { attempt } => write!(f, "started attempt {attempt} beside a slow one"),
            Self::LimitChanged { from: u32::MAX, to } => {
                write!(f, "limited the calls at once to {to}")
            }
            Self::LimitChanged { to: u32::MAX, .. } => f.write_str("lifted its limit"),
            Self::LimitChanged { from, to } => write!(f, "went from {from} to {to} calls at once"),
            Self::FailureInjected => f.write_str("injected a failure"),
            Self::LatencyInjected { latency } => write!(f, "injected {latency:.1?} of latency"),
            Self::BudgetSpent => f.write_str("had nothing left for another attempt"),
            Self::Drained => f.write_str("was drained"),
            Self::Paused { wait } => {
                write!(f, "holds calls back for {wait:.1?}, as the provider asked")
            }
            Self::Ejected {
                endpoint,
                by_health_check,
            } => {
                let failing = if *by_health_check {
                    "health checks"
                } else {
                    "calls"
                };
                write!(
                    f,
                    "ejected {}, whose {failing} are failing",
                    OneLine(endpoint)
                )
            }
            Self::Returned { endpoint } => write!(f, "put {} back in service", OneLine(endpoint)),
            Self::MovedOn { endpoint } => {
                write!(f, "could not reach {}, and moved on", OneLine(endpoint))
            }
            Self::EndpointsChanged { added, removed } => {
                write!(f, "gained {added} endpoints and lost {removed}")
            }
            Self::LookupFailed { endpoint } => write!(
                f,
                "found no address for {}, and keeps the last ones",
                OneLine(endpoint)
            ),
            Self::StoreMayEvict => {
                f.write_str("may lose its state, as its store evicts keys when it is full")
            }
            Self::UnitMissing { unit } => write!(
                f,
                "counts {unit:?}, but a call estimated only other units, and so is not limited"
            ),
            Self::TimedOut { limit } => write!(f, "expired after {limit:.1?}"),
            Self::FellBack { error, succeeded } => {
                let how = if *succeeded { "" } else { " in vain" };
                write!(f, "fell back{how}: {}", OneLine(error))
            }
            Self::Degraded { error } => write!(f, "decides alone, as {}", OneLine(error)),
            Self::Healed => f.write_str("has rejoined its fleet"),
            Self::FollowedFleet { to } => write!(f, "follows its fleet to {to}"),
            Self::Reconfigured => f.write_str("took new settings"),
            Self::Added => f.write_str("was added to the registry"),
            Self::Removed => f.write_str("was removed from the registry"),
            Self::Evicted => f.write_str("was evicted"),
            Self::Overflowed => f.write_str("sent a key to its overflow pipeline"),
            Self::Hit { age } => write!(f, "had a value, {age:.1?} old"),
            Self::Missed => f.write_str("had no fresh value"),
            Self::ServedStale { age, error } => {
                write!(f, "served a stale value, {age:.1?} old: {}", OneLine(error))
            }
            Self::Invalidated => f.write_str("was invalidated"),
            Self::StoreFailed { error } => write!(f, "could not use its store: {}", OneLine(error)),
        }
    }
}
