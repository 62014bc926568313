//! The files of every release still mean what they meant. `tests/released/README.md` has the rules.
//!
//! Nothing here writes an expectation, so none can be blessed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use seawall_simulate::Scenario;
use serde_json::{Value, json};

use crate::diagnostic::Diagnostics;
use crate::formats::{self, native};
use crate::registry::{Config, Loader};
use crate::scenario_file::{FAULT, SERVICE, ScenarioFile, TOP, TRAFFIC};
use crate::tree::Node;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
const EXPECTED: &str = ".expected.json";

/// The values that a released file left to a default, which has changed since. The changelog has each.
const CHANGED_DEFAULTS: &[(&str, &str, &[&str])] = &[
    (POLICIES, "/pipelines/standard", &["stages"]),
    (POLICIES, "/pipelines/adaptive", &["stages"]),
    (POLICIES, "/pipelines/hedged", &["stages"]),
    (
        POLICIES,
        "/pipelines/empty/stages/6/settings",
        &[
            "initial-limit",
            "max-limit",
            "max-wait-duration-ms",
            "max-waiting",
        ],
    ),
    (
        "0.1/configurations/second-names.toml",
        "/pipelines/search/stages/5/settings",
        &["initial-limit", "max-limit"],
    ),
    (WAITS, "/keyed/off", &["max-keys", "when-full"]),
    (WAITS, "/store", &["expected-nodes"]),
];
const WAITS: &str = "0.1/configurations/waits.properties";
const POLICIES: &str = "0.1/configurations/policies.yml";

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
}

/// Every version's files in one of `configurations` and `scenarios`, each with what is expected of it.
fn samples(kind: &str) -> Vec<(PathBuf, Value)> {
    let folders = entries(Path::new(RELEASED)).map(|version| version.join(kind));
    let files = folders.filter(|it| it.is_dir()).flat_map(|it| entries(&it));
    let (expectations, files): (Vec<_>, Vec<_>) =
        files.partition(|file| file.to_str().unwrap().ends_with(EXPECTED));
    assert_eq!(files.len(), expectations.len(), "each file has a pair");
    assert!(
        files
            .iter()
            .any(|it| it.starts_with(Path::new(RELEASED).join("0.1")))
    );
    let with_expected = |file: PathBuf| {
        let expected = fs::read(format!("{}{EXPECTED}", file.display())).unwrap();
        (file, serde_json::from_slice(&expected).unwrap())
    };
    files.into_iter().map(with_expected).collect()
}

fn loader(file: &Path) -> Loader {
    Config::loader().environment::<&str, &str>([]).file(file)
}

fn trees(kind: &str) -> Vec<Node> {
    // When any value has a placeholder, the keys outside the formats' sections are read too.
    let loader = |file| loader(file).set("placeholder", "${any}");
    let samples = samples(kind);
    let trees =
        (samples.iter()).map(|(file, _)| loader(file).layers.read(&mut Diagnostics::default()));
    trees.map(|(tree, _)| tree).collect()
}

/// Where `found` lacks something that is expected. It may have more members, but no more items.
fn differences(at: &str, found: &Value, expected: &Value) -> Vec<String> {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => (expected.iter())
            .flat_map(|(key, expected)| match found.get(key) {
                Some(found) => differences(&format!("{at}/{key}"), found, expected),
                None => vec![format!("{at}/{key} is missing")],
            })
            .collect(),
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => (0..)
            .zip(found.iter().zip(expected))
            .flat_map(|(index, (it, expected))| differences(&format!("{at}/{index}"), it, expected))
            .collect(),
        _ if found == expected => Vec::new(),
        _ if found.is_number() && found.as_f64() == expected.as_f64() => Vec::new(),
        _ => vec![format!("{at} is {found}, and was {expected}")],
    }
}

#[track_caller]
fn assert_holds(file: &Path, found: &Value, expected: &Value) {
    let differences = differences("", found, expected);
    assert!(differences.is_empty(), "{file:?}: {differences:#?}");
}

#[test]
fn a_later_version_may_add_a_setting_and_change_nothing() {
    let was = json!({"stages": [{"limit": 1, "cap": null}]});
    let count = |now: Value| differences("", &now, &was).len();
    assert_eq!(
        count(json!({"stages": [{"limit": 1.0, "cap": null, "new": 2}]})),
        0
    );
    assert_eq!(count(json!({"stages": [{"limit": 2}]})), 2);
    assert_eq!(count(json!({"stages": [{"limit": 1, "cap": null}, {}]})), 1);
}

/// A store is only described here. It would connect once a registry was built.
#[test]
fn configurations_mean_what_they_meant() {
    #[allow(deprecated, reason = "no connection is made")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let folder = tempfile::tempdir().unwrap();
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let pems = [
        ("CERTIFICATE", identity.cert.pem()),
        ("KEY", identity.signing_key.serialize_pem()),
    ];
    let variables = pems.map(|(name, pem)| {
        let path = folder.path().join(name);
        fs::write(&path, pem).unwrap();
        (name, path.display().to_string())
    });
    for (file, mut expected) in samples("configurations") {
        for (_, parent, keys) in CHANGED_DEFAULTS.iter().filter(|it| file.ends_with(it.0)) {
            let parent = expected
                .pointer_mut(parent)
                .unwrap()
                .as_object_mut()
                .unwrap();
            keys.iter()
                .for_each(|key| drop(parent.remove(*key).unwrap()));
        }
        let config = loader(&file).environment(variables.clone()).load().unwrap();
        let mut found = serde_json::to_value(&*config.0).unwrap();
        for (name, pipeline) in config.0.pipelines() {
            if let Some(http) = pipeline.http() {
                found["pipelines"][name]["http"]["base-url"] = http.base_url.as_deref().into();
            }
        }
        let store = found.get_mut("store").and_then(Value::as_object_mut);
        for value in store.into_iter().flat_map(|it| it.values_mut()) {
            if let Some((name, _)) = variables.iter().find(|(_, path)| value == path) {
                *value = format!("${{{name}}}").into();
            }
        }
        assert_holds(&file, &found, &expected);
        let pipelines = |json: &Value| json["pipelines"].as_object().unwrap().len();
        assert_eq!(pipelines(&found), pipelines(&expected), "{file:?}");
    }
}

#[test]
fn the_changelog_has_the_settings_that_bring_back_the_first_presets() {
    let changelog =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../CHANGELOG.md")).unwrap();
    let settings = changelog
        .split("```yaml")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let config = Config::loader()
        .environment::<&str, &str>([])
        .text("old.yml", settings)
        .load()
        .unwrap();
    let found = serde_json::to_value(&*config.0).unwrap();
    let (file, expected) = (samples("configurations").into_iter())
        .find(|(file, _)| file.ends_with(POLICIES))
        .unwrap();
    for preset in ["standard", "adaptive", "hedged"] {
        assert_holds(
            &file,
            &found["pipelines"][preset],
            &expected["pipelines"][preset],
        );
    }
}

#[test]
fn scenarios_mean_what_they_meant() {
    for (file, expected) in samples("scenarios") {
        let scenario = ScenarioFile::load(&file).unwrap().into_scenario();
        assert_holds(&file, &described(&scenario), &expected);
    }
}

fn described(scenario: &Scenario) -> Value {
    let ms = |time: Duration| (time < Duration::MAX).then(|| time.as_micros() as f64 / 1000.0);
    let faults = scenario.faults.iter().map(|fault| {
        json!({
            "from-ms": ms(fault.from), "until-ms": ms(fault.until),
            "replica": fault.replica, "down": fault.is_down, "rate": fault.rate, "workers": fault.workers,
            "latency-ms": fault.latency.map(ms), "jitter": fault.jitter,
            "failure-rate": fault.failure_rate, "slow-rate": fault.slow_rate,
            "slow-latency-ms": fault.slow_latency.map(ms), "p99-latency-ms": fault.p99_latency.map(ms),
            "failure-latency-ms": fault.failure_latency.map(ms), "hang-rate": fault.hang_rate,
            "max-queue": fault.max_queue, "refusal-cost-ms": fault.refusal_cost.map(ms),
            "stream-rate": fault.stream_rate, "stream-duration-ms": fault.stream_duration.map(ms),
        })
    });
    let usual = &scenario.usual;
    json!({
        "name": scenario.name, "description": scenario.description,
        "duration-ms": ms(scenario.duration), "preset": scenario.preset.name(),
        "traffic": {"rate": usual.rate, "clients": scenario.clients, "timeout-ms": ms(scenario.timeout), "patience-ms": scenario.patience.map(ms), "usage": scenario.usage},
        "service": {
            "workers": usual.workers, "latency-ms": ms(usual.latency), "jitter": usual.jitter,
            "failure-rate": usual.failure_rate, "slow-rate": usual.slow_rate,
            "slow-latency-ms": ms(usual.slow_latency), "p99-latency-ms": ms(usual.p99_latency),
            "failure-latency-ms": ms(usual.failure_latency), "hang-rate": usual.hang_rate,
            "max-queue": usual.max_queue, "refusal-cost-ms": ms(usual.refusal_cost),
            "stream-rate": usual.stream_rate, "stream-duration-ms": ms(usual.stream_duration),
        },
        "replicas": Vec::from_iter(scenario.replicas.iter().map(|it| json!({"workers": it.workers, "latency-ms": it.latency.map(ms)}))),
        "faults": Vec::from_iter(faults),
    })
}

/// The keys that none of `parents` has.
fn unused<'a>(parents: &[&Node], keys: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let is_unused = |key: &&str| parents.iter().all(|parent| parent.get(key).is_none());
    keys.into_iter().filter(is_unused).collect()
}

fn nodes_at<'a>(trees: &'a [Node], key: &str) -> Vec<&'a Node> {
    trees.iter().filter_map(|tree| tree.get(key)).collect()
}

#[test]
fn the_configurations_use_every_format_and_every_key_of_ours() {
    let (trees, key_groups) = (trees("configurations"), (native::FORMAT.key_groups)());
    let roots = formats::ALL.iter().map(|format| format.root);
    let mut missing = unused(&Vec::from_iter(&trees), roots);
    // These have the keys of a pipeline, so it is enough that they are there.
    let like_pipelines = ["defaults", "groups"];
    missing.extend(unused(&nodes_at(&trees, "seawall"), like_pipelines));
    for group in key_groups
        .iter()
        .filter(|it| !like_pipelines.contains(&&*it.prefix))
    {
        let mut parents = nodes_at(&trees, &format!("seawall.{}", group.prefix));
        if group.is_named {
            parents = parents.into_iter().flat_map(Node::children).collect();
        }
        missing.extend(unused(&parents, group.keys.iter().map(String::as_str)));
        if group.prefix == "pipelines" {
            let aliases = native::SLOTS.iter().flat_map(|slot| slot.aliases);
            missing.extend(unused(&parents, aliases.copied()));
            let short =
                (native::SLOTS.iter()).filter(|it| matches!(it.form, native::Form::Value(_)));
            for name in short.flat_map(native::Slot::names) {
                let mut blocks = parents.iter().filter_map(|parent| parent.child(name));
                if !blocks.any(Node::has_value) {
                    missing.push(name);
                }
            }
        }
    }
    assert_eq!(missing, [""; 0], "add a file to this version's folder");
}

#[test]
fn the_scenarios_use_every_key() {
    let trees = trees("scenarios");
    let faults = nodes_at(&trees, "faults").into_iter().flat_map(Node::items);
    let missing = [
        unused(&Vec::from_iter(&trees), TOP.iter().copied()),
        unused(&nodes_at(&trees, "traffic"), TRAFFIC.iter().copied()),
        unused(&nodes_at(&trees, "service"), SERVICE.iter().copied()),
        unused(&Vec::from_iter(faults), [FAULT, SERVICE].concat()),
    ];
    assert_eq!(
        missing.concat(),
        [""; 0],
        "add a file to this version's folder"
    );
}
