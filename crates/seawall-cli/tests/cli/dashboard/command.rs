//! The commands, and what they read and serve.

use std::io;

use serde_json::{Value, json};

use super::{Serving, client};
use crate::command::{finish, seawall};
use crate::server::{Server, Stream, hang};

/// Resilience4j's series, at whichever path is asked for.
fn jvm(number: usize, stream: &mut dyn Stream) -> io::Result<()> {
    let body = format!(
        "resilience4j_circuitbreaker_state{{name=\"guarded\",state=\"open\",}} 1.0\n\
         resilience4j_circuitbreaker_not_permitted_calls_total{{kind=\"not_permitted\",name=\"guarded\",}} {number}.0\n"
    );
    write!(
        stream,
        "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

#[test]
fn a_drill_serves_every_route_for_its_own_run() {
    let drill = Serving::seawall("drill --rate 10 --seconds 600 --listen localhost:0");
    assert!(drill.url.starts_with("http://127.0.0.1:"));
    assert!(drill.get("/").contains("<title>Seawall</title>"));
    let retries: Value = serde_json::from_str(&drill.get("/actuator/retries")).unwrap();
    assert_eq!(retries, json!({ "retries": ["guarded", "retrying"] }));
    assert!(drill.get("/actuator/health").contains("guarded"));
    assert!(
        drill
            .get("/actuator/prometheus")
            .contains(r#"resilience4j_circuitbreaker_state{name="guarded",state="closed"}"#)
    );
    drill.view_when("bare", |view| {
        view["cards"]
            .get(2)
            .is_some_and(|card| card["condition"] == "healthy")
    });

    let command = client().post(format!("{}/actuator/circuitbreakers/guarded", drill.url));
    assert_eq!(command.send().unwrap().status(), 403);
}

#[test]
fn a_pipeline_named_as_a_built_in_client_takes_no_card_away() {
    let folder = tempfile::tempdir().unwrap();
    let file = "seawall.pipelines: {bare.retry.max-attempts: 2, retrying.retry.max-attempts: 2}";
    std::fs::write(folder.path().join("c.yml"), file).unwrap();
    for (name, expected) in [
        ("bare", ["bare", "built-in-bare", "retrying"]),
        ("retrying", ["bare", "built-in-retrying", "retrying"]),
    ] {
        let flags = format!("drill --seconds 600 --listen 0 --config c.yml --pipeline {name}");
        let drill = Serving::dashboard_of(seawall(&flags).current_dir(folder.path()));
        let view = drill.view_when("", |view| view["cards"][0].is_object());
        let cards = view["cards"].as_array().unwrap().iter();
        let mut names: Vec<_> = cards.map(|card| card["name"].as_str().unwrap()).collect();
        names.sort_unstable();
        assert_eq!(names, expected);
    }
}

#[test]
fn a_fleet_has_seawall_and_jvm_services_and_outlasts_those_that_misbehave() {
    let service = Server::answering("200 OK");
    let drill = Serving::drill(&service.url());
    let (jvm, stuck) = (Server::start(jvm), Server::start(|_, stream| hang(stream)));
    let (stranger, locked) = (
        Server::answering("404 Not Found"),
        Server::answering("401 Unauthorized"),
    );
    let with_secrets = format!("http://ann:hush@{}/manage/prometheus?key=hush", jvm.address);
    let same_drill = format!("{}/actuator/prometheus", drill.url);
    let dashboard = Serving::dashboard(&[
        &drill.url,
        &same_drill,
        &with_secrets,
        &stuck.url(),
        &stranger.url(),
        &locked.url(),
    ]);

    let view = dashboard.view_when("guarded", |view| {
        let rates = &view["cards"][0]["rates"];
        let is_gone = |number: usize| view["instances"][number]["status"] == "gone";
        rates["succeeded"].is_number()
            && rates["rejected"].is_number()
            && view["opened"]["stages"].is_array()
            && (2..5).all(is_gone)
    });
    assert_eq!(
        view["cards"][0]["breakers"],
        json!({ "open": 1, "closed": 1 })
    );
    let problems: Vec<_> = (2..5)
        .map(|number| &view["instances"][number]["problem"])
        .collect();
    let neither = "it has neither a dashboard nor Prometheus series there";
    assert_eq!(
        problems,
        ["no answer in 5 s", neither, "it answers 401 Unauthorized"]
    );
    assert!(!view.to_string().contains("hush"));
    let asked = jvm.requests().pop().unwrap();
    assert!(
        asked.starts_with("GET /manage/prometheus?key=hush ")
            && asked.contains("Basic YW5uOmh1c2g="),
        "{asked}"
    );
}

#[test]
fn an_instance_that_restarts_is_counted_again() {
    let service = Server::answering("200 OK");
    let drill = Serving::drill(&service.url());
    let (dashboard, address) = (Serving::dashboard(&[&drill.url]), drill.name().to_owned());
    dashboard.view_when("", |view| view["cards"][0]["condition"] == "healthy");
    drop(drill);
    dashboard.view_when("", |view| view["cards"][0]["condition"] == "gone");

    let _again = Serving::seawall(&format!(
        "drill --url {} --seconds 600 --listen {address}",
        service.url()
    ));
    let view = dashboard.view_when("", |view| view["cards"][0]["condition"] == "healthy");
    assert_eq!(view["instances"][0]["restarts"], 1);
}

#[test]
fn an_endless_answer_is_given_up() {
    let endless = Server::start(|_, stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        (0..40).try_for_each(|_| stream.write_all(&[b'#'; 1 << 20]))
    });
    let dashboard = Serving::dashboard(&[&endless.url()]);
    dashboard.view_when("", |view| {
        view["instances"][0]["problem"] == "its answer is over 32 MiB"
    });
}

#[test]
fn mistakes_are_named_without_quoting_a_url() {
    let taken = Server::answering("200 OK");
    for (arguments, code, words) in [
        ("dashboard".to_owned(), 2, "<URL>"),
        (
            "dashboard localhost:1 ftp://ann:hush@localhost".to_owned(),
            2,
            "URL 2 must start with http://",
        ),
        (
            "dashboard localhost:1 --listen everywhere".to_owned(),
            2,
            "must be a port, or an IP address",
        ),
        (
            format!("dashboard {}", "localhost:1 ".repeat(257)),
            2,
            "at most 256",
        ),
        (
            format!("dashboard {} --listen {}", taken.url(), taken.address),
            1,
            "cannot listen on",
        ),
        (
            format!("drill --calls 1 --listen {}", taken.address),
            1,
            "cannot listen on",
        ),
    ] {
        let run = finish(&mut seawall(&arguments));
        assert_eq!(run.code, Some(code), "{run:?}");
        assert!(
            run.stderr.contains(words) && !run.stderr.contains("hush"),
            "{run:?}"
        );
    }
}
