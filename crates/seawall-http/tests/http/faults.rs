use std::future::pending;
use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioExecutor;
use reqwest::dns::{Name, Resolve, Resolving};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection};
use seawall::{BreakerState, Reason};
use seawall_http::reqwest_0_13::client_with;
use seawall_http::reqwest_0_13::reqwest_middleware::Error;
use seawall_http::{Rules, TransportFault};
use tower::{BoxError, Layer, ServiceExt};

use crate::support::*;

#[tokio::test]
async fn a_fault_after_sending_is_retried_only_if_idempotent() {
    let faults = [
        silence().reset(),
        silence().close(),
        silence().write("HTTP/1.1 2").close(),
        silence().write("tea\r\n\r\n"),
    ];
    for via in both_clients() {
        for act in &faults {
            let (rig, script) = (Rig::new(), [act.clone(), ok()]);
            let (caller, server) = (via.caller(rig.layer()), Server::start(script.clone()));
            assert_eq!(status(caller.send(get(&server.url)).await), 200);

            let server = Server::start(script);
            assert_eq!(
                fault(caller.send(post(&server.url)).await),
                TransportFault::Broken
            );
            assert_eq!((server.count(), rig.recorded()), (1, (1, 2)));
        }
    }
}

#[tokio::test]
async fn transport_faults_can_be_left_unretried() {
    for via in both_clients() {
        let (rig, port) = (Rig::new(), ClosedPort::new());
        let caller = via.caller(
            rig.layer()
                .rules(Rules::default().retry_transport_faults(false)),
        );
        let server = Server::start([silence().reset(), silence().advance(&rig.clock, ATTEMPT)]);
        assert_eq!(
            fault(caller.send(get(&port.url())).await),
            TransportFault::NotSent
        );
        assert_eq!(
            fault(caller.send(get(&server.url)).await),
            TransportFault::Broken
        );
        assert_eq!(
            fault(caller.send(get(&server.url)).await),
            TransportFault::TimedOut
        );
        assert_eq!((rig.retries(), rig.recorded()), (0, (0, 3)));
    }
}

#[tokio::test]
async fn a_bad_url_is_neither_retried_nor_counted() {
    let rig = Rig::new();
    for (via, url) in [
        (Via::Reqwest, "ftp://127.0.0.1/tea"),
        (Via::Hyper, "ftp://127.0.0.1/tea"),
        (Via::Hyper, "/tea"),
    ] {
        assert_eq!(
            fault(via.caller(rig.layer()).send(get(url)).await),
            TransportFault::Invalid
        );
    }
    assert_eq!((rig.retries(), rig.recorded()), (0, (0, 0)));
}

/// Accepts connections on another thread, and counts them.
fn accept(converse: impl Fn(std::net::TcpStream) + Send + 'static) -> (String, Arc<AtomicUsize>) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let count = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&count);
    thread::spawn(move || {
        for stream in listener.incoming() {
            counter.fetch_add(1, SeqCst);
            converse(stream.unwrap());
        }
    });
    (url, count)
}

#[tokio::test]
async fn a_bad_certificate_is_not_retried_and_a_handshake_that_breaks_off_is() {
    install_tls();
    let unknown = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(unknown.signing_key.serialize_der());
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
    let config = ServerConfig::builder_with_provider(Arc::clone(provider));
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = config.with_single_cert(vec![unknown.cert.der().clone()], key.into());
    let config = Arc::new(config.unwrap());
    let untrusted = accept(move |mut stream| {
        let _ = ServerConnection::new(Arc::clone(&config))
            .unwrap()
            .complete_io(&mut stream);
    });
    let not_tls = accept(|mut stream| {
        stream.write_all(b"HTTP/1.1 400 Bad\r\n\r\n").unwrap();
        let _ = stream.read_to_end(&mut Vec::new());
    });
    let closing = accept(|mut stream| drop(stream.read(&mut [0; 4096])));

    for ((url, connections), request, expected) in [
        (
            untrusted,
            get as fn(&str) -> _,
            (TransportFault::Untrusted, 1),
        ),
        (not_tls, get, (TransportFault::Untrusted, 1)),
        (closing, post, (TransportFault::NotSent, 3)),
    ] {
        let rig = Rig::new();
        let answered = Via::Reqwest.caller(rig.layer()).send(request(&url)).await;
        assert_eq!((fault(answered), connections.load(SeqCst)), expected);
        assert_eq!(rig.recorded(), (0, expected.1 as u64));
    }
}

struct Resolver(Box<dyn Fn() -> Resolving + Send + Sync>);

impl Resolve for Resolver {
    fn resolve(&self, _: Name) -> Resolving {
        self.0()
    }
}

#[tokio::test]
async fn an_unknown_host_and_a_connect_timeout_are_retried_for_any_method() {
    let unknown = Resolver(Box::new(|| Box::pin(async { Err("no such host".into()) })));
    let silent = Resolver(Box::new(|| Box::pin(pending())));
    for resolver in [unknown, silent] {
        let rig = Rig::new();
        let layer = rig.layer().connect_timeout(ms(10));
        let client = client_with(layer, reqwest_builder().dns_resolver(resolver)).unwrap();
        let error = soon(client.post("http://shop.test").send())
            .await
            .unwrap_err();
        assert!(error.is_connect());
        assert_eq!(rig.retries(), 2);
    }
}

#[tokio::test]
async fn the_read_timeout_does_not_run_while_connecting() {
    let (rig, server) = (Rig::new(), Server::start([ok()]));
    let clock = rig.clock.clone();
    let slow = Resolver(Box::new(move || {
        let clock = clock.clone();
        Box::pin(async move {
            tokio::task::yield_now().await;
            clock.advance(secs(2));
            Ok(Box::new([std::net::SocketAddr::from(([127, 0, 0, 1], 0))].into_iter()) as _)
        })
    }));
    let layer = rig.layer().read_timeout(secs(1));
    let client = client_with(layer, reqwest_builder().dns_resolver(slow)).unwrap();
    let url = server.url.replace("127.0.0.1", "shop.test");
    assert_eq!(soon(client.post(url).send()).await.unwrap().status(), 200);
}

#[tokio::test]
async fn credentials_and_queries_stay_out_of_errors_and_events() {
    let (rig, port) = (Rig::new(), ClosedPort::new());
    let events = rig.pipeline.events().buffer(100);
    let client = reqwest_client(rig.layer());
    let url = format!("{}/stock?key=hunter2#hunter2", port.url()).replace("//", "//ann:hunter2@");
    let request = reqwest::Request::new(http::Method::GET, url.parse().unwrap());
    let error = client.execute(request).await.unwrap_err();
    assert!(matches!(error, Error::Reqwest(_)));
    assert_eq!(
        error.url().unwrap().as_str(),
        format!("{}/stock", port.url())
    );

    let events = format!("{:?}", events.drain());
    assert!(
        events.contains("refused") && !events.contains("stock"),
        "{events}"
    );
    assert!(!format!("{error} {error:?} {events}").contains("hunter2"));
}

#[tokio::test]
async fn an_open_breaker_is_a_rejection_and_sends_nothing() {
    for via in both_clients() {
        let (rig, server) = (Rig::new(), Server::start([ok()]));
        rig.pipeline
            .circuit_breaker()
            .unwrap()
            .transition_to(BreakerState::Open);
        let caller = via.caller(rig.layer());
        assert_eq!(
            reason(caller.send(get(&server.url)).await),
            Some(Reason::BreakerOpen)
        );
        assert_eq!(
            fault(caller.send(get(&server.url)).await),
            TransportFault::Rejected
        );
        assert_eq!(server.count(), 0);
    }
}

#[tokio::test]
async fn a_host_that_a_proxy_cannot_reach_is_retried_and_counted() {
    for act in [answer("502 Unreachable", ""), silence().close()] {
        let (rig, proxy, host) = (Rig::new(), Server::start([act]), ClosedPort::new());
        let builder = reqwest_builder().proxy(reqwest::Proxy::all(&proxy.url).unwrap());
        let caller = Caller::Reqwest(client_with(rig.layer(), builder).unwrap());
        let answered = caller
            .send(post(&host.url().replace("http", "https")))
            .await;
        assert_eq!(fault(answered), TransportFault::NotSent);
        assert_eq!((proxy.count(), rig.recorded()), (3, (0, 3)));
    }
}

#[tokio::test]
async fn a_connector_that_gives_no_io_error_is_still_known_to_have_failed() {
    let (rig, port) = (Rig::new(), ClosedPort::new());
    let request = |url: &str| post(url).body(String::new()).unwrap();
    let hyper = Client::builder(TokioExecutor::new());

    let socks = SocksV5::new(port.url().parse().unwrap(), HttpConnector::new());
    let client = rig.layer().layer(hyper.build(socks));
    let answered = soon(client.oneshot(request(&port.url()))).await;
    assert_eq!(fault(answered), TransportFault::NotSent);

    type Addresses = std::vec::IntoIter<std::net::SocketAddr>;
    let resolver = tower::service_fn(async |_| Err::<Addresses, BoxError>("no such host".into()));
    let client = rig
        .layer()
        .layer(hyper.build(HttpConnector::new_with_resolver(resolver)));
    let answered = soon(client.oneshot(request("http://shop.test"))).await;
    assert_eq!(fault(answered), TransportFault::NotSent);
    assert_eq!((rig.retries(), rig.recorded()), (4, (0, 6)));
}

#[tokio::test]
async fn a_wrong_proxy_password_is_neither_retried_nor_counted() {
    let (rig, host) = (Rig::new(), ClosedPort::new());
    let proxy = Server::start([answer("407 Who", "")]);
    let builder = reqwest_builder().proxy(reqwest::Proxy::all(&proxy.url).unwrap());
    let caller = Caller::Reqwest(client_with(rig.layer(), builder).unwrap());
    let answered = caller.send(get(&host.url().replace("http", "https"))).await;
    assert_eq!(fault(answered), TransportFault::Invalid);
    assert_eq!((proxy.count(), rig.recorded()), (1, (0, 0)));
}

#[tokio::test]
async fn a_failure_to_reach_a_proxy_is_judged_by_its_cause() {
    let port = ClosedPort::new();
    for (proxy, expected) in [
        (port.url(), (TransportFault::NotSent, (0, 3))),
        (
            port.url().replace("http", "ftp"),
            (TransportFault::Invalid, (0, 0)),
        ),
    ] {
        let (rig, hyper) = (Rig::new(), Client::builder(TokioExecutor::new()));
        let tunnel = Tunnel::new(proxy.parse().unwrap(), HttpConnector::new());
        let client = rig.layer().layer(hyper.build(tunnel));
        let request = post(&port.url()).body(String::new()).unwrap();
        let answered = soon(client.oneshot(request)).await;
        assert_eq!((fault(answered), rig.recorded()), expected);
    }
}

/// native-tls reports a bad certificate with types of its own, and no `io::Error`.
#[tokio::test]
async fn a_handshake_that_fails_counts_the_same_under_any_tls_backend() {
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use tower::{Layer, ServiceExt};

    let handshake = tower::service_fn(|_: http::Uri| {
        std::future::ready(Err::<TokioIo<tokio::net::TcpStream>, _>(std::fmt::Error))
    });
    let client = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(handshake);
    let (rig, request) = (
        Rig::new(),
        get("https://localhost/").body(String::new()).unwrap(),
    );
    let answered = rig.layer().layer(client).oneshot(request).await;
    assert_eq!(
        (fault(answered), rig.retries(), rig.recorded()),
        (TransportFault::Untrusted, 0, (0, 1))
    );
}
