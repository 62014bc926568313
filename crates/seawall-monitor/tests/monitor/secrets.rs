//! An error's message reaches no route unless the application has turned that on.

use std::io;

use seawall::{Cache, CacheLookup, CacheStore, CacheStoreError, CacheWrite};
use seawall::{PipelineSettings, Retry, TestClock, Verdict};
use seawall_monitor::axum_0_8::Routes;
use seawall_monitor::{Monitor, MonitorSettings, Route};

use crate::events::Stream;
use crate::support::{Service, breaker, eventually, fail, ms, registry, with_messages};

const MESSAGES: [&str; 5] = [
    "cannot connect with host=db user=ann password=hush",
    "refused Authorization: Bearer hush",
    "no answer from https://chat.test/bot42:hush/send",
    "no answer from https://ann:hush@pay.test/charge?key=hush",
    r#"bad reply {"card": "hush"}"#,
];

/// How the dashboard starts its line for each kind of event that can hold a message.
const LINES: [&str; 7] = [
    "saw a failure",
    "ignored attempt",
    "waits",
    "gave up",
    "fell back",
    "served a stale value",
    "could not use its store",
];

/// It always has an expired value, and refuses to keep another.
struct FullStore(&'static str);

impl CacheStore<u8, u8> for FullStore {
    async fn get(&self, _: &u8) -> Result<CacheLookup<u8>, CacheStoreError> {
        Ok(CacheLookup::found(1, ms(20)))
    }

    async fn put(&self, _: &u8, _: &u8, _: CacheWrite) -> Result<(), CacheStoreError> {
        Err(CacheStoreError::new(self.0))
    }

    async fn remove(&self, _: &u8) -> Result<(), CacheStoreError> {
        Ok(())
    }
}

/// Puts `message` into every kind of event, and gives each path with its answer, and the
/// dashboard's lines.
fn publish(settings: MonitorSettings, message: &'static str) -> (Vec<[String; 2]>, Vec<String>) {
    let clock = TestClock::sleepless();
    let (registry, pay) = registry(PipelineSettings::standard(), &clock);
    let cache = Cache::builder().time_to_live(ms(10)).max_stale(ms(1000));
    let cache = cache.store(FullStore(message));
    let cache = cache.build_with_clock("pay", &clock).unwrap();
    registry.insert_cache(&cache);
    let service = Service::start(Routes::all(settings.build(&registry).unwrap()));
    let mut stream = Stream::open(&service, "");

    let failing = || pay.prepare(|_| Err::<u8, _>(io::Error::other(message)));
    assert_eq!(failing().call_or(7), 7);
    let ignored = failing().classify(|_| Some(Verdict::ignore()));
    ignored.call().unwrap_err();
    assert!(cache.call(&1, || Err(message)).unwrap().is_stale());
    cache.call(&1, || Ok::<_, &str>(2)).unwrap();

    let opened = || service.json("/dashboard/view?open=pay")["opened"]["events"].take();
    let lines = eventually("its card", || opened().as_array().cloned());
    let lines = lines.iter().map(|it| it[2]["text"].as_str().unwrap());

    let routes = Route::ALL.iter();
    let routes = routes.filter(|route| **route != Route::CircuitBreakerStream);
    let others = [
        "dashboard/view?open=pay",
        "dashboard/report?open=pay",
        "health/circuitBreakers",
        "metrics/seawall.calls",
        "retryevents/pay/error",
    ];
    let paths = routes.map(Route::to_string).chain(others.map(String::from));
    let mut answers =
        Vec::from_iter(paths.map(|it| [it.clone(), service.get(&format!("/{it}")).1]));
    answers.push(["the stream".to_owned(), stream.event().concat()]);
    (answers, lines.map(str::to_owned).collect())
}

#[test]
fn by_default_no_route_has_an_errors_message() {
    for message in MESSAGES {
        let (answers, lines) = publish(Monitor::builder(), message);
        for start in LINES {
            let is_shown = lines.iter().any(|line| line.starts_with(start));
            assert!(is_shown, "{start}: {lines:#?}");
        }
        for [path, answer] in answers {
            assert!(!answer.contains("hush"), "{path}: {answer}");
        }
    }
}

#[test]
fn on_request_every_event_has_its_message_as_it_is() {
    for message in MESSAGES {
        let (answers, lines) = publish(Monitor::builder().error_messages(true), message);
        for start in LINES {
            let is_whole = |line: &String| line.starts_with(start) && line.contains(message);
            assert!(lines.iter().any(is_whole), "{start}: {lines:#?}");
        }
        let with_message = answers.iter().filter(|[_, it]| it.contains("hush"));
        assert_eq!(
            Vec::from_iter(with_message.map(|[path, _]| path)),
            [
                "circuitbreakerevents",
                "retryevents",
                "dashboard/view?open=pay",
                "dashboard/report?open=pay",
                "retryevents/pay/error",
                "the stream"
            ]
        );
    }
}

#[test]
fn in_place_of_the_message_stand_the_kind_the_status_and_the_host() {
    let stages = breaker().stage(Retry::builder().max_attempts(1));
    let (registry, pay) = registry(stages, &TestClock::manual());
    let service = Service::start(Routes::all(&registry));
    let reset = || io::Error::new(io::ErrorKind::ConnectionReset, MESSAGES[0]);
    let call = pay.prepare(|_| Err::<(), _>(reset())).host("pay.test");
    call.classify(|_| Some(Verdict::failure().with_kind("gateway").with_status(502)))
        .call()
        .unwrap_err();
    for path in ["/circuitbreakerevents", "/retryevents"] {
        assert_eq!(
            service.events(path)[0]["errorMessage"],
            "connection reset (gateway, status 502) at pay.test"
        );
    }
}

#[test]
fn a_long_message_is_cut() {
    let (registry, pay) = registry(breaker(), &TestClock::manual());
    let service = Service::start(Routes::all(with_messages(&registry)));
    for length in [250, 9000] {
        fail(&pay, &"é".repeat(length));
    }
    let events = service.events("/circuitbreakerevents");
    assert_eq!(events[0]["errorMessage"], "é".repeat(250));
    assert_eq!(events[1]["errorMessage"], "é".repeat(250) + "…");
}

#[test]
fn a_token_that_is_used_as_a_key_is_not_published() {
    let (registry, _) = registry(breaker(), &TestClock::manual());
    let service = Service::start(Routes::all(&registry));
    let tenants = registry.keyed::<String>("pay").unwrap();
    fail(
        &tenants
            .pipeline("sk_live_4eC39HqLyjWDarjtT1zdp7dc")
            .unwrap(),
        "down",
    );
    for path in [
        "/prometheus",
        "/circuitbreakers",
        "/circuitbreakerevents",
        "/dashboard/report",
    ] {
        let text = service.get(path).1;
        assert!(
            text.contains("pay[sk_liv~") && !text.contains("4eC39"),
            "{path}: {text}"
        );
    }
}
