use axum::body::Body;
use axum::{Router, routing};
use seawall::{
    CircuitBreaker, KeyedPipelines, KeyedSettings, Pipeline, PipelineSettings, RateLimiter, Reason,
    TestClock, WhenFull,
};
use seawall_http::{ClientLayer, ServerLayer, axum_0_8};
use tower::ServiceExt;

use crate::support::*;

fn keyed(settings: KeyedSettings, stages: PipelineSettings) -> KeyedPipelines<String> {
    let (settings, clock) = (settings.pipeline(stages), TestClock::sleepless());
    settings.build_with_clock("keys", &clock).unwrap()
}

fn one_call() -> PipelineSettings {
    Pipeline::builder().stage(RateLimiter::builder().limit(1).period(secs(60)))
}

fn only_one_key() -> KeyedSettings {
    let settings = KeyedPipelines::builder().max_keys(1);
    settings.when_full(WhenFull::Refuse)
}

async fn statuses<const N: usize>(layer: ServerLayer, uris: [&str; N]) -> Vec<u16> {
    let app = Router::new()
        .route("/users/{id}", routing::get("ann"))
        .route("/reports", routing::get("tea"))
        .layer(layer);
    let mut statuses = Vec::new();
    for uri in uris {
        let response = app.clone().oneshot(get(uri).body(Body::empty()).unwrap());
        statuses.push(response.await.unwrap().status().as_u16());
    }
    statuses
}

#[tokio::test]
async fn one_hosts_outage_leaves_the_others_alone() {
    for via in both_clients() {
        let stages = Pipeline::builder().stage(CircuitBreaker::builder().minimum_calls(1));
        let hosts = keyed(KeyedPipelines::builder(), stages);
        let caller = via.caller(ClientLayer::per_host(hosts.clone()));
        let (down, up) = (
            Server::start([answer("503 Busy", "")]),
            Server::start([ok()]),
        );
        assert_eq!(status(caller.send(get(&down.url)).await), 503);

        let same_host = format!("{}/other?q", down.url).replace("//", "//ann:hunter2@");
        let answered = caller.send(get(&same_host)).await;
        assert_eq!(reason(answered), Some(Reason::BreakerOpen));
        assert_eq!(status(caller.send(get(&up.url)).await), 200);
        assert_eq!(hosts.metrics().keys, 2);
        assert!(hosts.get(&down.url.replace("http://", "")).is_some());
    }
}

#[tokio::test]
async fn a_host_has_one_key_however_it_is_written() {
    for via in both_clients() {
        // Every call costs too much, so none is sent.
        let limiter = RateLimiter::builder().limit(1).smooth_burst(1);
        let hosts = keyed(
            KeyedPipelines::builder(),
            Pipeline::builder().stage(limiter),
        );
        let caller = via.caller(ClientLayer::per_host(hosts.clone()));
        for url in [
            "https://shop.test",
            "https://SHOP.test:443/a",
            "http://shop.test",
        ] {
            let request = get(url).extension(seawall_http::Overrides::default().cost(2));
            assert_eq!(
                reason(caller.send(request).await),
                Some(Reason::CostTooHigh)
            );
        }
        let names: Vec<_> = hosts.pipelines().map(|it| it.name().to_owned()).collect();
        assert_eq!(names, ["keys[shop.test:443]", "keys[shop.test:80]"]);
    }
}

#[tokio::test]
async fn a_host_that_finds_no_room_is_a_rejection() {
    for via in both_clients() {
        let caller = via.caller(ClientLayer::per_host(keyed(only_one_key(), one_call())));
        let (first, second) = (Server::start([ok()]), Server::start([ok()]));
        assert_eq!(status(caller.send(get(&first.url)).await), 200);
        let answered = caller.send(get(&second.url)).await;
        assert_eq!(
            (reason(answered), second.count()),
            (Some(Reason::TooManyKeys), 0)
        );
    }
}

#[tokio::test]
async fn each_route_has_its_own_limit() {
    let routes = keyed(KeyedPipelines::builder(), one_call());
    let layer = ServerLayer::per_key(routes.clone(), axum_0_8::route);
    let uris = [
        "/users/1",
        "/users/2",
        "/reports",
        "/made-up",
        "/made-up-too",
    ];
    assert_eq!(statuses(layer, uris).await, [200, 429, 200, 404, 429]);
    assert_eq!(routes.metrics().keys, 3);
}

#[tokio::test]
async fn each_tenant_has_its_own_limit_and_one_with_no_room_is_refused() {
    let uris = ["/reports?ann", "/users/1?ann", "/reports?bob"];
    for (settings, last) in [(KeyedPipelines::builder(), 200), (only_one_key(), 429)] {
        let layer = ServerLayer::per_key(keyed(settings, one_call()), |request| {
            request.uri.query().unwrap().to_owned()
        });
        assert_eq!(statuses(layer, uris).await, [200, 429, last]);
    }
}

#[tokio::test]
async fn a_function_can_choose_the_pipeline() {
    let (scarce, free) = (Rig::of(one_call()), Rig::of(Pipeline::builder()));
    let layer = ServerLayer::choosing(move |request| match request.uri.path() {
        "/reports" => scarce.pipeline.clone(),
        _ => free.pipeline.clone(),
    });
    let uris = ["/reports", "/reports", "/users/1", "/users/1"];
    assert_eq!(statuses(layer, uris).await, [200, 429, 200, 200]);
}
