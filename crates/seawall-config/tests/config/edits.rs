//! What a reload says of an edit that takes something away, or that it cannot apply.

use std::sync::mpsc;
use std::time::Duration;

use seawall::TestClock;
use seawall_config::{Config, ConfigError, Diagnostic, Loader};

use crate::support::{Folder, loader};

const LEFT: &str = "its handles keep their old settings, but it has left the registry";
const FOLLOWS: &str = "its handles now get the defaults";

/// What the listener is given. A later comment must not count as another reload.
fn reloaded(loader: Loader, before: &str, after: &str) -> Result<Config, ConfigError> {
    let folder = Folder::new();
    let loader = loader.file(folder.write("app.yml", before));
    let config = loader.load().unwrap();
    let registry = config.registry_with_clock(&TestClock::manual()).unwrap();
    let (sender, reloads) = mpsc::channel();
    let listener = move |it: Result<&Config, &ConfigError>| {
        drop(sender.send(it.cloned().map_err(Clone::clone)));
    };
    let watcher = config.watch(&registry, listener).unwrap();
    folder.write("app.yml", after);
    let outcome = reloads.recv_timeout(Duration::from_secs(60)).unwrap();
    if outcome.is_ok() {
        folder.write("app.yml", format!("{after}\n# A comment."));
        watcher.reload().unwrap();
        assert_eq!(watcher.metrics().applied, 1);
    }
    outcome
}

/// Each warning's line, which is 0 if it has none, and some pieces of its message.
#[track_caller]
fn warns(before: &str, after: &str, expected: &[(usize, &[&str])]) {
    // A warning about an edit is not one that can be denied.
    let config = reloaded(loader().deny_warnings(), before, after).unwrap();
    let agree = |(found, (line, pieces)): (&Diagnostic, &(usize, &[&str]))| {
        found.file().is_some_and(|file| file.ends_with("app.yml"))
            && found.line().unwrap_or(0) == *line
            && pieces.iter().all(|piece| found.message().contains(piece))
    };
    let found = config.warnings();
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(agree),
        "{found:#?}"
    );
}

#[test]
fn a_name_that_is_misspelt_is_pointed_at_with_what_becomes_of_its_handles() {
    let misspelt = "is `inbund` a misspelling of it?";
    for (what, entry, defaults) in [
        (
            "the pipeline `inbound`",
            "pipelines.inbound.retry",
            "defaults.retry",
        ),
        ("the cache `inbound`", "caches.inbound", "caches.default"),
    ] {
        for (other, fate) in [("pipelines.other.retry", LEFT), (defaults, FOLLOWS)] {
            let file = format!("seawall.{other}: {{}}\nseawall.{entry}: {{}}");
            let edited = file.replace("inbound", "inbund");
            warns(&file, &edited, &[(2, &[what, fate, misspelt])]);
        }
    }
    let file = "seawall.defaults.retry: {}\nseawall.keyed.inbound.max-keys: 5";
    let expected = ["the `keyed` entry `inbound`", FOLLOWS, misspelt];
    warns(file, &file.replace("inbound", "inbund"), &[(2, &expected)]);
}

#[test]
fn what_is_taken_away_gets_a_warning_and_what_is_added_gets_none() {
    let kept = "seawall.pipelines.orders.retry: {}";
    for (entry, message) in [
        (
            "pipelines.order.retry",
            "the pipeline `order` is no longer declared",
        ),
        ("defaults.retry", "undeclared names are now refused"),
        ("caches.default", "undeclared names are now refused"),
    ] {
        let more = format!("{kept}\nseawall.{entry}: {{}}");
        warns(&more, &format!("{kept} # Alone."), &[(0, &[message])]);
        warns(kept, &more, &[]);
    }
}

#[test]
fn only_a_connect_timeout_among_the_http_keys_gets_a_warning() {
    let file = |http: &str| format!("seawall.pipelines.a: {{retry: {{}}, http: {{{http}}}}}");
    let old = file("base-url: 'http://old.example', read-timeout: 1s");
    warns(&old, &file("base-url: 'http://new.example'"), &[]);
    warns(
        &old,
        &file("connect-timeout: 1s"),
        &[(1, &["`http.connect-timeout` of the pipeline `a`"])],
    );
}

#[test]
fn removing_any_stage_gets_a_warning() {
    for (entry, what) in [
        ("pipelines.a", "the pipeline `a`"),
        ("defaults", "the defaults"),
    ] {
        let file = |blocks: &str| format!("seawall.{entry}: {{retry: {{}}, {blocks}}}");
        warns(
            &file("bulkhead: {}"),
            &file(""),
            &[(1, &["the bulkhead is removed from", what])],
        );
        warns(
            &file("timeout: 5s"),
            &file("attempt-timeout: 5s"),
            &[(1, &["the timeout `total` is removed"])],
        );
        warns(&file(""), &file("bulkhead: {}"), &[]);
    }
    let file =
        |keys: &str| format!("seawall: {{groups.db.bulkhead: {{}}, pipelines.a: {{{keys}}}}}");
    warns(
        &file("bulkhead: {}"),
        &file("groups: db"),
        &[(1, &["has changed its group"])],
    );
}

#[test]
fn a_misspelt_root_is_refused_with_its_file_and_line() {
    for (file, root, typo) in [
        (
            "port: 80\nseawall.pipelines.a.retry: {}",
            "seawall",
            "seawal",
        ),
        (
            "port: 80\nresilience4j.retry.instances.a.max-attempts: 2",
            "resilience4j",
            "resilence4j",
        ),
    ] {
        let error = reloaded(loader(), file, &file.replace(root, typo))
            .unwrap_err()
            .to_string();
        let hint = format!("did you mean `{root}`?");
        assert!(
            error.contains("app.yml:2") && error.contains(&hint),
            "{error}"
        );
    }
}
