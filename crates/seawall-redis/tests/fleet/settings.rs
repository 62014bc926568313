use std::time::Duration;

use seawall_redis::RedisStore;

use crate::support::quota;

const URL: &str = "redis://fleet:hunter2@127.0.0.1:1";

#[test]
fn a_bad_setting_is_named() {
    let store = || RedisStore::builder(URL);
    for (settings, name) in [
        (store().namespace(""), "namespace"),
        (store().timeout(Duration::ZERO), "timeout"),
        (store().lease(Duration::MAX), "lease"),
        (store().expected_nodes(0), "expected_nodes"),
        (store().quorum(f64::NAN), "quorum"),
        (store().quorum(0.5), "quorum"),
        (
            store().root_certificates("not a certificate"),
            "root_certificates",
        ),
    ] {
        assert_eq!(settings.build().unwrap_err().setting(), Some(name));
    }
}

#[test]
fn a_malformed_url_is_refused_and_not_quoted() {
    for url in [
        "",
        "hunter2",
        "127.0.0.1:6379",
        "http://:hunter2@127.0.0.1",
        "redis://:hunter2",
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2@127.0.0.1/database",
        "redis://fleet:1#hunter2@127.0.0.1",
        "redis://fleet:1?hunter2@127.0.0.1",
        "redis://fleet:1/hunter2@127.0.0.1",
    ] {
        let error = RedisStore::builder(url).build().unwrap_err();
        assert_eq!(error.setting(), Some("url"), "{url}");
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
}

#[test]
fn nothing_that_prints_a_store_shows_its_password() {
    let store = RedisStore::builder(URL)
        .password("hunter3")
        .build()
        .unwrap();
    let (settings, limiter) = (store.settings(), quota(1).shared(&store));
    let shown = format!(
        "{store} {store:?} {settings:?} {limiter:?} {:?}",
        store.cache("titles")
    );
    assert!(
        shown.contains("127.0.0.1:1") && !shown.contains("hunter"),
        "{shown}"
    );
}
