//! The health check.

use std::pin::pin;
use std::task::{Context, Waker};

use seawall::{BreakerState, CircuitBreaker, Pipeline, RateLimiter, Registry, TestClock};
use seawall_monitor::axum_0_8::Routes;
use seawall_monitor::{HealthRole, Monitor, Route};
use serde_json::json;

use crate::support::{Service, breaker, ms, open, registry, succeed};

#[test]
fn an_open_breaker_fails_the_check_only_if_it_opts_in() {
    let (registry, pay) = registry(breaker(), &TestClock::manual());
    let settings = Monitor::builder().health("database", HealthRole::Critical);
    let monitor = settings
        .health("mail", HealthRole::Hidden)
        .build(&registry)
        .unwrap();
    let (brief, full) = (
        Service::start(Routes::only(&monitor, [Route::Health])),
        Service::start(Routes::all(&monitor)),
    );
    let database = registry.pipeline("database").unwrap();

    open(&pay);
    open(&registry.pipeline("mail").unwrap());
    assert_eq!(brief.json("/health"), json!({ "status": "UP" }));
    let listed = full.json("/health/circuitBreakers");
    assert_eq!(
        Vec::from_iter(listed["details"].as_object().unwrap().keys()),
        ["database", "pay"]
    );
    assert_eq!(
        [
            brief.status("/health/circuitBreakers"),
            full.status("/health/rateLimiters")
        ],
        [404, 404]
    );

    open(&database);
    assert_eq!(
        brief.get("/health"),
        (503, r#"{"status":"DOWN"}"#.to_owned())
    );
    assert_eq!(
        (full.status("/health/circuitBreakers"), monitor.is_healthy()),
        (503, false)
    );

    database
        .circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::ForcedOpen);
    assert_eq!(
        full.json("/health/circuitBreakers")["details"]["database"]["status"],
        "UNKNOWN"
    );
    assert!(monitor.is_healthy());
}

#[test]
fn a_rate_limiter_is_limited_when_a_newcomer_could_not_wait_its_turn() {
    let stages = Pipeline::builder().stage(RateLimiter::builder().limit(1).max_wait(ms(2500)));
    let (registry, pay) = registry(stages, &TestClock::manual());
    let service = Service::start(Routes::all(&registry));
    let critical = Monitor::builder()
        .health("pay", HealthRole::Critical)
        .build(&registry)
        .unwrap();
    let health = || service.json("/health/rateLimiters")["details"]["pay"].clone();
    let context = &mut Context::from_waker(Waker::noop());

    succeed(&pay);
    assert_eq!(health()["status"], "UP");
    let (first, second) = (pin!(pay.acquire()), pin!(pay.acquire()));
    let mut waiters = [first, second];
    assert!(waiters[0].as_mut().poll(context).is_pending());
    assert_eq!(
        (health()["status"].as_str(), critical.is_healthy()),
        (Some("UNKNOWN"), true)
    );
    assert!(waiters[1].as_mut().poll(context).is_pending());
    let details = json!({ "availablePermissions": -2, "numberOfWaitingThreads": 2 });
    assert_eq!(
        health(),
        json!({ "status": "RATE_LIMITED", "details": details })
    );
    assert!(!critical.is_healthy());
}

#[test]
fn a_shared_breaker_is_critical_if_any_of_its_pipelines_is() {
    let shared = CircuitBreaker::builder().build("database").unwrap();
    let stages = Pipeline::builder().stage(&shared);
    let registry = Registry::builder().defaults(stages).build().unwrap();
    let names = ["audit", "orders", "search"];
    names.iter().for_each(|name| drop(registry.pipeline(name)));
    shared.transition_to(BreakerState::Open);
    for critical in names {
        let settings = Monitor::builder().health(critical, HealthRole::Critical);
        assert!(
            !settings.build(&registry).unwrap().is_healthy(),
            "{critical}"
        );
    }
}

#[test]
fn a_critical_key_fails_the_check_even_if_it_is_not_shown() {
    let (registry, _) = registry(breaker(), &TestClock::manual());
    let hosts = registry.keyed::<u32>("hosts").unwrap();
    let move_to = |key, state| {
        let breaker = hosts.pipeline(&key).unwrap().circuit_breaker().unwrap();
        breaker.transition_to(state);
    };
    move_to(1, BreakerState::Disabled);
    for keys in [0, 1] {
        let settings = Monitor::builder().health("hosts", HealthRole::Critical);
        let monitor = settings.keys_shown(keys).build(&registry).unwrap();
        move_to(2, BreakerState::Closed);
        assert!(monitor.is_healthy());
        move_to(2, BreakerState::Open);
        assert!(!monitor.is_healthy(), "with {keys} shown");
    }
}
