//! Every address of a name is an endpoint.

use std::io;
use std::net::IpAddr;
use std::sync::Mutex;

use http_body_util::Empty;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::PrivatePkcs8KeyDer;
use seawall_http::Connector;
use seawall_http::reqwest_0_13::client_per_endpoint;
use tokio::net::TcpListener;
use tower::ServiceExt;

use super::*;

fn ip(last: u8) -> IpAddr {
    [127, 0, 0, last].into()
}

/// On 127.0.0.2 and 127.0.0.3, with one port.
async fn listeners() -> (u16, [TcpListener; 2]) {
    loop {
        let first = TcpListener::bind((ip(2), 0)).await.unwrap();
        let port = first.local_addr().unwrap().port();
        if let Ok(second) = TcpListener::bind((ip(3), port)).await {
            return (port, [first, second]);
        }
    }
}

#[derive(Clone)]
struct Zone(Arc<Mutex<Option<Vec<IpAddr>>>>);

impl Zone {
    fn with(addresses: &[u8]) -> Self {
        Self(Arc::new(Mutex::new(Some(
            addresses.iter().copied().map(ip).collect(),
        ))))
    }

    /// Its addresses are known from the start, so that the system is never asked for the name.
    fn layer(&self, url: &str, port: u16) -> (Pipeline, ClientLayer) {
        let (pipeline, zone) = (in_real_time([url]), self.clone());
        pipeline
            .balancer()
            .unwrap()
            .set_addresses(url, [(ip(2), port).into()]);
        let layer = ClientLayer::new(pipeline.clone())
            .dns_refresh(ms(10))
            .resolver(move |host| {
                assert_eq!(host, "pods.shop.test");
                std::future::ready(
                    zone.0
                        .lock()
                        .unwrap()
                        .clone()
                        .ok_or(io::ErrorKind::TimedOut.into()),
                )
            });
        (pipeline, layer)
    }
}

#[tokio::test]
async fn the_addresses_follow_dns_and_the_host_stays_the_name() {
    let (port, listeners) = listeners().await;
    let (servers, zone) = (
        listeners.map(|it| Server::on(it, [ok()])),
        Zone::with(&[2, 3]),
    );
    let (pipeline, layer) = zone.layer(&format!("http://pods.shop.test:{port}"), port);
    let client =
        layer.per_endpoint(|it| Ok(Client::builder(TokioExecutor::new()).build(Connector::to(it))));
    let ask = async || {
        soon(client.clone().oneshot(get("/").body(Empty::new()).unwrap()))
            .await
            .unwrap()
            .status()
    };
    soon(async {
        while servers.iter().any(|it| it.count() == 0) {
            assert_eq!(ask().await, 200);
        }
    })
    .await;
    assert!(
        servers[1].requests()[0]
            .head
            .contains(&format!("host: pods.shop.test:{port}"))
    );

    let events = pipeline.events().notable().buffer(100);
    *zone.0.lock().unwrap() = None;
    until(|| {
        events
            .drain()
            .iter()
            .any(|it| it.to_string().contains("found no address"))
    })
    .await;
    assert_eq!((states(&pipeline).len(), ask().await.as_u16()), (2, 200));

    *zone.0.lock().unwrap() = Some(vec![ip(3)]);
    until(|| states(&pipeline).len() == 1).await;
    let before = servers[0].count();
    join_all((0..20).map(|_| ask())).await;
    assert_eq!(servers[0].count(), before);
}

#[tokio::test]
async fn sni_and_the_certificate_are_those_of_the_name() {
    install_tls();
    let identity = rcgen::generate_simple_self_signed(["pods.shop.test".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let config = rustls::ServerConfig::builder_with_provider(Arc::clone(
        rustls::crypto::CryptoProvider::get_default().unwrap(),
    ))
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_no_client_auth()
    .with_single_cert(vec![identity.cert.der().clone()], key.into());
    let (tls, (port, listeners)) = (
        tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap())),
        listeners().await,
    );
    for (listener, tls) in listeners.into_iter().zip([tls.clone(), tls]) {
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let stream = tls.accept(stream).await.unwrap();
                let seen = format!(
                    "{} at {}",
                    stream.get_ref().1.server_name().unwrap(),
                    listener.local_addr().unwrap().ip()
                );
                let service = hyper::service::service_fn(move |_| {
                    std::future::ready(Ok::<_, io::Error>(http::Response::new(seen.clone())))
                });
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        });
    }
    let (_, layer) = Zone::with(&[2, 3]).layer(&format!("https://pods.shop.test:{port}"), port);
    let root = reqwest::Certificate::from_der(identity.cert.der()).unwrap();
    let client = client_per_endpoint(layer, move |_, builder| {
        Ok(builder
            .no_proxy()
            .tls_certs_only([root.clone()])
            .build()?
            .into())
    });
    let (client, mut seen) = (client.unwrap(), std::collections::BTreeSet::new());
    soon(async {
        while seen.len() < 2 {
            seen.insert(
                client
                    .get("https://shop/")
                    .send()
                    .await
                    .unwrap()
                    .text()
                    .await
                    .unwrap(),
            );
        }
    })
    .await;
    assert_eq!(
        Vec::from_iter(seen),
        ["pods.shop.test at 127.0.0.2", "pods.shop.test at 127.0.0.3"]
    );
}

#[tokio::test]
async fn a_client_that_cannot_choose_an_address_says_so() {
    for via in both_clients() {
        let (_, layer) = Zone::with(&[2]).layer("http://pods.shop.test:9", 9);
        let error = via
            .caller(layer)
            .send(get("http://shop/"))
            .await
            .unwrap_err();
        assert!(
            format!("{error:?}").contains("cannot choose an address"),
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn the_systems_resolver_is_the_default() {
    install_tls();
    let server = Server::start([ok()]);
    let pipeline = in_real_time([server.url.replace("127.0.0.1", "localhost")]);
    let layer = ClientLayer::new(pipeline.clone()).dns_refresh(secs(60));
    let client =
        client_per_endpoint(layer, |_, builder| Ok(builder.no_proxy().build()?.into())).unwrap();
    let addresses = || {
        pipeline
            .balancer()
            .unwrap()
            .metrics()
            .endpoints
            .into_iter()
            .filter_map(|it| it.endpoint.address())
    };
    for _ in 0..2 {
        assert_eq!(
            soon(client.get("http://shop/").send())
                .await
                .unwrap()
                .status(),
            200
        );
        until(|| addresses().any(|it| it.ip() == ip(1))).await;
    }
}
