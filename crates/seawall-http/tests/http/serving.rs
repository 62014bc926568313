use std::future::pending;
use std::io;

use axum::body::Body;
use axum::{Router, routing};
use futures_util::{FutureExt, StreamExt, stream};
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use seawall::{AdaptiveLimit, BreakerState, Deadline, Pipeline, Priority, RateLimiter, Reason};
use seawall_http::{HandlerError, Rules, ServerLayer};
use tower::{Layer, ServiceExt};

use crate::support::*;

fn guard(rig: &Rig) -> ServerLayer {
    ServerLayer::new(rig.pipeline.clone())
}

fn app(layer: ServerLayer, route: routing::MethodRouter) -> Router {
    Router::new().route("/", route).layer(layer)
}

async fn ask(app: &Router, request: http::request::Builder) -> Response<Body> {
    soon(app.clone().oneshot(request.body(Body::empty()).unwrap()))
        .await
        .unwrap()
}

/// One chunk, and then nothing for ever.
async fn stalling_stream() -> Body {
    Body::from_stream(stream::iter([io::Result::Ok("te")]).chain(stream::pending()))
}

#[tokio::test]
async fn a_handler_runs_once_and_its_status_is_recorded() {
    let strict = Rules::default().fail_on(404);
    for (status, rules, recorded) in [
        (StatusCode::SERVICE_UNAVAILABLE, Rules::default(), (0, 1)),
        (StatusCode::NOT_FOUND, Rules::default(), (1, 0)),
        (StatusCode::NOT_FOUND, strict, (0, 1)),
    ] {
        let rig = Rig::new();
        let app = app(guard(&rig).rules(rules), routing::get(async move || status));
        assert_eq!(ask(&app, get("/")).await.status(), status);
        assert_eq!((rig.retries(), rig.recorded()), (0, recorded));
    }
}

#[tokio::test]
async fn a_handler_that_hangs_is_answered_504_and_counted() {
    let rig = Rig::new();
    let clock = rig.clock.clone();
    let hang = routing::get(async move || {
        clock.advance(ATTEMPT);
        pending::<()>().await;
    });
    let response = ask(&app(guard(&rig), hang), get("/")).await;
    assert_eq!((response.status().as_u16(), rig.recorded()), (504, (0, 1)));
    assert!(!response.headers().contains_key("retry-after"));
    let error = response.extensions().get::<HandlerError>().unwrap();
    assert_eq!(error.rejection().unwrap().reason(), Reason::TimedOut);
}

#[tokio::test]
async fn a_callers_short_deadline_is_adopted_and_never_counted() {
    // A handler may notice the deadline itself, and blame it on anything, on time or just before.
    for (delay, answer) in [(ms(50), None), (ms(50), Some(500)), (ms(49), Some(504))] {
        let rig = Rig::new();
        let clock = rig.clock.clone();
        let handler = routing::get(async move || {
            assert_eq!(Deadline::current().remaining(), Some(ms(50)));
            clock.advance(delay);
            match answer {
                Some(status) => StatusCode::from_u16(status).unwrap(),
                None => pending().await,
            }
        });
        let response = ask(
            &app(guard(&rig), handler),
            get("/").header("grpc-timeout", "50m"),
        )
        .await;
        assert_eq!((response.status().as_u16(), rig.recorded()), (504, (0, 0)));
    }
}

#[tokio::test]
async fn a_long_or_unreadable_deadline_leaves_the_pipelines_own() {
    for timeout in ["99999999H", "999999999n", "5", "m", "-5m", "5x", ""] {
        let rig = Rig::new();
        let handler = routing::get(async || {
            assert_eq!(Deadline::current().remaining(), Some(ATTEMPT));
            StatusCode::GATEWAY_TIMEOUT
        });
        ask(
            &app(guard(&rig), handler),
            get("/").header("grpc-timeout", timeout),
        )
        .await;
        assert_eq!(rig.recorded(), (0, 1), "{timeout}");
    }
}

#[tokio::test]
async fn the_slot_is_held_while_the_body_is_sent_and_freed_when_the_caller_goes() {
    let rig = Rig::new();
    let url = serve(app(guard(&rig), routing::get(stalling_stream))).await;
    let mut response = reqwest_builder()
        .build()
        .unwrap()
        .get(url)
        .send()
        .await
        .unwrap();
    assert_eq!(response.chunk().await.unwrap().unwrap(), "te");
    assert_eq!(rig.running(), 1);
    drop(response);
    until(|| rig.running() == 0).await;
    assert_eq!(rig.recorded(), (0, 0));
}

#[tokio::test]
async fn a_stalled_body_counts_against_the_handler_and_a_slow_reader_does_not() {
    for (is_reader_late, recorded) in [(false, (0, 1)), (true, (0, 0))] {
        let rig = Rig::new();
        let mut response = ask(&app(guard(&rig), routing::get(stalling_stream)), get("/")).await;
        response.frame().await.unwrap().unwrap();
        assert!(is_reader_late || response.frame().now_or_never().is_none());
        rig.clock.advance(ATTEMPT);
        assert!(soon(response.frame()).await.unwrap().is_err());
        assert_eq!((rig.running(), rig.recorded()), (0, recorded));
    }
}

#[tokio::test]
async fn an_idle_timeout_lets_a_served_stream_outlive_the_deadline() {
    let rig = Rig::new();
    let app = app(
        guard(&rig).idle_timeout(secs(60)),
        routing::get(stalling_stream),
    );
    let mut response = ask(&app, get("/")).await;
    response.frame().await.unwrap().unwrap();
    for wait in [secs(59), secs(1)] {
        assert!(response.frame().now_or_never().is_none());
        rig.clock.advance(wait);
    }
    assert!(soon(response.frame()).await.unwrap().is_err());
}

#[tokio::test]
async fn requests_are_shed_by_priority_and_charged_by_cost() {
    let stages = Pipeline::builder()
        .stage(AdaptiveLimit::builder().initial_limit(6))
        .stage(RateLimiter::builder().limit(10).smooth_burst(10));
    let rig = Rig::of(stages);
    let limit = rig.pipeline.adaptive_limit().unwrap();
    let _running = [(); 5].map(|()| limit.try_acquire().unwrap());
    let layer = guard(&rig)
        .priority(|request| {
            if request.uri == "/?batch" {
                Priority::Low
            } else {
                Priority::Normal
            }
        })
        .cost(|request| if request.uri == "/?huge" { 11 } else { 1 });
    let app = app(layer, routing::get("tea"));
    for (uri, status, has_wait) in [
        ("/?batch", 429, true),
        ("/?huge", 429, false),
        ("/", 200, false),
    ] {
        let response = ask(&app, get(uri)).await;
        assert_eq!(response.status(), status);
        let forbids_retry = response.headers().contains_key("x-should-retry");
        assert_eq!(forbids_retry, uri == "/?huge");
        assert_eq!(
            response.headers().contains_key("retry-after"),
            has_wait,
            "{uri}"
        );
    }
}

#[tokio::test]
async fn a_handler_returns_errors_with_a_question_mark_and_reveals_nothing() {
    let database = Rig::new().pipeline;
    let breaker = database.circuit_breaker().unwrap();
    let handler = routing::get(async move || -> Result<String, HandlerError> {
        Ok(database
            .run(async || Err::<String, _>(io::Error::other("password is hunter2")))
            .await?)
    });
    let usual = app(guard(&Rig::new()), handler.clone());
    let layered = app(
        guard(&Rig::new()).rejection_status(|_| StatusCode::SERVICE_UNAVAILABLE),
        handler,
    );
    let check = async |app, status: u16, has_wait| {
        let response = ask(app, get("/")).await;
        assert_eq!(response.status(), status);
        assert_eq!(response.headers().contains_key("retry-after"), has_wait);
        assert!(
            response
                .extensions()
                .get::<HandlerError>()
                .unwrap()
                .to_string()
                .contains("shop")
        );
        assert!(!format!("{:?}", response.headers()).contains("shop"));
        assert_eq!(response.collect().await.unwrap().to_bytes(), "");
    };
    check(&layered, 500, false).await;
    breaker.transition_to(BreakerState::Open);
    check(&usual, 429, true).await;
    check(&layered, 503, true).await;
}

#[tokio::test]
async fn a_handler_passes_on_the_rejection_of_its_client() {
    let rig = Rig::new();
    rig.pipeline
        .circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::Open);
    let (client, port) = (reqwest_client(rig.layer()), ClosedPort::new());
    let error = HandlerError::from(client.get(port.url()).send().await.unwrap_err());
    assert_eq!(
        error.clone().safe_to_retry().into_http::<String>().status(),
        429
    );
    assert_eq!(
        error
            .with_status(StatusCode::BAD_GATEWAY)
            .into_http::<String>()
            .status(),
        502
    );
}

#[tokio::test]
async fn a_plain_hyper_server_is_guarded_too() {
    let rig = Rig::of(Pipeline::builder().stage(RateLimiter::builder().limit(1).period(secs(5))));
    let service = guard(&rig).layer(tower::service_fn(
        async |_: Request<hyper::body::Incoming>| io::Result::Ok(Response::new("tea".to_owned())),
    ));
    let port = ClosedPort::new();
    let (url, listener) = (port.url(), port.open());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = TowerToHyperService::new(service.clone());
            let http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
        }
    });
    let client = reqwest_builder().build().unwrap();
    assert_eq!(
        client.get(&url).send().await.unwrap().text().await.unwrap(),
        "tea"
    );
    let refused = client.get(&url).send().await.unwrap();
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["retry-after"], "5");
}

#[test]
fn a_refusal_is_known_through_the_errors_that_wrap_it() {
    let database = Rig::new().pipeline;
    database
        .circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::Open);
    let refused = || database.call(|| io::Result::Ok(())).unwrap_err();
    for wrapped in [
        HandlerError::new(refused()),
        HandlerError::new(anyhow::Error::new(refused()).context("no price")),
    ] {
        let response = wrapped.safe_to_retry().into_http::<String>();
        assert_eq!(response.status(), 429);
        assert!(response.headers().contains_key("retry-after"));
    }
    let status = seawall_http::tonic_0_14::status(refused());
    let rejection = seawall_http::rejection(&status);
    assert_eq!(rejection.unwrap().reason(), Reason::BreakerOpen);
}

#[tokio::test]
async fn a_served_body_keeps_its_length_and_a_head_request_frees_its_slot() {
    let rig = Rig::new();
    let url = serve(app(guard(&rig), routing::get("tea"))).await;
    let client = reqwest_builder().build().unwrap();
    for request in [client.get(&url), client.head(&url)] {
        assert_eq!(
            request.send().await.unwrap().headers()["content-length"],
            "3"
        );
    }
    until(|| rig.recorded() == (2, 0) && rig.running() == 0).await;
}

#[tokio::test]
async fn a_question_mark_keeps_what_is_inside_an_anyhow_error() {
    let rig = Rig::of(Pipeline::builder().stage(RateLimiter::builder().limit(1).period(secs(5))));
    drop(rig.pipeline.try_acquire().unwrap());
    let (client, port) = (reqwest_client(rig.layer()), ClosedPort::new());
    let of_client = async || client.get(port.url()).send().await.unwrap_err();
    let of_call = || rig.pipeline.call(|| anyhow::Ok(())).unwrap_err();
    let missing = HandlerError::new("no such tea").with_status(StatusCode::NOT_FOUND);
    let cases: [(anyhow::Error, _, _); 7] = [
        (of_client().await.into(), 429, Some("5")),
        (
            anyhow::Error::new(of_client().await).context("no price"),
            429,
            Some("5"),
        ),
        (
            rig.pipeline.try_acquire().unwrap_err().into(),
            429,
            Some("5"),
        ),
        (of_call().flatten(), 429, Some("5")),
        (of_call().into(), 429, Some("1")),
        (missing.into(), 404, None),
        (anyhow::anyhow!("no price"), 500, None),
    ];
    for (error, status, wait) in cases {
        let (case, helper) = (format!("{error:#}"), Err::<(), _>(error));
        let handler = || -> Result<(), HandlerError> { Ok(helper?) };
        let response = handler().unwrap_err().safe_to_retry().into_http::<String>();
        let told = response
            .headers()
            .get("retry-after")
            .map(|it| it.to_str().unwrap());
        assert_eq!((response.status().as_u16(), told), (status, wait), "{case}");
    }
}

#[tokio::test]
async fn a_status_is_chosen_by_reason_and_an_outer_layer_leaves_it() {
    let database = Rig::new().pipeline;
    let breaker = database.circuit_breaker().unwrap();
    breaker.transition_to(BreakerState::Open);
    let handler = routing::get(async move || -> Result<(), HandlerError> {
        Ok(database.call(|| io::Result::Ok(()))?)
    });
    let teapot = guard(&Rig::new()).rejection_status(|_| StatusCode::IM_A_TEAPOT);
    for outer in [guard(&Rig::new()), teapot] {
        let rig = Rig::of(Pipeline::builder().stage(RateLimiter::builder().limit(1)));
        let inner = guard(&rig).rejection_status(|reason| match reason {
            Reason::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        });
        let app = app(inner, handler.clone()).layer(outer);
        for status in [503, 429] {
            assert_eq!(ask(&app, get("/")).await.status(), status);
        }
    }
}

/// A handler that has written its row by the time that it meets an open breaker.
fn writing_then_refused() -> routing::MethodRouter {
    let database = Rig::new().pipeline;
    database
        .circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::Open);
    routing::any(async move || -> Result<(), HandlerError> {
        Ok(database.call(|| io::Result::Ok(()))?)
    })
}

/// The status, and whether the response invites or forbids a retry.
fn advice(response: &http::HeaderMap, status: StatusCode) -> (u16, bool, bool) {
    let is_forbidden = response
        .get("x-should-retry")
        .is_some_and(|it| it == "false");
    (
        status.as_u16(),
        response.contains_key("retry-after"),
        is_forbidden,
    )
}

#[tokio::test]
async fn a_refusal_inside_a_handler_invites_a_retry_only_of_an_idempotent_request() {
    let client = reqwest_builder().build().unwrap();
    for (chosen, invitation) in [(None, 429), (Some(StatusCode::SERVICE_UNAVAILABLE), 503)] {
        let rig = Rig::new();
        let layer = chosen
            .into_iter()
            .fold(guard(&rig), |layer, it| layer.rejection_status(move |_| it));
        let url = serve(app(layer, writing_then_refused())).await;
        for request in [client.post(&url), client.patch(&url)] {
            let response = request.send().await.unwrap();
            assert_eq!(
                advice(response.headers(), response.status()),
                (500, false, true)
            );
        }
        assert_eq!(rig.recorded(), (0, 0));
        for request in [
            client.get(&url),
            client.put(&url),
            client.post(&url).header("idempotency-key", "7"),
        ] {
            let response = request.send().await.unwrap();
            assert_eq!(
                advice(response.headers(), response.status()),
                (invitation, true, false)
            );
        }
    }
}

#[tokio::test]
async fn with_no_layer_to_see_the_method_a_refusal_invites_no_retry() {
    let response = ask(&Router::new().route("/", writing_then_refused()), post("/")).await;
    assert_eq!(
        advice(response.headers(), response.status()),
        (500, false, true)
    );
}

#[tokio::test]
async fn a_post_is_invited_back_from_the_door_and_not_after_its_handler_has_timed_out() {
    let quota = RateLimiter::builder().limit(1).period(secs(60));
    let rig = Rig::of(Pipeline::builder().stage(quota).timeout(secs(1)));
    let clock = rig.clock.clone();
    let app = app(
        guard(&rig),
        routing::post(async move || clock.sleep(secs(2)).await),
    );
    for expected in [(504, false, true), (429, true, false)] {
        let response = ask(&app, post("/")).await;
        assert_eq!(advice(response.headers(), response.status()), expected);
    }
}
