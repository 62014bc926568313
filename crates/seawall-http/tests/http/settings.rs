use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use http::Extensions;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use seawall::{AdaptiveLimit, Pipeline, Priority, RateLimiter, Reason};
use seawall_http::reqwest_0_13::reqwest_middleware::{self, ClientBuilder, Middleware, Next};
use seawall_http::{Overrides, Rules};
use tower::{ServiceBuilder, ServiceExt};

use crate::support::*;

#[tokio::test]
async fn a_request_can_say_whether_and_how_it_is_repeated() {
    let own = Overrides::default;
    let other = Rig::of(Rig::stages().replace(seawall::Retry::builder().max_attempts(5)));
    for via in both_clients() {
        for (method, overrides, requests) in [
            ("POST", own().idempotent(true), 3),
            ("GET", own().idempotent(false), 1),
            ("GET", own().once(), 1),
            ("GET", own().rules(Rules::default().fail_on(503)), 1),
            ("GET", own().pipeline(other.pipeline.clone()), 5),
        ] {
            let server = Server::start([answer("503 Busy", "")]);
            let request = get(&server.url).method(method).extension(overrides);
            assert_eq!(
                status(via.caller(Rig::new().layer()).send(request).await),
                503
            );
            assert_eq!(server.count(), requests);
        }
    }
}

#[tokio::test]
async fn a_requests_own_deadline_does_not_count_against_the_breaker() {
    for via in both_clients() {
        let rig = Rig::new();
        let server = Server::start([silence().advance(&rig.clock, ms(50))]);
        let request = get(&server.url).extension(Overrides::default().within(ms(50)));
        let answered = via.caller(rig.layer()).send(request).await;
        assert_eq!(reason(answered), Some(Reason::DeadlineExceeded));
        assert_eq!((server.count(), rig.recorded()), (1, (0, 0)));
    }
}

#[tokio::test]
async fn a_request_has_a_cost_and_a_priority() {
    let stages = Pipeline::builder()
        .stage(AdaptiveLimit::builder().initial_limit(6))
        .stage(RateLimiter::builder().limit(10).smooth_burst(10));
    let (rig, server) = (Rig::of(stages), Server::start([ok()]));
    let limit = rig.pipeline.adaptive_limit().unwrap();
    let _running = [(); 5].map(|()| limit.try_acquire().unwrap());
    let caller = Via::Reqwest.caller(rig.layer());
    let send = |overrides| caller.send(get(&server.url).extension(overrides));
    let own = Overrides::default;
    assert_eq!(
        reason(send(own().priority(Priority::Low)).await),
        Some(Reason::Overloaded)
    );
    assert_eq!(
        reason(send(own().cost(11)).await),
        Some(Reason::CostTooHigh)
    );
    assert_eq!(status(send(own().cost(10)).await), 200);
}

#[tokio::test]
async fn an_event_says_what_kind_of_status_was_retried() {
    let (rig, server) = (Rig::new(), Server::start([answer("429 Slow", ""), ok()]));
    let events = rig.pipeline.retry().unwrap().events().notable().buffer(10);
    let caller = Via::Reqwest.caller(rig.layer());
    assert_eq!(status(caller.send(get(&server.url)).await), 200);
    let retrying = events.drain()[0].to_string();
    assert!(
        retrying.ends_with("value (http-429, status 429)"),
        "{retrying}"
    );
}

/// Numbers the requests that pass it, in an extension.
struct Numbering(AtomicU32);

#[async_trait::async_trait]
impl Middleware for Numbering {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        assert_eq!(extensions.get(), Some(&"from the caller"));
        assert_eq!(extensions.insert(self.0.fetch_add(1, SeqCst) + 1), None);
        next.run(request, extensions).await
    }
}

#[tokio::test]
async fn later_middleware_runs_for_each_attempt_and_its_last_extensions_come_back() {
    let server = Server::start([answer("503 Busy", ""), ok()]);
    let client = ClientBuilder::from_client(reqwest_client(Rig::new().pipeline));
    let client = client.with(Numbering(AtomicU32::new(0))).build();
    let mut extensions = Extensions::new();
    extensions.insert("from the caller");
    let request = client.get(&server.url).build().unwrap();
    client
        .execute_with_extensions(request, &mut extensions)
        .await
        .unwrap();
    assert_eq!(extensions.remove(), Some(2_u32));

    let request = client.get(&server.url).build().unwrap();
    let unrepeated = client.execute_with_extensions(request, &mut extensions);
    assert_eq!(unrepeated.await.unwrap().status(), 200);
    assert_eq!(extensions.get(), Some(&3_u32));
}

/// Requires the extension of the `http::Request` that reqwest's own was made from.
struct Converting;

#[async_trait::async_trait]
impl Middleware for Converting {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let request = http::Request::try_from(request)?;
        assert_eq!(request.extensions().get(), Some(&"from the caller"));
        next.run(request.try_into()?, extensions).await
    }
}

#[tokio::test]
async fn every_attempt_has_the_extensions_inside_a_reqwest_request() {
    let server = Server::start([answer("503 Busy", ""), ok()]);
    let client = ClientBuilder::from_client(reqwest_client(Rig::new().pipeline));
    let client = client.with(Converting).build();
    let request = get(&server.url).extension("from the caller").body("");
    let response = soon(client.execute(request.unwrap().try_into().unwrap())).await;
    assert_eq!(response.unwrap().status(), 200);
    assert_eq!(server.count(), 2);
}

#[tokio::test]
async fn the_callers_word_against_repeats_reaches_a_tower_layer_further_in() {
    for word in [
        Overrides::default().idempotent(false),
        Overrides::default().once(),
    ] {
        let server = Server::start([answer("503 Busy", "")]);
        let client = ServiceBuilder::new()
            .layer(Rig::new().layer())
            .layer(Rig::new().layer())
            .service(Client::builder(TokioExecutor::new()).build_http());
        let request = get(&server.url).extension(word).body(String::new());
        soon(client.oneshot(request.unwrap())).await.unwrap();
        assert_eq!(server.count(), 1);
    }
}
