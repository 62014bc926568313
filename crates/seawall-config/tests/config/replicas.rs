//! The `balancer` block.

use seawall::{Endpoint, TestClock};
use serde_json::json;

use crate::support::*;

fn file(endpoints: &str) -> String {
    format!(
        "seawall:\n  pipelines:\n    shop:\n      preset: standard\n      balancer:\n        endpoints: {endpoints}\n"
    )
}

#[test]
fn endpoints_have_their_options_in_any_spelling() {
    let expected = [
        Endpoint::new("https://a.example/v1").weight(2),
        Endpoint::new("https://b.example").tier(1).provider("other"),
    ];
    for list in [
        "['https://a.example/v1 weight=2', 'https://b.example tier=1 provider=other']",
        "' https://a.example/v1  Weight 2 ,https://b.example\u{a0}provider = other tier 1,'",
    ] {
        let (pipeline, _) = running(loader().text("seawall.yml", &file(list)), "shop");
        assert_eq!(
            *pipeline.balancer().unwrap().settings().get_endpoints(),
            expected
        );
    }
    let order = [
        "timeout",
        "retry",
        "circuit-breaker",
        "pacer",
        "adaptive-limit",
        "balancer",
        "timeout",
    ];
    assert_eq!(check(&file("[a]")).is_clean().order("shop"), order);
}

#[test]
fn a_report_shows_no_secret_of_an_endpoint() {
    let checked = check(&file("['https://me:hunter2@a.example/hunter2 weight=2']"));
    checked.has(
        "shop",
        "balancer",
        json!({"endpoints": ["a.example weight=2"]}),
    );
    assert!(!checked.pipeline("shop").to_string().contains("hunter2"));
}

#[test]
fn a_bad_list_is_named_with_its_cause_and_a_reload_of_it_changes_nothing() {
    let folder = Folder::new();
    let config = loader()
        .file(folder.write("seawall.yml", file("[http://a/v1]")))
        .load()
        .unwrap();
    let registry = config.registry_with_clock(&TestClock::manual()).unwrap();
    let watcher = config.watch(&registry, |_| {}).unwrap();
    let names = || {
        let balancer = registry.pipeline("shop").unwrap().balancer().unwrap();
        Vec::from_iter(
            balancer
                .settings()
                .get_endpoints()
                .iter()
                .map(|it| it.name().to_owned()),
        )
    };
    names();
    for (list, cause) in [
        ("[]", "a list of 0"),
        (
            "['http://me:hunter2@a', 'http://me:hunter2@a/']",
            "item 2 repeats",
        ),
        ("['http://a:port']", "item 1 has a bad host or port"),
        ("['http://a', 'b:80']", "item 2 does not start with http://"),
        ("['http://a weight=0']", "weight out of range"),
        ("['http://a weight=-1']", "item 1 of `endpoints` must be"),
        ("['http://a http://b']", "item 1 of `endpoints` must be"),
        ("['${NOT_SET}']", "placeholder"),
        (
            "[a]\n      http: {read-timeout: 1s}",
            "must start with http://",
        ),
        (
            "['http://a']\n      http: {health-check: health}",
            "a path such as `/health`",
        ),
    ] {
        folder.write("seawall.yml", file(list));
        let error = watcher.reload().unwrap_err().to_string();
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
        assert_eq!(names(), ["http://a/v1"]);
    }

    // Only the part that reports leave out is different.
    folder.write("seawall.yml", file("[http://a/v2]"));
    watcher.reload().unwrap();
    assert_eq!(names(), ["http://a/v2"]);
}

#[test]
fn a_balancer_outside_the_retry_gets_a_warning() {
    let checked = check(
        "seawall.pipelines.a: {order: [balancer, retry], retry: {}, balancer.endpoints: [a]}",
    );
    checked.warnings(&[(1, "the balancer is outside them")]);
}
