use std::future::pending;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use seawall::{Bulkhead, Hedge, Pipeline, Reason, Retry, TestClock, Verdict};
use seawall_http::{PipelineLayer, ServerLayer};
use tower::limit::ConcurrencyLimit;
use tower::{BoxError, Layer, Service, ServiceExt};

use crate::support::*;

type Answer = BoxFuture<'static, Result<u32, BoxError>>;

/// Numbers its calls, and panics on one for which this very clone has not said that it is ready.
struct Strict<T> {
    answer: fn(u32) -> T,
    calls: std::sync::Arc<AtomicU32>,
    polls: u32,
}

fn strict<T>(answer: fn(u32) -> T) -> Strict<T> {
    Strict {
        answer,
        calls: Default::default(),
        polls: 0,
    }
}

impl<T> Clone for Strict<T> {
    fn clone(&self) -> Self {
        Self {
            answer: self.answer,
            calls: self.calls.clone(),
            polls: 0,
        }
    }
}

impl<R, T, F: Future<Output = Result<T, BoxError>>> Service<R> for Strict<F> {
    type Response = T;
    type Error = BoxError;
    type Future = F;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.polls += 1;
        context.waker().wake_by_ref();
        if self.polls < 2 {
            Poll::Pending
        } else {
            Poll::Ready(Ok(()))
        }
    }

    fn call(&mut self, _: R) -> F {
        assert!(
            std::mem::take(&mut self.polls) >= 2,
            "called before it was ready"
        );
        (self.answer)(self.calls.fetch_add(1, SeqCst) + 1)
    }
}

fn fails_twice(call: u32) -> Answer {
    async move {
        if call < 3 {
            Err("down".into())
        } else {
            Ok(call)
        }
    }
    .boxed()
}

#[test]
fn each_retry_waits_for_readiness_on_every_clone() {
    let rig = Rig::new();
    let mut service = PipelineLayer::new(rig.pipeline).layer(strict(fails_twice));
    assert_eq!(
        rig.clock.block_on(service.clone().oneshot("tea")).unwrap(),
        3
    );
    for expected in [4, 5] {
        let call = async { service.ready().await?.call("tea").await };
        assert_eq!(rig.clock.block_on(call).unwrap(), expected);
    }
}

#[test]
fn each_hedge_waits_for_readiness() {
    let rig = Rig::of(Pipeline::builder().stage(Hedge::builder().delay(ms(75))));
    let inner = strict::<Answer>(|call| match call {
        1 => pending().boxed(),
        _ => async move { Ok(call) }.boxed(),
    });
    let service = PipelineLayer::new(rig.pipeline).layer(inner);
    assert_eq!(rig.clock.block_on(service.oneshot("tea")).unwrap(), 2);
}

#[test]
fn the_http_layers_keep_the_contract_too() {
    let rig = Rig::new();
    let busy_once = || {
        strict(|call| {
            let status = if call == 1 { 503 } else { 200 };
            std::future::ready(Ok(http::Response::builder()
                .status(status)
                .body(String::new())
                .unwrap()))
        })
    };
    let request = || http::Request::new(String::new());
    let client = rig.layer().layer(busy_once());
    assert_eq!(
        rig.clock
            .block_on(client.oneshot(request()))
            .unwrap()
            .status(),
        200
    );
    let server = ServerLayer::new(rig.pipeline).layer(busy_once());
    assert_eq!(
        rig.clock
            .block_on(server.oneshot(request()))
            .unwrap()
            .status(),
        503
    );
}

#[test]
fn the_first_attempt_uses_the_readiness_that_was_reserved() {
    let rig = Rig::new();
    let inner = ConcurrencyLimit::new(tower::service_fn(async |n: u32| Ok::<_, BoxError>(n)), 1);
    let mut first = PipelineLayer::new(rig.pipeline).layer(inner);
    let mut second = first.clone();
    assert!(first.ready().now_or_never().is_some());
    assert!(second.ready().now_or_never().is_none());
    assert_eq!(first.call(7).now_or_never().unwrap().unwrap(), 7);
    assert!(second.ready().now_or_never().is_some());
}

#[test]
fn a_queued_call_does_not_keep_the_capacity_that_a_retry_needs() {
    let clock = TestClock::manual();
    let pipeline = Pipeline::builder()
        .stage(
            Bulkhead::builder()
                .max_concurrent_calls(1)
                .max_wait(secs(60)),
        )
        .stage(Retry::builder().wait(BACKOFF))
        .build_with_clock("shop", &clock);
    let inner = ConcurrencyLimit::new(strict(fails_twice), 1);
    let service = PipelineLayer::new(pipeline.unwrap()).layer(inner);
    let calls = futures_util::future::try_join(service.clone().oneshot(()), service.oneshot(()));
    assert_eq!(clock.block_on(calls).unwrap(), (3, 4));
    assert_eq!(clock.elapsed(), 2 * BACKOFF);
}

#[test]
fn clones_share_one_limit_and_a_dropped_call_frees_it() {
    let rig = Rig::of(Pipeline::builder().stage(Bulkhead::builder().max_concurrent_calls(1)));
    let inner = tower::service_fn(|()| pending::<Result<(), BoxError>>());
    let service = PipelineLayer::new(rig.pipeline.clone()).layer(inner);
    let mut first = service.clone().oneshot(()).boxed();
    assert!((&mut first).now_or_never().is_none());
    assert_eq!(
        reason(service.oneshot(()).now_or_never().unwrap()),
        Some(Reason::BulkheadFull)
    );
    drop(first);
    assert_eq!(rig.running(), 0);
}

#[test]
fn a_request_that_cannot_be_copied_goes_once() {
    struct Unique;
    let rig = Rig::new();
    let service = PipelineLayer::once(rig.pipeline.clone()).layer(strict(fails_twice));
    let error = rig.clock.block_on(service.oneshot(Unique)).unwrap_err();
    assert_eq!((error.to_string(), rig.retries()), ("down".to_owned(), 0));
}

#[test]
fn a_classifier_judges_the_responses() {
    let rig = Rig::new();
    let layer = PipelineLayer::new(rig.pipeline)
        .classify(|result| matches!(result, Ok(1)).then_some(Verdict::try_again()));
    let service = layer.layer(strict::<Answer>(|call| async move { Ok(call) }.boxed()));
    assert_eq!(rig.clock.block_on(service.oneshot(())).unwrap(), 2);
}

#[test]
fn a_function_decides_which_requests_are_repeated() {
    let safe = ["count".to_owned()];
    let copy = move |request: &String| safe.contains(request).then(|| request.clone());
    let rig = Rig::new();
    let layer = PipelineLayer::copying(rig.pipeline, copy);
    for (request, expected) in [("count", Some(3)), ("order", None)] {
        let call = layer.layer(strict(fails_twice)).oneshot(request.to_owned());
        assert_eq!(rig.clock.block_on(call).ok(), expected);
    }
}
