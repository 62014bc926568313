//! Our own format.

use seawall::{Reason, TestClock};
use serde_json::json;

use crate::support::{check, loader};

#[test]
fn a_file_guards_calls() {
    let file = "
seawall:
  pipelines:
    partner:
      rate-limiter: {limit-for-period: 2, limit-refresh-period: 1s, timeout-duration: 0s}
      retry: {max-attempts: 2, wait-duration: 100ms}";
    let config = loader().text("app.yml", file).load().unwrap();
    let registry = config.registry_with_clock(&TestClock::sleepless()).unwrap();
    let partner = registry.pipeline("partner").unwrap();

    assert_eq!(
        partner
            .call(|| Err::<(), _>("down"))
            .unwrap_err()
            .attempts(),
        2
    );
    let refused = partner.call(|| Ok::<_, &str>(())).unwrap_err();
    assert_eq!(refused.rejection().unwrap().reason(), Reason::RateLimited);
    assert!(registry.pipeline("undeclared").is_err());
}

#[test]
fn pipelines_override_the_defaults_key_by_key() {
    let checked = check(
        "
seawall:
  defaults:
    retry: {max-attempts: 4, wait-duration: 1s}
    bulkhead: {max-concurrent-calls: 7}
  pipelines:
    quick:
      retry: {wait-duration: 10ms}
      bulkhead: {enabled: false}",
    );
    checked.is_clean();
    checked.has(
        "quick",
        "retry",
        json!({"max-attempts": 4, "wait-duration-ms": 10}),
    );
    assert_eq!(checked.order("quick"), ["retry"]);
    assert_eq!(checked.order("default"), ["retry", "bulkhead"]);
}

#[test]
fn all_problems_are_reported_at_once() {
    check(
        "seawall:
  pipelines:
    a:
      retry:
        max-atempts: 3
        wait-duration: 100
      circuit-breaker:
        failure-rate-threshold: 150
      max-concurrent-calls: 5
      bulkhed: {}",
    )
    .errors(&[
        (5, "unknown key `max-atempts`; did you mean `max-attempts`?"),
        (6, "must be a duration with a unit"),
        (
            8,
            "`failure-rate-threshold` is 150, but must be a percentage",
        ),
        (9, "it belongs beneath a policy such as `bulkhead`"),
        (10, "did you mean `bulkhead`?"),
    ])
    .warnings(&[]);
}
