//! Deadlines and spent retries cross from one service to the next.

use std::time::Duration;

use axum::Router;
use http::StatusCode;
use seawall::{Deadline, Pipeline, Preset};
use seawall_http::{HandlerError, Overrides, ServerLayer};

use crate::support::*;

fn standard() -> Rig {
    Rig::of(Preset::Standard.settings())
}

/// A guarded service that calls `next` through a guarded client, and answers 503 if that fails.
async fn relay(next: String) -> String {
    let client = reqwest_client(standard().layer());
    let handler = async move || match client.get(&next).send().await {
        Ok(response) if response.status().is_success() => StatusCode::OK,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    serve(
        Router::new()
            .fallback(handler)
            .layer(ServerLayer::new(standard().pipeline)),
    )
    .await
}

#[tokio::test]
async fn in_a_chain_of_three_services_only_the_last_client_retries() {
    for via in both_clients() {
        let last = Server::start([answer("503 Busy", "")]);
        let first = relay(relay(last.url.clone()).await).await;
        let response = via
            .caller(standard().layer())
            .send(get(&first))
            .await
            .unwrap();
        assert_eq!((response.status().as_u16(), last.count()), (503, 3));
        assert_eq!(response.headers()["x-should-retry"], "false");
    }
}

#[tokio::test]
async fn a_server_that_has_retried_nothing_can_be_retried() {
    let (app, rig) = (
        Router::new().fallback(StatusCode::SERVICE_UNAVAILABLE),
        standard(),
    );
    let url = serve(app.layer(ServerLayer::new(standard().pipeline))).await;
    reqwest_client(rig.layer()).get(url).send().await.unwrap();
    assert_eq!(rig.retries(), 2);
}

#[test]
fn a_handlers_error_says_that_its_call_was_retried() {
    let pipeline = standard().pipeline;
    let forbids_retry = |error: seawall::Error<&'static str>| {
        HandlerError::from(error)
            .into_http::<String>()
            .headers()
            .contains_key("x-should-retry")
    };
    assert!(forbids_retry(
        pipeline.call(|| Err::<(), _>("down")).unwrap_err()
    ));
    assert!(!forbids_retry(
        pipeline.call_once(|| Err::<(), _>("down")).unwrap_err()
    ));
}

/// A guarded server that answers with the time that its handler has.
async fn telling_its_time() -> String {
    let handler = async || format!("{:?}", Deadline::current().remaining().unwrap());
    serve(
        Router::new()
            .fallback(handler)
            .layer(ServerLayer::new(standard().pipeline)),
    )
    .await
}

#[tokio::test]
async fn a_callers_deadline_can_shorten_the_handlers_and_never_lengthens_it() {
    let url = telling_its_time().await;
    for via in both_clients() {
        let caller = via.caller(Rig::of(Pipeline::builder()).layer());
        let within = |limit| get(&url).extension(Overrides::default().within(limit));
        for (request, expected) in [
            (within(ms(1500)), "1.5s"),
            (within(secs(60)), "10s"),
            (within(Duration::from_nanos(1_000_001)), "2ms"),
            (get(&url), "10s"),
            (
                get(&url).header("x-envoy-expected-rq-timeout-ms", "250"),
                "250ms",
            ),
            (get(&url).header("seawall-timeout-ms", "0"), "10s"),
            (get(&url).header("seawall-timeout-ms", "-5"), "10s"),
            (
                get(&url).header("seawall-timeout-ms", "9".repeat(40)),
                "10s",
            ),
        ] {
            assert_eq!(
                text(caller.send(request).await.unwrap()).await.unwrap(),
                expected
            );
        }
    }
}

#[tokio::test]
async fn a_requests_own_timeout_is_the_callers_deadline() {
    let (server, rig) = (Server::start([silence()]), Rig::new());
    let request = reqwest_client(rig.layer())
        .get(&server.url)
        .timeout(ms(100));
    assert!(soon(request.send()).await.unwrap_err().is_timeout());
    assert_eq!((rig.retries(), rig.recorded()), (0, (0, 0)));
}
