//! What the Java classes in a Resilience4j file match among a real client's outcomes.

use std::future::pending;
use std::io;

use reqwest::dns::{Name, Resolve, Resolving};
use seawall::{BreakerState, TestClock};
use seawall_config::Config;
use seawall_http::reqwest_0_13::client_with;

use crate::support::*;

/// Finds no host. Its error is that of a name server which is down, so it looks like a refusal.
struct NoHosts;

impl Resolve for NoHosts {
    fn resolve(&self, _: Name) -> Resolving {
        Box::pin(async { Err(io::Error::from(io::ErrorKind::ConnectionRefused).into()) })
    }
}

/// Never answers, so that no connection is made in time.
struct Stalled;

impl Resolve for Stalled {
    fn resolve(&self, _: Name) -> Resolving {
        Box::pin(pending())
    }
}

fn rig(file: &str) -> Rig {
    let loader = Config::loader().environment::<&str, &str>([]);
    let config = loader.text("application.yml", file).load().unwrap();
    let settings = config.pipeline("shop").unwrap().settings().clone();
    Rig::on(TestClock::sleepless(), settings)
}

/// Sends a GET that ends in the way that `outcome` names.
async fn send(rig: &Rig, via: Via, outcome: &str) {
    let (port, mut layer) = (ClosedPort::new(), rig.layer());
    let served = |act| Server::start([act]).url;
    let url = match outcome {
        "refused" => port.url(),
        "reset" => served(silence().reset()),
        "read-timeout" => {
            layer = layer.read_timeout(secs(1));
            served(silence().advance(&rig.clock, secs(1)))
        }
        "time-limiter" => served(silence().advance(&rig.clock, ATTEMPT)),
        "tls" => not_tls(),
        "unknown-host" | "connect-timeout" => "http://shop.test".to_owned(),
        status => served(answer(&format!("{status} No"), "")),
    };
    let caller = match outcome {
        "unknown-host" => resolving_by(NoHosts, layer),
        "connect-timeout" => resolving_by(Stalled, layer.connect_timeout(ms(10))),
        "tls" => Via::Reqwest.caller(layer),
        _ => via.caller(layer),
    };
    let answered = caller.send(get(&url)).await;
    assert_eq!(answered.is_ok(), outcome.parse::<u16>().is_ok());
}

fn resolving_by(resolver: impl Resolve + 'static, layer: seawall_http::ClientLayer) -> Caller {
    Caller::Reqwest(client_with(layer, reqwest_builder().dns_resolver(resolver)).unwrap())
}

/// The `https` URL of a server that answers one handshake in plain text.
fn not_tls() -> String {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let port = ClosedPort::new();
    let (url, listener) = (port.url().replace("http", "https"), port.open());
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await?;
        stream.write_all(b"HTTP/1.1 400 Bad\r\n\r\n").await?;
        stream.read_to_end(&mut Vec::new()).await
    });
    url
}

async fn attempts(keys: &str, via: Via, outcome: &str) -> u64 {
    let rig = rig(&format!("resilience4j.retry.instances.shop: {{{keys}}}"));
    send(&rig, via, outcome).await;
    rig.retries() + 1
}

#[tokio::test]
async fn connect_exception_retries_only_connections_that_were_never_made() {
    let keys = "retryExceptions: java.net.ConnectException";
    for via in both_clients() {
        for (outcome, expected) in [
            ("refused", 3),
            ("connect-timeout", 3),
            ("reset", 1),
            ("read-timeout", 1),
            ("unknown-host", 1),
            ("503", 1),
        ] {
            assert_eq!(attempts(keys, via, outcome).await, expected, "{outcome}");
        }
    }
}

#[tokio::test]
async fn a_breaker_that_ignores_unknown_hosts_opens_for_refused_connections() {
    for via in both_clients() {
        let rig = rig(
            "resilience4j.circuitbreaker.instances.shop.ignoreExceptions: java.net.UnknownHostException",
        );
        let (port, breaker) = (ClosedPort::new(), rig.pipeline.circuit_breaker().unwrap());
        for (caller, url, state) in [
            (
                resolving_by(NoHosts, rig.layer()),
                "http://shop.test",
                BreakerState::Closed,
            ),
            (via.caller(rig.layer()), &port.url(), BreakerState::Open),
        ] {
            for _ in 0..200 {
                caller.send(get(url)).await.unwrap_err();
            }
            assert_eq!(breaker.state(), state);
        }
    }
}

#[tokio::test]
async fn ignoring_runtime_exception_leaves_io_exceptions_to_be_retried() {
    let keys = "retryExceptions: java.io.IOException, ignoreExceptions: java.lang.RuntimeException";
    for via in both_clients() {
        for outcome in ["refused", "reset", "read-timeout", "unknown-host"] {
            assert_eq!(attempts(keys, via, outcome).await, 3, "{outcome}");
        }
        assert_eq!(attempts(keys, via, "503").await, 1);
    }
}

#[tokio::test]
async fn each_class_matches_the_outcomes_that_java_would_have_thrown_it_for() {
    const ALL: &str =
        "refused connect-timeout reset unknown-host tls read-timeout time-limiter 404 503";
    const OF_NETWORK: &str = "refused connect-timeout reset unknown-host tls read-timeout";
    for (class, expected) in [
        ("java.lang.Exception", ALL),
        ("java.lang.RuntimeException", "404 503"),
        ("java.io.IOException", OF_NETWORK),
        ("java.net.SocketException", "refused connect-timeout reset"),
        ("java.net.ConnectException", "refused connect-timeout"),
        ("java.net.UnknownHostException", "unknown-host"),
        ("java.net.SocketTimeoutException", "read-timeout"),
        (
            "io.netty.handler.timeout.ReadTimeoutException",
            "read-timeout",
        ),
        ("java.util.concurrent.TimeoutException", "time-limiter"),
        (
            "org.springframework.web.client.ResourceAccessException",
            OF_NETWORK,
        ),
        ("feign.FeignException", &format!("{OF_NETWORK} 404 503")),
    ] {
        let mut ignored = Vec::new();
        for outcome in ALL.split(' ') {
            let mut file =
                format!("resilience4j.circuitbreaker.instances.shop.ignoreExceptions: {class}\n");
            if outcome == "time-limiter" {
                file += "resilience4j.timelimiter.instances.shop.timeoutDuration: 3s";
            }
            let rig = rig(&file);
            send(&rig, Via::Reqwest, outcome).await;
            if rig.recorded() == (0, 0) {
                ignored.push(outcome);
            }
        }
        assert_eq!(ignored.join(" "), expected, "{class}");
    }
}
