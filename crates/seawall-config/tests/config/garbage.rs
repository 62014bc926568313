//! No input panics the loader, and whatever it accepts can be built.

use std::fs;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use seawall::TestClock;
use serde_json::Value;

use crate::support::{Folder, guide_path, loader, seeded};

const NAMES: [&str; 4] = ["app.yml", "app.toml", "app.json", "app.properties"];

const PIECES: &[&str] = &[
    "\n",
    "\n  ",
    "\r",
    "\t",
    " ",
    ": ",
    "=",
    "- ",
    "? ",
    "---\n",
    "#---\n",
    "#",
    "[",
    "]",
    "{",
    "}",
    ",",
    ".",
    "\"",
    "'",
    "\\",
    "\\u",
    "&a ",
    "*a",
    "<<: ",
    "!!str ",
    "|",
    ">",
    "${",
    "${a:",
    "@",
    "://",
    "é",
    "\u{feff}",
    "\u{2028}",
    "\u{85}",
    "\u{1f600}",
    "\0",
    "0",
    "-1",
    "seawall",
    "defaults",
    "password:",
    "spring.profiles",
];

const VALUES: &[&str] = &[
    "",
    "0",
    "1",
    "-1",
    "3",
    "0.5",
    "100",
    "1e308",
    "1e-320",
    "NaN",
    "2147483647",
    "4294967295",
    "18446744073709551615",
    "true",
    "false",
    "none",
    "unlimited",
    "1ns",
    "1s",
    "175307616h",
    "PT9223372036854775807S",
    "0 seconds",
    "7000000 days",
    "0 of 0",
    "4294967295 of 1",
    "3 of 5",
    "0 of 0 in 0 seconds",
    "1s, 2s",
    "TIME_BASED",
    "default",
    "standard",
    "retry, retry",
    "io",
];

/// Keys of the other formats that take part in arithmetic.
const FOREIGN_KEYS: &[&str] = &[
    "resilience4j.retry.instances.a.base-config",
    "resilience4j.retry.configs.default.base-config",
    "resilience4j.retry.configs.default.wait-duration",
    "resilience4j.retry.configs.default.max-attempts",
    "resilience4j.retry.configs.default.enable-exponential-backoff",
    "resilience4j.retry.configs.default.exponential-backoff-multiplier",
    "resilience4j.thread-pool-bulkhead.instances.a.max-thread-pool-size",
    "resilience4j.thread-pool-bulkhead.instances.a.core-thread-pool-size",
    "resilience4j.timelimiter.instances.a.timeout-duration",
    "riptide.clients.a.retry.max-retries",
    "riptide.clients.a.retry.fixed-delay",
    "riptide.clients.a.retry.jitter",
    "riptide.clients.a.circuit-breaker.failure-threshold",
    "riptide.clients.a.circuit-breaker.failure-rate-threshold",
    "riptide.clients.a.connections.max-total",
    "riptide.clients.a.threads.queue-size",
    "hystrix.threadpool.a.keepAliveTimeMinutes",
    "hystrix.threadpool.a.maxQueueSize",
    "hystrix.command.a.metrics.rollingStats.timeInMilliseconds",
    "firefly.data.enrichment.providers.a.retry-wait-duration-ms",
];

fn load(name: &str, bytes: &[u8]) {
    let folder = Folder::new();
    let report = loader().file(folder.write(name, bytes)).check();
    serde_json::to_string(&report).unwrap();
    for diagnostic in report.diagnostics() {
        assert!(!diagnostic.to_string().is_empty());
    }
    if let Ok(config) = report.into_config() {
        let registry = config.registry_with_clock(&TestClock::manual()).unwrap();
        assert_eq!(
            registry.pipeline("undeclared").is_ok(),
            config.defaults().is_some()
        );
    }
}

#[test]
fn any_bytes() {
    seeded(
        500,
        (select(&NAMES[..]), any::<Vec<u8>>()),
        |(name, bytes)| load(name, &bytes),
    );
}

#[test]
fn any_run_of_syntax() {
    let pieces = prop::collection::vec(select(PIECES), 0..24);
    seeded(4000, (select(&NAMES[..]), pieces), |(name, pieces)| {
        load(name, pieces.concat().as_bytes())
    });
}

#[test]
fn any_damage_to_a_good_file() {
    let edits = prop::collection::vec((any::<Index>(), 0..12_usize, select(PIECES)), 1..4);
    let names = select(&["firefly.yml", "riptide.yml", "spring.properties"][..]);
    seeded(500, (names, edits), |(name, edits)| {
        let mut bytes = fs::read(guide_path(name)).unwrap();
        for (at, length, piece) in edits {
            let start = at.index(bytes.len());
            bytes.splice(start..(start + length).min(bytes.len()), piece.bytes());
        }
        load(name, &bytes);
    });
}

#[test]
fn any_values_for_known_keys() {
    let schema: Value = serde_json::from_str(&seawall_config::json_schema()).unwrap();
    let blocks = schema["definitions"].as_object().unwrap().iter();
    let ours = blocks.flat_map(|(block, schema)| {
        let keys = schema["properties"].as_object().into_iter().flatten();
        keys.map(move |(key, _)| {
            format!(
                "seawall.defaults.{}{key}",
                if block == "pipeline" {
                    String::new()
                } else {
                    format!("{block}.")
                }
            )
        })
    });
    for keys in [
        ours.collect(),
        Vec::from_iter(FOREIGN_KEYS.iter().map(ToString::to_string)),
    ] {
        let lines = prop::collection::vec((select(keys), select(VALUES)), 1..30);
        seeded(500, lines, |lines| {
            let lines: Vec<_> = lines
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect();
            load("app.properties", lines.join("\n").as_bytes());
            // Few long files are valid, so one line is tried alone too.
            load("app.properties", lines[0].as_bytes());
        });
    }
}
