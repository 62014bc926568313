//! A policy that is shared with a fleet, and loses its store.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use seawall::fleet::{
    Answer, Backend, BreakerLink, BreakerMember, BulkheadLink, Change, Claim, LimiterLink, Member,
    Ruling, Store,
};
use seawall::{
    Bulkhead, BulkheadSettings, CircuitBreaker, CircuitBreakerSettings, Pipeline, RateLimiter,
    RateLimiterSettings, TestClock,
};
use seawall_monitor::Monitor;
use seawall_monitor::axum_0_8::{Routes, fleet_router};
use seawall_monitor::dashboard::{Fleet, Report};
use serde_json::json;

use crate::series::assert_has;
use crate::support::{Service, eventually, registry};

/// A store that keeps the means to degrade its first breaker. Its limits always have 3 to spare.
#[derive(Clone, Debug, Default)]
struct Switch(Arc<OnceLock<Member>>);

impl Backend for Switch {
    fn rate_limiter(&self, _: Member, _: &RateLimiterSettings) -> Box<dyn LimiterLink> {
        Box::new(self.clone())
    }

    fn bulkhead(&self, _: Member, _: &BulkheadSettings) -> Box<dyn BulkheadLink> {
        Box::new(self.clone())
    }

    fn circuit_breaker(
        &self,
        breaker: BreakerMember,
        _: &CircuitBreakerSettings,
    ) -> Box<dyn BreakerLink> {
        self.0.get_or_init(|| breaker.member().clone());
        Box::new(self.clone())
    }
}

impl BreakerLink for Switch {
    fn hear(&self, _: &Change) {}

    fn may_probe(&self) -> bool {
        true
    }

    fn reconfigure(&self, _: &CircuitBreakerSettings) {}
}

impl LimiterLink for Switch {
    fn take(&self, _: &Claim) -> Answer {
        Ruling::Granted.into()
    }

    fn drain(&self) {}

    fn available(&self) -> u32 {
        3
    }

    fn reconfigure(&self, _: &RateLimiterSettings) {}
}

impl BulkheadLink for Switch {
    fn take(&self, _: &Claim) -> Answer {
        Ruling::Granted.into()
    }

    fn give_back(&self) {}

    fn available(&self) -> u32 {
        3
    }

    fn reconfigure(&self, _: &BulkheadSettings) {}
}

pub fn store() -> Store {
    Store::new(Switch::default())
}

#[test]
fn a_shared_limit_is_counted_once_for_the_fleet() {
    let stages = (Pipeline::builder().stage(RateLimiter::builder().limit(10).shared(&store())))
        .stage(Bulkhead::builder().max_concurrent_calls(8).shared(&store()));
    let monitor = Monitor::new(&registry(stages, &TestClock::manual()).0);
    let reported = Service::start(Routes::all(&monitor))
        .get("/dashboard/report")
        .1;
    let fleet = Fleet::new(["one", "two", "scraped"]);
    let wall = Service::start(fleet_router::<()>(&fleet));
    let limits_with = |instance, report: Result<Report, _>| {
        fleet.record(instance, report.unwrap(), Instant::now());
        fleet.tick(Instant::now());
        wall.json("/dashboard/view")["cards"][0]["limits"].clone()
    };
    let limit = |label, capacity| json!({ "label": label, "free": 3.0, "capacity": capacity, "waiting": 0.0, "is_shared": true });
    limits_with(0, Report::from_json(&reported));
    assert_eq!(
        limits_with(1, Report::from_json(&reported)),
        json!([
            limit("bulkhead", Some(8.0)),
            limit("rate limiter", Some(10.0))
        ])
    );
    // No series has a rate limiter's capacity.
    assert_eq!(
        limits_with(2, Report::from_prometheus(&monitor.prometheus())),
        json!([limit("bulkhead", Some(8.0)), limit("rate limiter", None)])
    );
}

#[test]
fn a_degraded_policy_shows_in_its_series_and_on_its_card() {
    let switch = Switch::default();
    let breaker = CircuitBreaker::builder().shared(&Store::new(switch.clone()));
    let monitor =
        Monitor::new(&registry(Pipeline::builder().stage(breaker), &TestClock::manual()).0);
    let service = Service::start(Routes::all(&monitor));
    let member = switch.0.get().unwrap();

    member.degrade(&"redis://cache:6379 is down");
    assert_has(
        &monitor,
        r#"seawall_fleet_degraded{name="pay",policy="circuit_breaker"} 1"#,
    );
    let strained = || {
        Some(service.json("/dashboard/view?open=pay"))
            .filter(|it| it["cards"][0]["condition"] == "strained")
    };
    let view = eventually("a strained card", strained);
    assert_eq!(view["cards"][0]["notes"]["degraded: no shared store"], 1);
    assert_eq!(
        view["opened"]["events"][0][2]["text"],
        "decides alone, as redis://cache:6379 is down"
    );

    member.heal();
    assert_has(
        &monitor,
        r#"
        seawall_fleet_degraded{name="pay",policy="circuit_breaker"} 0
        seawall_fleet_outages_total{name="pay",policy="circuit_breaker"} 1
    "#,
    );
}
