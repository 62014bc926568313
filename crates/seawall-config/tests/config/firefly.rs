//! Firefly's files.

use serde_json::json;

use crate::support::{Checked, check, check_properties, guide};

#[test]
fn firefly_providers_override_the_global_settings() {
    let checked = Checked::of(guide("firefly.yml"));
    checked.errors(&[]);

    assert_eq!(
        checked.order("equifax"),
        ["rate-limiter", "circuit-breaker", "retry", "timeout"]
    );
    let breaker = json!({"failure-rate-threshold": 30, "wait-duration-in-open-state-ms": 30_000, "minimum-number-of-calls": 10});
    (checked.has(
        "equifax",
        "rate-limiter",
        json!({"limit-for-period": 50, "timeout-duration-ms": 5000}),
    ))
    .has("equifax", "circuit-breaker", breaker)
    .has(
        "equifax",
        "retry",
        json!({"max-attempts": 5, "wait-duration-ms": 2000}),
    )
    .has("equifax", "timeout", json!({"timeout-duration-ms": 15_000}));

    assert_eq!(
        checked.order("moodys"),
        ["circuit-breaker", "retry", "timeout"]
    );
    (checked.has(
        "moodys",
        "circuit-breaker",
        json!({"failure-rate-threshold": 60}),
    ))
    .has(
        "moodys",
        "retry",
        json!({"max-attempts": 2, "wait-duration-ms": 5000}),
    )
    .has("moodys", "timeout", json!({"timeout-duration-ms": 30_000}));

    assert_eq!(checked.order("default"), ["circuit-breaker", "retry"]);
    let registry = checked.report.into_config().unwrap().registry().unwrap();
    let other = registry.pipeline("experian").unwrap();
    assert_eq!(
        other
            .circuit_breaker()
            .unwrap()
            .settings()
            .get_failure_rate(),
        50.0
    );
    assert_eq!(
        other.retry().unwrap().settings().get_max_attempts(),
        Some(3)
    );
}

#[test]
fn the_spellings_of_the_source_work_too() {
    let checked = check(
        "firefly.data.enrichment.providers.acme:
  circuit-breaker-wait-duration-in-open-state-ms: 1500
  retryWaitDurationMs: 20
  rate-limiter-enabled: true
  rate-limit-for-period: 7
  rate-limit-refresh-period-ms: 250
  bulkhead-enabled: true
  timeout-ms: 900",
    );
    checked.is_clean();
    assert_eq!(
        checked.order("acme"),
        [
            "bulkhead",
            "rate-limiter",
            "circuit-breaker",
            "retry",
            "timeout"
        ]
    );
    (checked.has(
        "acme",
        "bulkhead",
        json!({"max-concurrent-calls": 25, "max-wait-duration-ms": 500}),
    ))
    .has(
        "acme",
        "rate-limiter",
        json!({"limit-for-period": 7, "limit-refresh-period-ms": 250}),
    )
    .has(
        "acme",
        "circuit-breaker",
        json!({"wait-duration-in-open-state-ms": 1500}),
    )
    .has("acme", "retry", json!({"wait-duration-ms": 20}))
    .has("acme", "timeout", json!({"timeout-duration-ms": 900}));
}

#[test]
fn of_two_spellings_the_one_that_firefly_reads_wins() {
    check("firefly.data.enrichment.providers.acme:\n  timeout-ms: 900\n  timeout-duration: 2s")
        .warnings(&[(
            3,
            "`timeout-duration` has no effect, as `timeout-ms` is set too",
        )])
        .has("acme", "timeout", json!({"timeout-duration-ms": 900}));
}

#[test]
fn only_the_two_sections_are_read() {
    let checked = check_properties(
        "firefly.data.orchestration.max-retries=${UNSET}
firefly.data.orchestration.resiliency.retry-enabled=false
firefly.data.orchestration.resiliency.retry-max-atempts=4
firefly.data.orchestration.resiliency.circuit-breaker-failure-rate-threshold=0",
    );
    checked
        .warnings(&[(3, "did you mean `retry-max-attempts`?")])
        .errors(&[(4, "a percentage")]);
    assert_eq!(checked.order("default"), ["circuit-breaker"]);
}
