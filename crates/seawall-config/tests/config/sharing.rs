//! Pipelines share what they have in common, and each still has its own settings and problems.

use std::ptr;

use serde_json::json;

use crate::support::{Checked, check, loader};

#[test]
fn pipelines_that_only_inherit_are_kept_once() {
    let file = "seawall:
  defaults: {preset: standard, retry.max-attempts: 2}
  pipelines: {a: {}, b.retry.max-attempts: 1, c: {}}";
    let config = loader().text("app.yml", file).load().unwrap();
    let settings = |name| config.pipeline(name).unwrap().settings();
    assert!(ptr::eq(settings("a"), settings("c")));
    assert!(!ptr::eq(settings("a"), settings("b")));
}

#[test]
fn the_same_keys_over_another_preset_or_in_another_slot_make_another_stage() {
    let checked = check(
        "seawall.pipelines:
  preset: {preset: standard, attempt-timeout: {}}
  bare: {attempt-timeout: {}}
  total: {timeout: {}}
  client: {timeout: {}, http.read-timeout: 1s}",
    );
    checked.has("preset", "attempt", json!({"timeout-duration-ms": null}));
    checked.has("bare", "attempt", json!({"timeout-duration-ms": 10000}));
    checked.has("total", "total", json!({"timeout-duration-ms": 10000}));
    assert!(checked.pipeline("total").get("http").is_none());
    assert_eq!(checked.pipeline("client")["http"]["read-timeout-ms"], 1000);
}

#[test]
fn the_same_mistake_is_reported_wherever_it_is_written() {
    check(
        "seawall.pipelines:
  a.retry.max-attempts: 0
  b.retry.max-attempts: 0
  c.retry.max-attempts: unlimited
  d.retry.max-attempts: unlimited",
    )
    .errors(&[(2, "max-attempts"), (3, "max-attempts")])
    .warnings(&[(4, "no bound"), (5, "no bound")]);
}

#[test]
fn a_placeholder_from_anywhere_can_name_a_key_of_the_application() {
    const KEY: &str = "seawall.defaults.retry.max-attempts";
    let file = || loader().text("app.yml", "app.limits.attempts: 7");
    let variable = (
        "SEAWALL_DEFAULTS_RETRY_MAXATTEMPTS",
        "${app.limits.attempts}",
    );
    for loader in [file().set(KEY, variable.1), file().environment([variable])] {
        Checked::of(loader).has("default", "retry", json!({"max-attempts": 7}));
    }
}
