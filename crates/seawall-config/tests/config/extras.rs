//! Caches, and the limits of keyed pipelines.

use std::time::Duration;

use seawall::{TestClock, WhenFull};
use serde_json::json;

use crate::support::*;

const FILE: &str = "
seawall:
  pipelines:
    hosts: {preset: standard}
  keyed:
    hosts: {max-keys: 50, when-full: refuse}
  caches:
    default: {max-entries: 7}
    eu.prices: {ttl: 10s, max-stale: 1h, never-stale-on: [io]}
";

#[test]
fn they_are_shown_with_their_defaults() {
    let checked = check(FILE);
    checked.is_clean();
    let prices = json!({
        "max-entries": 10_000,
        "time-to-live-ms": 10_000,
        "max-stale-ms": 3_600_000,
        "never-stale-on": ["io"],
        "max-wait-duration-ms": 30_000,
        "store-timeout-ms": 1000,
        "refresh-after-ms": null,
        "shared": false,
    });
    assert_eq!(checked.json["caches"]["eu.prices"], prices);
    assert_eq!(
        checked.json["keyed"],
        json!({"hosts": {"max-keys": 50, "when-full": "refuse"}})
    );
}

#[test]
fn they_reach_a_registry_and_keep_their_state_through_a_reload() {
    let load = |text: &str| loader().text("app.yml", text).load().unwrap();
    let clock = TestClock::manual();
    let registry = load(FILE).registry_with_clock(&clock).unwrap();
    let prices = registry.cache::<u8, u8>("eu.prices").unwrap();
    let price = |own| *prices.call(&1, || Ok::<_, ()>(own)).unwrap();
    let hosts = registry.keyed::<u8>("hosts").unwrap();
    hosts.pipeline(&1).unwrap();
    assert_eq!(price(1), 1);
    assert_eq!(hosts.settings().get_when_full(), WhenFull::Refuse);
    assert_eq!(
        registry
            .cache::<u8, u8>("other")
            .unwrap()
            .metrics()
            .max_entries,
        7
    );

    let edited = FILE.replace("ttl: 10s", "ttl: 20s").replace("50", "60");
    load(&edited).apply(&registry).unwrap();
    clock.advance(Duration::from_secs(15));
    assert_eq!(
        (price(2), hosts.metrics().max_keys, hosts.metrics().keys),
        (1, 60, 1)
    );
}

#[test]
fn a_file_may_hold_only_caches_and_the_environment_overrides_them() {
    let variable = ("SEAWALL_CACHES_PRICES_MAX_ENTRIES", "9");
    let loader = loader().text("app.properties", "seawall.caches.prices.max-entries=5");
    let checked = Checked::of(loader.environment([variable]));
    assert_eq!(
        checked.is_clean().json["caches"]["prices"]["max-entries"],
        9
    );
}

#[test]
fn each_mistake_is_reported_at_its_line() {
    let file = "
seawall:
  caches:
    prices:
      max-entries: 0
      time-to-life: 5s
      store-timeout: 0s
  keyed:
    default: {max-keys: 5}
    hosts: {when-full: drop}
";
    let errors = [
        (5, "at least 1"),
        (6, "time-to-live"),
        (7, "above zero"),
        (9, "no default"),
        (10, "refuse"),
    ];
    check(file).errors(&errors).warnings(&[(10, "no pipeline")]);
}
