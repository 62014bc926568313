use std::sync::Arc;
use std::time::SystemTime;

use axum::{Router, routing};
use http::Request;
use seawall::{BreakerState, Bulkhead, CircuitBreaker, Hedge, Pipeline, Reason, TestClock};
use seawall_http::{Rules, ServerLayer, TransportFault};
use tokio::sync::Notify;

use crate::support::*;

#[tokio::test]
async fn refused_connection_is_retried_for_any_method() {
    for via in both_clients() {
        let (rig, port) = (Rig::new(), ClosedPort::new());
        let answered = via
            .caller(rig.layer())
            .send_bytes(post(&port.url()), "tea")
            .await;
        assert_eq!(fault(answered), TransportFault::NotSent);
        assert_eq!((rig.retries(), rig.recorded()), (2, (0, 3)));
    }
}

#[tokio::test]
async fn read_timeout_is_retried_only_if_idempotent() {
    // The read timeout is the first to expire in one case, and the pipeline's own in the other.
    for (via, read_timeout) in both_clients().flat_map(|via| [(via, secs(1)), (via, secs(60))]) {
        for (method, key, requests) in [
            ("GET", None, 3),
            ("PUT", None, 3),
            ("POST", None, 1),
            ("POST", Some("order-7"), 3),
        ] {
            let rig = Rig::new();
            let server = Server::start([silence().advance(&rig.clock, read_timeout.min(ATTEMPT))]);
            let mut request = Request::builder().method(method).uri(&server.url);
            if let Some(key) = key {
                request = request.header("Idempotency-Key", key);
            }
            let answered = via
                .caller(rig.layer().read_timeout(read_timeout))
                .send(request)
                .await;
            assert_eq!(fault(answered), TransportFault::TimedOut);
            assert_eq!(server.count(), requests, "{method} with {key:?}");
            assert_eq!(rig.recorded(), (0, requests as u64));
        }
    }
}

#[tokio::test]
async fn status_is_retried_only_when_routed() {
    for via in both_clients() {
        let routed = Rules::default().no_retry_on(..).retry_on(503);
        let removed = routed.clone().no_retry_on(503);
        for (rules, expected) in [(routed, (200, 2)), (removed, (503, 1))] {
            let server = Server::start([answer("503 Busy", "later"), ok()]);
            let caller = via.caller(Rig::new().layer().rules(rules));
            assert_eq!(
                (status(caller.send(get(&server.url)).await), server.count()),
                expected
            );
        }
    }
}

#[tokio::test]
async fn server_hints_set_the_wait_but_not_the_verdict() {
    let in_50_s = || SystemTime::now() + secs(50);
    let unix = || {
        in_50_s()
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap()
            .as_secs()
    };
    let hints: [(&dyn Fn() -> String, bool); 4] = [
        (&|| "Retry-After: 50".into(), false),
        (
            &|| format!("Retry-After: {}", httpdate::fmt_http_date(in_50_s())),
            true,
        ),
        (&|| "X-RateLimit-Reset: 50".into(), false),
        (&|| format!("X-RateLimit-Reset: {}", unix()), true),
    ];
    for (via, (hint, is_moment)) in both_clients().flat_map(|via| hints.map(|hint| (via, hint))) {
        let (rig, began) = (Rig::new(), SystemTime::now());
        let caller = via.caller(rig.layer());
        let server = Server::start([answer(&format!("429 Slow\r\n{}", hint()), ""), ok()]);
        assert_eq!(status(caller.send(get(&server.url)).await), 200);
        // A moment is given in whole seconds, and comes nearer while the test runs.
        let slack = if is_moment {
            secs(1) + began.elapsed().unwrap()
        } else {
            secs(0)
        };
        let waited = rig.clock.elapsed();
        assert!(
            waited + slack >= secs(50) && waited <= secs(55),
            "{waited:?} for {}",
            hint()
        );

        let server = Server::start([answer(&format!("400 Bad\r\n{}", hint()), ""), ok()]);
        assert_eq!(status(caller.send(get(&server.url)).await), 400);
        assert_eq!(rig.clock.elapsed(), waited);
    }
}

#[tokio::test]
async fn backup_request_cuts_the_tail() {
    let hedged = || Rig::of(Pipeline::builder().stage(Hedge::builder().delay(ms(75))));
    for via in both_clients() {
        let rig = hedged();
        let server = Server::start([silence().advance(&rig.clock, ms(75)), ok()]);
        let caller = via.caller(rig.layer());
        let response = caller.send(get(&server.url)).await.unwrap();
        assert_eq!(text(response).await.unwrap(), "tea");
        assert_eq!((server.count(), rig.clock.elapsed()), (2, ms(75)));
        until(|| server.hang_ups() == 1).await;

        let (rig, signal) = (hedged(), Arc::new(Notify::new()));
        let late = silence().advance(&rig.clock, secs(9)).wait_for(&signal);
        let server = Server::start([late.write("HTTP/1.1 204 Done\r\n\r\n"), ok()]);
        let caller = via.caller(rig.layer());
        let (answered, ()) = tokio::join!(caller.send(post(&server.url)), async {
            until(|| rig.clock.elapsed() == secs(9)).await;
            signal.notify_one();
        });
        assert_eq!((status(answered), server.count()), (204, 1));
        assert_eq!(rig.pipeline.hedge().unwrap().metrics().hedges, 0);
    }
}

#[tokio::test]
async fn fallback_by_status_and_by_error() {
    let client = reqwest_client(Rig::new().pipeline);
    let user = async |url: &str| match client.get(url).send().await {
        Ok(response) if response.status() == 401 => "anonymous".to_owned(),
        Ok(response) => response.text().await.unwrap(),
        Err(_) => "unknown".to_owned(),
    };
    let server = Server::start([answer("200 OK", "ann"), answer("401 Who", "log in")]);
    assert_eq!(user(&server.url).await, "ann");
    assert_eq!(user(&server.url).await, "anonymous");
    assert_eq!(server.count(), 2);
    let dead = ClosedPort::new();
    assert_eq!(user(&dead.url()).await, "unknown");
}

#[tokio::test]
async fn server_answers_429_when_it_rejects() {
    let open = Rig::of(Pipeline::builder().stage(CircuitBreaker::builder().open_wait(ms(29_500))));
    open.pipeline
        .circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::Open);
    let bulkhead = Bulkhead::builder().max_concurrent_calls(1);
    let stages = Pipeline::builder().stage(bulkhead.max_wait(secs(60)).max_waiting(1));
    let full = Rig::on(TestClock::manual(), stages);
    let slot = full.pipeline.try_acquire().unwrap();
    assert_eq!(
        full.pipeline.try_acquire().unwrap_err().reason(),
        Reason::BulkheadFull
    );

    let guard = |rig: &Rig| ServerLayer::new(rig.pipeline.clone());
    let unavailable = guard(&open).rejection_status(|_| http::StatusCode::SERVICE_UNAVAILABLE);
    let app = Router::new()
        .route("/open", routing::get("tea").layer(guard(&open)))
        .route("/full", routing::get("tea").layer(guard(&full)))
        .route("/changed", routing::get("tea").layer(unavailable));
    let (url, client) = (serve(app).await, reqwest_builder().build().unwrap());
    let queued = tokio::spawn(client.get(format!("{url}/full")).send());
    until(|| full.pipeline.bulkhead().unwrap().metrics().waiting == 1).await;
    for (path, status, wait) in [
        ("open", 429, "30"),
        ("full", 429, "1"),
        ("changed", 503, "30"),
    ] {
        let response = client.get(format!("{url}/{path}")).send().await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["retry-after"], wait);
        assert!(!format!("{response:?}").contains("shop"));
        assert_eq!(response.text().await.unwrap(), "");
    }
    drop(slot);
    let response = soon(queued).await.unwrap().unwrap();
    assert_eq!(response.text().await.unwrap(), "tea");
}
