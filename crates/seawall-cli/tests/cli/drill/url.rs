use std::io;
use std::time::{Duration, SystemTime};

use super::{Client, drill, finish, seawall};
use crate::server::{Server, answer, hang};

/// Drills `server`, which must see exactly the requests that are reported.
fn against(server: &Server, flags: &str) -> Client {
    let guarded = drill(&format!("--url {} --json {flags}", server.url())).guarded();
    assert_eq!(guarded.requests, server.requests().len(), "{guarded:?}");
    guarded
}

#[test]
fn a_service_that_is_down_gets_fewer_requests_than_half_the_calls() {
    let server = Server::answering("503 Service Unavailable");
    let guarded = against(&server, "--rate 50 --seconds 10");
    assert_eq!((guarded.calls, guarded.succeeded), (500, 0));
    assert!((10..250).contains(&guarded.requests), "{guarded:?}");
}

#[test]
fn any_status_but_5xx_and_429_is_a_success_in_one_request() {
    for head in [
        "200 OK",
        "200 OK\r\nConnection: close",
        "302 Found\r\nLocation: /elsewhere",
        "404 Not Found",
        "408 Request Timeout",
    ] {
        let guarded = against(&Server::answering(head), "--rate 100 --calls 30");
        assert_eq!((guarded.succeeded, guarded.requests), (30, 30), "{head}");
    }
}

#[test]
fn too_many_requests_is_a_failure_that_opens_the_breaker() {
    let server = Server::answering("429 Too Many Requests");
    let guarded = against(&server, "--rate 50 --calls 150");
    assert_eq!(guarded.succeeded, 0);
    assert!(guarded.failed > 0 && guarded.rejected > 0, "{guarded:?}");
}

#[test]
fn a_retry_waits_as_long_as_the_service_asks() {
    let server = Server::start(|number, stream| match number {
        0 => answer(stream, "429 Too Many Requests\r\nRetry-After: 1"),
        _ => answer(stream, "200 OK"),
    });
    let guarded = against(&server, "--calls 1");
    assert_eq!((guarded.succeeded, guarded.requests), (1, 2));
    assert!(guarded.p99_ms >= 1000, "{guarded:?}");
}

#[test]
fn a_wait_past_the_deadline_ends_the_call_and_an_unreadable_one_is_ignored() {
    let later = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    for (wait, requests) in [
        ("30", 1),
        (later.as_str(), 1),
        ("18446744073709551615", 1),
        ("99999999999999999999999", 1),
        ("soon", 3),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 3),
    ] {
        let head = format!("503 Service Unavailable\r\nRetry-After: {wait}");
        let server = Server::start(move |_, stream| answer(stream, &head));
        let guarded = against(&server, "--calls 1");
        assert_eq!((guarded.failed, guarded.requests), (1, requests), "{wait}");
    }
}

#[test]
fn a_service_that_hangs_times_out_and_holds_up_no_other_call() {
    let server = Server::start(|_, stream| hang(stream));
    // In a closed loop, the breaker would open before the last of these began.
    let guarded = against(&server, "--rate 100 --calls 20");
    assert_eq!(guarded.failed, 20);
    assert!(guarded.p99_ms >= 3000, "{guarded:?}");
}

#[test]
fn a_body_that_stalls_or_is_cut_short_fails_the_attempt() {
    let server = Server::start(|number, stream| {
        if number == 2 {
            return answer(stream, "200 OK");
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000000000\r\n\r\nhi")?;
        match number {
            0 => hang(stream),
            _ => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    });
    // The stall takes the first call's whole deadline. The second is retried.
    let guarded = against(&server, "--calls 2");
    assert_eq!(
        (guarded.succeeded, guarded.failed, guarded.requests),
        (1, 1, 3)
    );
}

#[test]
fn a_closed_port_fails_calls_without_a_request_and_the_table_says_why() {
    // A socket that is bound and does not listen keeps the port from any other test.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let run = drill(&format!("--url http://ann:hunter2@{address} --calls 2"));
    assert_eq!(run.row("failed"), ["2"]);
    assert_eq!(run.row("Requests sent"), ["0"]);
    assert_eq!(run.row("Could not connect"), ["6"]);
    assert!(!(run.stdout.clone() + &run.stderr).contains("hunter2"));
    if cfg!(target_os = "linux") {
        assert_eq!(run.row("Connection refused"), ["6"]);
    }
    let run = drill(&format!("--url {address} --calls 2 --json"));
    let json: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(json["clients"]["guarded"]["requests"], 0);
}

#[test]
fn secrets_in_the_url_are_sent_and_never_printed() {
    let server = Server::answering("500 Internal Server Error");
    let url = format!("http://ann:hunter2@{}/hunter2?key=hunter2", server.address);
    let run = drill(&format!("--url {url} --calls 1"));
    assert_eq!(run.row("500 Internal Server Error"), ["3"]);
    assert!(run.stderr.contains(&server.url()), "{run:?}");
    assert!(!(run.stdout + &run.stderr).contains("hunter2"));
    let request = &server.requests()[0];
    assert!(
        request.starts_with("GET /hunter2?key=hunter2 "),
        "{request}"
    );
    assert!(request.contains("Basic YW5uOmh1bnRlcjI="), "{request}");
}

#[test]
fn a_proxy_is_used_for_other_hosts_and_not_for_loopback() {
    let (proxy, server) = (Server::answering("200 OK"), Server::answering("200 OK"));
    for url in ["http://service.invalid", &server.url()] {
        let mut command = seawall(&format!("drill --url {url} --calls 1 --json"));
        let run = finish(command.env("http_proxy", proxy.url()));
        assert_eq!(run.guarded().succeeded, 1);
    }
    assert_eq!((proxy.requests().len(), server.requests().len()), (1, 1));
    assert!(proxy.requests()[0].starts_with("GET http://service.invalid/ "));
}

#[test]
fn several_urls_share_the_calls_and_each_ones_share_is_shown() {
    let servers = ["200 OK", "200 OK", "500 Bug"].map(Server::answering);
    let urls = servers
        .each_ref()
        .map(|it| format!("--url {}", it.url()))
        .join(" ");
    let finished = drill(&format!("{urls} --rate 100 --calls 200 --json"));
    let json: serde_json::Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!(json["clients"]["guarded"]["succeeded"], 200);
    for (index, server) in servers.iter().enumerate() {
        assert_eq!(
            json["endpoints"][index]["attempts"],
            server.requests().len()
        );
    }
    assert!(json["endpoints"][2]["share"].as_f64() < Some(0.1));

    let table = drill(&format!("{urls} --rate 100 --calls 20"));
    assert_eq!(
        table.row("Replicas"),
        ["attempts", "share", "failed", "state"]
    );
    let twice = drill(&format!("{urls} --url {}", servers[0].url()));
    assert!(
        twice.code == Some(2) && twice.stderr.contains("twice"),
        "{twice:?}"
    );
}
