use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::Response;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use seawall::{Reason, Retry, TestClock};
use seawall_http::{Overrides, TransportFault};
use tokio::io::AsyncReadExt;
use tokio::sync::Notify;
use tower::{Layer, ServiceExt};

use crate::support::*;

/// Reads the half that has come, and starts to wait for the rest.
async fn read_half(response: &mut Response<AnyBody>) {
    let frame = soon(response.frame()).await.unwrap().unwrap();
    assert_eq!(frame.into_data().unwrap(), "te");
    assert!(response.frame().now_or_never().is_none());
}

#[tokio::test]
async fn the_slot_is_held_and_the_outcome_waits_until_the_body_ends() {
    for (via, head) in both_clients().flat_map(|via| [(via, "200 OK"), (via, "404 Gone")]) {
        let (rig, signal) = (Rig::new(), Arc::new(Notify::new()));
        let server = Server::start([half_answer(head).wait_for(&signal).write("as")]);
        let mut response = via
            .caller(rig.layer())
            .send(get(&server.url))
            .await
            .unwrap();
        read_half(&mut response).await;
        assert_eq!((rig.running(), rig.recorded()), (1, (0, 0)));

        signal.notify_one();
        soon(response.frame()).await.unwrap().unwrap();
        assert_eq!((rig.running(), rig.recorded()), (0, (1, 0)));
    }
}

#[tokio::test]
async fn a_body_that_stalls_times_out_and_is_not_replayed() {
    for via in both_clients() {
        let (rig, server) = (Rig::new(), Server::start([half_answer("200 OK")]));
        let caller = via.caller(rig.layer());
        let mut response = caller.send(get(&server.url)).await.unwrap();
        read_half(&mut response).await;
        rig.clock.advance(ATTEMPT);
        assert_eq!(
            reason(soon(response.frame()).await.unwrap()),
            Some(Reason::TimedOut)
        );
        assert_eq!(
            (rig.running(), rig.recorded(), server.count()),
            (0, (0, 1), 1)
        );
        until(|| server.hang_ups() == 1).await;
    }
}

#[tokio::test]
async fn the_deadline_also_covers_the_body_of_a_failure() {
    for via in both_clients() {
        let (rig, server) = (Rig::new(), Server::start([half_answer("503 Busy")]));
        let mut response = via
            .caller(rig.layer())
            .send(get(&server.url))
            .await
            .unwrap();
        read_half(&mut response).await;
        rig.clock.advance(ATTEMPT);
        assert_eq!(fault(text(response).await), TransportFault::TimedOut);
        assert_eq!((rig.running(), rig.recorded()), (0, (0, 3)));
    }
}

#[tokio::test]
async fn a_body_that_breaks_off_is_a_failure() {
    for via in both_clients() {
        let (rig, server) = (Rig::new(), Server::start([half_answer("200 OK").close()]));
        let response = via
            .caller(rig.layer())
            .send(get(&server.url))
            .await
            .unwrap();
        assert_eq!(fault(text(response).await), TransportFault::Broken);
        assert_eq!(
            (rig.running(), rig.recorded(), server.count()),
            (0, (0, 1), 1)
        );
    }
}

#[tokio::test]
async fn a_body_dropped_unread_is_a_success_and_one_given_up_on_is_cancelled() {
    for via in both_clients() {
        let (rig, server) = (Rig::new(), Server::start([half_answer("200 OK")]));
        let caller = via.caller(rig.layer());
        assert_eq!(status(caller.send(get(&server.url)).await), 200);
        assert_eq!((rig.running(), rig.recorded()), (0, (1, 0)));

        read_half(&mut caller.send(get(&server.url)).await.unwrap()).await;
        assert_eq!((rig.running(), rig.recorded()), (0, (1, 0)));
        assert_eq!(rig.pipeline.metrics().cancelled, 1);
    }
}

#[tokio::test]
async fn a_response_with_no_body_is_recorded_at_once() {
    for via in both_clients() {
        let (rig, server) = (Rig::new(), Server::start([answer("200 OK", "")]));
        let _kept = via
            .caller(rig.layer())
            .send(get(&server.url))
            .await
            .unwrap();
        assert_eq!((rig.running(), rig.recorded()), (0, (1, 0)));
    }
}

#[tokio::test]
async fn a_discarded_response_frees_its_connection_before_the_backoff() {
    for via in both_clients() {
        let clock = TestClock::manual();
        let retry = seawall::Pipeline::builder().stage(Retry::builder().wait(BACKOFF));
        let caller = via.caller(retry.build_with_clock("shop", &clock).unwrap().into());
        let server = Server::start([half_answer("503 Busy"), ok()]);
        let (answered, ()) = tokio::join!(caller.send(get(&server.url)), async {
            until(|| server.hang_ups() == 1).await;
            clock.advance(BACKOFF);
        });
        assert_eq!(status(answered), 200);
    }
}

#[tokio::test]
async fn the_last_response_comes_back_intact() {
    let server = Server::start([
        answer("503 Busy", "early"),
        answer("503 Shut\r\nX-Tea: none", "later"),
    ]);
    let url = format!("{}/stock?item=tea", server.url);
    let response = reqwest_client(Rig::new().pipeline)
        .get(&url)
        .send()
        .await
        .unwrap();
    assert_eq!((response.status().as_u16(), server.count()), (503, 3));
    assert_eq!(response.url().as_str(), url);
    assert_eq!(url_of(response.remote_addr().unwrap()), server.url);
    assert_eq!(response.headers()["x-tea"], "none");
    assert_eq!(response.content_length(), Some(5));
    assert_eq!(response.text().await.unwrap(), "later");
}

#[tokio::test]
async fn the_read_timeout_limits_each_wait_for_the_body() {
    let (rig, server) = (Rig::new(), Server::start([half_answer("200 OK")]));
    let client = reqwest_client(rig.layer().read_timeout(secs(1)));
    let mut response = client.get(&server.url).send().await.unwrap();
    assert_eq!(response.chunk().await.unwrap().unwrap(), "te");
    assert!(response.chunk().now_or_never().is_none());
    rig.clock.advance(secs(1));
    assert!(soon(response.chunk()).await.unwrap_err().is_timeout());
    assert_eq!(rig.recorded(), (0, 1));
}

#[tokio::test]
async fn an_idle_timeout_lets_a_stream_outlive_the_deadline() {
    for (via, head) in both_clients().flat_map(|via| [(via, "200 OK"), (via, "500 Oops")]) {
        let (rig, signal) = (Rig::new(), Arc::new(Notify::new()));
        let server = Server::start([half_answer(head).wait_for(&signal).write("a")]);
        let request = get(&server.url).extension(Overrides::default().idle_timeout(secs(60)));
        let mut response = via.caller(rig.layer()).send(request).await.unwrap();
        read_half(&mut response).await;
        rig.clock.advance(secs(59));
        signal.notify_one();
        soon(response.frame()).await.unwrap().unwrap();

        assert!(response.frame().now_or_never().is_none());
        rig.clock.advance(secs(59));
        assert!(response.frame().now_or_never().is_none());
        rig.clock.advance(secs(1));
        assert_eq!(fault(text(response).await), TransportFault::TimedOut);
        assert_eq!(rig.recorded(), (0, 1));
    }
}

#[tokio::test]
async fn a_buffered_body_that_breaks_off_is_retried_if_idempotent() {
    for via in both_clients() {
        let rig = Rig::new();
        let caller = via.caller(rig.layer().buffer_response(1024));
        let script = [
            half_answer("200 OK").close(),
            half_answer("200 OK").advance(&rig.clock, ATTEMPT),
            ok(),
        ];
        let server = Server::start(script.clone());
        let response = caller.send(get(&server.url)).await.unwrap();
        assert_eq!(text(response).await.unwrap(), "tea");
        assert_eq!(rig.recorded(), (1, 2));

        let server = Server::start(script);
        assert_eq!(
            fault(caller.send(post(&server.url)).await),
            TransportFault::Broken
        );
        assert_eq!(server.count(), 1);
    }
}

#[tokio::test]
async fn a_body_longer_than_the_buffer_streams_on() {
    for via in both_clients() {
        let signal = Arc::new(Notify::new());
        let server = Server::start([half_answer("200 OK").wait_for(&signal).write("as")]);
        let caller = via.caller(Rig::new().layer().buffer_response(2));
        let response = caller.send(get(&server.url)).await.unwrap();
        assert_eq!(http_body::Body::size_hint(response.body()).exact(), Some(4));
        signal.notify_one();
        assert_eq!(text(response).await.unwrap(), "teas");
    }
}

#[tokio::test]
async fn a_length_with_no_body_behind_it_is_not_waited_for() {
    for (method, head) in [("HEAD", "200 OK"), ("GET", "204 Done"), ("GET", "304 Same")] {
        for via in both_clients() {
            let head = format!("HTTP/1.1 {head}\r\nContent-Length: 4\r\n\r\n");
            let (rig, server) = (Rig::new(), Server::start([silence().write(&head)]));
            let caller = via.caller(rig.layer().buffer_response(1024));
            let response = caller.send(get(&server.url).method(method)).await.unwrap();
            assert_eq!(response.headers()["content-length"], "4");
            assert_eq!((rig.running(), rig.recorded()), (0, (1, 0)));
        }
    }
}

#[tokio::test]
async fn an_upgraded_connection_is_handed_over_and_frees_its_slot() {
    let switch = "HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: tea\r\n\r\ngreen";
    let (rig, server) = (Rig::new(), Server::start([silence().write(switch).close()]));
    let request = reqwest_client(rig.layer()).get(&server.url);
    let response = soon(request.header("Upgrade", "tea").send()).await.unwrap();
    assert_eq!((rig.running(), rig.recorded()), (0, (1, 0)));
    let (mut connection, mut said) = (soon(response.upgrade()).await.unwrap(), String::new());
    soon(connection.read_to_string(&mut said)).await.unwrap();
    assert_eq!(said, "green");
}

#[tokio::test]
async fn an_interim_response_is_skipped_and_trailers_come_through() {
    let act = silence()
        .write("HTTP/1.1 103 Early Hints\r\nRetry-After: 9\r\n\r\n")
        .write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        .write("3\r\ntea\r\n0\r\nX-Sum: 7\r\n\r\n");
    for (via, buffer) in both_clients().flat_map(|via| [(via, 0), (via, 1024)]) {
        let (rig, server) = (Rig::new(), Server::start([act.clone()]));
        let caller = via.caller(rig.layer().buffer_response(buffer));
        let response = caller.send(get(&server.url)).await.unwrap();
        let body = soon(response.collect()).await.unwrap();
        assert_eq!(body.trailers().unwrap()["x-sum"], "7");
        assert_eq!(body.to_bytes(), "tea");
        assert_eq!((rig.running(), rig.recorded()), (0, (1, 0)));
    }
}

#[tokio::test]
async fn a_body_that_never_waits_is_still_ended_by_the_deadline_unless_it_is_short_or_held() {
    for (chunks, buffer, is_whole) in [(10_000, 0, false), (10, 0, true), (10_000, 20_000, true)] {
        let server = tower::service_fn(move |_| async move {
            let frames = (0..chunks).map(|_| std::io::Result::Ok(Frame::data(Bytes::from("t"))));
            std::io::Result::Ok(Response::new(StreamBody::new(stream::iter(frames))))
        });
        let rig = Rig::new();
        let client = rig.layer().buffer_response(buffer).layer(server);
        let response = client
            .oneshot(http::Request::new(String::new()))
            .await
            .unwrap();
        rig.clock.advance(ATTEMPT);
        let read = reason(soon(response.collect()).await);
        assert_eq!(read, (!is_whole).then_some(Reason::TimedOut), "{chunks}");
        assert_eq!(rig.recorded(), if is_whole { (1, 0) } else { (0, 1) });
    }
}
