//! Our own format.

use seawall::{BreakerState, Preset, Reason, TestClock};
use seawall_config::{Config, EffectiveSettings};
use serde_json::json;

use crate::support::{check, loader, running, waits};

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

#[test]
fn every_policy_has_its_place_and_order_moves_them() {
    let slots = "fault-injector thread-pool-bulkhead attempt-timeout bulkhead adaptive-limit rate-limiter adaptive-throttle circuit-breaker hedge retry timeout";
    let blocks: String = slots
        .split(' ')
        .map(|slot| format!("\n  {slot}:"))
        .collect();
    let policies = slots.replace("attempt-", "");
    let innermost_first: Vec<_> = policies.split(' ').collect();

    let usual = check(&format!("seawall.defaults:{blocks}"));
    assert!(
        usual
            .errors(&[])
            .order("default")
            .iter()
            .rev()
            .eq(&innermost_first)
    );
    let reversed = check(&format!(
        "seawall.defaults:{blocks}\n  order: {}",
        slots.replace(' ', ",")
    ));
    assert_eq!(reversed.errors(&[]).order("default"), innermost_first);
}

#[test]
fn an_order_names_every_enabled_policy_once() {
    let with = |order: &str| {
        check(&format!(
            "seawall.defaults: {{retry: {{}}, bulkhead: {{}}, order: [{order}]}}"
        ))
    };
    assert_eq!(
        with("bulkhead, hedge, retry").is_clean().order("default"),
        ["bulkhead", "retry"]
    );
    with("retry").errors(&[(1, "leaves out `bulkhead`")]);
    with("retry, bulkhead, retry").errors(&[(1, "names `retry` twice")]);
    with("retry, bulkhead, hedg").errors(&[(1, "did you mean `hedge`?")]);
}

#[test]
fn a_policy_that_the_defaults_turn_off_needs_turning_on() {
    let checked = check(
        "seawall:
  defaults.retry: {enabled: false, max-attempts: 5}
  pipelines:
    on: {retry: {enabled: true}}
    off: {retry: {max-attempts: 2}}",
    );
    checked
        .has("on", "retry", json!({"max-attempts": 5}))
        .warnings(&[(5, "without `enabled: true`")]);
    assert!(checked.order("off").is_empty());
}

#[test]
fn a_preset_is_the_same_as_in_code_and_can_be_overridden() {
    for preset in Preset::ALL {
        let checked = check(&format!("seawall.defaults.preset: {preset}"));
        let in_code: Vec<_> = preset
            .settings()
            .get_stages()
            .iter()
            .map(EffectiveSettings::of_stage)
            .collect();
        assert_eq!(
            checked.is_clean().report.defaults().unwrap().stages(),
            in_code,
            "{preset}"
        );
    }
    let checked = check(
        "seawall.defaults: {preset: standard, retry.budget.percent: 5, circuit-breaker.enabled: false}",
    );
    assert_eq!(
        checked.order("default"),
        ["timeout", "retry", "pacer", "adaptive-limit", "timeout"]
    );
    checked.has(
        "default",
        "retry",
        json!({"budget.percent": 5, "enable-exponential-backoff": true}),
    );
}

#[test]
fn each_way_to_wait_takes_effect() {
    let retry = |keys: &str| {
        waits(
            &format!("seawall.defaults.retry: {{max-attempts: 4, {keys}}}"),
            "a",
        )
    };
    assert_eq!(retry("wait-duration: 1.5s"), [1500; 3]);
    assert_eq!(
        retry("wait-duration: 1m 30s, enable-exponential-backoff: true"),
        [90_000, 180_000, 360_000]
    );
    assert_eq!(
        retry(
            "wait-duration: PT1S, exponential-backoff-multiplier: 3, exponential-max-wait-duration: 5s"
        ),
        [1000, 3000, 5000]
    );
    assert_eq!(retry("wait-cycle: [1s, 2 seconds]"), [1000, 2000, 1000]);
    for (keys, range) in [
        ("wait-range: [1s, 2s]", 1000..=2000),
        ("wait: 1s, jitter: 100ms", 900..=1100),
        ("wait: 1s, enable-randomized-wait: true", 500..=1500),
        ("wait: 1s, full-jitter: true", 0..=1000),
    ] {
        let waits = retry(keys);
        assert!(
            waits.iter().all(|wait| range.contains(wait)) && waits[0] != waits[1],
            "{keys}: {waits:?}"
        );
    }
}

#[test]
fn two_ways_to_say_one_thing_clash_in_one_place_but_override_across_two() {
    check("seawall.defaults.circuit-breaker: {failure-threshold: 3/5, failure-rate-threshold: 10}")
        .errors(&[(1, "cannot both be set")]);
    check("seawall: {defaults.circuit-breaker.failure-threshold: 3/5, pipelines.a.circuit-breaker.failure-rate-threshold: 10}")
        .is_clean()
        .has("default", "circuit-breaker", json!({"failure-rate-threshold": 60, "sliding-window-size": 5}))
        .has("a", "circuit-breaker", json!({"failure-rate-threshold": 10, "failure-threshold": null}));
}

#[test]
fn a_pipelines_name_may_hold_dots() {
    let checked = check(
        "seawall.pipelines:\n  api.example.com:\n    retry: {}\n  b.retry.max-attempts: 2\n  c.retry: {max-attempts: 2}",
    );
    let names: Vec<_> = checked
        .is_clean()
        .report
        .pipelines()
        .map(|(name, _)| name)
        .collect();
    assert_eq!(names, ["api.example.com", "b", "c"]);
}

#[test]
fn it_can_be_part_of_an_applications_own_settings() {
    #[derive(Debug, serde::Deserialize)]
    struct Settings {
        seawall: Config,
    }

    let with = |attempts: u32| {
        let retry = json!({"retry": {"max-attempts": attempts}});
        serde_json::from_value::<Settings>(
            json!({"port": 80, "seawall": {"pipelines": {"a": retry}}}),
        )
    };
    let config = with(6).unwrap().seawall;
    assert_eq!(
        config.pipeline("a").unwrap().analysis().max_requests(),
        Some(6)
    );
    let error = with(0).unwrap_err().to_string();
    assert!(
        error.contains("seawall.pipelines.a.retry.max-attempts"),
        "{error}"
    );
}

#[test]
fn a_negative_duration_is_called_one() {
    check("seawall.defaults.timeout.timeout-duration: -1s").errors(&[(1, "not negative")]);
}

#[test]
fn a_percentage_may_have_its_sign_and_needs_it_where_it_could_be_a_share() {
    let with = |rate: &str| {
        check(&format!(
            "seawall.defaults.fault-injector.failure-rate: {rate}"
        ))
    };
    for (rate, percent) in [("50%", json!(50)), ("50", json!(50)), ("0.5 %", json!(0.5))] {
        (with(rate).is_clean()).has(
            "default",
            "fault-injector",
            json!({"failure-rate": percent}),
        );
    }
    with("0.5")
        .errors(&[])
        .warnings(&[(1, "write 50% or 0.5%")]);
    with("half").errors(&[(1, "a percentage, such as 5%")]);
}

#[test]
fn three_out_of_five_opens_at_the_third_failure_among_the_last_five_calls() {
    let native = "seawall.pipelines.a.circuit-breaker: {failure-threshold: 3 out of 5}";
    let riptide = "riptide.clients.a.circuit-breaker:
  {enabled: true, failure-threshold: 3 out of 5, delay: 1 minute}";
    for file in [native, riptide] {
        for (results, opens) in [("FFF", true), ("FsFsF", true), ("FsFssF", false)] {
            let (pipeline, _) = running(loader().text("app.yml", file), "a");
            let state = || pipeline.circuit_breaker().unwrap().state();
            for result in results.chars() {
                assert_eq!(state(), BreakerState::Closed, "{results}");
                drop(pipeline.call(|| (result == 's').then_some(()).ok_or("down")));
            }
            assert_eq!(state() == BreakerState::Open, opens, "{results}: {file}");
        }
    }
}

#[test]
fn attempts_include_the_first_and_retries_do_not() {
    for (file, attempts) in [
        ("seawall.pipelines.a.retry.max-attempts: 3", 3),
        ("resilience4j.retry.instances.a.max-attempts: 3", 3),
        (
            "riptide.clients.a.retry: {enabled: true, max-retries: 3}",
            4,
        ),
    ] {
        assert_eq!(waits(file, "a").len() + 1, attempts, "{file}");
        check(file).has("a", "retry", json!({"max-attempts": attempts}));
    }
}

#[test]
fn a_file_for_a_later_version_is_refused_with_this_ones_number() {
    let ours = concat!("Seawall ", env!("CARGO_PKG_VERSION"), " has no such key");
    check(
        "seawall:
  version: 2
  pipelines.a:
    quarantine: {after: 3}
    retry.honour-quotas: true
    preset: batch",
    )
    .errors(&[(2, ours), (4, ours), (5, ours), (6, "one of standard")]);
}

#[test]
fn of_two_names_for_one_key_the_later_document_wins_and_one_document_gets_a_warning() {
    let (first, second) = ("timeout.timeout-duration", "time-limiter.timeout-duration");
    for second in [second, "timeout.duration"] {
        let set = |key: &str, seconds: u32| format!("seawall.defaults.{key}: {seconds}s\n");
        let layered = [set(first, 1), set(second, 2), set(first, 3)].join("---\n");
        (check(&layered).is_clean()).has("default", "total", json!({"timeout-duration-ms": 3000}));
        check(&[set(first, 1), set(second, 2)].concat()).warnings(&[(2, "under two names")]);
    }
}

#[test]
fn what_a_file_writes_over_a_preset_replaces_the_presets_own_rule() {
    let checked = check(
        "seawall:
  defaults.preset: standard
  pipelines:
    longer.timeout: 1m
    flowing.timeout: {duration: 1m, idle-timeout: 30s}
    rate.circuit-breaker.failure-rate-threshold: 30
    window.circuit-breaker.sliding-window-size: 50
    wait.circuit-breaker.wait-duration-in-open-state: 2s
    backoff.circuit-breaker.enable-exponential-backoff: true
    kinds.circuit-breaker.ignore-exceptions: [timeout]",
    );
    checked.has(
        "longer",
        "total",
        json!({"timeout-duration-ms": 60000, "idle-timeout-ms": null}),
    );
    checked.has(
        "flowing",
        "total",
        json!({"timeout-duration-ms": 60000, "idle-timeout-ms": 30000}),
    );
    for (name, outage, probes) in [
        ("rate", None, None),
        ("window", None, None),
        ("wait", Some(500), None),
        ("backoff", Some(500), None),
        ("kinds", Some(500), Some(250)),
    ] {
        let rules = json!({"outage-after-ms": outage, "probe-interval-ms": probes});
        checked.is_clean().has(name, "circuit-breaker", rules);
    }
}

#[test]
fn an_order_need_not_name_a_presets_limit() {
    let checked = check(
        "seawall.defaults: {preset: standard, order: [circuit-breaker, timeout, retry, attempt-timeout]}",
    );
    let order = [
        "circuit-breaker",
        "timeout",
        "retry",
        "pacer",
        "adaptive-limit",
        "timeout",
    ];
    assert_eq!(checked.is_clean().order("default"), order);
}
