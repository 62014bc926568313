//! Resilience4j's files.

use std::time::Duration;

use seawall::{Error, PolicyKind};
use serde_json::json;

use crate::support::{check, check_properties, guide, loader, running, waits};

const BREAKER: &str = "circuit-breaker";
const POOL: &str = "thread-pool-bulkhead";

const EVERY_MODULE: &str = "resilience4j:
  bulkhead.instances.a.event-consumer-buffer-size: 1
  thread-pool-bulkhead.instances.a.event-consumer-buffer-size: 1
  timelimiter.instances.a.event-consumer-buffer-size: 1
  ratelimiter.instances.a.event-consumer-buffer-size: 1
  circuitbreaker.instances.a.event-consumer-buffer-size: 1
  retry.instances.a.event-consumer-buffer-size: 1
";

#[test]
fn annotated_service_follows_its_properties() {
    for is_async in [false, true] {
        let (breaker, clock) = running(guide("spring.properties"), "CustomCircuitBreaker");
        let failing = || Err::<&str, _>("the service failed");
        let get = || match is_async {
            false => breaker
                .prepare(|_| failing())
                .fallback_if(Error::is_rejection)
                .call_or("fallback"),
            true => clock.block_on(
                breaker
                    .prepare(|_| async { failing() })
                    .fallback_if(Error::is_rejection)
                    .run_or("fallback"),
            ),
        };
        let answers = |count| {
            (0..count)
                .map(|_| get().unwrap_or("error"))
                .collect::<Vec<_>>()
        };

        assert_eq!(
            answers(6),
            ["error", "error", "error", "error", "error", "fallback"]
        );
        clock.advance(Duration::from_millis(10_001));
        assert_eq!(answers(3), ["error", "error", "fallback"]);
    }
}

#[test]
fn modules_have_their_defaults_and_the_aspect_order() {
    let checked = check(EVERY_MODULE);
    assert_eq!(
        checked.order("a"),
        [
            "retry",
            BREAKER,
            "rate-limiter",
            "timeout",
            "bulkhead",
            POOL
        ]
    );
    let breaker = json!({
        "sliding-window-type": "COUNT_BASED", "sliding-window-size": 100,
        "minimum-number-of-calls": 100, "failure-rate-threshold": 50,
        "slow-call-rate-threshold": 100, "slow-call-duration-threshold-ms": 60_000,
        "wait-duration-in-open-state-ms": 60_000, "max-wait-duration-in-half-open-state-ms": 0,
        "permitted-number-of-calls-in-half-open-state": 10,
    });
    let retry = json!({
        "max-attempts": 3, "wait-duration-ms": 500,
        "enable-exponential-backoff": false, "enable-randomized-wait": false,
    });
    let limiter = json!({"limit-for-period": 50, "limit-refresh-period-ms": 0.0005, "timeout-duration-ms": 5000});
    (checked.has("a", BREAKER, breaker))
        .has("a", "retry", retry)
        .has("a", "rate-limiter", limiter)
        .has("a", "timeout", json!({"timeout-duration-ms": 1000}))
        .has(
            "a",
            "bulkhead",
            json!({"max-concurrent-calls": 25, "max-wait-duration-ms": 0}),
        )
        .has(
            "a",
            POOL,
            json!({"queue-capacity": 100, "keep-alive-duration-ms": 20}),
        )
        .errors(&[])
        .warnings(&[(5, "default `limit-refresh-period` is 500ns")]);
}

#[test]
fn any_small_aspect_order_moves_a_module_outside_the_others() {
    let orders =
        "  bulkhead.bulkheadAspectOrder: 2\n  circuitbreaker.circuit-breaker-aspect-order: 1";
    let checked = check(&format!("{EVERY_MODULE}{orders}"));
    assert_eq!(
        checked.order("a"),
        [
            BREAKER,
            "bulkhead",
            POOL,
            "retry",
            "rate-limiter",
            "timeout"
        ]
    );
}

#[test]
fn a_name_gets_the_modules_that_declare_it_and_any_other_the_default_configs() {
    let checked = check(
        "resilience4j:
  retry.configs.default.max-attempts: 7
  retry.instances.default.max-attempts: 2
  bulkhead.backends.a.max-concurrent-calls: 2",
    );
    checked.warnings(&[(4, "does not get `configs.default` of `retry`")]);
    assert_eq!(checked.order("a"), ["bulkhead"]);
    (checked.has("default", "retry", json!({"max-attempts": 7}))).has(
        "instances.default",
        "retry",
        json!({"max-attempts": 2}),
    );
}

#[test]
fn entries_inherit_from_their_base_or_else_the_default() {
    let file = |module: &str, [first, second, third]: [&str; 3]| {
        check(&format!(
            "resilience4j.{module}:
  configs:
    default: {{{first}: 11, {second}: 11, {third}: 11}}
    leaf: {{base-config: own, {first}: 33}}
    own: {{{second}: 22}}
  instances:
    based: {{baseConfig: leaf}}
    own: {{{first}: 44}}"
        ))
    };
    let pool = file(
        POOL,
        [
            "max-thread-pool-size",
            "queue-capacity",
            "core-thread-pool-size",
        ],
    );
    let sizes = |max, queue| json!({"max-thread-pool-size": max, "queue-capacity": queue, "core-thread-pool-size": 11});
    pool.is_clean()
        .has("based", POOL, sizes(33, 22))
        .has("own", POOL, sizes(44, 11));

    // A breaker's named config stands alone, and serves the instance of its name.
    let breaker = file(
        "circuitbreaker",
        [
            "sliding-window-size",
            "minimum-number-of-calls",
            "failure-rate-threshold",
        ],
    );
    let window = |size| json!({"sliding-window-size": size, "minimum-number-of-calls": 22, "failure-rate-threshold": 50});
    breaker
        .is_clean()
        .has("based", BREAKER, window(33))
        .has("own", BREAKER, window(44));
}

#[test]
fn the_default_config_may_have_a_base_of_its_own() {
    check("resilience4j.retry.configs: {common.max-attempts: 9, default.base-config: common}")
        .is_clean()
        .has("default", "retry", json!({"max-attempts": 9}));
}

#[test]
fn a_missing_or_circular_base_is_an_error() {
    check(
        "resilience4j.circuitbreaker:
  configs:
    shared: {base-config: other}
    other: {base-config: shared}
  instances:
    a: {base-config: sharde}
    shared: {base-config: shared}",
    )
    .errors(&[
        (4, "circular"),
        (6, "did you mean `shared`?"),
        (7, "own name"),
    ]);
}

#[test]
fn monitoring_keys_always_fall_back_to_the_default_config() {
    let file = "resilience4j.circuitbreaker:
  configs:
    default: {registerHealthIndicator: true, eventConsumerBufferSize: 7}
    other: {slidingWindowSize: 5}
  instances.a.base-config: other";
    let config = loader().text("app.yml", file).load().unwrap();
    let monitoring = config
        .pipeline("a")
        .unwrap()
        .monitoring(PolicyKind::CircuitBreaker);
    assert_eq!(
        (
            monitoring.register_health_indicator,
            monitoring.event_consumer_buffer_size
        ),
        (true, Some(7))
    );
}

#[test]
fn names_are_kept_as_written() {
    let checked = check(
        r#"resilience4j.retry.instances:
  Api#get(int): {max-attempts: 1}
  "[a.b]": {max-attempts: 2}
  backend-a: {max-attempts: 3}
  backendA: {max-attempts: 4}
  my.service: {max-attempts: 5}
  empty:"#,
    );
    let names: Vec<_> = checked.report.pipelines().map(|(name, _)| name).collect();
    assert_eq!(names, ["Api#get(int)", "a.b", "backend-a", "backendA"]);
    checked.warnings(&[
        (5, "two pipelines here"),
        (6, "a dot ends a name"),
        (7, "has no keys"),
    ]);
}

#[test]
fn removed_keys_are_honoured_unless_the_current_one_is_set() {
    let checked = check(
        "resilience4j:
  circuitbreaker.backends.old:
    ringBufferSizeInClosedState: 5
    waitInterval: 1500
  circuitbreaker.backends.both:
    ringBufferSizeInClosedState: 5
    slidingWindowSize: 8
  retry.instances.old.maxRetryAttempts: 6",
    );
    let old = json!({"sliding-window-size": 5, "minimum-number-of-calls": 5, "wait-duration-in-open-state-ms": 1500});
    (checked.has("old", BREAKER, old))
        .has(
            "both",
            BREAKER,
            json!({"sliding-window-size": 8, "minimum-number-of-calls": 100}),
        )
        .has("old", "retry", json!({"max-attempts": 6}))
        .warnings(&[
            (3, "read here as `sliding-window-size`"),
            (4, "read here as `wait-duration-in-open-state`"),
            (6, "no effect as `sliding-window-size` is set too"),
            (8, "read here as `max-attempts`"),
        ]);
}

#[test]
fn what_spring_ignores_is_a_warning() {
    check(
        "resilience4j:
  circuitbraker.instances.a.sliding-window-size: 5
  ratelimiter.backends.a.limit-for-period: 5
  retry.instances.a:
    maxAtempts: 5
    wait-duration: {seconds: 5}
    fail-after-max-attempts:
    max-attempts: 2",
    )
    .errors(&[])
    .has(
        "a",
        "retry",
        json!({"max-attempts": 2, "wait-duration-ms": 500}),
    )
    .warnings(&[
        (2, "did you mean `circuitbreaker`?"),
        (3, "unknown key `backends`"),
        (5, "did you mean `max-attempts`?"),
        (6, "takes a value, not keys"),
        (7, "is empty"),
    ]);
}

#[test]
fn durations_are_springs() {
    let wait = |text: &str| {
        check_properties(&format!(
            "resilience4j.retry.instances.a.wait-duration={text}"
        ))
    };
    for (text, milliseconds) in [
        ("500", 500),
        ("0", 0),
        ("+10S", 10_000),
        ("1M", 60_000),
        ("2000us", 2),
        ("1d", 86_400_000),
        ("PT10S", 10_000),
        ("pt0.5s", 500),
        ("P1DT2H", 93_600_000),
    ] {
        wait(text)
            .is_clean()
            .has("a", "retry", json!({"wait-duration-ms": milliseconds}));
    }
    for text in [
        "1.5s", "10 s", "10sec", "1m30s", "-1s", "s", "P1M", "P1W", "soon",
    ] {
        wait(text).errors(&[(1, "must be a duration")]);
    }
    wait("10s ").errors(&[(1, "without the spaces")]);
}

#[test]
fn values_out_of_range_are_errors() {
    for key in [
        "circuitbreaker.instances.a.failure-rate-threshold: 0.5",
        "circuitbreaker.instances.a.sliding-window-type: LATEST",
        "circuitbreaker.instances.a.wait-duration-in-open-state: 0",
        "circuitbreaker.configs.unused.minimum-number-of-calls: 0",
        "circuitbreaker.instances.a: {wait-duration-in-open-state: 1s, enable-exponential-backoff: on, enable-randomized-wait: yes}",
        "retry.instances.a.randomized-wait-factor: 1",
        "retry.instances.a.max-attempts: 2.5",
        "bulkhead.instances.a.max-concurrent-calls: 0",
        "thread-pool-bulkhead.instances.a: {max-thread-pool-size: 2, core-thread-pool-size: 3}",
    ] {
        check(&format!("resilience4j:\n  {key}")).errors(&[(2, "")]);
    }
}

#[test]
fn exponential_waits_are_resilience4js() {
    let retry = |keys: &str| {
        format!("resilience4j.retry.instances.a: {{max-attempts: 5, wait-duration: 1s, {keys}}}")
    };
    assert_eq!(
        waits(&retry("enable-exponential-backoff: true"), "a"),
        [1000, 1500, 2250, 3375]
    );
    let capped = "enable-exponential-backoff: true, exponential-backoff-multiplier: 2, exponential-max-wait-duration: 3s";
    assert_eq!(waits(&retry(capped), "a"), [1000, 2000, 3000, 3000]);

    for (keys, second_wait, missing) in [
        (
            "exponential-backoff-multiplier: 2",
            1000,
            "without `enable-exponential-backoff: true`",
        ),
        (
            "randomized-wait-factor: 0.9",
            1000,
            "without `enable-randomized-wait: true`",
        ),
        (
            "enable-exponential-backoff: true, exponential-max-wait-duration: 1s",
            1500,
            "without `exponential-backoff-multiplier`",
        ),
    ] {
        assert_eq!(waits(&retry(keys), "a")[1], second_wait, "{keys}");
        check(&retry(keys)).warnings(&[(1, missing)]);
    }
}

#[test]
fn backoff_keys_count_only_at_a_level_that_sets_the_wait() {
    let retries = "resilience4j.retry:
  configs.default: {enable-exponential-backoff: true, exponential-backoff-multiplier: 3}
  instances:
    rebuilt: {wait-duration: 10}
    kept: {enable-randomized-wait: true}";
    assert_eq!(waits(retries, "rebuilt"), [10, 30]);
    assert_eq!(waits(retries, "kept"), [500, 500]);
    check(retries).warnings(&[(5, "no effect without `wait-duration` beside it")]);

    check(
        "resilience4j.circuitbreaker:
  configs.default: {wait-duration-in-open-state: 1s, enable-exponential-backoff: true}
  instances:
    rebuilt: {wait-duration-in-open-state: 2s}
    kept: {sliding-window-size: 5}",
    )
    .is_clean()
    .has(
        "rebuilt",
        BREAKER,
        json!({"enable-exponential-backoff": false}),
    )
    .has(
        "kept",
        BREAKER,
        json!({"exponential-backoff-multiplier": 1.5}),
    );
}

#[test]
fn a_pool_is_valid_on_any_machine() {
    check("resilience4j.thread-pool-bulkhead.instances: {a.max-thread-pool-size: 1, b: {core-thread-pool-size: 5000, queue-capacity: -1}}")
        .is_clean()
        .has("a", POOL, json!({"core-thread-pool-size": 1}))
        .has("b", POOL, json!({"max-thread-pool-size": 5000, "queue-capacity": 100}));
}
