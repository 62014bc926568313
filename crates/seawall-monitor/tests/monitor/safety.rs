//! Names and messages stay text, and keep no secrets.

use reqwest::Method;
use seawall::TestClock;
use seawall_monitor::axum_0_8::Routes;
use seawall_monitor::{Monitor, Route};

use crate::events::Stream;
use crate::series::assert_has;
use crate::support::{Service, breaker, eventually, fail, open, registry, with_messages};

#[test]
fn a_name_or_a_message_cannot_start_a_line_of_its_own() {
    let name = "a\"} 1\n\nevent:x\\";
    let (registry, _) = registry(breaker(), &TestClock::manual());
    let monitor = with_messages(&registry);
    let service = Service::start(Routes::all(&monitor));
    let mut stream = Stream::open(&service, "");
    fail(&registry.pipeline(name).unwrap(), "one\r\n\r\ndata:two");

    assert_has(
        &monitor,
        r#"seawall_calls_total{name="a\"} 1\n\nevent:x\\",outcome="failed"} 1"#,
    );
    let frame = stream.event();
    assert_eq!(frame[..2], ["id:a\"} 1  event:x\\", "event:ERROR"]);
    assert_eq!(frame.len(), 3);
    let event = &service.events("/circuitbreakerevents")[0];
    assert_eq!(
        [&event["circuitBreakerName"], &event["errorMessage"]],
        [name, "one\r\n\r\ndata:two"]
    );
}

#[test]
fn no_route_publishes_credentials_or_query_strings() {
    let (registry, _) = registry(
        seawall::PipelineSettings::standard(),
        &TestClock::sleepless(),
    );
    let service = Service::start(Routes::all(&registry));
    let mut stream = Stream::open(&service, "");
    let pipeline = registry
        .pipeline("https://ann:hush@pay.test?key=hush")
        .unwrap();
    fail(
        &pipeline,
        "no answer from (https://ann:hush@pay.test/charge?key=hush)",
    );

    let message = r#""errorMessage":"an error""#;
    assert!(stream.event()[2].contains(message));
    assert!(
        service
            .get("/retryevents/https:%2F%2Fpay.test")
            .1
            .contains(message)
    );
    let opened = "?open=https://pay.test";
    let view = || Some(service.get(&format!("/dashboard/view{opened}")).1);
    eventually("its card", || {
        view().filter(|view| view.contains("failed: an error"))
    });
    let routes = Route::ALL
        .iter()
        .filter(|route| **route != Route::CircuitBreakerStream);
    let others = [
        format!("dashboard/view{opened}"),
        format!("dashboard/report{opened}"),
        "metrics/seawall.calls".into(),
    ];
    for path in routes.map(Route::to_string).chain(others) {
        assert!(
            !service.get(&format!("/{path}")).1.contains("hush"),
            "{path}"
        );
    }
}

#[test]
fn the_events_of_the_quietest_names_are_forgotten_first() {
    let (registry, pay) = registry(breaker(), &TestClock::manual());
    let service = Service::start(Routes::all(&registry));
    open(&pay);
    for number in 0..5000 {
        fail(&registry.pipeline(&number.to_string()).unwrap(), "reset");
        fail(&pay, "still busy");
    }
    let kept = ["0", "4999"].map(|name| {
        service
            .events(&format!("/circuitbreakerevents/{name}"))
            .len()
    });
    assert_eq!(kept, [0, 1]);
    assert_eq!(
        service
            .events("/circuitbreakerevents/pay/state_transition")
            .len(),
        1
    );
}

#[test]
fn the_page_finds_its_files_under_any_prefix_and_may_load_no_others() {
    let (registry, _) = registry(breaker(), &TestClock::manual());
    let routes = axum::Router::from(Routes::all(&registry));
    let service = Service::start(axum::Router::new().nest("/actuator/inner", routes));
    for path in ["/inner/actuator/dashboard", "/inner/actuator/dashboard/"] {
        let page = service.request(Method::GET, path).send().unwrap();
        assert!(
            page.headers()["content-security-policy"]
                .to_str()
                .unwrap()
                .starts_with("default-src 'none'")
        );
        let (address, html) = (page.url().clone(), page.text().unwrap());
        let files: Vec<_> = html
            .split('"')
            .filter(|it| it.ends_with(".css") || it.ends_with(".js"))
            .collect();
        assert_eq!(files.len(), 4);
        for file in files {
            let path = address
                .join(file)
                .unwrap()
                .path()
                .replacen("/actuator", "", 1);
            assert_eq!(service.status(&path), 200, "{path}");
        }
    }
}

#[test]
fn a_key_that_was_cut_inside_its_credentials_does_not_publish_them() {
    let (registry, _) = registry(seawall::PipelineSettings::standard(), &TestClock::manual());
    let (monitor, long) = (Monitor::new(&registry), "hush".repeat(20));
    let hosts = registry.keyed::<String>("hosts").unwrap();
    for start in ["", "ann:", "ann:a/", "ann:a@"] {
        hosts
            .pipeline(&format!("https://{start}{long}@pay.test"))
            .unwrap();
    }
    let path = format!("https://pay.test/{}", "long".repeat(20));
    hosts.pipeline(&path).unwrap();

    let text = monitor.prometheus();
    assert!(!text.contains("hush") && text.contains("hosts[https://pay.test/long"));
    assert_eq!(
        text.matches("seawall_retries_total{name=\"hosts[").count(),
        5
    );
}
