//! Against a server that writes HTTP/2's frames by hand, as no library sends these on request.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use seawall_http::TransportFault;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tower::{ServiceBuilder, ServiceExt};
use tower_http::follow_redirect::FollowRedirectLayer;

use crate::support::*;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;

const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
const STATUS_200: &[u8] = &[0x88];

const NO_ERROR: u32 = 0;
const INTERNAL_ERROR: u32 = 2;
const REFUSED_STREAM: u32 = 7;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

fn reset(stream: u32, code: u32) -> Vec<u8> {
    frame(RST_STREAM, 0, stream, &code.to_be_bytes())
}

fn go_away(last_stream: u32, code: u32) -> Vec<u8> {
    frame(
        GOAWAY,
        0,
        0,
        &[last_stream.to_be_bytes(), code.to_be_bytes()].concat(),
    )
}

/// What to write about the first request, given its stream.
type Mishap = fn(u32) -> Vec<u8>;

/// Answers 200 to all requests but the first, and counts them.
fn start(mishap: Mishap) -> (String, Arc<AtomicUsize>) {
    let (port, requests) = (ClosedPort::new(), Arc::new(AtomicUsize::new(0)));
    let started = (port.url(), Arc::clone(&requests));
    let listener = port.open();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(converse(stream, mishap, Arc::clone(&requests)));
        }
    });
    started
}

async fn converse(
    mut socket: TcpStream,
    mishap: Mishap,
    requests: Arc<AtomicUsize>,
) -> io::Result<()> {
    socket.read_exact(&mut [0; 24]).await?;
    socket.write_all(&frame(SETTINGS, 0, 0, &[])).await?;
    loop {
        let [a, b, c, kind] = socket.read_u32().await?.to_be_bytes();
        let (flags, stream) = (socket.read_u8().await?, socket.read_u32().await?);
        socket
            .read_exact(&mut vec![0; u32::from_be_bytes([0, a, b, c]) as usize])
            .await?;
        if !matches!(kind, HEADERS | DATA) || flags & END_STREAM == 0 {
            continue;
        }
        let reply = match requests.fetch_add(1, SeqCst) {
            0 => mishap(stream),
            _ => frame(HEADERS, END_HEADERS | END_STREAM, stream, STATUS_200),
        };
        socket.write_all(&reply).await?;
        if reply[3] == GOAWAY {
            socket.shutdown().await?;
        }
    }
}

#[tokio::test]
async fn a_request_that_was_turned_away_unread_is_resent_at_once_for_any_method() {
    let mishaps: [Mishap; 3] = [
        |stream| reset(stream, REFUSED_STREAM),
        |_| go_away(0, NO_ERROR),
        |_| go_away(0, INTERNAL_ERROR),
    ];
    for via in both_clients() {
        for mishap in mishaps {
            let (rig, (url, requests)) = (Rig::new(), start(mishap));
            let answered = via
                .http2_caller(rig.layer())
                .send_bytes(post(&url), "tea")
                .await;
            assert_eq!((status(answered), requests.load(SeqCst)), (200, 2));
            assert_eq!((rig.retries(), rig.recorded().1), (0, 0));
        }
    }
}

#[tokio::test]
async fn an_empty_post_that_was_turned_away_is_retried_however_often_it_is_polled() {
    for via in both_clients() {
        let (url, requests) = start(|stream| reset(stream, REFUSED_STREAM));
        let caller = via.http2_caller(Rig::new().layer());
        let mut sending = std::pin::pin!(caller.send(post(&url)));
        let restless = std::future::poll_fn(|context| {
            context.waker().wake_by_ref();
            sending.as_mut().poll(context)
        });
        assert_eq!((status(restless.await), requests.load(SeqCst)), (200, 2));
    }
}

#[tokio::test]
async fn a_request_that_may_have_been_read_is_retried_only_if_idempotent() {
    let mishaps: [Mishap; 3] = [
        |stream| reset(stream, INTERNAL_ERROR),
        |stream| go_away(stream, NO_ERROR),
        |stream| go_away(stream, INTERNAL_ERROR),
    ];
    for via in both_clients() {
        for mishap in mishaps {
            let (url, requests) = start(mishap);
            let answered = via
                .http2_caller(Rig::new().layer())
                .send_bytes(post(&url), "tea")
                .await;
            assert_eq!(
                (fault(answered), requests.load(SeqCst)),
                (TransportFault::Broken, 1)
            );

            let (url, _) = start(mishap);
            assert_eq!(
                status(via.http2_caller(Rig::new().layer()).send(get(&url)).await),
                200
            );
        }
    }
}

#[tokio::test]
async fn a_stream_that_was_read_before_its_refusal_is_not_sent_again() {
    for via in both_clients() {
        let (url, requests) = start(|stream| reset(stream, REFUSED_STREAM));
        let rig = Rig::new();
        let answered = via
            .http2_caller(rig.layer())
            .send_stream(post(&url), trickle(&[Ok("tea")]))
            .await;
        assert!(answered.is_err());
        assert_eq!((requests.load(SeqCst), rig.retries()), (1, 0));
    }
}

#[tokio::test]
async fn a_reset_in_the_body_is_a_failure() {
    for via in both_clients() {
        let (url, requests) = start(|stream| {
            let head = frame(HEADERS, END_HEADERS, stream, STATUS_200);
            [
                head,
                frame(DATA, 0, stream, b"te"),
                reset(stream, INTERNAL_ERROR),
            ]
            .concat()
        });
        let rig = Rig::new();
        let read = async { text(via.http2_caller(rig.layer()).send(post(&url)).await?).await };
        assert_eq!(fault(read.await), TransportFault::Broken);
        assert_eq!((requests.load(SeqCst), rig.recorded()), (1, (0, 1)));
    }
}

#[tokio::test]
async fn a_body_that_fails_is_not_the_servers_fault() {
    for via in both_clients() {
        let (rig, (url, _)) = (Rig::new(), start(|stream| reset(stream, INTERNAL_ERROR)));
        let body = trickle(&[Ok("te"), Err(io::ErrorKind::NotFound)]);
        let answered = via
            .http2_caller(rig.layer())
            .send_stream(post(&url), body)
            .await;
        assert!(answered.is_err());
        assert_eq!(rig.recorded(), (0, 0));
    }
}

#[tokio::test]
async fn a_grpc_answer_that_ends_at_its_head_with_no_status_is_a_failure() {
    for via in both_clients() {
        let (url, _) = start(|stream| frame(HEADERS, END_HEADERS | END_STREAM, stream, STATUS_200));
        let (rig, request) = (
            Rig::new(),
            post(&url).header("content-type", "application/grpc"),
        );
        assert_eq!(
            status(via.http2_caller(rig.layer()).send(request).await),
            200
        );
        assert_eq!(rig.recorded(), (0, 1));
    }
}

#[tokio::test]
async fn a_refusal_is_retried_only_if_it_is_the_posts_own_and_not_its_redirects() {
    for body in ["", "tea"] {
        let refusing = || start(|stream| reset(stream, REFUSED_STREAM)).0;
        let (rig, mut hyper) = (Rig::new(), Client::builder(TokioExecutor::new()));
        let client = ServiceBuilder::new()
            .layer(rig.layer())
            .layer(FollowRedirectLayer::new())
            .service(hyper.http2_only(true).build_http());
        let send = |url: &str| {
            soon(
                client
                    .clone()
                    .oneshot(post(url).body(body.to_owned()).unwrap()),
            )
        };

        let receipt = axum::response::Redirect::to(&refusing());
        let shop = serve(axum::Router::new().fallback(async move || receipt)).await;
        assert_eq!(
            (fault(send(&shop).await), rig.retries()),
            (TransportFault::Broken, 0)
        );

        assert_eq!(send(&refusing()).await.unwrap().status(), 200);
        assert_eq!(rig.retries(), 0);
    }
}

#[tokio::test]
async fn cold_requests_past_a_servers_limit_on_streams_all_succeed() {
    use hyper::server::conn::http2::Builder;
    for via in both_clients() {
        let port = ClosedPort::new();
        let (url, listener) = (port.url(), port.open());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                // The client sends all its requests before it hears of the limit.
                tokio::time::sleep(ms(50)).await;
                let answer = hyper::service::service_fn(async |_| {
                    tokio::time::sleep(ms(10)).await;
                    http::Response::builder().body(String::new())
                });
                let mut server = Builder::new(TokioExecutor::new());
                let stream = hyper_util::rt::TokioIo::new(stream);
                tokio::spawn(
                    server
                        .max_concurrent_streams(10)
                        .serve_connection(stream, answer),
                );
            }
        });
        let rig = Rig::of(seawall::Preset::Standard.settings());
        let caller = via.http2_caller(rig.layer());
        let answers = futures_util::future::join_all((0..40).map(|_| caller.send(get(&url)))).await;
        assert_eq!(Vec::from_iter(answers.into_iter().map(status)), [200; 40]);
        assert_eq!((rig.retries(), rig.recorded().1), (0, 0));
    }
}
