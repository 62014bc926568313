//! Corners of the format's rules that no recording reaches. The expectations come from the rules.

use anyhow::Result;
use serde_json::{Value, json};

use crate::recordings::{Recording, replay_all};

fn check(policy: &str, config: Value, steps: Value) -> Result<()> {
    let trace = json!({ "id": "rule", "config": config, "steps": steps });
    replay_all(&[Recording::new(policy, trace.to_string())?]).map(drop)
}

#[test]
fn a_long_advance_holds_every_timed_transition() -> Result<()> {
    let config = json!({
        "minimum-number-of-calls": 1,
        "wait-duration-in-open-state-ms": 2,
        "max-wait-duration-in-half-open-state-ms": 1,
        "automatic-transition-from-open-to-half-open-enabled": true,
    });
    let cycle = [
        "STATE_TRANSITION:OPEN>HALF_OPEN",
        "STATE_TRANSITION:HALF_OPEN>OPEN",
    ];
    let steps = json!([
        { "op": "execute", "outcome": "failure", "expect": { "state": "OPEN" } },
        { "op": "advance", "ms": 30_001, "expect": { "events": cycle.repeat(10_000) } },
        { "op": "advance", "ms": 1, "expect": { "state": "HALF_OPEN" } },
    ]);
    check("circuit-breaker", config, steps)
}

#[test]
fn a_cap_without_exponential_backoff_does_nothing() -> Result<()> {
    let config = json!({ "exponential-max-wait-duration-ms": 1 });
    let script = ["error", "error", "error", "success"];
    let steps =
        json!([{ "op": "execute", "script": script, "expect": { "waits-ms": [500, 500] } }]);
    check("retry", config, steps)
}

#[test]
fn a_limiter_with_no_period_refills_every_500_nanoseconds() -> Result<()> {
    let steps = json!([
        { "op": "reserve", "permits": 101, "expect": { "wait-ns": 1000, "available": -51 } },
        { "op": "advance", "ns": 999, "expect": { "available": -1 } },
        { "op": "advance", "ns": 1, "expect": { "available": 49 } },
    ]);
    check("rate-limiter", json!({}), steps)
}

#[test]
fn reserving_no_permits_waits_for_those_that_are_promised() -> Result<()> {
    let config = json!({ "limit-for-period": 1, "limit-refresh-period-ms": 1 });
    let steps = json!([
        { "op": "reserve", "permits": 1, "expect": { "available": 0 } },
        { "op": "reserve", "permits": 0, "expect": { "wait-ns": 0 } },
        { "op": "reserve", "permits": 2, "expect": { "wait-ns": 2_000_000 } },
        { "op": "reserve", "permits": 0, "expect": { "wait-ns": 2_000_000, "available": -2 } },
    ]);
    check("rate-limiter", config, steps)
}

#[test]
fn a_bulkhead_that_may_wait_rejects_when_nobody_finishes() -> Result<()> {
    let config = json!({ "max-concurrent-calls": 0, "max-wait-duration-ms": 50 });
    let expect = json!({ "permitted": false, "events": ["CALL_REJECTED"] });
    let steps = json!([{ "op": "acquire", "call": 1, "expect": expect }]);
    check("bulkhead", config, steps)
}
