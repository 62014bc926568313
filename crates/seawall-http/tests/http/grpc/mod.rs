mod replicas;
mod shop;

use std::future::pending;

use futures_util::{FutureExt, StreamExt, stream};
use seawall::{BreakerState, Bulkhead, Deadline, Pipeline, Reason, Timeout};
use seawall_http::tonic_0_14::GrpcLayer;
use seawall_http::{Overrides, Rules, ServerLayer};
use tonic::{Code, Request, Status};
use tower::Layer;

use crate::support::*;
use shop::{Client, Shop, messages, refuse};

const READ: &str = "/shop.Stock/Count";
const WRITE: &str = "/shop.Orders/Place";

fn client(shop: &Shop, rig: &Rig) -> Client {
    let rules = Rules::default().idempotent_paths(["/shop.Stock/"]);
    Client::new(&shop.url, rig.layer().rules(rules))
}

fn unguarded(shop: &Shop) -> Client {
    client(shop, &Rig::of(Pipeline::builder()))
}

fn tea() -> Request<String> {
    Request::new("tea".to_owned())
}

fn one_tea() -> Request<impl futures_util::Stream<Item = String>> {
    tea().map(|message| stream::iter([message]))
}

fn pushing_back(wait: &'static str) -> Status {
    let mut status = Status::unavailable("later");
    status
        .metadata_mut()
        .insert("grpc-retry-pushback-ms", wait.parse().unwrap());
    status
}

#[tokio::test]
async fn a_unary_call_is_retried_by_the_status_in_its_head_or_its_trailers() {
    let rig = Rig::new();
    let shop = Shop::start(|call| match call {
        0 => refuse(Status::unavailable("head")),
        1 => messages([Err(Status::unavailable("trailers"))]),
        _ => messages([Ok("7")]),
    });
    assert_eq!(client(&shop, &rig).unary(READ, tea()).await.unwrap(), "7");
    assert!(
        shop.calls()
            .iter()
            .map(|(message, _)| message)
            .eq(["tea"; 3])
    );
    assert_eq!((rig.running(), rig.recorded()), (0, (1, 2)));
}

#[tokio::test]
async fn a_call_that_reached_the_server_is_retried_only_if_idempotent() {
    let rig = Rig::new();
    let shop = Shop::start(|_| messages([Err(Status::unavailable("shut"))]));
    let mut client = client(&shop, &rig);
    let status = client.unary(WRITE, tea()).await.unwrap_err();
    assert_eq!(
        (status.code(), status.message()),
        (Code::Unavailable, "shut")
    );
    assert_eq!((shop.calls().len(), rig.recorded()), (1, (0, 1)));

    let (mut keyed, mut vouched) = (tea(), tea());
    keyed
        .metadata_mut()
        .insert("idempotency-key", "7".parse().unwrap());
    vouched
        .extensions_mut()
        .insert(Overrides::default().idempotent(true));
    for (request, calls) in [(keyed, 4), (vouched, 7)] {
        assert_eq!(
            client.unary(WRITE, request).await.unwrap_err().message(),
            "shut"
        );
        assert_eq!(shop.calls().len(), calls);
    }
}

#[tokio::test]
async fn a_call_that_found_no_server_is_always_retried() {
    let (rig, port) = (Rig::new(), ClosedPort::new());
    let status = Client::new(&port.url(), rig.layer())
        .unary(WRITE, tea())
        .await
        .unwrap_err();
    assert_eq!((status.code(), rig.retries()), (Code::Unavailable, 2));
}

#[tokio::test]
async fn the_callers_own_mistake_is_not_retried_or_held_against_the_server() {
    let (rig, shop) = (
        Rig::new(),
        Shop::start(|_| refuse(Status::not_found("no tea"))),
    );
    assert_eq!(
        client(&shop, &rig)
            .unary(READ, tea())
            .await
            .unwrap_err()
            .code(),
        Code::NotFound
    );
    assert_eq!((shop.calls().len(), rig.recorded()), (1, (1, 0)));
}

#[tokio::test]
async fn pushback_sets_the_wait_or_forbids_the_retry() {
    for (pushback, calls, waits) in [
        ("7000", 2, secs(7)..=ms(7700)),
        ("0", 2, ms(0)..=ms(1)),
        ("-1", 1, ms(0)..=ms(0)),
        ("junk", 1, ms(0)..=ms(0)),
    ] {
        let rig = Rig::new();
        let shop = Shop::start(move |call| match call {
            0 => refuse(pushing_back(pushback)),
            _ => messages([Ok("7")]),
        });
        let result = client(&shop, &rig).unary(READ, tea()).await;
        assert_eq!(
            (result.is_ok(), shop.calls().len()),
            (calls == 2, calls),
            "{pushback}"
        );
        assert!(waits.contains(&rig.clock.elapsed()), "{pushback}");
    }
}

#[tokio::test]
async fn each_attempt_sends_the_time_that_it_has_left() {
    let attempt = Timeout::builder().duration(secs(400));
    let retry = seawall::Retry::builder().wait(secs(300));
    let rig = Rig::of(Rig::stages().replace(attempt).replace(retry));
    let shop = Shop::start(|_| refuse(Status::unavailable("shut")));
    let mut request = tea();
    request.set_timeout(secs(690));
    client(&shop, &rig).unary(READ, request).await.unwrap_err();
    assert_eq!(
        shop.metadata("grpc-timeout"),
        ["400000m", "390000m", "90000000u"]
    );
    assert_eq!(shop.metadata("grpc-previous-rpc-attempts"), ["1", "2"]);
}

/// Long enough that tonic's own timers, which run in real time, never fire.
const LONG: std::time::Duration = secs(600);

fn patient_rig() -> Rig {
    Rig::of(Rig::stages().replace(Timeout::builder().duration(LONG)))
}

#[tokio::test]
async fn a_missed_deadline_counts_only_if_it_was_the_pipelines() {
    // tonic's servers say "cancelled" when the time is up, and others "deadline exceeded".
    for (own, took, code, recorded) in [
        (Some(LONG / 2), LONG / 2, Code::Cancelled, (0, 0)),
        (
            Some(LONG / 2),
            LONG / 2 - ms(1),
            Code::DeadlineExceeded,
            (0, 0),
        ),
        (None, LONG, Code::Cancelled, (0, 1)),
        (Some(LONG * 2), LONG - ms(1), Code::DeadlineExceeded, (0, 1)),
    ] {
        let rig = patient_rig();
        let clock = rig.clock.clone();
        let shop = Shop::start(move |_| {
            clock.advance(took);
            refuse(Status::new(code, "late"))
        });
        let mut request = tea();
        own.inspect(|&own| request.set_timeout(own));
        let status = client(&shop, &rig).unary(WRITE, request).await.unwrap_err();
        assert_eq!(
            (status.code(), rig.recorded()),
            (Code::DeadlineExceeded, recorded)
        );
    }
}

#[tokio::test]
async fn a_read_timeout_well_before_the_callers_deadline_is_counted_and_retried() {
    let rig = patient_rig();
    let clock = rig.clock.clone();
    let shop = Shop::start(move |call| match call {
        0 => {
            clock.advance(secs(1));
            pending().boxed()
        }
        _ => messages([Ok("7")]),
    });
    let mut request = tea();
    request.set_timeout(LONG / 2);
    request
        .extensions_mut()
        .insert(Overrides::default().read_timeout(secs(1)));
    assert_eq!(client(&shop, &rig).unary(READ, request).await.unwrap(), "7");
    assert_eq!(rig.recorded(), (1, 1));
}

#[tokio::test]
async fn a_stream_that_fails_after_a_message_is_counted_and_not_replayed() {
    let rig = Rig::new();
    let shop = Shop::start(|_| messages([Ok("7"), Err(Status::unavailable("gone"))]));
    let mut stream = client(&shop, &rig)
        .streaming(READ, one_tea())
        .await
        .unwrap();
    assert_eq!(stream.message().await.unwrap().unwrap(), "7");
    assert_eq!((rig.running(), rig.recorded()), (1, (0, 0)));
    assert_eq!(
        stream.message().await.unwrap_err().code(),
        Code::Unavailable
    );
    assert_eq!(
        (shop.calls().len(), rig.running(), rig.recorded()),
        (1, 0, (0, 1))
    );
}

#[tokio::test]
async fn a_stream_in_both_directions_is_not_held_up_or_repeated() {
    let rig = patient_rig();
    let shop = Shop::start(|_| async { Ok(stream::pending().boxed()) }.boxed());
    let request = one_tea().map(|first| first.chain(stream::pending()));
    let mut stream = client(&shop, &rig).streaming(READ, request).await.unwrap();
    rig.clock.advance(LONG);
    assert_eq!(
        soon(stream.message()).await.unwrap_err().code(),
        Code::DeadlineExceeded
    );
    assert_eq!((shop.calls().len(), rig.recorded()), (1, (0, 1)));
}

#[tokio::test]
async fn a_stream_with_an_idle_timeout_returns_at_its_head_and_sends_no_deadline() {
    let shop = Shop::start(|_| async { Ok(stream::pending().boxed()) }.boxed());
    let mut request = one_tea();
    request
        .extensions_mut()
        .insert(Overrides::default().idle_timeout(LONG));
    client(&shop, &Rig::new())
        .streaming(READ, request)
        .await
        .unwrap();
    assert_eq!(shop.calls().len(), 1);
    assert_eq!(shop.calls()[0].0, "tea");
    assert!(shop.metadata("grpc-timeout").is_empty());
}

#[tokio::test]
async fn a_clients_own_rejection_is_a_status() {
    let (rig, shop) = (Rig::new(), Shop::start(|_| messages([Ok("7")])));
    rig.pipeline
        .circuit_breaker()
        .unwrap()
        .transition_to(BreakerState::Open);
    let status = client(&shop, &rig).unary(READ, tea()).await.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    assert_eq!(
        seawall_http::rejection(&status).unwrap().reason(),
        Reason::BreakerOpen
    );
}

#[tokio::test]
async fn a_server_refuses_with_grpc_codes_and_pushback() {
    let rig = Rig::of(Rig::stages().replace(Bulkhead::builder().max_concurrent_calls(1)));
    let shop = Shop::guarded(ServerLayer::new(rig.pipeline.clone()), |_| {
        messages([Ok("7")])
    });
    let mut client = unguarded(&shop);
    assert_eq!(client.unary(READ, tea()).await.unwrap(), "7");
    assert_eq!(rig.recorded(), (1, 0));

    let _slot = rig.pipeline.try_acquire().unwrap();
    let full = client.unary(READ, tea()).await.unwrap_err();
    let breaker = rig.pipeline.circuit_breaker().unwrap();
    breaker.transition_to(BreakerState::Open);
    let open = client.unary(READ, tea()).await.unwrap_err();
    // It is open through the last moment of its wait.
    let open_wait = breaker.settings().get_open_wait() + ms(1);
    for (status, code, wait) in [
        (full, Code::ResourceExhausted, secs(1)),
        (open, Code::Unavailable, open_wait),
    ] {
        assert_eq!(status.code(), code);
        let pushback = status.metadata().get("grpc-retry-pushback-ms").unwrap();
        assert_eq!(pushback, &wait.as_millis().to_string());
        assert!(!format!("{status:?}").contains("shop"));
    }
}

#[tokio::test]
async fn a_server_records_the_status_in_its_trailers() {
    let rig = Rig::new();
    let script = |_| messages([Ok("7"), Err(Status::internal("oops"))]);
    let shop = Shop::guarded(ServerLayer::new(rig.pipeline.clone()), script);
    assert_eq!(
        unguarded(&shop)
            .unary(READ, tea())
            .await
            .unwrap_err()
            .code(),
        Code::Internal
    );
    assert_eq!(rig.recorded(), (0, 1));
}

#[tokio::test]
async fn a_server_adopts_the_callers_deadline_and_does_not_count_it() {
    for has_head in [false, true] {
        let rig = patient_rig();
        let clock = rig.clock.clone();
        let shop = Shop::guarded(ServerLayer::new(rig.pipeline.clone()), move |_| {
            assert_eq!(Deadline::current().remaining(), Some(LONG / 2));
            let clock = clock.clone();
            let stall = async move {
                clock.advance(LONG / 2);
                pending::<Status>().await
            };
            match has_head {
                true => async { Ok(stall.map(Err).into_stream().boxed()) }.boxed(),
                false => stall.map(Err).boxed(),
            }
        });
        let mut request = tea();
        request.set_timeout(LONG / 2);
        let status = unguarded(&shop).unary(READ, request).await.unwrap_err();
        assert_eq!(
            (status.code(), rig.recorded()),
            (Code::DeadlineExceeded, (0, 0))
        );
    }
}

#[tokio::test]
async fn a_handler_turns_an_error_into_a_status_that_reveals_nothing() {
    let database = Rig::new().pipeline;
    let breaker = database.circuit_breaker().unwrap();
    let layer =
        ServerLayer::new(Rig::new().pipeline).rules(Rules::default().idempotent_paths([READ]));
    let shop = Shop::guarded(layer, move |_| {
        let failed = database.call(|| Err::<(), _>("password is hunter2"));
        refuse(seawall_http::tonic_0_14::status(failed.unwrap_err()))
    });
    let mut client = unguarded(&shop);
    let failed = client.unary(READ, tea()).await.unwrap_err();
    assert_eq!(
        (failed.code(), failed.message()),
        (Code::Internal, "internal error")
    );
    breaker.transition_to(BreakerState::Open);
    let refused = client.unary(READ, tea()).await.unwrap_err();
    assert_eq!(
        (refused.code(), refused.message()),
        (Code::Unavailable, "unavailable")
    );
    assert!(refused.metadata().contains_key("grpc-retry-pushback-ms"));

    let withheld = client.unary(WRITE, tea()).await.unwrap_err();
    let pushback = withheld.metadata().get("grpc-retry-pushback-ms").unwrap();
    assert_eq!(
        (withheld.code(), pushback.to_str().unwrap()),
        (Code::Internal, "-1")
    );
}

#[tokio::test]
async fn a_grpc_status_beats_the_http_status_that_carries_it() {
    for (http, grpc, code, retries) in [
        (500, "14", Code::Unavailable, 2),
        (503, "5", Code::NotFound, 0),
    ] {
        let status = http::StatusCode::from_u16(http).unwrap();
        let proxy = axum::Router::new().fallback(async move || (status, [("grpc-status", grpc)]));
        let (rig, url) = (Rig::new(), serve(proxy).await);
        let layer = rig.layer().rules(Rules::default().idempotent_paths(["/"]));
        let status = Client::new(&url, layer)
            .unary(READ, tea())
            .await
            .unwrap_err();
        assert_eq!((status.code(), rig.retries()), (code, retries));
    }
}

#[tokio::test]
async fn a_keep_alive_ping_that_goes_unanswered_is_unavailable() {
    let port = ClosedPort::new();
    let channel = tonic::transport::Channel::from_shared(port.url()).unwrap();
    let _deaf = port.open();
    let channel = channel
        .http2_keep_alive_interval(ms(10))
        .keep_alive_timeout(ms(10));
    let rig = patient_rig();
    let channel = GrpcLayer::new(rig.layer()).layer(channel.connect_lazy());
    let mut client = Client(tonic::client::Grpc::new(channel));
    let status = client.unary(WRITE, tea()).await.unwrap_err();
    assert_eq!((status.code(), rig.recorded()), (Code::Unavailable, (0, 1)));
}

#[tokio::test]
async fn a_retry_around_a_call_that_writes_does_not_make_it_again() {
    for (path, calls) in [(WRITE, 1), (READ, 3)] {
        let shop = Shop::start(|_| messages([Ok("done")]));
        let (rig, checkout) = (Rig::new(), Rig::new().pipeline);
        let call = checkout.run(async || {
            client(&shop, &rig).unary(path, tea()).await.unwrap();
            Err::<(), _>("no receipt")
        });
        assert_eq!(
            (call.await.unwrap_err().attempts(), shop.calls().len()),
            (calls, calls as usize)
        );
    }
}

#[tokio::test]
async fn a_status_that_follows_an_attempt_in_doubt_is_marked() {
    let shop = Shop::start(|call| {
        refuse(if call == 0 {
            Status::unavailable("")
        } else {
            Status::not_found("")
        })
    });
    let mut client = client(&shop, &Rig::new());
    for is_marked in [true, false] {
        let status = client.unary(READ, tea()).await.unwrap_err();
        assert_eq!(
            seawall_http::follows_own_attempt(status.metadata().as_ref()),
            is_marked
        );
    }
}
