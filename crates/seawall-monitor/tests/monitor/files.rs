//! Settings and reloads from configuration files.

use std::fs;

use seawall_config::Config;
use seawall_monitor::axum_0_8::Routes;
use seawall_monitor::{HealthRole, Monitor, Route};

use crate::series::assert_has;
use crate::support::{Service, fail};

fn file(may_fail: bool) -> String {
    format!(
        "
seawall:
  pipelines:
    pay:
      circuit-breaker:
        register-health-indicator: true
        allow-health-indicator-to-fail: {may_fail}
        event-consumer-buffer-size: 7
    mail:
      circuit-breaker: {{}}
"
    )
}

#[test]
fn files_choose_the_health_check_and_the_events_and_their_reloads_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("seawall.yml");
    let save = |text: &str| {
        fs::write(folder.path().join("draft"), text).unwrap();
        fs::rename(folder.path().join("draft"), &path).unwrap();
    };
    save(&file(false));
    let config = Config::load(&path).unwrap();
    let registry = config
        .registry_with_clock(&seawall::TestClock::manual())
        .unwrap();
    let watcher = config.watch(&registry, |_| {}).unwrap();
    let monitor = Monitor::builder()
        .watcher(&watcher)
        .build(&registry)
        .unwrap();
    let service = Service::start(Routes::all(&monitor));
    for pipeline in registry.pipelines() {
        (0..30).for_each(|_| fail(&pipeline, "reset"));
    }
    let kept = ["pay", "mail"].map(|name| {
        service
            .events(&format!("/circuitbreakerevents/{name}"))
            .len()
    });
    assert_eq!(kept, [7, 32]);
    let listed = service.json("/health/circuitBreakers");
    assert_eq!(
        Vec::from_iter(listed["details"].as_object().unwrap().keys()),
        ["pay"]
    );

    save(&file(true));
    watcher.reload().unwrap();
    assert_eq!(service.status("/health"), 503);
    assert!(
        Monitor::builder()
            .config(&config)
            .build(&registry)
            .unwrap()
            .is_healthy()
    );
    assert_has(&monitor, "seawall_config_last_reload_successful{} 1");

    save("seawall: [");
    watcher.reload().unwrap_err();
    assert_has(&monitor, "seawall_config_last_reload_successful{} 0");
    let applied = watcher.metrics().applied;
    assert_has(
        &monitor,
        &format!(r#"seawall_config_reloads_total{{outcome="applied"}} {applied}"#),
    );
    assert_eq!(
        service.json("/dashboard/report")["reloads"]["is_failing"],
        true
    );

    save("seawall:\n  pipelines:\n    pay: {retry: {max-attempts: hunter2}}\n");
    watcher.reload().unwrap_err();
    let report = service.json("/dashboard/report");
    assert_eq!(report["reloads"]["error_at"], "seawall.yml, line 3");
    assert!(!report.to_string().contains("hunter2"));
}

#[test]
fn resilience4js_tags_and_subscriptions_are_followed() {
    let file = "resilience4j:
  retry: {tags: {team: checkout, costCentre.id: '${CENTRE:7}', name: taken}, instances.all.max-attempts: 1}
  ratelimiter:
    configs.default: {limit-for-period: 1, limit-refresh-period: 1h, timeout-duration: 0}
    instances: {all.subscribe-for-events: true, none.subscribe-for-events: false, some.base-config: default}";
    let config = Config::loader().text("app.yml", file).load().unwrap();
    let registry = config.registry().unwrap();
    let monitor = Monitor::builder().config(&config).build(&registry).unwrap();
    let service = Service::start(Routes::all(&monitor));
    for pipeline in registry.pipelines() {
        (0..2).for_each(|_| fail(&pipeline, "reset"));
    }
    let types = |name| service.types(&format!("/ratelimiterevents/{name}"));
    assert_eq!(types("all"), ["SUCCESSFUL_ACQUIRE", "FAILED_ACQUIRE"]);
    assert_eq!(
        (types("none").len(), types("some")),
        (0, vec!["FAILED_ACQUIRE".into()])
    );
    assert_has(
        &monitor,
        r#"resilience4j_retry_calls_total{name="all",kind="successful_with_retry",costCentre_id="7",team="checkout"} 0"#,
    );
    assert_has(
        &monitor,
        r#"resilience4j_ratelimiter_waiting_threads{name="all"} 0"#,
    );
}

#[test]
fn the_probes_of_kubernetes_fail_only_for_what_code_has_made_critical() {
    let config = Config::loader()
        .text("seawall.yml", &file(true))
        .load()
        .unwrap();
    let registry = config
        .registry_with_clock(&seawall::TestClock::manual())
        .unwrap();
    let monitor = Monitor::builder()
        .config(&config)
        .health("mail", HealthRole::Critical);
    let monitor = monitor.build(&registry).unwrap();
    let [all, public] = [
        Routes::all(&monitor),
        Routes::only(&monitor, [Route::Health]),
    ]
    .map(Service::start);
    let statuses = |service: &Service| {
        [
            "",
            "/liveness",
            "/readiness",
            "/circuitBreakers/pay",
            "/circuitBreakers/none",
        ]
        .map(|path| service.status(&format!("/health{path}")))
    };
    let open = |name| (0..30).for_each(|_| fail(&registry.pipeline(name).unwrap(), "reset"));
    assert_eq!(statuses(&all), [200, 200, 200, 200, 404]);
    assert_eq!(
        all.json("/health/circuitBreakers/pay")["details"]["state"],
        "CLOSED"
    );
    open("pay");
    assert_eq!(statuses(&all), [503, 200, 200, 503, 404]);
    open("mail");
    assert_eq!(statuses(&public), [503, 200, 503, 404, 404]);
}
