//! Clients whose pipeline has a balancer.

// Only Linux answers on every address of 127/8.
#[cfg(target_os = "linux")]
mod addresses;
mod credentials;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::future::join_all;
use seawall::{Balancer, Endpoint, EndpointState, Pipeline, PipelineSettings};
use seawall_config::Config;
use seawall_http::ClientLayer;
use seawall_http::reqwest_0_13::NamedClient;
use tokio::sync::{Notify, oneshot};

use crate::support::*;

pub fn balanced(endpoints: impl IntoIterator<Item: Into<Endpoint>>) -> Rig {
    Rig::of(Rig::stages().stage(Balancer::builder().endpoints(endpoints)))
}

/// On the system's clock, as lookups and checks would never rest on a sleepless one.
pub fn in_real_time(endpoints: impl IntoIterator<Item: Into<Endpoint>>) -> Pipeline {
    let balancer = Balancer::builder().endpoints(endpoints).ramp(ms(1));
    PipelineSettings::standard()
        .stage(balancer)
        .build("shop")
        .unwrap()
}

pub fn states(pipeline: &Pipeline) -> Vec<EndpointState> {
    Vec::from_iter(
        pipeline
            .balancer()
            .unwrap()
            .metrics()
            .endpoints
            .iter()
            .map(|it| it.state),
    )
}

#[tokio::test]
async fn a_dead_replica_costs_no_call_of_any_method_and_no_retry() {
    for via in both_clients() {
        let (dead, live) = (
            [ClosedPort::new(), ClosedPort::new()],
            Server::start([ok()]),
        );
        let rig = balanced([dead[0].url(), dead[1].url(), live.url.clone()]);
        let caller = via.caller(rig.layer());
        for _ in 0..10 {
            assert_eq!(
                status(caller.send_bytes(post("http://shop/orders"), "tea").await),
                200
            );
            assert_eq!(
                status(
                    caller
                        .send_stream(post("http://shop/orders"), trickle(&[Ok("tea")]))
                        .await
                ),
                200
            );
        }
        assert!(live.requests().iter().all(|it| it.body == b"tea"));
        assert_eq!(
            (
                live.count(),
                rig.retries(),
                rig.clock.elapsed(),
                rig.recorded().1
            ),
            (20, 0, secs(0), 0)
        );
    }
}

#[tokio::test]
async fn a_500_is_retried_elsewhere_unless_the_request_writes() {
    for via in both_clients() {
        let (broken, well) = (
            Server::start([answer("500 Bug", "")]),
            Server::start([ok()]),
        );
        let rig = balanced(
            [
                Endpoint::new(&broken.url),
                Endpoint::new(&well.url).tier(1).provider("shop"),
            ]
            .map(|it| it.provider("shop")),
        );
        let caller = via.caller(rig.layer());
        assert_eq!(status(caller.send(post("http://shop/")).await), 500);
        assert_eq!(status(caller.send(get("http://shop/")).await), 200);
        assert_eq!((broken.count(), well.count()), (2, 1));
    }
}

#[tokio::test]
async fn a_request_is_balanced_only_if_it_is_for_the_service() {
    for via in both_clients() {
        let (dead, live, other) = (
            ClosedPort::new(),
            Server::start([ok()]),
            Server::start([ok()]),
        );
        let rig = balanced([
            format!("{}/v1", dead.url()),
            format!("{}/api/v2/", live.url),
        ]);
        let caller = via.caller(rig.layer());
        for url in [
            "http://SHOP/items?a=1".to_owned(),
            format!("{}/v1/items?a=1", dead.url()),
        ] {
            assert_eq!(status(caller.send(get(&url)).await), 200);
            let head = live.requests().pop().unwrap().head;
            assert!(
                head.starts_with("GET /api/v2/items?a=1 ")
                    && head.contains(&live.url["http://".len()..]),
                "{head}"
            );
        }
        assert_eq!(status(caller.send(get(&other.url)).await), 200);
        assert!(
            caller
                .send(get(&format!("{}/v10/items", dead.url())))
                .await
                .is_err()
        );
        assert_eq!((live.count(), other.count()), (2, 1));
    }
}

#[tokio::test]
async fn a_file_names_the_replicas_and_a_new_list_reaches_a_client_in_use() {
    install_tls();
    let servers = [Server::start([ok()]), Server::start([ok()])];
    let load = |url: &str| {
        let file = format!(
            "seawall.pipelines.'Shop #1': {{preset: standard, balancer.endpoints: ['{url}']}}"
        )
        .replace(".'Shop #1':", ":\n  'Shop #1':");
        Config::loader().text("seawall.yml", &file).load().unwrap()
    };
    let config = load(&format!("{}/v1", servers[0].url));
    let registry = config.registry().unwrap();
    let layer = ClientLayer::from_config(&config, &registry, "Shop #1").unwrap();
    let shop = NamedClient::new(reqwest_client(layer), &config, "Shop #1").unwrap();
    for (url, server, line) in [
        (format!("{}/v2", servers[0].url), 0, "GET /v2/items "),
        (servers[1].url.clone(), 1, "GET /items "),
    ] {
        load(&url).apply(&registry).unwrap();
        soon(shop.get("/items").send()).await.unwrap();
        assert!(servers[server].requests()[0].head.starts_with(line));
    }
}

/// A real server, which stops as one does in a rolling restart: it takes no more connections.
struct Pod(SocketAddr, oneshot::Sender<()>);

impl Pod {
    fn start(release: &Arc<Notify>) -> Self {
        let (listener, (stop, stopped), release) = (
            ClosedPort::new().open(),
            oneshot::channel(),
            Arc::clone(release),
        );
        let app = axum::Router::new()
            .route(
                "/held",
                axum::routing::get(async move || release.notified().await),
            )
            .fallback(async || tokio::time::sleep(ms(2)).await);
        let pod = Self(listener.local_addr().unwrap(), stop);
        tokio::spawn(
            axum::serve(listener, app)
                .with_graceful_shutdown(async { drop(stopped.await) })
                .into_future(),
        );
        pod
    }
}

#[tokio::test]
async fn a_rolling_restart_costs_no_call() {
    let (release, is_over) = (Arc::new(Notify::new()), AtomicBool::new(false));
    let mut pods = Vec::from_iter((0..4).map(|_| Pod::start(&release)));
    let urls = |pods: &[Pod]| Vec::from_iter(pods.iter().map(|it| url_of(it.0)));
    let pipeline = in_real_time(urls(&pods));
    let client = reqwest_client(pipeline.clone());
    let ask = async |path: &str| {
        soon(client.get(format!("http://shop{path}")).send())
            .await
            .unwrap()
            .status()
    };
    let callers = join_all((0..8).map(async |_| {
        while !is_over.load(SeqCst) {
            assert_eq!(ask("/").await, 200);
        }
    }));
    let more_calls = async || {
        let before = pipeline.metrics().succeeded;
        until(|| pipeline.metrics().succeeded > before + 40).await;
    };
    let restarts = async {
        for _ in 0..4 {
            more_calls().await;
            // The list lags behind the server.
            pods.remove(0).1.send(()).unwrap();
            more_calls().await;
            pods.push(Pod::start(&release));
            pipeline
                .balancer()
                .unwrap()
                .set_endpoints(urls(&pods))
                .unwrap();
        }
        is_over.store(true, SeqCst);
        release.notify_waiters();
    };
    assert_eq!(tokio::join!(ask("/held"), callers, restarts).0, 200);
}

#[tokio::test]
async fn health_checks_take_a_replica_out_and_end_with_the_client() {
    for via in both_clients() {
        let (sick, well) = (
            Server::start([answer("503 Sick", "")]),
            Server::start([ok()]),
        );
        let pipeline = in_real_time([format!("{}/v1", sick.url), well.url.clone()]);
        let caller = via.caller(
            ClientLayer::new(pipeline.clone())
                .health_check("health")
                .health_interval(ms(100)),
        );
        assert_eq!(status(caller.send(get("http://shop/")).await), 200);
        until(|| states(&pipeline) == [EndpointState::Unhealthy, EndpointState::InService]).await;
        assert!(
            sick.requests()
                .pop()
                .unwrap()
                .head
                .starts_with("GET /v1/health ")
        );

        drop(caller);
        until(|| well.hang_ups() > 0 && sick.hang_ups() > 0).await;
    }
}

#[tokio::test]
async fn requests_with_one_key_go_to_one_replica() {
    let servers = [(); 3].map(|()| Server::start([ok()]));
    let caller = Via::Reqwest.caller(balanced(servers.iter().map(|it| &it.url)).layer());
    for _ in 0..20 {
        let keyed =
            get("http://shop/").extension(seawall_http::Overrides::default().affinity("basket-7"));
        text(caller.send(keyed).await.unwrap()).await.unwrap();
    }
    assert!(servers.iter().any(|it| it.count() == 20));
}
