//! Other people's files, each beside a `NAME.expected.json` of the values that their libraries would
//! give. They are not ours to ship, so `REAL_CONFIGS` names their folder.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{Checked, loader};

const POOL: &str = "thread-pool-bulkhead";

#[test]
#[ignore = "needs a folder of other people's files, named by REAL_CONFIGS"]
fn real_files_give_their_expected_values() {
    let folder = env::var("REAL_CONFIGS").expect("REAL_CONFIGS names a folder");
    let paths = fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let expectations: Vec<_> = paths
        .filter(|path| path.to_string_lossy().ends_with(".expected.json"))
        .collect();
    assert!(!expectations.is_empty(), "{folder} has no expectations");
    for path in expectations {
        println!("{}", path.display());
        let expected: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        compare(
            &Path::new(&folder).join(expected["file"].as_str().unwrap()),
            &expected,
        );
    }
}

fn members(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let members = object.as_object().into_iter().flatten();
    members.map(|(key, value)| (key.as_str(), value))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn compare(file: &Path, expected: &Value) {
    // A template is seen through an instance that adds nothing to it.
    let mut loader = loader().file(file).waive_all();
    for (module, section) in members(&expected["resilience4j"]) {
        for (name, _) in members(&section["configs"]) {
            loader = loader.set(
                &format!("resilience4j.{module}.instances.from-{name}.base-config"),
                name,
            );
        }
    }
    let checked = Checked::of(loader);
    let keys_of = |severity: &str| -> BTreeSet<_> {
        let problems = items(&checked.json["diagnostics"]).filter(|it| it["severity"] == severity);
        problems.map(|problem| problem["key"].as_str()).collect()
    };
    assert_eq!(checked.json["valid"], expected["valid"]);
    assert_eq!(
        keys_of("error"),
        items(&expected["errors"])
            .map(|it| it["key"].as_str())
            .collect()
    );

    let warnings = keys_of("warning");
    for ignored in items(&expected["ignored"]) {
        assert!(
            warnings.contains(&ignored["key"].as_str()),
            "no warning of {ignored}"
        );
        if let Some(current) = ignored["replacement"].as_str() {
            let key: Vec<_> = ignored["key"].as_str().unwrap().split('.').collect();
            match key[..] {
                ["riptide", "clients", name, ..] => {
                    riptide(&checked, name, current, &ignored["value"])
                }
                ["riptide", ..] => riptide(&checked, "default", current, &ignored["value"]),
                [_, module, "configs", name, _] => resilience4j(
                    &checked,
                    module,
                    &format!("from-{name}"),
                    current,
                    &ignored["value"],
                ),
                _ => resilience4j(&checked, key[1], key[3], current, &ignored["value"]),
            }
        }
    }
    let is_expected = |key: &Value| items(&expected["ignored"]).any(|it| it["key"] == *key);
    for problem in items(&checked.json["diagnostics"]) {
        let is_unknown = problem["message"]
            .as_str()
            .unwrap()
            .starts_with("unknown key");
        assert!(!is_unknown || is_expected(&problem["key"]), "{problem}");
    }
    compare_values(&checked, expected);
}

fn compare_values(checked: &Checked, expected: &Value) {
    for (module, section) in members(&expected["resilience4j"]) {
        let mut entries: Vec<_> = members(&section["instances"])
            .map(|(name, keys)| (name.to_owned(), keys))
            .collect();
        entries.extend(
            members(&section["configs"]).map(|(name, keys)| (format!("from-{name}"), keys)),
        );
        entries.push(("default".to_owned(), &section["configs"]["default"]));
        for (name, keys) in entries {
            members(keys).for_each(|(key, value)| resilience4j(checked, module, &name, key, value));
        }
    }
    let defaults = ("default", &expected["riptide"]["defaults"]);
    for (name, keys) in members(&expected["riptide"]["clients"]).chain([defaults]) {
        members(keys).for_each(|(key, value)| riptide(checked, name, key, value));
    }
    let global = &expected["firefly"]["resiliency"];
    for (name, keys) in members(&expected["firefly"]["providers"]).chain([("default", global)]) {
        members(keys).for_each(|(key, value)| firefly(checked, name, keys, key, value));
    }
    for (name, keys) in members(&expected["hystrix"]["command"]) {
        for (key, value) in members(keys) {
            assert_eq!(
                key, "execution.isolation.thread.timeout-in-milliseconds",
                "not compared"
            );
            same(checked, name, "timeout", "timeout-duration", value);
        }
    }
}

#[track_caller]
fn same(checked: &Checked, name: &str, policy: &str, key: &str, expected: &Value) {
    let settings = checked.settings(name, policy);
    let found = settings.get(key).or(settings.get(format!("{key}-ms")));
    assert_eq!(found, Some(expected), "{key} of {name}: {settings}");
}

fn resilience4j(checked: &Checked, module: &str, name: &str, key: &str, value: &Value) {
    let policy = match module {
        "circuitbreaker" => "circuit-breaker",
        "ratelimiter" => "rate-limiter",
        "timelimiter" => "timeout",
        same => same,
    };
    let is_reported = |piece: &str| {
        checked
            .report
            .diagnostics()
            .iter()
            .any(|it| it.message().contains(piece))
    };
    match key {
        // The monitor keeps every limiter's events.
        "subscribe-for-events" => {}
        "cancel-running-future" => assert!(value == true || is_reported(key)),
        _ if key.ends_with("-predicate") => assert!(is_reported(value.as_str().unwrap())),
        _ if key.ends_with("-exceptions") => {
            let kinds = items(value).flat_map(|class| match class.as_str().unwrap() {
                "java.lang.Exception" => vec!["any", "http-4xx", "http-5xx"],
                "java.io.IOException" => vec!["io", "client-timeout"],
                "java.net.ConnectException" => vec!["connect"],
                "java.util.concurrent.TimeoutException" => vec!["timeout"],
                "org.springframework.web.client.HttpServerErrorException" => vec!["http-5xx"],
                unknown => {
                    assert!(is_reported(unknown), "{unknown}");
                    Vec::new()
                }
            });
            let found =
                items(&checked.settings(name, policy)[key]).map(|kind| kind.as_str().unwrap());
            assert_eq!(
                BTreeSet::from_iter(found),
                kinds.collect(),
                "{key} of {name}"
            );
        }
        _ => same(checked, name, policy, key, value),
    }
}

fn riptide(checked: &Checked, name: &str, key: &str, value: &Value) {
    let setting = |policy, key, value: &Value| same(checked, name, policy, key, value);
    let has = |policy| {
        assert_eq!(
            checked.order(name).contains(&policy),
            *value,
            "{key} of {name}"
        )
    };
    let http = &checked.pipeline(name)["http"];
    match key.split_once('.').unwrap_or((key, "")) {
        ("base-url", _) => {
            let (_, pipeline) = checked
                .report
                .pipelines()
                .find(|(it, _)| *it == name)
                .unwrap();
            assert_eq!(pipeline.http().unwrap().base_url.as_deref(), value.as_str());
        }
        ("connections", "socket-timeout") => assert_eq!(http["read-timeout-ms"], *value),
        ("transient-fault-detection", _) => assert_eq!(http["transient-fault-detection"], *value),
        ("threads", "enabled") => has(POOL),
        ("threads", "min-size") => setting(POOL, "core-thread-pool-size", value),
        ("threads", "max-size") => setting(POOL, "max-thread-pool-size", value),
        ("threads", "keep-alive") => setting(POOL, "keep-alive-duration", value),
        ("threads", "queue-size") => setting(POOL, "queue-capacity", value),
        // Our policies have no executors of their own.
        (_, rest) if rest.starts_with("threads.") => {}
        ("timeouts", "enabled") => has("timeout"),
        ("timeouts", "global") => setting("timeout", "timeout-duration", value),
        ("backup-request", "enabled") => has("hedge"),
        ("backup-request", "delay") => setting("hedge", "delay", value),
        (policy, "enabled") => has(policy),
        ("retry", "max-retries") => {
            setting("retry", "max-attempts", &json!(value.as_u64().unwrap() + 1))
        }
        (breaker, "failure-rate-threshold") => {
            setting(breaker, "failure-rate-threshold", &value["percent"]);
            setting(breaker, "minimum-number-of-calls", &value["minimum-calls"]);
            setting(
                breaker,
                "sliding-window-size",
                &json!(value["period"].as_u64().unwrap() / 1000),
            );
        }
        (policy, key) => setting(policy, key, value),
    }
}

fn firefly(checked: &Checked, name: &str, keys: &Value, key: &str, value: &Value) {
    let mut policies = ["circuit-breaker", "retry", "rate-limiter", "bulkhead"].into_iter();
    let policy = policies.find(|policy| key.starts_with(policy)).unwrap();
    let is_on = keys[format!("{policy}-enabled")] != false;
    match &key[policy.len() + 1..] {
        "enabled" => assert_eq!(checked.order(name).contains(&policy), is_on),
        key if is_on => same(checked, name, policy, key, value),
        _ => {}
    }
}
