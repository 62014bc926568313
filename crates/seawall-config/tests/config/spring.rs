//! Spring's and Resilience4j's ways of finding the settings of a name.

use std::fs;

use serde_json::json;

use crate::support::{Checked, Folder, check, loader, waits};

const ATTEMPTS: &str = "resilience4j.retry.instances.a.max-attempts";

#[track_caller]
fn assert_attempts(loader: seawall_config::Loader, expected: u32) {
    Checked::of(loader)
        .is_clean()
        .has("a", "retry", json!({"max-attempts": expected}));
}

#[test]
fn a_config_applies_to_its_own_name() {
    let file = "resilience4j:
  retry.configs: {default.max-attempts: 5, payments.max-attempts: 1, slow.max-attempts: 2, mail.base-config: slow}
  timelimiter.configs.default.timeout-duration: 1h";
    assert_eq!(
        ["payments", "slow", "mail", "other"].map(|name| waits(file, name).len() + 1),
        [1, 2, 2, 5]
    );
    let checked = check(file);
    assert_eq!(checked.is_clean().order("payments"), ["retry", "timeout"]);
    // It is a template, and no pipeline until somebody asks for that name.
    assert!(checked.json["pipelines"].get("slow").is_none());

    let beside = "resilience4j: {retry.configs.a.max-attempts: 2, bulkhead.instances.a.max-concurrent-calls: 1}";
    assert_eq!(check(beside).is_clean().order("a"), ["retry", "bulkhead"]);
}

#[test]
fn an_instance_that_takes_away_another_modules_default_is_reported() {
    let file = "resilience4j:
  circuitbreaker.configs.default.sliding-window-size: 10
  timelimiter.configs.default.timeout-duration: 2s";
    let variables = [("RESILIENCE4J_RETRY_INSTANCES_A_MAXATTEMPTS", "2")];
    let lost = "does not get `configs.default` of `circuitbreaker` or `timelimiter`";
    Checked::of(loader().text("app.yml", file).environment(variables)).warnings(&[(0, lost)]);
    let kept = format!(
        "{file}\n  circuitbreaker.instances.a.base-config: default\n  timelimiter.instances.a.base-config: default"
    );
    assert_attempts(loader().text("app.yml", &kept).environment(variables), 2);
}

#[test]
fn the_config_folder_is_read_and_wins() {
    let folder = Folder::new();
    fs::create_dir(folder.path("config")).unwrap();
    for (name, attempts) in [
        ("application", 2),
        ("config/application", 3),
        ("application-prod", 4),
        ("config/application-prod", 5),
        ("application-eu", 6),
    ] {
        folder.write(&format!("{name}.yml"), format!("{ATTEMPTS}: {attempts}"));
    }
    let whole = || loader().file(folder.path(""));
    assert_attempts(whole(), 3);
    assert_attempts(whole().profile("prod"), 5);
    assert_attempts(whole().profile("eu"), 6);
    assert_attempts(
        loader()
            .file(folder.path("application.yml"))
            .profile("prod"),
        5,
    );
}

#[test]
fn every_list_of_included_profiles_counts() {
    let document = |profile| {
        format!(
            "---\nspring.config.activate.on-profile: {profile}\nseawall.pipelines.{profile}.retry: {{}}\n"
        )
    };
    let file = format!(
        "spring.profiles.include: a\n---\nspring.profiles.include: [b]\n{}",
        ["a", "b", "c", "d"].map(document).concat()
    );
    let checked = Checked::of(
        loader()
            .text("app.yml", &file)
            .environment([("SPRING_PROFILES_INCLUDE", "c")]),
    );
    assert_eq!(
        Vec::from_iter(checked.report.pipelines().map(|(name, _)| name)),
        ["a", "b", "c"]
    );
}

#[test]
fn an_imported_file_overrides_its_importer_and_is_read_once() {
    let folder = Folder::new();
    fs::create_dir(folder.path("more")).unwrap();
    let limits = folder.write(
        "more/limits.yml",
        format!("{ATTEMPTS}: 3\nspring.config.import: ../application.yml"),
    );
    folder.write("more/limits-eu.yml", format!("{ATTEMPTS}: 4"));
    folder.write("application-prod.yml", format!("{ATTEMPTS}: 5"));
    folder.write("late.properties", format!("{ATTEMPTS}=6"));
    let absolute = format!("file:{}", limits.display());
    for location in [
        "more/limits.yml",
        "optional:classpath:/more/limits.yml",
        "optional:file:./${DIR:more}/limits.yml",
        &absolute,
    ] {
        let late = "spring.config: {activate.on-profile: late, import: late.properties}";
        let text = format!(
            "spring.config.import: '{location}, optional:none.yml'\n{ATTEMPTS}: 2\n---\n{late}"
        );
        let loader = loader().file(folder.write("application.yml", text));
        assert_attempts(loader.clone(), 3);
        assert_attempts(loader.clone().profile("eu"), 4);
        assert_attempts(loader.clone().profile("prod,eu"), 5);
        assert_attempts(loader.profile("late"), 6);
    }
}

#[test]
fn an_imported_file_is_watched_and_missed() {
    let folder = Folder::new();
    let file = folder.write(
        "app.yml",
        format!("{ATTEMPTS}: 2\nspring.config.import: optional:limits.yml"),
    );
    let config = loader().file(file).load().unwrap();
    let (sender, reloads) = std::sync::mpsc::channel();
    let listener =
        move |it: Result<&seawall_config::Config, &_>| drop(sender.send(it.unwrap().clone()));
    let _watcher = config.watch(&config.registry().unwrap(), listener).unwrap();
    let next = || {
        reloads
            .recv_timeout(std::time::Duration::from_secs(60))
            .unwrap()
    };
    folder.write("limits.yml", format!("{ATTEMPTS}: 7"));
    assert_eq!(
        next().pipeline("a").unwrap().analysis().max_requests(),
        Some(7)
    );
    fs::remove_file(folder.path("limits.yml")).unwrap();
    assert!(next().warnings()[0].message().contains("no longer read"));
}
