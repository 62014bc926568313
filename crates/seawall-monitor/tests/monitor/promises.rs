//! What other programs read. `tests/fixtures` has a folder with each version's report and series.

use std::collections::BTreeSet;
use std::fs;
use std::time::Instant;

use seawall::{
    Bulkhead, Cache, CircuitBreaker, FaultInjector, Hedge, Pipeline, TestClock, ThreadPool,
};
use seawall_config::Config;
use seawall_monitor::Monitor;
use seawall_monitor::axum_0_8::{Routes, fleet_router};
use seawall_monitor::dashboard::{Fleet, Report};
use serde_json::{Value, json};

use crate::series::every_policy;
use crate::shared::store;
use crate::support::{Service, fail, ms, registry, samples, succeed};

/// A version's folder has only the files to which it has added.
fn of_every_version(file: &str) -> Vec<String> {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap();
    let read = |folder: fs::DirEntry| fs::read_to_string(folder.path().join(file)).ok();
    let files: Vec<_> = folders.map(Result::unwrap).filter_map(read).collect();
    assert!(!files.is_empty());
    files
}

fn reports() -> impl Iterator<Item = Value> {
    of_every_version("report.json")
        .into_iter()
        .map(|text| serde_json::from_str(&text).unwrap())
}

/// It has every series, and every member of a report.
pub fn monitor_of_everything() -> Monitor {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("seawall.yml");
    fs::write(&path, "seawall: {pipelines: {mail: {retry: {}}}}").unwrap();
    let config = Config::load(&path).unwrap();
    let watcher = config.watch(&config.registry().unwrap(), |_| {}).unwrap();
    fs::write(&path, "seawall: [").unwrap();
    watcher.reload().unwrap_err();

    let clock = TestClock::sleepless();
    let (registry, pay) = registry(
        every_policy()
            .stage(ThreadPool::builder())
            .stage(seawall::Balancer::builder().endpoints(["http://me:secret@a"])),
        &clock,
    );
    let settings = Monitor::builder()
        .label("application", "shop")
        .watcher(&watcher);
    let monitor = settings.build(&registry).unwrap();
    let shared = (Pipeline::builder().stage(
        CircuitBreaker::builder()
            .failure_threshold(1, 1)
            .shared(&store()),
    ))
    .stage(Bulkhead::builder().shared(&store()));
    let shared = shared.build_with_clock("shared", &clock).unwrap();
    registry.insert(&shared);
    let rates = Cache::builder().time_to_live(ms(10)).max_stale(ms(1000));
    let rates: Cache<u32, u32> = rates.build_with_clock("rates", &clock).unwrap();
    registry.insert_cache(&rates);
    let manual = TestClock::manual();
    let slow = (Pipeline::builder()
        .timeout(ms(100))
        .stage(Hedge::builder().delay(ms(10))))
    .stage(FaultInjector::builder().active(true));
    let slow = slow.build_with_clock("slow", &manual).unwrap();
    registry.insert(&slow);

    for answer in ["1", "1", "down"] {
        rates.call(&1, || answer.parse()).unwrap();
        clock.advance(ms(6));
    }
    let hangs = slow.prepare(|_| std::future::pending::<Result<(), String>>());
    manual.block_on(hangs.run_or(()));
    drop(pay.try_acquire().unwrap());
    (0..2).for_each(|_| fail(&shared, "reset"));
    succeed(
        &registry
            .keyed::<u32>("hosts")
            .unwrap()
            .pipeline(&1)
            .unwrap(),
    );
    succeed(&pay);
    fail(&pay, "reset");
    monitor
}

/// The path and the type of each member, with `*` for an index or a pipeline's name.
fn members(value: &Value, path: &str) -> BTreeSet<String> {
    let is_by_name = matches!(path, "/pipelines" | "/details");
    match value {
        Value::Object(all) => (all.iter())
            .flat_map(|(name, it)| {
                members(
                    it,
                    &format!("{path}/{}", if is_by_name { "*" } else { name }),
                )
            })
            .collect(),
        Value::Array(all) => all
            .iter()
            .flat_map(|it| members(it, &format!("{path}/*")))
            .collect(),
        Value::String(_) => [format!("{path}: text")].into(),
        Value::Number(_) => [format!("{path}: number")].into(),
        Value::Bool(_) => [format!("{path}: flag")].into(),
        Value::Null => [].into(),
    }
}

fn add_a_member_everywhere(value: &mut Value, is_by_name: bool) {
    match value {
        Value::Object(all) => {
            for (name, it) in &mut *all {
                add_a_member_everywhere(it, name == "pipelines" || name == "details");
            }
            if !is_by_name {
                all.insert("later".to_owned(), json!({ "any": ["thing"] }));
            }
        }
        Value::Array(all) => all
            .iter_mut()
            .for_each(|it| add_a_member_everywhere(it, false)),
        _ => {}
    }
}

/// The page of an instance that began with nothing, and gave `report` at 10 seconds.
fn view_of(report: &Value) -> Value {
    let (fleet, start) = (Fleet::new(["shop-1"]), Instant::now());
    let read = |report: &Value| Report::from_json(&report.to_string()).unwrap();
    fleet.record(0, read(&json!({ "seawall": 1, "uptime": 0 })), start);
    fleet.record(0, read(report), start + ms(1000));
    fleet.tick(start + ms(1000));
    Service::start(fleet_router::<()>(&fleet)).json("/dashboard/view?open=pay")
}

#[test]
fn the_report_of_every_version_is_read_whatever_is_added_to_it() {
    for mut report in reports() {
        let view = view_of(&report);
        let (card, instance) = (&view["cards"][0], &view["instances"][0]);
        let rates = json!({
            "succeeded": 6.0, "failed": 3.0, "rejected": 1.0, "other": 0.5, "retries": 2.0, "hedges": 1.5,
            "timeouts": 2.5, "fallbacks": 4.0, "hits": 5.0, "misses": 10.0, "stale": 3.5,
        });
        assert_eq!(
            [&card["name"], &card["rates"], &card["breakers"]],
            [&json!("pay"), &rates, &json!({ "open": 1 })]
        );
        // The report's buckets are not ours, and its middle call is halfway from 0.1 to 0.2 seconds.
        assert!(
            (card["p50"].as_f64().unwrap() - 0.15).abs() < 1e-6,
            "{card}"
        );
        assert_eq!(card["limits"], report["pipelines"]["pay"]["limits"]);
        assert_eq!(card["notes"]["injecting faults"], 1);
        assert_eq!(card["transitions"][0][0]["to"], "open");
        assert_eq!(
            view["opened"]["stages"][1],
            report["details"]["pay"]["stages"]
        );
        assert_eq!(
            view["opened"]["events"][0][2],
            report["details"]["pay"]["events"][0]
        );
        assert_eq!(
            [&instance["application"], &instance["reloads"]],
            [&report["application"], &report["reloads"]]
        );

        add_a_member_everywhere(&mut report, false);
        assert_eq!(view_of(&report), view);
    }
}

#[test]
fn this_versions_report_has_the_members_of_every_earlier_one() {
    let service = Service::start(Routes::all(monitor_of_everything()));
    let report = service.json("/dashboard/report?open=pay");
    for earlier in reports() {
        assert_eq!(&members(&earlier, "") - &members(&report, ""), [].into());
        assert_eq!(report["seawall"], earlier["seawall"]);
    }
}

#[test]
fn the_series_of_every_version_keep_their_types_and_labels() {
    let text = monitor_of_everything().prometheus();
    let types = text.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    let mut exported: BTreeSet<_> = types.map(str::to_owned).collect();
    for series in samples(&text).into_keys() {
        let (name, labels) = series.strip_suffix('}').unwrap().split_once('{').unwrap();
        let labels = labels
            .split(',')
            .filter(|label| !label.starts_with("application="));
        let labels = labels.map(|label| {
            if label.starts_with("name=") {
                "name"
            } else {
                label
            }
        });
        exported.insert(format!("{name}{{{}}}", Vec::from_iter(labels).join(",")));
    }
    exported.retain(|line| line.starts_with("seawall_"));

    let files = of_every_version("series.txt");
    let promised = files
        .iter()
        .flat_map(|file| file.lines().map(str::to_owned));
    assert_eq!(exported, promised.collect());
}
