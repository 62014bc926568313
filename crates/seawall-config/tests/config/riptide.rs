//! Riptide's files.

use seawall::BreakerState;
use serde_json::json;

use crate::support::{Checked, check, guide, loader, running, waits};

const POOL: &str = "thread-pool-bulkhead";

#[test]
fn riptide_guide_settings_take_effect() {
    let checked = Checked::of(guide("riptide.yml"));
    assert_eq!(
        checked.errors(&[]).order("example"),
        ["hedge", "retry", "circuit-breaker", POOL]
    );
    let pool = json!({"core-thread-pool-size": 4, "max-thread-pool-size": 16, "queue-capacity": 0});
    let retry = json!({"max-attempts": 6, "wait-duration-ms": 50, "jitter-ms": 25, "max-duration-ms": 2000});
    let breaker = json!({
        "failure-threshold": {"count": 3, "of": 5}, "success-threshold": {"count": 5, "of": 5},
        "sliding-window-size": 5, "wait-duration-in-open-state-ms": 30_000,
    });
    (checked.has("example", POOL, pool))
        .has("example", "retry", retry)
        .has("example", "circuit-breaker", breaker)
        .has(
            "example",
            "hedge",
            json!({"delay-ms": 75, "max-attempts": 2}),
        );
    assert_eq!(
        checked.pipeline("example")["http"]["transient-fault-detection"],
        true
    );

    let (example, clock) = running(guide("riptide.yml"), "example");
    let error = example.call(|| Err::<(), _>("down")).unwrap_err();
    assert_eq!(
        error.attempts(),
        3,
        "the breaker opens at the third failure"
    );
    assert!(
        (75..=225).contains(&clock.elapsed().as_millis()),
        "{:?}",
        clock.elapsed()
    );
    assert_eq!(
        example.circuit_breaker().unwrap().state(),
        BreakerState::Open
    );
}

#[test]
fn worst_case_latency_is_computed() {
    let checked = Checked::of(guide("riptide.yml"));
    let budgeted = checked.pipeline("budgeted");
    assert_eq!(budgeted["worst-case-without-deadline-ms"], 750);
    assert_eq!(budgeted["worst-case-ms"], 500);
    assert_eq!(budgeted["max-requests"], 12);
    assert_eq!(
        budgeted["arithmetic"],
        json!([
            "the operation takes up to 75ms",
            "retry: 6 × 75ms + waits of 225ms = 675ms",
            "hedge: a last attempt that starts at 75ms + 675ms = 750ms",
            "timeout: the less of 500ms and 750ms = 500ms",
        ])
    );
}

#[test]
fn a_block_with_no_enabled_at_any_level_is_on_with_a_warning() {
    let checked = check(
        "riptide:
  defaults:
    circuit-breaker.enabled: false
    timeouts: {enabled: true, global: 9 minutes}
  clients:
    a:
      retry:
        max-retries: 2
      circuit-breaker: {failure-threshold: 2}",
    );
    checked
        .errors(&[])
        .warnings(&[(7, "`retry` has settings, so it is on here")]);
    assert_eq!(
        checked.json["diagnostics"][0]["key"],
        "riptide.clients.a.retry"
    );
    assert_eq!(checked.order("a"), ["timeout", "retry", POOL]);
    assert_eq!(checked.order("default"), ["timeout", POOL]);
}

#[test]
fn unset_keys_have_riptides_defaults() {
    let checked = check("riptide.clients.a: {retry.enabled: true, circuit-breaker.enabled: true}");
    let retry = json!({"max-attempts": null, "wait-duration-ms": 0, "max-duration-ms": 5000});
    let one = json!({"count": 1, "of": 1});
    let breaker = json!({"failure-threshold": one, "success-threshold": one, "wait-duration-in-open-state-ms": 0});
    (checked.has("a", "retry", retry))
        .has("a", "circuit-breaker", breaker)
        .has(
            "a",
            POOL,
            json!({"core-thread-pool-size": 1, "max-thread-pool-size": 20, "grow-first": true}),
        )
        .warnings(&[(1, "retries have no bound")]);
    assert_eq!(checked.pipeline("a")["max-requests"], json!(null));
    let http = json!({
        "connect-timeout-ms": 5000, "read-timeout-ms": 5000,
        "transient-fault-detection": false, "retry-default-statuses": false,
    });
    for (key, value) in http.as_object().unwrap() {
        assert_eq!(&checked.pipeline("a")["http"][key], value, "{key}");
    }
}

#[test]
fn probes_follow_the_failure_threshold_unless_they_are_set() {
    check("riptide.clients.a.circuit-breaker: {enabled: true, failure-threshold: 2/5}").has(
        "a",
        "circuit-breaker",
        json!({"success-threshold": {"count": 4, "of": 5}}),
    );
}

#[test]
fn a_rate_is_a_percentage() {
    let rate = |text: &str| {
        check(&format!(
            "riptide.clients.a.circuit-breaker: {{enabled: true, failure-rate-threshold: {text}}}"
        ))
    };
    let expected = json!({
        "failure-rate-threshold": 3, "minimum-number-of-calls": 5,
        "sliding-window-type": "TIME_BASED", "sliding-window-size": 5,
    });
    rate("3 out of 5 in 5 seconds")
        .warnings(&[(1, "means 3%")])
        .has("a", "circuit-breaker", expected);
    rate("50 out of 20 in 1 minute").is_clean();
    rate("300 out of 5 in 5 seconds").errors(&[(1, "a percentage")]);
}

#[test]
fn a_backoff_wins_over_the_fixed_delay() {
    let file = "riptide.clients.a.retry:
  enabled: true
  max-retries: 4
  fixed-delay: 1 second
  backoff: {enabled: true, delay: 10 milliseconds, max-delay: 50 Milliseconds}";
    assert_eq!(waits(file, "a"), [10, 20, 40, 50]);
}

#[test]
fn old_spellings_work_unless_the_current_one_is_set() {
    let checked = check(
        "riptide.clients.a:
  thread-pool: {min-size: 0, max-size: 3}
  threads.max-size: 2
  timeout: 1 second",
    );
    (checked.has(
        "a",
        POOL,
        json!({"core-thread-pool-size": 0, "max-thread-pool-size": 2}),
    ))
    .has("a", "timeout", json!({"timeout-duration-ms": 1000}))
    .errors(&[])
    .warnings(&[
        (2, "read here as `threads.min-size`"),
        (2, "no effect as `threads.max-size` is set"),
        (4, "`timeouts.global`"),
    ]);
}

#[test]
fn what_riptide_refuses_is_an_error() {
    for (client, message) in [
        ("threads.keep-alive: 1 minnute", "a unit in full"),
        ("connections.connect-timeout: 50ms", "a unit in full"),
        ("connections.connect-timeout: 50", "a unit in full"),
        ("timeouts.enabled: true", "needs a valid `global`"),
        ("backup-request.enabled: true", "needs a valid `delay`"),
        ("threads.min-size: 30", "at most `max-size`, which is 20"),
        ("retry: {max-retries: -2}", "or -1 for no limit"),
        (
            "retry: {fixed-delay: 5 seconds}",
            "shorter than `max-duration`",
        ),
        (
            "retry: {fixed-delay: 1 second, jitter: 2 seconds}",
            "within the delay",
        ),
        (
            "retry.backoff: {delay: 2 seconds, max-delay: 1 second}",
            "longer than the delay",
        ),
        (
            "circuit-breaker.failure-threshold: 6 of 5",
            "no more than the calls",
        ),
    ] {
        check(&format!("riptide.clients.a:\n  {client}")).errors(&[(2, message)]);
    }
}

#[test]
fn defaults_may_leave_a_required_key_to_each_client() {
    let file = "riptide: {defaults.timeouts.enabled: true, clients.a.timeouts.global: 1 second}";
    let config = loader().text("app.yml", file).load().unwrap();
    assert!(config.pipeline("a").is_some() && config.defaults().is_none());
}

#[test]
fn other_concerns_are_left_alone_and_the_url_is_never_shown() {
    let checked = check(
        "riptide.clients.a:
  base-url: https://me:hunter2@example.com
  tracing: {tags: {peer: '${UNSET}'}}
  threads.enabled: false",
    );
    assert!(checked.is_clean().order("a").is_empty());
    assert!(!format!("{} {:?}", checked.json, checked.report).contains("hunter2"));
    let config = checked.report.into_config().unwrap();
    let url = &config.pipeline("a").unwrap().http().unwrap().base_url;
    assert_eq!(url.as_deref(), Some("https://me:hunter2@example.com"));
}
