//! Our series in an application's own registry.

use std::collections::BTreeMap;

use prometheus_client::encoding::text::encode;
use seawall::TestClock;
use seawall_monitor::{Monitor, prometheus_0_14, prometheus_client_0_26};

use crate::series::every_policy;
use crate::support::{fail, registry, samples, succeed};

fn monitor() -> Monitor {
    let (registry, pay) = registry(every_policy(), &TestClock::sleepless());
    let monitor = Monitor::builder()
        .label("application", "shop")
        .build(&registry)
        .unwrap();
    succeed(&pay);
    fail(&pay, "reset");
    monitor
}

/// Libraries differ in the order of labels, and in how they write a whole bound.
fn normal(text: &str) -> BTreeMap<Vec<String>, f64> {
    let parts = |series: &str| {
        let series = series.replace(".0\"", "\"");
        let mut parts: Vec<_> = series.split(['{', ',', '}']).map(str::to_owned).collect();
        parts.sort();
        parts
    };
    samples(text)
        .into_iter()
        .map(|(series, value)| (parts(series), value))
        .collect()
}

#[test]
fn the_prometheus_crate_gathers_the_same_samples() {
    let (monitor, own) = (monitor(), prometheus::Registry::new());
    own.register(prometheus_0_14::collector(&monitor)).unwrap();
    let text = prometheus::TextEncoder::new()
        .encode_to_string(&own.gather())
        .unwrap();
    assert_eq!(normal(&text), normal(&monitor.prometheus()));
}

#[test]
fn prometheus_client_encodes_the_same_samples_and_a_bucket_for_each_timer() {
    let (monitor, mut own) = (monitor(), prometheus_client::registry::Registry::default());
    own.register_collector(prometheus_client_0_26::collector(&monitor));
    let mut text = String::new();
    encode(&mut text, &own).unwrap();
    let mut found = normal(&text);
    let extra = found.extract_if(.., |parts, _| {
        parts.iter().any(|it| it.ends_with("calls_seconds_bucket"))
    });
    assert_eq!(extra.count(), 3);
    assert_eq!(found, normal(&monitor.prometheus()));
}
