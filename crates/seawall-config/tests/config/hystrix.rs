//! Hystrix's files.

use seawall::BreakerState;
use serde_json::json;

use crate::support::{check, check_properties, loader, running};

#[test]
fn a_command_has_hystrixs_defaults() {
    let checked = check("hystrix.command.default.requestLog.enabled: false");
    assert_eq!(
        checked.order("default"),
        ["circuit-breaker", "timeout", "thread-pool-bulkhead"]
    );
    let breaker = json!({
        "sliding-window-type": "TIME_BASED", "sliding-window-size": 10,
        "minimum-number-of-calls": 20, "failure-rate-threshold": 50,
        "wait-duration-in-open-state-ms": 5000,
        "permitted-number-of-calls-in-half-open-state": 1,
    });
    let pool =
        json!({"core-thread-pool-size": 10, "max-thread-pool-size": 10, "queue-capacity": 0});
    (checked
        .is_clean()
        .has("default", "circuit-breaker", breaker))
    .has("default", "timeout", json!({"timeout-duration-ms": 1000}))
    .has("default", "thread-pool-bulkhead", pool);
}

#[test]
fn a_named_command_overrides_the_default_one() {
    let checked = check_properties(
        "hystrix.command.default.circuitBreaker.errorThresholdPercentage=25
hystrix.command.default.execution.isolation.strategy=SEMAPHORE
hystrix.command.Users#get(String).execution.timeout.enabled=false
hystrix.command.Users#get(String).execution.isolation.semaphore.maxConcurrentRequests=3
hystrix.command.Users#get(String).metrics.rollingStats.timeInMilliseconds=2500
hystrix.command.Users#get(String).circuitBreaker.forceOpen=true
hystrix.command.plain.circuitBreaker.enabled=false",
    );
    let name = "Users#get(String)";
    assert_eq!(
        checked.is_clean().order(name),
        ["circuit-breaker", "bulkhead"]
    );
    let breaker = json!({"failure-rate-threshold": 25, "sliding-window-size": 2.5, "initial-state": "FORCED_OPEN"});
    checked.has(name, "circuit-breaker", breaker).has(
        name,
        "bulkhead",
        json!({"max-concurrent-calls": 3}),
    );
    assert_eq!(checked.order("plain"), ["timeout", "bulkhead"]);
}

#[test]
fn pools_follow_hystrixs_rules_and_its_traps_are_reported() {
    let checked = check(
        "hystrix:
  command:
    a.threadPoolKeyOverride: big
    b.threadPoolKeyOverride: big
  threadpool:
    big: {coreSize: 4, maximumSize: 9, allowMaximumSizeToDivergeFromCoreSize: true, keepAliveTimeMinutes: 2}
    group:
      maximumSize: 50
      maxQueueSize: 100",
    );
    let pool = "thread-pool-bulkhead";
    let big = json!({"core-thread-pool-size": 4, "max-thread-pool-size": 9, "keep-alive-duration-ms": 120_000});
    (checked.has("a", pool, big))
        .has(
            "group",
            pool,
            json!({"max-thread-pool-size": 10, "queue-capacity": 5}),
        )
        .warnings(&[
            (8, "`maximumSize` has no effect"),
            (9, "holds only 5 calls"),
        ]);
}

#[test]
fn the_breaker_counts_the_rejections_of_the_commands_own_limit() {
    let file = "hystrix.command.full:
  execution.isolation: {strategy: SEMAPHORE, semaphore.maxConcurrentRequests: 0}
  circuitBreaker.requestVolumeThreshold: 2";
    let (full, _) = running(loader().text("app.yml", file), "full");
    for _ in 0..2 {
        assert!(full.call(|| Ok::<_, &str>(())).is_err());
    }
    assert_eq!(full.circuit_breaker().unwrap().state(), BreakerState::Open);
}

#[test]
fn a_time_with_a_unit_is_an_error_and_a_misspelling_a_warning() {
    check(
        "hystrix.command.default:
  execution.isolation.thread.timeoutInMilliseconds: 5s
  circuitBreaker.sleepWindowInMiliseconds: 100",
    )
    .errors(&[(2, "a whole number of milliseconds")])
    .warnings(&[(3, "did you mean `sleepWindowInMilliseconds`?")]);
}

#[test]
fn a_pools_name_in_another_case_is_another_pool_with_a_warning() {
    check("hystrix:\n  command.a.threadPoolKeyOverride: Batch\n  threadpool.batch.coreSize: 4")
        .has(
            "a",
            "thread-pool-bulkhead",
            json!({"max-thread-pool-size": 10}),
        )
        .warnings(&[(2, "did you mean `batch`?")]);
}
