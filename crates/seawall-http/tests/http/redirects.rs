//! A POST that was answered with a redirect has taken effect, whatever becomes of the next request.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use seawall::{BreakerState, KeyedPipelines, Reason};
use seawall_http::reqwest_0_13::reqwest_middleware::ClientBuilder;
use seawall_http::{ClientLayer, TransportFault, rejection};
use tower::{ServiceBuilder, ServiceExt};
use tower_http::follow_redirect::FollowRedirectLayer;
use tower_http::follow_redirect::policy::Limited;

use crate::support::*;

fn redirecting_to(port: &ClosedPort) -> Server {
    Server::start([answer(&format!("303 Done\r\nLocation: {}", port.url()), "")])
}

#[tokio::test]
async fn a_post_that_was_redirected_to_a_dead_host_is_not_sent_again() {
    let dead = ClosedPort::new();
    // After a 307 the first server has not acted on it.
    for (head, requests) in [("303 Done", 1), ("302 Done", 1), ("307 Elsewhere", 3)] {
        for body in ["", "tea"] {
            let server =
                Server::start([answer(&format!("{head}\r\nLocation: {}", dead.url()), "")]);
            let client = ClientBuilder::new(reqwest_builder().build().unwrap());
            let client = client.with(Rig::new().layer()).build();
            let error = soon(client.post(&server.url).body(body).send())
                .await
                .unwrap_err();
            if !body.is_empty() || requests == 1 {
                assert_eq!(server.count(), requests, "{head} with {body:?}");
                let is_unsent = TransportFault::of(&error) == TransportFault::NotSent;
                assert_eq!([is_unsent, error.is_connect()], [requests > 1; 2]);
            }
        }
    }
}

#[tokio::test]
async fn a_redirect_that_keeps_the_body_is_still_followed() {
    let target = Server::start([ok()]);
    let server = Server::start([answer(
        &format!("307 There\r\nLocation: {}/b", target.url),
        "",
    )]);
    let response = reqwest_client(Rig::new().pipeline)
        .post(&server.url)
        .body("tea")
        .send();
    assert_eq!(
        soon(response).await.unwrap().url().as_str(),
        format!("{}/b", target.url)
    );
    assert_eq!(target.requests()[0].body, b"tea");
}

#[tokio::test]
async fn a_redirected_post_is_not_sent_again_although_its_empty_stream_was_never_read() {
    let dead = ClosedPort::new();
    let server = redirecting_to(&dead);
    let empty = Empty::new().map_err(Into::into).boxed();
    let caller = Via::Reqwest.caller(Rig::new().layer());
    let answered = caller.send_stream(post(&server.url), empty).await;
    assert_eq!(
        (server.count(), fault(answered)),
        (1, TransportFault::Broken)
    );
}

#[tokio::test]
async fn a_redirected_post_with_no_body_is_not_sent_again_over_either_protocol() {
    for status in [301, 302, 303] {
        for is_http2 in [false, true] {
            let (dead, requests) = (ClosedPort::new(), std::sync::Arc::new(AtomicU32::new(0)));
            let (location, counted) = (dead.url(), requests.clone());
            let redirect = axum::routing::post(async move || {
                counted.fetch_add(1, Relaxed);
                (
                    http::StatusCode::from_u16(status).unwrap(),
                    [("location", location)],
                )
            });
            let url = serve(axum::Router::new().route("/", redirect)).await;
            let layer = Rig::new().layer();
            let caller = if is_http2 {
                Via::Reqwest.http2_caller(layer)
            } else {
                Via::Reqwest.caller(layer)
            };
            assert_eq!(
                (fault(caller.send(post(&url)).await), requests.load(Relaxed)),
                (TransportFault::Broken, 1)
            );
        }
    }
}

#[tokio::test]
async fn a_redirected_post_is_not_sent_again_by_a_layer_further_out() {
    let dead = ClosedPort::new();
    let server = redirecting_to(&dead);
    let client = ClientBuilder::new(reqwest_builder().build().unwrap());
    let client = client
        .with(Rig::new().layer())
        .with(Rig::new().layer())
        .build();
    soon(client.post(&server.url).body("tea").send())
        .await
        .unwrap_err();
    assert_eq!(server.count(), 1);
}

#[tokio::test]
async fn a_post_that_a_tower_layer_redirects_is_not_sent_again() {
    // A layer that carries the extensions over keeps a copy of them until the last hop has ended.
    for (body, keeps_extensions) in [("", true), ("tea", true), ("", false), ("tea", false)] {
        let (rig, dead) = (Rig::new(), ClosedPort::new());
        let server = redirecting_to(&dead);
        let client = ServiceBuilder::new()
            .layer(rig.layer())
            .layer(
                FollowRedirectLayer::with_policy(Limited::new(5))
                    .preserve_extensions(keeps_extensions),
            )
            .service(Client::builder(TokioExecutor::new()).build_http());
        let send = |url: &str| {
            let request = post(url).body(Full::<Bytes>::from(body)).unwrap();
            soon(client.clone().oneshot(request))
        };
        let answered = send(&server.url).await;
        assert_eq!(
            (server.count(), fault(answered)),
            (1, TransportFault::Broken)
        );

        let answered = send(&dead.url()).await;
        assert_eq!(
            (rig.retries(), fault(answered)),
            (2, TransportFault::NotSent)
        );
    }
}

#[tokio::test]
async fn a_post_whose_redirect_cannot_be_followed_may_have_taken_effect() {
    let (caller, dead) = (Via::Reqwest.caller(Rig::new().layer()), ClosedPort::new());
    for location in ["/again", "ftp://127.0.0.1/receipt"] {
        let server = Server::start([answer(&format!("303 Done\r\nLocation: {location}"), "")]);
        let fault = fault(caller.send(post(&server.url)).await);
        assert_eq!(fault, TransportFault::Invalid);
        assert!(fault.may_have_taken_effect());
    }
    assert!(!fault(caller.send(post(&dead.url())).await).may_have_taken_effect());
}

#[tokio::test]
async fn a_post_whose_redirect_is_rejected_further_in_may_have_taken_effect() {
    let (rig, shut) = (Rig::new(), ClosedPort::new());
    let hosts = KeyedPipelines::builder().build::<String>("hosts").unwrap();
    let pipeline = hosts
        .pipeline(&shut.0.local_addr().unwrap().to_string())
        .unwrap();
    let breaker = pipeline.circuit_breaker().unwrap();
    breaker.transition_to(BreakerState::ForcedOpen);
    let client = ServiceBuilder::new()
        .layer(rig.layer())
        .layer(FollowRedirectLayer::with_policy(Limited::new(5)))
        .layer(ClientLayer::per_host(hosts))
        .service(Client::builder(TokioExecutor::new()).build_http());

    let server = redirecting_to(&shut);
    for (url, is_sent) in [(&server.url, true), (&shut.url(), false)] {
        let request = post(url).body(Full::<Bytes>::from("tea")).unwrap();
        let error = soon(client.clone().oneshot(request)).await.unwrap_err();
        assert_eq!(TransportFault::of(&*error).may_have_taken_effect(), is_sent);
        assert_eq!(rejection(&*error).unwrap().reason(), Reason::BreakerOpen);
    }
    assert_eq!(
        (server.count(), rig.retries(), rig.recorded()),
        (1, 0, (0, 0))
    );
}
