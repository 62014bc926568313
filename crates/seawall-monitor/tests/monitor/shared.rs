//! A policy that is shared with a fleet, and loses its store.

use std::sync::{Arc, OnceLock};

use seawall::fleet::{
    Backend, BreakerLink, BreakerMember, BulkheadLink, Change, LimiterLink, Member, Store,
};
use seawall::{
    BulkheadSettings, CircuitBreaker, CircuitBreakerSettings, Pipeline, RateLimiterSettings,
    TestClock,
};
use seawall_monitor::Monitor;
use seawall_monitor::axum_0_8::Routes;

use crate::series::assert_has;
use crate::support::{Service, eventually, registry};

/// A store for one breaker, which keeps the means to degrade it.
#[derive(Clone, Debug, Default)]
struct Switch(Arc<OnceLock<Member>>);

impl Backend for Switch {
    fn rate_limiter(&self, _: Member, _: &RateLimiterSettings) -> Box<dyn LimiterLink> {
        unreachable!("only a breaker is shared")
    }

    fn bulkhead(&self, _: Member, _: &BulkheadSettings) -> Box<dyn BulkheadLink> {
        unreachable!("only a breaker is shared")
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

pub fn shared_breaker() -> CircuitBreakerSettings {
    CircuitBreaker::builder().shared(&Store::new(Switch::default()))
}

#[test]
fn a_degraded_policy_shows_in_its_series_and_on_its_card() {
    let switch = Switch::default();
    let breaker = CircuitBreaker::builder().shared(&Store::new(switch.clone()));
    let monitor =
        Monitor::new(&registry(Pipeline::builder().stage(breaker), &TestClock::manual()).0);
    let service = Service::start(Routes::all(&monitor));
    let member = switch.0.get().unwrap();

    member.degrade(&"redis://:hush@cache:6379 is down");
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
