use std::io;

use bytes::Bytes;
use futures_util::stream;
use http_body::Frame;
use http_body_util::StreamBody;
use seawall::{Hedge, Retry};
use seawall_http::TransportFault;

use crate::support::*;

fn put(url: &str) -> http::request::Builder {
    get(url).method("PUT")
}

fn busy_then_ok() -> Server {
    Server::start([answer("503 Busy", ""), ok()])
}

/// A body of unknown length that never makes its reader wait.
fn kibibytes(count: usize) -> AnyBody {
    let chunks = (0..count).map(|number| Ok(Frame::data(Bytes::from(vec![number as u8; 1024]))));
    AnyBody::new(StreamBody::new(stream::iter(chunks)))
}

#[tokio::test]
async fn a_repeat_has_the_same_key_headers_and_body() {
    for via in both_clients() {
        let (server, body) = (busy_then_ok(), vec![7; 3 << 20]);
        let request = post(&server.url)
            .header("Idempotency-Key", "7")
            .header("X-Tea", "green");
        let answered = via
            .caller(Rig::new().layer())
            .send_bytes(request, body.clone())
            .await;
        assert_eq!(status(answered), 200);
        let [first, second] = &server.requests()[..] else {
            panic!("two requests")
        };
        assert!(first == second && first.body == body);
        assert!(first.head.contains("idempotency-key: 7") && first.head.contains("x-tea: green"));
    }
}

#[tokio::test]
async fn a_stream_is_sent_once_and_whole() {
    for via in both_clients() {
        let rig = Rig::of(Rig::stages().insert(0, Hedge::builder().delay(ms(1))));
        let (caller, server) = (via.caller(rig.layer()), busy_then_ok());
        let answered = caller
            .send_stream(put(&server.url), trickle(&[Ok("te"), Ok("a")]))
            .await;
        assert_eq!((status(answered), server.count()), (503, 1));
        assert_eq!(server.requests()[0].body, b"tea");
        assert_eq!(rig.pipeline.hedge().unwrap().metrics().calls, 0);

        let server = Server::start([silence().advance(&rig.clock, ATTEMPT)]);
        let answered = caller
            .send_stream(put(&server.url), trickle(&[Ok("tea")]))
            .await;
        assert_eq!(
            (fault(answered), server.count()),
            (TransportFault::TimedOut, 1)
        );
    }
}

#[tokio::test]
async fn a_tower_client_replays_a_ready_stream_up_to_a_limit() {
    for (length, requests) in [(1024, 2), (2048, 1)] {
        let server = busy_then_ok();
        let caller = Via::Hyper.caller(Rig::new().layer());
        caller
            .send_stream(put(&server.url), kibibytes(length))
            .await
            .unwrap();
        let whole = text_bytes(kibibytes(length)).await;
        assert_eq!(server.count(), requests);
        assert!(
            server
                .requests()
                .iter()
                .all(|request| request.body == whole)
        );
    }
}

async fn text_bytes(body: AnyBody) -> Bytes {
    http_body_util::BodyExt::collect(body)
        .await
        .unwrap()
        .to_bytes()
}

#[tokio::test]
async fn a_stream_that_found_no_connection_goes_whole_on_the_retry() {
    for via in both_clients() {
        let clock = seawall::TestClock::manual();
        let retry = seawall::Pipeline::builder().stage(Retry::builder().wait(BACKOFF));
        let caller = via.caller(retry.build_with_clock("shop", &clock).unwrap().into());
        let port = ClosedPort::new();
        let upload = caller.send_stream(post(&port.url()), trickle(&[Ok("te"), Ok("a")]));
        let (answered, server) = tokio::join!(upload, async {
            until(|| clock.next_timer().is_some()).await;
            let server = Server::on(port.open(), [ok()]);
            clock.advance(BACKOFF);
            server
        });
        assert_eq!(status(answered), 200);
        assert_eq!(server.requests()[0].body, b"tea");
    }
}

#[tokio::test]
async fn a_body_that_fails_is_not_the_servers_fault() {
    for via in both_clients() {
        for kind in [io::ErrorKind::ConnectionRefused, io::ErrorKind::TimedOut] {
            let (rig, server) = (Rig::new(), Server::start([ok()]));
            let caller = via.caller(rig.layer());
            let answered = caller
                .send_stream(put(&server.url), trickle(&[Ok("te"), Err(kind)]))
                .await;
            assert_eq!(fault(answered), TransportFault::Invalid);
            assert_eq!(
                (server.count(), rig.retries(), rig.recorded()),
                (0, 0, (0, 0))
            );
        }
    }
}
