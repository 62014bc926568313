//! A body that flows is never cut by a preset, and a slow peer is not the handler's fault.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{Request, Response};
use http_body_util::BodyExt;
use seawall::{BreakerState, Bulkhead, Pipeline, PipelineSettings, Preset, TestClock};
use seawall_http::ServerLayer;
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

fn rig(stages: PipelineSettings) -> Rig {
    Rig::on(TestClock::manual(), stages)
}

/// So many parts, each after `gap` on the clock.
fn flowing(clock: &TestClock, parts: usize, gap: Duration) -> Body {
    let clock = clock.clone();
    let part = move |_| clock.sleep(gap).map(|()| Ok::<_, Infallible>("x"));
    Body::from_stream(stream::iter(0..parts).then(part))
}

fn stalled() -> Body {
    Body::from_stream(stream::pending::<Result<Bytes, Infallible>>())
}

/// Answers with the request's length, once it has read it.
fn measuring(pipeline: &Pipeline) -> Router {
    let handler = async |body: Bytes| body.len().to_string();
    Router::new()
        .fallback(handler)
        .layer(ServerLayer::new(pipeline.clone()))
}

fn upload(body: Body) -> Request<Body> {
    post("/")
        .header("transfer-encoding", "chunked")
        .body(body)
        .unwrap()
}

#[test]
fn a_download_flows_for_as_long_as_it_likes_through_a_client_and_a_server() {
    let rig = rig(Preset::Standard.settings());
    let server = Preset::Standard
        .settings()
        .build_with_clock("server", &rig.clock)
        .unwrap();
    for (gap, is_whole) in [(secs(5), true), (secs(11), false)] {
        let clock = rig.clock.clone();
        let app = Router::new().fallback(async move || flowing(&clock, 20, gap));
        let client = rig
            .layer()
            .layer(app.layer(ServerLayer::new(server.clone())));
        let response = rig
            .clock
            .block_on(client.oneshot(get("/").body(Body::empty()).unwrap()));
        assert_eq!(
            rig.clock
                .block_on(response.unwrap().into_body().collect())
                .is_ok(),
            is_whole
        );
    }
}

#[test]
fn an_upload_flows_for_as_long_as_it_likes_through_a_client_and_a_server() {
    let rig = rig(Preset::Standard.settings());
    let server = Preset::Standard
        .settings()
        .build_with_clock("server", &rig.clock)
        .unwrap();
    let client = rig.layer().layer(measuring(&server));
    let response = rig
        .clock
        .block_on(client.oneshot(upload(flowing(&rig.clock, 20, secs(5)))));
    let length = rig.clock.block_on(response.unwrap().into_body().collect());
    assert_eq!(length.unwrap().to_bytes(), "20");
}

#[test]
fn stalled_uploads_do_not_open_a_servers_breaker() {
    for stages in [Preset::Standard.settings(), Rig::stages()] {
        let rig = rig(stages);
        // The layer cannot look inside this type of body.
        let opaque = service_fn(async |request: Request<AnyBody>| {
            drop(request.into_body().collect().await);
            Ok::<_, Infallible>(Response::new(String::new()))
        });
        let opaque = ServerLayer::new(rig.pipeline.clone()).layer(opaque);
        for _ in 0..30 {
            let watched = measuring(&rig.pipeline).oneshot(upload(stalled()));
            assert_eq!(rig.clock.block_on(watched).unwrap().status(), 504);
            let body = http_body_util::StreamBody::new(stream::pending());
            let unwatched = opaque
                .clone()
                .oneshot(upload(Body::empty()).map(|_| AnyBody::new(body)));
            assert_eq!(rig.clock.block_on(unwatched).unwrap().status(), 504);
        }
        let breaker = rig.pipeline.circuit_breaker().unwrap().metrics();
        assert_eq!((breaker.state, breaker.failed), (BreakerState::Closed, 0));
    }
}

#[test]
fn a_handler_that_hangs_after_the_upload_is_to_blame() {
    let rig = rig(Preset::Standard.settings());
    let app = Router::new().fallback(async |_: Bytes| std::future::pending::<()>().await);
    let answered = app
        .layer(ServerLayer::new(rig.pipeline.clone()))
        .oneshot(upload("tea".into()));
    assert_eq!(rig.clock.block_on(answered).unwrap().status(), 504);
    assert_eq!(rig.recorded(), (0, 1));
}

#[test]
fn a_stalled_upload_holds_its_slot_for_a_minute_at_most() {
    let rig = rig(Pipeline::builder().stage(Bulkhead::builder()));
    drop(
        rig.clock
            .block_on(measuring(&rig.pipeline).oneshot(upload(stalled()))),
    );
    assert_eq!((rig.clock.elapsed(), rig.running()), (secs(60), 0));
}

#[test]
fn a_reader_who_stops_loses_the_slot_and_can_still_read_on_unless_a_deadline_has_passed() {
    let slots = || Pipeline::builder().stage(Bulkhead::builder());
    for (stages, bound, can_read_on) in [
        (slots(), secs(10), true),
        (slots().timeout(secs(30)), secs(30), false),
    ] {
        let rig = rig(stages);
        let clock = rig.clock.clone();
        let app = Router::new().fallback(async move || flowing(&clock, 5, Duration::ZERO));
        let app = app.layer(ServerLayer::new(rig.pipeline.clone()));
        let respond = || {
            rig.clock
                .block_on(app.clone().oneshot(get("/").body(Body::empty()).unwrap()))
        };
        let (_never_read, mut half_read) = (respond().unwrap(), respond().unwrap().into_body());
        rig.clock.advance(secs(5));
        rig.clock.block_on(half_read.frame()).unwrap().unwrap();

        rig.clock.advance(bound - secs(6));
        assert_eq!(rig.running(), 2);
        rig.clock.advance(secs(1));
        assert_eq!(
            rig.running(),
            u32::from(can_read_on),
            "a frame gives the reader a new turn"
        );
        rig.clock.advance(secs(5));
        assert_eq!(rig.running(), 0);
        assert_eq!(rig.clock.block_on(half_read.collect()).is_ok(), can_read_on);
    }
}
