//! A span for each call, and one inside it for each attempt.

use std::future::ready;
use std::pin::pin;

use futures::{StreamExt, stream};
use seawall::{Bulkhead, Hedge, Pipeline, Retry, TestClock, ThreadPool, Verdict};
use tracing::{info, info_span};

use super::*;
use crate::held::build;
use crate::support::*;

const ENDING: &[&str] = &[
    "attempt",
    "attempts",
    "outcome",
    "reason",
    "otel.status_code",
];

#[test]
fn spans_nest_attempts_under_the_call() {
    both_ways(|way| {
        let pipeline = Pipeline::builder().stage(Retry::builder());
        let pipeline = pipeline.build_with_clock("rates", &way.clock).unwrap();
        let trace = Trace::of(|| {
            let _request = info_span!("request").entered();
            let operation = |attempt: seawall::Attempt| {
                way.spend(ms(10) * attempt.number());
                succeed_at(3)(attempt)
            };
            call!(way, pipeline, operation).unwrap();
        });
        let fields = [
            "policy",
            "attempt",
            "attempts",
            "outcome",
            "error",
            "duration_ms",
        ];
        assert_eq!(
            trace.spans(&fields),
            [
                "request/call/attempt | 1 | error | service is down | 10.0",
                "request/call/attempt | 2 | error | service is down | 20.0",
                "request/call/attempt | 3 | ok | 30.0",
                "request/call | rates | 3 | ok",
                "request",
            ]
        );
    });
}

#[test]
fn a_policy_that_is_called_alone_has_them_too_and_nested_calls_nest() {
    both_ways(|way| {
        let bulkhead = Bulkhead::builder().build("b").unwrap();
        let nested = |_| bulkhead.call(|| Ok::<_, Trouble>(7));
        let trace = Trace::of(|| _ = call!(way, bulkhead, nested));
        assert_eq!(
            trace.spans(&["policy_kind", "otel.name"]),
            [
                "call/attempt/call/attempt",
                "call/attempt/call | bulkhead | b",
                "call/attempt",
                "call | bulkhead | b"
            ]
        );
    });
}

#[test]
fn every_ending_has_its_word() {
    let (pipeline, clock) = build(Pipeline::builder().timeout(secs(5)));
    let full = Bulkhead::builder()
        .max_concurrent_calls(0)
        .build("b")
        .unwrap();
    let endings = |work: &dyn Fn()| Trace::of(work).spans(ENDING).join(", ");
    assert_eq!(
        endings(&|| _ = pipeline.prepare(fail).call()),
        "call/attempt | 1 | error | ERROR, call | 1 | error | ERROR"
    );
    assert_eq!(
        endings(&|| _ = full.prepare(unreachable).call()),
        "call/attempt | 1 | rejected | bulkhead_full | ERROR, call | 0 | rejected | bulkhead_full | ERROR"
    );
    assert_eq!(
        endings(&|| _ = clock.block_on(pipeline.run(hang))),
        "call/attempt | 1 | timed_out | timed_out | ERROR, call | 1 | error | timed_out | ERROR"
    );
    let unwanted = |_: &Answer| Some(Verdict::failure());
    assert_eq!(
        endings(&|| _ = pipeline.prepare(succeed).classify(unwanted).call()),
        "call/attempt | 1 | unwanted | ERROR, call | 1 | error | ERROR"
    );
    let cancelled = "call/attempt | 1 | cancelled, call | 1 | cancelled";
    assert_eq!(
        endings(&|| drop(Task::waiting(pipeline.run(hang)))),
        cancelled
    );
    let panicking = || assert_panics(|| pipeline.prepare(unreachable).call());
    assert_eq!(endings(&panicking), cancelled);
}

#[test]
fn a_span_ends_with_its_call_even_if_the_future_is_kept() {
    let (pipeline, clock) = build(Pipeline::builder());
    for answer in [Ok(7), Err(Trouble::Down)] {
        let trace = Trace::of(|| {
            let mut call = pin!(pipeline.run(|| ready(answer)));
            _ = clock.block_on(call.as_mut());
            drop(info_span!("later"));
        });
        assert_eq!(trace.spans(&[]), ["call/attempt", "call", "later"]);
    }
}

#[test]
fn hedged_attempts_are_siblings_and_the_loser_is_cancelled() {
    let (pipeline, clock) = build(Pipeline::builder().stage(Hedge::builder().delay(ms(75))));
    let call =
        pipeline.prepare(|it| answer_after(&clock, ms([1000, 10][it.number() as usize - 1])));
    let trace = Trace::of(|| _ = clock.block_on(call.run()));
    assert_eq!(
        trace.spans(&["attempt", "attempts", "outcome", "duration_ms"]),
        [
            "call/attempt | 1 | cancelled | 85.0",
            "call/attempt | 2 | ok | 10.0",
            "call | 2 | ok"
        ]
    );
}

#[test]
fn a_waiting_call_leaves_no_span_entered() {
    let (pipeline, _clock) = build(Pipeline::builder());
    let trace = Trace::of(|| {
        let _call = Task::waiting(pipeline.run(async || {
            yield_now().await;
            info!("inside");
            hang().await
        }));
        info!("outside");
    });
    assert_eq!(
        trace.events(&["message"]),
        ["call/attempt | inside", " | outside"]
    );
}

#[test]
fn a_stream_stays_in_its_attempt_to_the_end() {
    for has_idle_timeout in [false, true] {
        let (pipeline, clock) = build(Pipeline::builder());
        let trace = Trace::of(|| {
            let items = || stream::iter([Ok(1), Err(Trouble::Down)]).inspect(|_| info!("item"));
            let call = pipeline.prepare(|_| ready(Ok(items())));
            let mut stream = clock.block_on(call.run_stream()).unwrap();
            if has_idle_timeout {
                stream = stream.idle_timeout(secs(1));
            }
            clock.advance(secs(2));
            clock.block_on(stream.count());
        });
        assert_eq!(trace.events(&[]), ["call/attempt"; 2]);
        let spans = trace.spans(&["outcome", "duration_ms"]);
        assert_eq!(spans, ["call/attempt | error | 2000.0", "call | error"]);
    }
}

#[test]
fn the_span_follows_work_to_a_pool_and_does_not_stay_there() {
    let pool = ThreadPool::builder().max_threads(1);
    let pool = pool.build_with_clock("p", &TestClock::manual()).unwrap();
    let trace = Trace::of(|| {
        let _request = info_span!("request").entered();
        pool.submit(|| info!("submitted")).unwrap().wait().unwrap();
        let offloaded = pool.offload(|attempt| {
            info!("offloaded");
            succeed(attempt)
        });
        offloaded.call().unwrap();
    });
    let events = ["request | submitted", "request/call/attempt | offloaded"];
    assert_eq!(trace.events(&["message"]), events);
    let spans = ["request/call/attempt", "request/call", "request"];
    assert_eq!(trace.spans(&[]), spans);
    let has_no_span = pool.submit(|| tracing::Span::current().is_none());
    assert_eq!(has_no_span.unwrap().wait(), Ok(true));
}

#[test]
fn names_and_errors_stay_on_one_line() {
    let bulkhead = Bulkhead::builder().build("a\nb").unwrap();
    let trace = Trace::of(|| _ = bulkhead.call(|| Err::<(), _>("c\nd")));
    assert_eq!(trace.spans(&["policy", "error"])[1], r"call | a\nb | c\nd");
}

#[test]
fn an_error_that_panics_when_printed_costs_no_permit() {
    #[derive(Debug, thiserror::Error)]
    #[error("{}", [""; 0][*.0])]
    struct Unprintable(usize);

    let bulkhead = Bulkhead::builder().build("b").unwrap();
    let trace = Trace::of(|| assert!(bulkhead.call(|| Err::<(), _>(Unprintable(0))).is_err()));
    assert_eq!(
        trace.spans(&["outcome"]),
        ["call/attempt | error", "call | error"]
    );
    assert_eq!(bulkhead.metrics().running, 0);
}
