//! Everything that the soak means to exercise has happened.

use seawall::BreakerState::{Closed, HalfOpen, Open};
use seawall::{Event, EventKind, PolicyKind};

use super::Findings;
use crate::tally::Sightings;

/// What the soak notes for itself. A sort of call is noted when one succeeds.
const DEEDS: &[&str] = &[
    "blocking call",
    "async call",
    "offloaded call",
    "stream",
    "future dropped",
    "permit dropped",
    "operation panicked",
    "classifier panicked",
    "listener panicked",
    "caller unwound",
    "valid reload",
    "invalid reload",
    "slow reader lost events",
    "scrape",
    "invalidation",
    "batched call",
    "message set aside",
    "call stopped",
    "spawned load",
];

type Matcher = fn(&Event) -> bool;

macro_rules! events {
    ($($policy:ident $kind:ident $({ $field:ident: $value:pat })?,)*) => {
        &[$((stringify!($policy $kind $($value)?), |event| {
            event.policy_kind() == PolicyKind::$policy
                && matches!(event.kind(), EventKind::$kind { $($field: $value,)? .. })
        }),)*]
    };
}

const EVENTS: &[(&str, Matcher)] = events![
    CircuitBreaker FailureRateExceeded,
    CircuitBreaker SlowCallRateExceeded,
    CircuitBreaker StateChanged { to: Open },
    CircuitBreaker StateChanged { to: HalfOpen },
    CircuitBreaker StateChanged { to: Closed },
    CircuitBreaker Rejected,
    Retry Retrying,
    Retry GaveUp,
    Retry Cancelled,
    RetryBudget BudgetSpent,
    Hedge Hedged,
    Timeout TimedOut,
    RateLimiter Rejected,
    Bulkhead Rejected,
    AdaptiveLimit Rejected,
    AdaptiveLimit LimitChanged,
    AdaptiveThrottle Rejected,
    Balancer EndpointsChanged,
    ThreadPool Rejected,
    FaultInjector FailureInjected,
    FaultInjector LatencyInjected,
    Gate Rejected,
    Pipeline FellBack { succeeded: true },
    Pipeline FellBack { succeeded: false },
    Pipeline Removed,
    KeyedPipelines Overflowed,
    KeyedPipelines Rejected,
    Cache ServedStale,
];

pub fn note_event(event: &Event, sightings: &Sightings) {
    if let Some((name, _)) = EVENTS.iter().find(|(_, matches)| matches(event)) {
        sightings.note(name);
    }
}

fn expected() -> impl Iterator<Item = &'static str> {
    DEEDS
        .iter()
        .copied()
        .chain(EVENTS.iter().map(|(name, _)| *name))
}

pub fn is_covered(sightings: &Sightings) -> bool {
    expected().all(|what| sightings.count(what) > 0)
}

pub fn coverage(sightings: &Sightings, findings: &mut Findings) {
    for what in expected() {
        let count = sightings.count(what);
        println!("{count:>9} {what}");
        findings.require("coverage", count > 0, format_args!("never seen: {what}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_thing_that_never_happened_fails_the_run() {
        for missing in expected() {
            let (sightings, mut findings) = (Sightings::default(), Findings::default());
            let seen = expected().filter(|what| *what != missing);
            seen.for_each(|what| sightings.note(what));
            coverage(&sightings, &mut findings);
            assert!(!is_covered(&sightings));
            assert_eq!(
                findings.failures,
                [format!("FAILED coverage: never seen: {missing}")]
            );
        }
    }
}
