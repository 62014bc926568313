//! Recent events, and the stream.

use std::io::{BufRead, BufReader};
use std::time::Instant;

use reqwest::Method;
use reqwest::blocking::Response;
use seawall::{BreakerState, Bulkhead, Pipeline, RateLimiter, Retry, TestClock, Verdict};
use seawall_monitor::Monitor;
use seawall_monitor::axum_0_8::Routes;
use serde_json::{Value, json};

use crate::support::{HANG_GUARD, Service, breaker, eventually, fail, ms, open, registry, succeed};

const STREAM: &str = "/streamcircuitbreakerevents";

pub struct Stream(BufReader<Response>);

impl Stream {
    pub fn open(service: &Service, selection: &str) -> Self {
        let response = service
            .request(Method::GET, &format!("{STREAM}{selection}"))
            .send()
            .unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self(BufReader::new(response))
    }

    fn frame(&mut self) -> Vec<String> {
        (&mut self.0)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect()
    }

    pub fn event(&mut self) -> Vec<String> {
        eventually("an event", || {
            Some(self.frame()).filter(|frame| frame.last().unwrap() != "event:ping")
        })
    }
}

#[test]
fn a_retry_reports_as_resilience4js_does() {
    let stages = Pipeline::builder().stage(Retry::builder().max_attempts(2));
    let (registry, pay) = registry(stages, &TestClock::sleepless());
    let monitor = Monitor::builder()
        .success_events(true)
        .error_messages(true)
        .build(&registry)
        .unwrap();
    let service = Service::start(Routes::all(monitor));
    succeed(&pay);
    let second_time = pay.prepare(|attempt| (attempt.number() == 2).then_some(()).ok_or("busy"));
    second_time.call().unwrap();
    fail(&pay, "down");
    let invalid = pay.prepare(|_| Err::<(), _>("invalid"));
    invalid
        .classify(|_| Some(Verdict::ignore()))
        .call()
        .unwrap_err();

    let expected = [
        ("RETRY", Some("busy"), 1),
        // The latest error in the journal could be another call's.
        ("SUCCESS", None, 1),
        ("RETRY", Some("down"), 1),
        ("ERROR", Some("down"), 2),
        ("IGNORED_ERROR", Some("invalid"), 0),
    ];
    let expected = expected.map(|(kind, error, attempts)| {
        json!({ "retryName": "pay", "type": kind, "errorMessage": error, "numberOfAttempts": attempts })
    });
    assert_eq!(service.events("/retryevents"), expected);
}

#[test]
fn the_events_of_calls_that_go_well_are_kept_only_on_request() {
    let clock = TestClock::manual();
    let stages = breaker()
        .stage(RateLimiter::builder().limit(3))
        .stage(Bulkhead::builder().max_concurrent_calls(1));
    let (registry, pay) = registry(stages.timeout(ms(10)), &clock);
    let usual = Service::start(Routes::all(&registry));
    let all = Service::start(Routes::all(
        Monitor::builder()
            .success_events(true)
            .build(&registry)
            .unwrap(),
    ));
    pay.call(|| Ok::<_, String>(()).map(|()| fail(&pay, "no slot")))
        .unwrap();
    clock
        .block_on(pay.run(std::future::pending::<Result<(), String>>))
        .unwrap_err();
    pay.rate_limiter().unwrap().drain();
    fail(&pay, "no permit");

    assert_eq!(
        usual.events("/bulkheadevents"),
        [json!({ "bulkheadName": "pay", "type": "CALL_REJECTED" })]
    );
    assert_eq!(
        usual.events("/timelimiterevents"),
        [json!({ "timeLimiterName": "pay", "type": "TIMEOUT" })]
    );
    assert_eq!(
        usual.types("/ratelimiterevents"),
        ["DRAINED", "FAILED_ACQUIRE"]
    );
    assert!(usual.events("/circuitbreakerevents/pay/success").is_empty());

    let slots = [
        "CALL_PERMITTED",
        "CALL_REJECTED",
        "CALL_FINISHED",
        "CALL_PERMITTED",
        "CALL_FINISHED",
    ];
    assert_eq!(all.types("/bulkheadevents/pay"), slots);
    assert_eq!(all.types("/timelimiterevents"), ["SUCCESS", "TIMEOUT"]);
    assert_eq!(
        all.json("/ratelimiterevents/pay/successful_acquire")["rateLimiterEvents"][2]["rateLimiterName"],
        "pay"
    );
    assert_eq!(
        all.events("/circuitbreakerevents/pay/success")[0]["durationInMs"],
        0
    );
}

#[test]
fn only_the_last_events_are_kept_but_rejections_hide_no_transition() {
    let (registry, pay) = registry(breaker(), &TestClock::manual());
    let service = Service::start(Routes::all(&registry));
    (0..300).for_each(|_| fail(&pay, "reset"));
    assert_eq!(
        service.types("/circuitbreakerevents"),
        ["NOT_PERMITTED"; 100]
    );
    assert_eq!(
        service.types("/circuitbreakerevents/pay/state_transition"),
        ["STATE_TRANSITION"]
    );

    registry.remove("pay");
    registry.pipeline("pay").unwrap();
    assert!(service.events("/circuitbreakerevents").is_empty());
}

#[test]
fn an_unknown_name_has_no_events_and_creates_nothing() {
    let (registry, pay) = registry(breaker(), &TestClock::manual());
    let service = Service::start(Routes::all(&registry));
    open(&pay);
    assert_eq!(
        service.json("/circuitbreakerevents/nobody"),
        json!({ "circuitBreakerEvents": [] })
    );
    assert!(
        service
            .events("/circuitbreakerevents/pay/forced_open")
            .is_empty()
    );
    assert_eq!(service.status("/circuitbreakerevents/pay/nonsense"), 400);
    assert_eq!(Stream::open(&service, "/nobody").frame(), ["event:ping"]);
    assert_eq!(
        service.json("/dashboard/view?open=nobody")["opened"],
        Value::Null
    );
    assert_eq!(registry.pipelines(), [pay]);
}

#[test]
fn a_stream_has_the_events_that_it_asks_for_from_then_on() {
    let (registry, pay) = registry(breaker(), &TestClock::manual());
    let service = Service::start(Routes::all(&registry));
    fail(&pay, "before anybody listens");
    let (mut all, mut changes) = (
        Stream::open(&service, ""),
        Stream::open(&service, "/pay/state_transition"),
    );
    open(&registry.pipeline("mail").unwrap());
    open(&pay);

    assert_eq!(all.event()[..2], ["id:mail", "event:ERROR"]);
    let change = changes.event();
    assert_eq!(change[..2], ["id:pay", "event:STATE_TRANSITION"]);
    let data: Value = serde_json::from_str(change[2].strip_prefix("data:").unwrap()).unwrap();
    assert_eq!(data["stateTransition"], "CLOSED_TO_OPEN");
    assert_eq!(changes.frame(), ["event:ping"]);
}

#[test]
fn readers_are_limited_and_one_that_reads_nothing_holds_up_no_call() {
    let (registry, pay) = registry(breaker(), &TestClock::manual());
    let service = Service::start(Routes::all(&registry));
    let mut readers: Vec<_> = (0..31).map(|_| Stream::open(&service, "/nobody")).collect();
    let mut stalled = Stream::open(&service, "");
    assert_eq!(service.status(STREAM), 503);

    (0..100_000).for_each(|_| fail(&pay, "reset"));
    assert_eq!(pay.metrics().rejected, 99_997);
    let started = Instant::now();
    // Each call has an event, and so have the rate that opened the breaker and its change of state.
    let (mut read, mut dropped) = (0, 0);
    loop {
        match &*stalled.frame()[0] {
            "event:ping" if read + dropped >= 100_002 => break,
            "event:ping" => assert!(started.elapsed() < HANG_GUARD, "{read} and {dropped}"),
            line => match line.strip_prefix(":dropped ") {
                Some(count) => dropped += count.parse::<u32>().unwrap(),
                None => read += 1,
            },
        }
    }
    assert!(
        dropped > 0 && read + dropped == 100_002,
        "{read} and {dropped}"
    );
    readers.pop();
    let join = || {
        service
            .request(Method::GET, STREAM)
            .send()
            .unwrap()
            .error_for_status()
            .ok()
    };
    eventually("room for a reader", join);
}

#[test]
fn a_breaker_that_is_forced_open_or_disabled_reports_only_its_transitions() {
    let (registry, pay) = registry(breaker(), &TestClock::manual());
    let monitor = Monitor::builder().success_events(true).build(&registry);
    let service = Service::start(Routes::all(monitor.unwrap()));
    let breaker = pay.circuit_breaker().unwrap();
    breaker.transition_to(BreakerState::ForcedOpen);
    fail(&pay, "never sent");
    breaker.transition_to(BreakerState::Disabled);
    fail(&pay, "reset");
    succeed(&pay);
    assert_eq!(
        service.types("/circuitbreakerevents"),
        ["STATE_TRANSITION"; 2]
    );
}

#[test]
fn a_scrape_forgets_the_events_of_keys_that_have_gone() {
    let (registry, _) = registry(
        seawall::PipelineSettings::standard(),
        &TestClock::sleepless(),
    );
    let service = Service::start(Routes::all(&registry));
    let keyed = registry.keyed::<u32>("pay").unwrap();
    let key = |key| keyed.pipeline(&key).unwrap();
    for pipeline in [key(1), key(12), registry.pipeline("pay[eu]").unwrap()] {
        fail(&pipeline, "reset");
    }
    keyed.remove(&1);
    assert_eq!(service.status("/prometheus"), 200);
    key(1);

    let events = service.events("/retryevents");
    let names = events.iter().map(|it| it["retryName"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(names)),
        ["pay[12]", "pay[eu]"]
    );
}

#[test]
fn a_scrape_keeps_the_events_of_a_key_whose_name_is_redacted() {
    let (registry, _) = registry(
        seawall::PipelineSettings::standard(),
        &TestClock::sleepless(),
    );
    let service = Service::start(Routes::all(&registry));
    let hosts = registry.keyed::<String>("pay").unwrap();
    fail(
        &hosts.pipeline("https://pay.test/v1?key=1").unwrap(),
        "reset",
    );
    assert_eq!(service.status("/prometheus"), 200);
    assert!(!service.events("/timelimiterevents").is_empty());
}

#[test]
fn a_removed_pipeline_takes_the_events_of_all_its_stages_and_keys_with_it() {
    let (registry, _) = registry(
        seawall::PipelineSettings::standard(),
        &TestClock::sleepless(),
    );
    let service = Service::start(Routes::all(&registry));
    let key = || registry.keyed::<u32>("pay").unwrap().pipeline(&1).unwrap();
    let named = |name| registry.pipeline(name).unwrap();
    for pipeline in [named("pay"), key(), named("pay/eu"), named("payroll")] {
        fail(&pipeline, "reset");
    }
    registry.remove("pay");
    key();

    let events = service.events("/timelimiterevents");
    let names = events
        .iter()
        .map(|it| it["timeLimiterName"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(names)),
        [
            "pay/eu/attempt",
            "pay/eu/total",
            "payroll/attempt",
            "payroll/total"
        ]
    );
}
