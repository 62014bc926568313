//! What a server's callers are told, when its handlers make guarded calls of their own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use axum::{Router, routing};
use futures_util::FutureExt;
use seawall::{BreakerState, Pipeline, PipelineSettings, Redeliveries, TestClock};
use seawall_http::{ClientLayer, HandlerError, ServerLayer};
use tower::ServiceExt;

use crate::support::*;

fn standard(name: &str, clock: &TestClock) -> Pipeline {
    PipelineSettings::standard()
        .build_with_clock(name, clock)
        .unwrap()
}

#[tokio::test]
async fn a_handler_that_has_written_is_not_sent_its_request_again_whatever_that_says() {
    let keyed = |url: &str| post(url).header("idempotency-key", "7");
    let put = |url: &str| http::Request::put(url);
    for request in [post, keyed, put] {
        for (has_charged, expected) in [(true, 500), (false, 429)] {
            let (clock, runs) = (TestClock::sleepless(), Arc::new(AtomicU32::new(0)));
            let (payments, database, counted) = (
                standard("payments", &clock),
                standard("database", &clock),
                Arc::clone(&runs),
            );
            database
                .circuit_breaker()
                .unwrap()
                .transition_to(BreakerState::ForcedOpen);
            let handler = routing::any(async move || -> Result<(), HandlerError> {
                counted.fetch_add(1, Relaxed);
                payments
                    .prepare(|_| async { anyhow::Ok(()) })
                    .repeatable(!has_charged)
                    .run()
                    .await?;
                Ok(database.run(|| async { anyhow::Ok(()) }).await?)
            });
            let url = serve(
                Router::new()
                    .route("/", handler)
                    .layer(ServerLayer::new(standard("inbound", &clock))),
            )
            .await;
            let caller = Via::Reqwest.caller(Rig::new().layer());
            let response = caller.send(request(&url)).await.unwrap();
            if has_charged {
                assert_eq!(
                    (response.status().as_u16(), runs.load(Relaxed)),
                    (expected, 1)
                );
                assert_eq!(response.headers()["x-should-retry"], "false");
                assert!(!response.headers().contains_key("retry-after"));
            } else if request(&url)
                .body(())
                .is_ok_and(|it| it.method() != "POST" || !it.headers().is_empty())
            {
                assert_eq!(
                    (response.status().as_u16(), runs.load(Relaxed)),
                    (expected, 3)
                );
            }
        }
    }
}

#[tokio::test]
async fn one_dependencys_outage_does_not_open_the_servers_own_breaker() {
    for (has_own_breaker, expected) in [(true, BreakerState::Closed), (false, BreakerState::Open)] {
        let clock = TestClock::sleepless();
        let inbound = standard("inbound", &clock);
        // It never opens, so every request fails and none is refused.
        let breaker = seawall::CircuitBreaker::builder().initial_state(BreakerState::MetricsOnly);
        let stages = if has_own_breaker {
            Pipeline::builder().stage(breaker)
        } else {
            Pipeline::builder()
        };
        let database = stages.build_with_clock("database", &clock).unwrap();
        let handler = routing::get(async move || -> Result<(), HandlerError> {
            Ok(database.run(|| async { Err::<(), _>("down") }).await?)
        });
        let app = Router::new()
            .route("/", handler)
            .layer(ServerLayer::new(inbound.clone()));
        for _ in 0..100 {
            clock.advance(ms(10));
            soon(
                app.clone()
                    .oneshot(get("/").body(axum::body::Body::empty()).unwrap()),
            )
            .await
            .unwrap();
        }
        assert_eq!(inbound.circuit_breaker().unwrap().state(), expected);
    }
}

#[test]
fn callers_who_give_up_on_a_hanging_dependency_do_not_shut_off_the_other_routes() {
    for has_own_pipeline in [true, false] {
        let clock = TestClock::manual();
        let (inbound, payments) = (standard("inbound", &clock), standard("payments", &clock));
        let pay = routing::get(async move || -> Result<(), HandlerError> {
            match has_own_pipeline {
                true => Ok(payments
                    .run(std::future::pending::<anyhow::Result<()>>)
                    .await?),
                false => std::future::pending().await,
            }
        });
        let app = Router::new()
            .route("/pay", pay)
            .route("/items", routing::get("tea"))
            .layer(ServerLayer::new(inbound.clone()));
        let ask = |path| {
            Box::pin(
                app.clone()
                    .oneshot(get(path).body(axum::body::Body::empty()).unwrap()),
            )
        };
        let mut waiting = VecDeque::new();
        for _ in 0..60 {
            let mut request = ask("/pay");
            if (&mut request).now_or_never().is_none() {
                waiting.push_back((clock.elapsed(), request));
            }
            clock.advance(ms(50));
            waiting.retain(|(since, _)| clock.elapsed() - *since < ms(500));
        }
        let limit = inbound.adaptive_limit().unwrap().metrics().limit;
        assert_eq!(limit == u32::MAX, has_own_pipeline);
        if has_own_pipeline {
            assert_eq!(
                inbound.circuit_breaker().unwrap().state(),
                BreakerState::Closed
            );
            assert_eq!(ask("/items").now_or_never().unwrap().unwrap().status(), 200);
        }
    }
}

#[tokio::test]
async fn a_request_that_a_refusal_in_its_handler_has_ended_counts_as_failed() {
    let clock = TestClock::manual();
    let (inbound, database) = (standard("inbound", &clock), standard("database", &clock));
    let breaker = database.circuit_breaker().unwrap();
    breaker.transition_to(BreakerState::ForcedOpen);
    let handler = routing::any(async move || -> Result<(), HandlerError> {
        Ok(database.run(|| async { anyhow::Ok(()) }).await?)
    });
    let app = Router::new()
        .route("/", handler)
        .layer(ServerLayer::new(inbound.clone()));
    for (request, status) in [(get("/"), 429), (post("/"), 500)] {
        let request = request.body(axum::body::Body::empty()).unwrap();
        assert_eq!(
            soon(app.clone().oneshot(request)).await.unwrap().status(),
            status
        );
    }
    assert_eq!(
        (inbound.metrics().succeeded, inbound.metrics().failed),
        (0, 2)
    );
    assert_eq!(inbound.circuit_breaker().unwrap().metrics().failed, 0);
}

#[tokio::test]
async fn a_retry_around_a_client_repeats_a_post_only_with_the_same_key() {
    for via in both_clients() {
        for (is_fresh, expected) in [(false, 3), (true, 1)] {
            let (server, clock) = (Server::start([ok()]), TestClock::manual());
            let payments = via.caller(ClientLayer::new(standard("payments", &clock)));
            let retry = seawall::Retry::builder()
                .wait(ms(0))
                .build_with_clock("checkout", &clock)
                .unwrap();
            let steps = retry.prepare(async |attempt: seawall::Attempt| {
                let key = if is_fresh { attempt.number() } else { 0 };
                let sent = payments
                    .send(post(&server.url).header("idempotency-key", key))
                    .await;
                Err::<(), _>(sent.err().unwrap_or("the next step has failed".into()))
            });
            soon(steps.run()).await.unwrap_err();
            assert_eq!(server.count(), expected);
        }
    }
}

#[tokio::test]
async fn a_message_is_not_set_aside_for_a_server_that_takes_no_work() {
    for (head, key, is_set_aside) in [
        ("503 Unavailable", "order", false),
        ("429 Slow down", "order", false),
        ("500 Oops", "order", true),
        ("400 Bad", "order", true),
        ("503 Unavailable", "", true),
    ] {
        let server = Server::start([answer(head, "")]);
        let warehouse = reqwest_client(standard("warehouse", &TestClock::sleepless()));
        let redeliveries = Redeliveries::builder().build("orders").unwrap();
        let ship = async || {
            warehouse
                .post(&server.url)
                .header("idempotency-key", key)
                .send()
                .await?
                .error_for_status()?;
            anyhow::Ok(())
        };
        for _ in 0..5 {
            let delivery = redeliveries.run("order", ship, async || anyhow::Ok(()));
            if delivery.await.is_ok() {
                break;
            }
        }
        assert_eq!(server.count() == 1, key.is_empty(), "{head}");
        assert_eq!(
            redeliveries.metrics().recovered == 1,
            is_set_aside,
            "{head}"
        );
    }
}

#[tokio::test]
async fn a_file_can_say_after_which_statuses_a_post_is_retried() {
    let file =
        "seawall.pipelines.llm: {retry.max-attempts: 3, http.unprocessed-statuses: [429, 529]}";
    let config = seawall_config::Config::loader()
        .text("seawall.yml", file)
        .load()
        .unwrap();
    for (head, expected) in [
        ("429 Slow down", 3),
        ("529 Overloaded", 3),
        ("503 Unavailable", 1),
    ] {
        let server = Server::start([answer(head, "")]);
        let registry = config.registry_with_clock(&TestClock::sleepless()).unwrap();
        let llm = reqwest_client(ClientLayer::from_config(&config, &registry, "llm").unwrap());
        llm.post(&server.url).send().await.unwrap();
        assert_eq!(server.count(), expected, "{head}");
    }
}

#[tokio::test]
async fn a_post_whose_handler_says_that_it_has_changed_nothing_may_be_sent_again() {
    let clock = TestClock::sleepless();
    let database = standard("database", &clock);
    database
        .circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::ForcedOpen);
    let handler = routing::post(async move || {
        HandlerError::from(database.try_acquire().unwrap_err()).safe_to_retry()
    });
    let app = Router::new()
        .route("/", handler)
        .layer(ServerLayer::new(standard("inbound", &clock)));
    let response = soon(app.oneshot(post("/").body(axum::body::Body::empty()).unwrap()))
        .await
        .unwrap();
    assert_eq!(
        (
            response.status().as_u16(),
            response.headers().get("x-should-retry")
        ),
        (429, None)
    );
}

#[tokio::test]
async fn a_conflict_after_a_write_is_not_taken_for_a_key_that_is_still_in_use() {
    let (clock, charges) = (TestClock::sleepless(), Arc::new(AtomicU32::new(0)));
    let (payments, counted) = (standard("payments", &clock), Arc::clone(&charges));
    let handler = routing::post(async move || {
        let charge = payments.prepare(|_| anyhow::Ok(counted.fetch_add(1, Relaxed)));
        charge.repeatable(false).call().unwrap();
        http::StatusCode::CONFLICT
    });
    let url = serve(
        Router::new()
            .route("/", handler)
            .layer(ServerLayer::new(standard("inbound", &clock))),
    )
    .await;
    let answered = Via::Reqwest
        .caller(Rig::new().layer())
        .send(post(&url).header("idempotency-key", "7"))
        .await;
    assert_eq!((status(answered), charges.load(Relaxed)), (409, 1));
}
