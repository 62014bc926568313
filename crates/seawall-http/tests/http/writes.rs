//! A request that writes takes effect once at most, and its caller is told the truth about it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use bytes::Bytes;
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use seawall::{Pipeline, Preset, RateLimiter, Retry, StopReason, Verdict};
use seawall_http::reqwest_0_13::reqwest_middleware::ClientBuilder;
use seawall_http::{Overrides, PipelineLayer, Rules, TransportFault, follows_own_attempt};
use tokio::sync::Notify;
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt};
use tower_http::follow_redirect::FollowRedirectLayer;

use crate::support::*;

fn keyed(url: &str) -> http::request::Builder {
    post(url).header("Idempotency-Key", "order-7")
}

fn redirect(head: &str, to: &str) -> Act {
    answer(&format!("{head}\r\nLocation: {to}"), "")
}

#[tokio::test]
async fn a_pipeline_around_a_post_does_not_send_it_again() {
    for via in both_clients() {
        for act in [
            ok(),
            answer("503 Busy", ""),
            answer("429 Later", ""),
            silence().reset(),
        ] {
            let (server, caller) = (Server::start([act]), via.caller(Rig::new().layer()));
            let checkout = Rig::of(Preset::Standard.settings()).pipeline;
            let call = checkout.run(async || {
                drop(caller.send_bytes(post(&server.url), "tea").await);
                Err::<(), _>("no receipt")
            });
            let stop = call.await.unwrap_err().stop_reason();
            assert_eq!((server.count(), stop), (1, Some(StopReason::NotRepeatable)));
        }
    }
}

#[tokio::test]
async fn a_pipeline_around_a_request_that_is_safe_to_repeat_goes_on_retrying() {
    for via in both_clients() {
        let (server, dead) = (Server::start([ok()]), ClosedPort::new());
        let (caller, dead) = (via.caller(Rig::new().layer()), dead.url());
        let once = || get(&server.url).extension(Overrides::default().once());
        let requests: [&dyn Fn() -> _; 4] = [
            &|| get(&server.url),
            &|| keyed(&server.url),
            &|| post(&dead),
            &once,
        ];
        for request in requests {
            let checkout = seawall::Retry::builder()
                .max_attempts(3)
                .wait(std::time::Duration::ZERO);
            let checkout = checkout.build("checkout").unwrap();
            let call = checkout.run(async || {
                drop(caller.send(request()).await);
                Err::<(), _>("no receipt")
            });
            assert_eq!(call.await.unwrap_err().attempts(), 3);
        }
    }
}

#[tokio::test]
async fn a_pipeline_that_times_out_around_a_post_does_not_send_it_again() {
    for via in both_clients() {
        let outer = Rig::new();
        let server = Server::start([silence().advance(&outer.clock, ATTEMPT), ok()]);
        let caller = via.caller(Rig::on(outer.clock.clone(), Pipeline::builder()).layer());
        let call = outer.pipeline.run(|| caller.send(post(&server.url)));
        assert!(call.await.unwrap_err().may_have_taken_effect());
        assert_eq!(server.count(), 1);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_pipeline_around_a_blocking_post_does_not_send_it_again() {
    let server = Server::start([ok()]);
    let url = server.url.clone();
    let calls = tokio::task::spawn_blocking(move || {
        install_tls();
        let client = reqwest::blocking::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let (rules, payments) = (Rules::default(), Rig::new().pipeline);
        let classifier = rules.classifier(&http::Method::POST, "/", &http::HeaderMap::new());
        let error = Rig::new().pipeline.call(|| {
            let charge = payments
                .prepare(|_| client.post(&url).send())
                .classify(|result| match result {
                    Ok(response) => {
                        Some(classifier.response(response.status(), response.headers()))
                    }
                    Err(error) => Some(classifier.error(error)),
                });
            charge.call().unwrap();
            Err::<(), _>("no receipt")
        });
        error.unwrap_err().attempts()
    });
    assert_eq!((calls.await.unwrap(), server.count()), (1, 1));
}

#[tokio::test]
async fn a_tower_service_with_a_classifier_retries_a_timeout_only_if_told() {
    for (is_classified, is_declared, expected) in
        [(false, false, 3), (true, false, 1), (true, true, 3)]
    {
        let (rig, calls) = (Rig::new(), Arc::new(AtomicU32::new(0)));
        let mut layer = PipelineLayer::new(rig.pipeline.clone());
        if is_classified {
            layer = layer.classify(|_| Some(Verdict::fatal()));
        }
        if is_declared {
            layer = layer.repeatable();
        }
        let counted = Arc::clone(&calls);
        let service = layer.layer(tower::service_fn(move |()| {
            counted.fetch_add(1, SeqCst);
            let wait = rig.clock.sleep(ATTEMPT * 2);
            async move {
                wait.await;
                Ok::<_, BoxError>(())
            }
        }));
        soon(service.oneshot(())).await.unwrap_err();
        assert_eq!(calls.load(SeqCst), expected);
    }
}

#[tokio::test]
async fn a_request_that_was_sent_before_its_provider_died_may_have_taken_effect() {
    for via in both_clients() {
        let port = ClosedPort::new();
        let (url, listener) = (port.url(), port.open());
        tokio::spawn(async move {
            let (stream, _) = listener.accept().await.unwrap();
            drop(listener);
            stream.peek(&mut [0]).await.unwrap();
        });
        let rig = Rig::new();
        let answered = via.caller(rig.layer()).send_bytes(keyed(&url), "tea").await;
        assert_eq!(
            (rig.retries(), fault(answered)),
            (2, TransportFault::Broken)
        );
    }
}

#[tokio::test]
async fn a_request_whose_retry_is_refused_may_have_taken_effect() {
    for via in both_clients() {
        let quota = RateLimiter::builder().limit(1).period(secs(60));
        let rig = Rig::of(Pipeline::builder().stage(Retry::builder()).stage(quota));
        let (server, caller) = (
            Server::start([answer("503 Busy", "")]),
            via.caller(rig.layer()),
        );
        for is_sent in [true, false] {
            assert_eq!(
                fault(caller.send(keyed(&server.url)).await).may_have_taken_effect(),
                is_sent
            );
        }
    }
}

/// Sends a request whose first attempt takes 1.3 s to succeed. Any second one is told `conflict`.
async fn slow_success(
    via: Via,
    rules: Rules,
    request: http::request::Builder,
    conflict: &str,
) -> (u16, usize) {
    let (rig, signal) = (Rig::of(Preset::Hedged.settings()), Arc::new(Notify::new()));
    let slow = silence().advance(&rig.clock, ms(1300)).wait_for(&signal);
    let server = Server::start([
        slow.write("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"),
        answer(conflict, ""),
    ]);
    let (hedge, breaker) = (
        rig.pipeline.hedge().unwrap(),
        rig.pipeline.circuit_breaker().unwrap(),
    );
    let caller = via.caller(rig.layer().rules(rules));
    let (answered, ()) = tokio::join!(caller.send(request.uri(&server.url)), async {
        until(|| rig.clock.elapsed() == ms(1300)).await;
        let has_second_ended = || breaker.metrics().ignored + breaker.metrics().succeeded > 0;
        until(|| hedge.metrics().calls == 0 || has_second_ended()).await;
        signal.notify_one();
    });
    (status(answered), server.count())
}

#[tokio::test]
async fn a_write_is_hedged_only_if_told_and_its_own_hedge_cannot_make_it_fail() {
    for via in both_clients() {
        for (is_told, requests) in [(false, 1), (true, 2)] {
            for (request, conflict) in [
                (http::Request::delete("/"), "404 Gone"),
                (
                    http::Request::put("/").header("If-Match", "\"7\""),
                    "412 Changed",
                ),
                (keyed("/"), "422 Taken"),
            ] {
                let rules = Rules::default().hedge_idempotent(is_told);
                assert_eq!(
                    slow_success(via, rules, request, conflict).await,
                    (200, requests)
                );
            }
        }
        let told = http::Request::delete("/").extension(Overrides::default().hedged(true));
        assert_eq!(
            slow_success(via, Rules::default(), told, "404 Gone").await,
            (200, 2)
        );
    }
}

#[tokio::test]
async fn an_error_response_that_follows_an_unanswered_attempt_is_marked() {
    for via in both_clients() {
        let missing = || answer("404 Gone", "");
        for (method, script, is_marked) in [
            ("DELETE", vec![silence().reset(), missing()], true),
            (
                "PUT",
                vec![answer("504 Late", ""), answer("412 Changed", "")],
                true,
            ),
            ("DELETE", vec![answer("429 Later", ""), missing()], false),
            ("DELETE", vec![missing()], false),
            ("DELETE", vec![silence().reset(), ok()], false),
            ("GET", vec![silence().reset(), missing()], false),
        ] {
            let (server, caller) = (Server::start(script), via.caller(Rig::new().layer()));
            let response = caller.send(get(&server.url).method(method)).await.unwrap();
            assert_eq!(
                follows_own_attempt(response.headers()),
                is_marked,
                "{method} {}",
                response.status()
            );
        }
    }
}

#[tokio::test]
async fn a_patch_that_was_redirected_to_a_dead_host_is_sent_once() {
    let dead = ClosedPort::new();
    let own = ClientBuilder::new(reqwest_builder().build().unwrap()).with(Rig::new().layer());
    for client in [reqwest_client(Rig::new().layer()), own.build()] {
        for (head, body) in [
            ("302 Done", "tea"),
            ("302 Done", ""),
            ("301 Moved", "tea"),
            ("303 Done", "tea"),
        ] {
            let server = Server::start([redirect(head, &dead.url())]);
            let error = soon(client.patch(&server.url).body(body).send())
                .await
                .unwrap_err();
            assert_eq!(
                (server.count(), TransportFault::of(&error)),
                (1, TransportFault::Broken),
                "{head}"
            );
        }
    }
    let server = Server::start([redirect("302 Done", &dead.url())]);
    let client = ServiceBuilder::new()
        .layer(Rig::new().layer())
        .layer(FollowRedirectLayer::new())
        .service(Client::builder(TokioExecutor::new()).build_http());
    let request = http::Request::patch(&server.url)
        .body(Full::<Bytes>::default())
        .unwrap();
    let answered = soon(client.oneshot(request)).await;
    assert_eq!(
        (server.count(), fault(answered)),
        (1, TransportFault::Broken)
    );
}

#[tokio::test]
async fn a_patch_that_finds_no_server_is_retried_and_a_redirected_delete_may_have_taken_effect() {
    let (rig, dead) = (Rig::new(), ClosedPort::new());
    let caller = Via::Reqwest.caller(rig.layer());
    let answered = caller
        .send_bytes(get(&dead.url()).method("PATCH"), "tea")
        .await;
    assert_eq!(
        (rig.retries(), fault(answered)),
        (2, TransportFault::NotSent)
    );

    let server = Server::start([redirect("302 Done", &dead.url())]);
    assert!(fault(caller.send(get(&server.url).method("DELETE")).await).may_have_taken_effect());
}

#[tokio::test]
async fn a_request_that_the_server_has_not_processed_is_sent_again_whatever_its_method() {
    let declared = || Rules::default().unprocessed_on(429);
    for via in both_clients() {
        for (rules, head, requests) in [
            (Rules::default(), "421 Elsewhere", 2),
            (Rules::default(), "425 Early", 2),
            (Rules::default(), "429 Later", 1),
            (Rules::default().no_retry_on(421), "421 Elsewhere", 1),
            (declared(), "429 Later", 2),
            (declared(), "429 Later\r\nX-Should-Retry: false", 1),
            (declared(), "503 Busy", 1),
        ] {
            let server = Server::start([answer(head, ""), ok()]);
            let caller = via.caller(Rig::new().layer().rules(rules));
            caller.send_bytes(post(&server.url), "tea").await.unwrap();
            assert_eq!(server.count(), requests, "{head}");
        }
        let server = Server::start([answer("425 Early", ""), ok()]);
        let caller = via.caller(Rig::new().layer());
        assert_eq!(
            status(
                caller
                    .send_stream(post(&server.url), trickle(&[Ok("tea")]))
                    .await
            ),
            425
        );
    }
}

#[tokio::test]
async fn what_the_next_host_has_not_processed_says_nothing_of_the_first() {
    for method in ["POST", "PATCH"] {
        let next = Server::start([answer("421 Elsewhere", "")]);
        let server = Server::start([redirect("302 Done", &next.url)]);
        let caller = Via::Reqwest.caller(Rig::new().layer());
        let answered = caller
            .send_bytes(get(&server.url).method(method), "tea")
            .await;
        assert_eq!((status(answered), server.count()), (421, 1), "{method}");
    }
}

#[tokio::test]
async fn a_server_that_says_not_to_retry_is_obeyed() {
    for via in both_clients() {
        let server = Server::start([answer("503 Busy\r\nx-should-retry: false", ""), ok()]);
        assert_eq!(
            status(via.caller(Rig::new().layer()).send(get(&server.url)).await),
            503
        );
    }
}
