//! The lists, the details, the meters and the command.

use reqwest::Method;
use seawall::{
    BreakerState, Bulkhead, CircuitBreaker, Pipeline, PipelineSettings, RateLimiter, TestClock,
    ThreadPool,
};
use seawall_monitor::axum_0_8::Routes;
use seawall_monitor::{Monitor, Route};
use serde_json::{Value, json};

use crate::support::{Service, breaker, fail, ms, registry, send, succeed, with_messages};

const FORCE_OPEN: &str = r#"{"updateState": "FORCE_OPEN"}"#;

#[test]
fn actuator_routes_follow_a_breaker() {
    let clock = TestClock::manual();
    let (registry, pay) = registry(breaker(), &clock);
    let service = Service::start(Routes::all(with_messages(&registry)));
    let details = || service.json("/circuitbreakers")["circuitBreakers"]["pay"].clone();
    let health = || service.json("/health/circuitBreakers")["details"]["pay"]["status"].clone();

    succeed(&pay);
    let slowly = || {
        clock.advance(ms(12));
        Err::<(), _>("reset")
    };
    pay.call(slowly).unwrap_err();
    let warming_up = json!({
        "failureRate": "-1.0%", "slowCallRate": "-1.0%",
        "failureRateThreshold": "50.0%", "slowCallRateThreshold": "50.0%",
        "bufferedCalls": 2, "failedCalls": 1, "slowCalls": 0, "slowFailedCalls": 0,
        "notPermittedCalls": 0, "state": "CLOSED",
    });
    assert_eq!((details(), health()), (warming_up, json!("UP")));
    succeed(&pay);
    assert_eq!(details()["failureRate"], "33.333332%");

    fail(&pay, "reset");
    fail(&pay, "never sent");
    let open = details();
    assert_eq!([&open["state"], &open["failureRate"]], ["OPEN", "50.0%"]);
    assert_eq!(open["notPermittedCalls"], 1);
    let component = json!({ "status": "UNKNOWN", "details": { "pay": { "status": "CIRCUIT_OPEN", "details": open } } });
    let whole = service.json("/health");
    assert_eq!(
        (&whole["status"], &whole["components"]["circuitBreakers"]),
        (&json!("UP"), &component)
    );

    let types = [
        "ERROR",
        "ERROR",
        "FAILURE_RATE_EXCEEDED",
        "STATE_TRANSITION",
        "NOT_PERMITTED",
    ];
    assert_eq!(service.types("/circuitbreakerevents"), types);
    let error = json!({
        "circuitBreakerName": "pay", "type": "ERROR",
        "errorMessage": "reset", "durationInMs": 12, "stateTransition": null,
    });
    assert_eq!(service.events("/circuitbreakerevents/pay/error")[0], error);

    clock.advance(ms(5001));
    let probe = pay.try_acquire().unwrap();
    assert_eq!(
        [&details()["state"], &health()],
        ["HALF_OPEN", "CIRCUIT_HALF_OPEN"]
    );
    probe.finish(seawall::Verdict::success());
    assert_eq!([&details()["state"], &health()], ["CLOSED", "UP"]);
    let changes = service.events("/circuitbreakerevents/pay/STATE_TRANSITION");
    let changes: Vec<_> = changes
        .iter()
        .map(|event| &event["stateTransition"])
        .collect();
    assert_eq!(
        changes,
        ["CLOSED_TO_OPEN", "OPEN_TO_HALF_OPEN", "HALF_OPEN_TO_CLOSED"]
    );
}

#[test]
fn each_kind_is_listed_in_order_and_a_shared_policy_once() {
    let clock = TestClock::manual();
    let quota = RateLimiter::builder()
        .build_with_clock("quota", &clock)
        .unwrap();
    let stages = PipelineSettings::standard()
        .stage(&quota)
        .stage(Bulkhead::builder());
    let (registry, _) = registry(stages.stage(ThreadPool::builder()), &clock);
    let service = Service::start(Routes::all(&registry));
    registry.pipeline("mail").unwrap();

    assert_eq!(
        service.json("/retries"),
        json!({ "retries": ["mail", "pay"] })
    );
    assert_eq!(
        service.json("/ratelimiters"),
        json!({ "rateLimiters": ["quota"] })
    );
    assert_eq!(
        service.json("/bulkheads"),
        json!({ "bulkheads": ["mail", "mail", "pay", "pay"] })
    );
    let timeouts = ["mail/attempt", "mail/total", "pay/attempt", "pay/total"];
    assert_eq!(
        service.json("/timelimiters"),
        json!({ "timeLimiters": timeouts })
    );
}

#[test]
fn a_count_of_failures_is_shown_as_a_rate() {
    let stages = Pipeline::builder().stage(CircuitBreaker::builder().failure_threshold(3, 5));
    let service = Service::start(Routes::all(&registry(stages, &TestClock::manual()).0));
    let details = &service.json("/circuitbreakers")["circuitBreakers"]["pay"];
    assert_eq!(details["failureRateThreshold"], "60.0%");
}

#[test]
fn a_meter_is_summed_over_the_series_that_match() {
    let clock = TestClock::manual();
    let (registry, pay) = registry(breaker(), &clock);
    let service = Service::start(Routes::all(&registry));
    for (pipeline, millis) in [
        (&pay, 250),
        (&pay, 500),
        (&registry.pipeline("mail").unwrap(), 1000),
    ] {
        pipeline
            .call(|| Ok::<_, String>(()).map(|()| clock.advance(ms(millis))))
            .unwrap();
    }
    let names = service.json("/metrics")["names"].clone();
    assert!(
        names
            .as_array()
            .unwrap()
            .contains(&json!("resilience4j.circuitbreaker.not.permitted.calls"))
    );

    let calls = "/metrics/resilience4j.circuitbreaker.calls";
    assert_eq!(service.json(calls)["measurements"][0]["value"], 3.0);
    let of_pay = service.json(&format!("{calls}?tag=name:pay"));
    let measurements = json!([
        { "statistic": "COUNT", "value": 2.0 },
        { "statistic": "TOTAL_TIME", "value": 0.75 },
        { "statistic": "MAX", "value": 0.5 },
    ]);
    assert_eq!(
        [&of_pay["measurements"], &of_pay["baseUnit"]],
        [&measurements, &json!("seconds")]
    );
    assert_eq!(
        of_pay["availableTags"],
        json!([{ "tag": "kind", "values": ["failed", "ignored", "successful"] }])
    );

    let closed =
        service.json("/metrics/resilience4j.circuitbreaker.state?tag=state:closed&tag=name:pay");
    assert_eq!(
        closed["measurements"],
        json!([{ "statistic": "VALUE", "value": 1.0 }])
    );
    let missing = [
        format!("{calls}?tag=name:nobody"),
        "/metrics/nothing".into(),
        format!("{calls}?tag=name"),
    ];
    assert_eq!(missing.map(|path| service.status(&path)), [404, 404, 400]);
}

#[test]
fn json_has_springs_media_type_unless_the_plain_one_is_asked_for() {
    let service = Service::start(Routes::all(&registry(breaker(), &TestClock::manual()).0));
    let media_type = |accept| {
        let response = service
            .request(Method::GET, "/retries")
            .header("accept", accept)
            .send();
        response.unwrap().headers()["content-type"].clone()
    };
    assert_eq!(
        media_type("*/*"),
        "application/vnd.spring-boot.actuator.v3+json"
    );
    assert_eq!(media_type("application/json"), "application/json");
}

#[test]
fn only_the_chosen_routes_exist() {
    let monitor = Monitor::new(&registry(breaker(), &TestClock::manual()).0);
    let chosen = ["health", " Circuit-Breakers"].map(|id| id.parse::<Route>().unwrap());
    let service = Service::start(Routes::only(&monitor, chosen));
    for route in Route::ALL {
        let expected = if chosen.contains(route) { 200 } else { 404 };
        assert_eq!(service.status(&format!("/{route}")), expected, "{route}");
    }
    let links = service.json("")["_links"].clone();
    assert_eq!(Vec::from_iter(links.as_object().unwrap().keys()).len(), 3);
    assert_eq!(links["health"]["href"], "/actuator/health");
    assert!(
        "env"
            .parse::<Route>()
            .unwrap_err()
            .to_string()
            .contains("circuitbreakers")
    );
}

#[test]
fn a_state_changes_only_for_the_token() {
    let (registry, pay) = registry(breaker(), &TestClock::manual());
    let state = || pay.circuit_breaker().unwrap().state();
    let closed_off = Service::start(Routes::all(&registry));
    assert_eq!(
        send(closed_off.command("pay", FORCE_OPEN).bearer_auth("")).0,
        403
    );
    let empty = Service::start(Routes::all(&registry).allow_changes_with_token(" "));
    assert_eq!(
        send(empty.command("pay", FORCE_OPEN).bearer_auth("")).0,
        401
    );

    let service = Service::start(Routes::all(&registry).allow_changes_with_token("sesame\n"));
    assert_eq!(send(service.command("pay", FORCE_OPEN)).0, 401);
    assert_eq!(
        send(service.command("pay", FORCE_OPEN).bearer_auth("sesam")).0,
        401
    );
    let command = |name, body: &str| send(service.command(name, body).bearer_auth("sesame"));
    for body in ["{}", "[]", "", r#"{"updateState": "OPEN"}"#] {
        assert_eq!(command("pay", body).0, 400, "{body}");
    }
    assert_eq!(command("pay", &" ".repeat(5000)).0, 413);
    assert_eq!(command("nobody", FORCE_OPEN).0, 404);
    assert_eq!(
        (state(), registry.pipelines().len()),
        (BreakerState::Closed, 1)
    );

    let reply: Value = serde_json::from_str(&command("pay", FORCE_OPEN).1).unwrap();
    let message = "pay state has been changed successfully";
    assert_eq!(
        reply,
        json!({ "circuitBreakerName": "pay", "currentState": "FORCED_OPEN", "message": message })
    );
    assert_eq!(state(), BreakerState::ForcedOpen);
    for (word, expected) in [
        ("DISABLE", BreakerState::Disabled),
        ("CLOSE", BreakerState::Closed),
    ] {
        assert_eq!(
            command("pay", &json!({ "updateState": word }).to_string()).0,
            200
        );
        assert_eq!(state(), expected);
    }
}

#[test]
fn an_application_can_authorise_in_its_own_way() {
    let (registry, _) = registry(breaker(), &TestClock::manual());
    let service = Service::start(
        Routes::all(&registry).allow_changes_if(|it| it.headers.contains_key("x-admin")),
    );
    assert_eq!(send(service.command("pay", FORCE_OPEN)).0, 401);
    let as_a_form = service
        .request(Method::POST, "/circuitbreakers/pay")
        .body(FORCE_OPEN);
    assert_eq!(send(as_a_form.header("x-admin", "1")).0, 415);
    assert_eq!(
        send(service.command("pay", FORCE_OPEN).header("x-admin", "1")).0,
        200
    );
}

#[test]
fn a_key_that_is_not_shown_can_still_be_asked_for_by_name() {
    let (registry, _) = registry(breaker(), &TestClock::manual());
    let service = Service::start(Routes::all(&registry).allow_changes_with_token("sesame"));
    let hosts = registry.keyed::<u32>("hosts").unwrap();
    (100..200).for_each(|key| fail(&hosts.pipeline(&key).unwrap(), "reset"));

    assert_eq!(service.types("/circuitbreakerevents/hosts[199]"), ["ERROR"]);
    let command = |name| send(service.command(name, FORCE_OPEN).bearer_auth("sesame")).0;
    assert_eq!([command("hosts[199]"), command("hosts[200]")], [200, 404]);
    let breaker = hosts.get(&199).unwrap().circuit_breaker().unwrap();
    assert_eq!(breaker.state(), BreakerState::ForcedOpen);
    assert_eq!(hosts.metrics().keys, 100);
}
