//! `store` and `shared`. No policy here needs the store to answer.

use std::fs;
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use seawall::Pipeline;
use seawall_redis::{RedisStore, WhenUnreachable};
use serde_json::json;

use crate::support::{check, loader};

const SHARED: &str = "\n  pipelines.partner.rate-limiter: {limit: 50, shared: true}";

fn with_store(keys: &str) -> String {
    format!("seawall:\n  store: {{{keys}}}{SHARED}")
}

/// It accepts connections and never answers.
fn silent_server() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
fn only_the_policies_that_ask_are_shared() {
    let (_server, url) = silent_server();
    let file = format!(
        "seawall:
  store.url: {url}
  defaults: {{circuit-breaker.shared: true, rate-limiter.shared: true, bulkhead.shared: true}}
  pipelines.local: {{rate-limiter.shared: false}}"
    );
    check(&file)
        .is_clean()
        .has("default", "bulkhead", json!({"shared": true}));
    let registry = loader()
        .text("app.yml", &file)
        .load()
        .unwrap()
        .registry()
        .unwrap();
    let shared = |name| {
        let policies = registry.pipeline(name).unwrap().policies();
        policies
            .iter()
            .map(|it| it.fleet().is_some())
            .collect::<Vec<_>>()
    };
    assert_eq!(shared("any"), [true, true, true]);
    assert_eq!(shared("local"), [true, false, true]);
}

#[test]
fn every_key_reaches_the_store_and_the_defaults_are_its_own() {
    let settings = |keys: &str| {
        let loader = loader().environment([("SEAWALL_STORE_PASSWORD", "p@ss")]);
        let config = loader.text("app.yml", &with_store(keys)).load().unwrap();
        config.store().unwrap().settings().clone()
    };
    let plain = RedisStore::builder("redis://127.0.0.1:1").password("p@ss");
    assert_eq!(settings("url: 'redis://127.0.0.1:1'"), plain);

    let all = "url: 'redis://127.0.0.1:1', seeds: ['redis://127.0.0.1:2'], username: fleet, \
               namespace: shop, timeout: 80ms, lease: 9s, when-unreachable: refuse, \
               expected-nodes: 7, quorum: 75";
    let expected = (plain
        .seed("redis://127.0.0.1:2")
        .username("fleet")
        .namespace("shop"))
    .timeout(Duration::from_millis(80))
    .lease(Duration::from_secs(9))
    .when_unreachable(WhenUnreachable::Refuse);
    assert_eq!(settings(all), expected.expected_nodes(7).quorum(75.0));
}

#[test]
fn a_check_shows_the_address_and_does_not_connect() {
    let (server, url) = silent_server();
    let checked = check(&with_store(&format!("url: '{url}'")));
    let store = &checked.is_clean().json["store"];
    assert_eq!(store["address"], server.local_addr().unwrap().to_string());
    assert_eq!(store["timeout-ms"], 500);
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}

#[test]
fn the_worst_case_includes_the_wait_for_the_store() {
    let file = with_store("url: 'redis://127.0.0.1:1', timeout: 80ms")
        + "\n  pipelines.partner.attempt-timeout.timeout-duration: 1s";
    assert_eq!(
        check(&file).is_clean().pipeline("partner")["worst-case-ms"],
        1080
    );
}

#[test]
fn mistakes_are_reported_where_they_are() {
    check(&format!("seawall:{SHARED}")).errors(&[(2, "`shared` needs `seawall.store.url`")]);
    let url = "url: 'redis://127.0.0.1:1'";
    check(&format!(
        "seawall:\n  store: {{{url}}}\n  defaults.retry.max-attempts: 2"
    ))
    .errors(&[])
    .warnings(&[(2, "no policy has `shared: true`")]);
    for (keys, message) in [
        ("namespace: shop".to_owned(), "needs a `url`"),
        ("url: '127.0.0.1:1'".to_owned(), "must look like redis://"),
        ("url: 'rediss://127.0.0.1:1'".to_owned(), "install_default"),
        (format!("{url}, seeds: [nowhere]"), "`seeds` must look like"),
        (format!("{url}, expected-nodes: 0"), "`expected-nodes` is 0"),
        ("url: nowhere".to_owned(), "redis://[user:password@]host"),
        (format!("{url}, timeot: 1s"), "`timeout`"),
        (
            format!("{url}, root-certificates: missing.pem"),
            "`missing.pem`",
        ),
        (format!("{url}, client-key: Cargo.toml"), "go together"),
    ] {
        check(&with_store(&keys)).errors(&[(2, message)]);
    }
}

#[test]
fn no_report_shows_a_password() {
    for keys in [
        "url: 'redis://:hunter2@127.0.0.1:1'",
        "url: 'redis://:hunter2@127.0.0.1:1', quorum: 0",
        "url: 'redis://127.0.0.1:1', password: hunter2",
        "url: 'redis://127.0.0.1:1', password: hunter2, quorum: 0",
        "url: 'redis://127.0.0.1:1', password: [hunter2]",
        "url: 'redis://127.0.0.1:1', pasword: hunter2",
        "url: 'redis://127.0.0.1:1', seeds: ['redis://:hunter2@127.0.0.1:port']",
        "url: 'redis://:hunter2'",
        "url: 'redis://:hunter2 hunter2/@127.0.0.1:port'",
        "url: 'redis://fleet:1#hunter2@127.0.0.1'",
        "url: ':hunter2@127.0.0.1:1'",
        "url: 'unix://?pass=hunter2'",
        "url: 'redis://:hunter2@${HOST}'",
        "url: 'redis://:hunter2@127.0.0.1:1",
    ] {
        let checked = check(&with_store(keys));
        let problems = checked.report.diagnostics().iter();
        let problems: String = problems.map(ToString::to_string).collect();
        let shown = format!(
            "{problems} {} {:?}",
            checked.json,
            checked.report.store_settings()
        );
        assert!(!shown.contains("hunter2"), "{shown}");
        assert!(
            !format!("{:?}", checked.report).contains("hunter2"),
            "{keys}"
        );
    }
}

#[test]
fn a_reload_keeps_the_store_unless_its_keys_change() {
    let ((_server, url), folder) = (silent_server(), tempfile::tempdir().unwrap());
    let path = folder.path().join("app.yml");
    let write = |password: &str, limit: &str| {
        let file = with_store(&format!("url: '{url}', password: {password}"));
        fs::write(&path, file.replace("limit: 50", limit)).unwrap();
    };
    write("old", "limit: 50");
    let config = loader().file(&path).load().unwrap();
    let registry = config.registry().unwrap();
    let (sender, reloads) = mpsc::channel();
    let watcher = config.watch(&registry, move |reload| {
        drop(sender.send(reload.map(|it| it.warnings().to_vec()).unwrap_or_default()));
    });
    let watcher = watcher.unwrap();
    let partner = registry.pipeline("partner").unwrap();
    let settings = |pipeline: &Pipeline| pipeline.rate_limiter().unwrap().settings();
    let first = settings(&partner).get_shared().unwrap();

    write("old", "limit: 60");
    watcher.reload().unwrap();
    assert_eq!(settings(&partner).get_limit(), 60);
    assert_eq!(settings(&partner).get_shared().unwrap(), first);
    assert_eq!(reloads.try_iter().flatten().count(), 0);

    write("new", "limit: 60");
    watcher.reload().unwrap();
    assert_ne!(settings(&partner).get_shared().unwrap(), first);
    let warnings: Vec<_> = reloads.try_iter().flatten().collect();
    assert_eq!(warnings.len(), 1);
    assert!(
        warnings[0]
            .message()
            .contains("that code gave `Config::store`")
    );
}

/// The core refuses two shared stages of one kind that have no labels.
#[test]
fn a_file_cannot_give_a_pipeline_two_shared_stages_of_one_kind() {
    let (_server, url) = silent_server();
    let all = "{rate-limiter.shared: true, bulkhead.shared: true, circuit-breaker.shared: true}";
    let file = format!(
        "seawall:
  store.url: '{url}'
  defaults: {all}
  pipelines.a: {{preset: standard, rateLimiter.limit: 5, circuit_breaker.shared: true}}"
    );
    let config = loader().text("app.yml", &file).load().unwrap();
    assert!(config.registry().unwrap().pipeline("a").is_ok());
    let twice = "\n  pipelines.a.order: [timeout, retry, circuit-breaker, bulkhead, rate-limiter, \
                 bulkhead, attempt-timeout]";
    check(&(file + twice)).errors(&[(5, "names `bulkhead` twice")]);
}

#[test]
fn a_shared_cache_keeps_nothing_in_memory_and_cannot_be_had_without_its_store() {
    let (_server, url) = silent_server();
    let file = format!(
        "seawall:
  store: {{url: '{url}', timeout: 10ms}}
  caches: {{prices.shared: true, local.max-entries: 5}}"
    );
    let config = loader().text("app.yml", &file).load().unwrap();
    let registry = config.registry().unwrap();
    let refusal = registry.cache::<u32, u32>("prices").unwrap_err();
    assert!(refusal.to_string().contains("Config::cache"), "{refusal}");

    let held = |name| {
        let cache = config.cache::<u32, u32>(&registry, name).unwrap();
        assert_eq!(*cache.call(&1, || Ok::<_, ()>(7)).unwrap(), 7);
        (cache.metrics().entries, cache.metrics().store_errors)
    };
    assert_eq!([held("prices"), held("local")], [(0, 1), (1, 0)]);
    assert!(registry.cache::<u32, u32>("prices").is_ok());
}

#[test]
fn a_cache_that_cannot_work_is_an_error_in_the_file() {
    for (keys, message) in [
        ("shared: true", "`shared` needs `seawall.store.url`"),
        (
            "refresh-after: 1m",
            "`refresh-after` must be shorter than `time-to-live`",
        ),
    ] {
        let file = format!("seawall.caches.prices: {{{keys}}}");
        let error = loader()
            .text("app.yml", &file)
            .load()
            .unwrap_err()
            .to_string();
        assert!(error.contains(message), "{error}");
    }
}
