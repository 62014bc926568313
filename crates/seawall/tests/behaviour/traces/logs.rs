//! Log events for what operators look for.

use seawall::{Hedge, Pipeline, Retry};

use super::*;
use crate::held::{build, touchy_breaker};
use crate::support::*;

const LINE: &[&str] = &["level", "message"];

#[test]
fn retries_are_information_and_giving_up_is_a_warning() {
    both_ways(|way| {
        let retry = Retry::builder().max_attempts(2).wait(secs(1));
        let retry = retry.build_with_clock("r", &way.clock).unwrap();
        let trace = Trace::of(|| _ = call!(way, retry, fail));
        let [retrying, gave_up] = &trace.events(LINE)[..] else {
            panic!("{:?}", trace.events(LINE));
        };
        let expected = "call | INFO | retry `r` waits 1.0s after attempt 1 failed: service is down";
        assert_eq!(retrying, expected);
        assert!(gave_up.starts_with("call | WARN | retry `r` gave up after 2 attempts"));
        assert_eq!(
            trace.events(&["target", "policy"]),
            ["call | seawall | r"; 2]
        );
    });
}

#[test]
fn a_breaker_that_opens_is_a_warning_and_its_recovery_is_information() {
    let (pipeline, clock) = build(Pipeline::builder().stage(touchy_breaker().probes(1)));
    let trace = Trace::of(|| {
        _ = pipeline.prepare(fail).call();
        clock.advance(secs(60));
        _ = pipeline.prepare(succeed).call();
    });
    assert_eq!(
        trace.events(LINE),
        [
            "call | INFO | circuit breaker `p` reached a failure rate of 100.0%",
            "call | WARN | circuit breaker `p` went from closed to open",
            "call | INFO | circuit breaker `p` went from open to half-open",
            "call | INFO | circuit breaker `p` went from half-open to closed",
        ]
    );
}

#[test]
fn hedges_and_fallbacks_are_logged() {
    let (pipeline, clock) = build(Pipeline::builder().stage(Hedge::builder()));
    let trace = Trace::of(|| _ = clock.block_on(pipeline.run(|| answer_after(&clock, secs(2)))));
    let hedged = "call | INFO | hedge `p` started attempt 2 beside a slow one";
    assert_eq!(trace.events(LINE), [hedged]);

    let trace = Trace::of(|| _ = pipeline.prepare(fail).call_or(0));
    assert!(trace.events(LINE)[0].contains("INFO | pipeline `p` fell back"));
}

#[test]
fn at_the_level_of_warnings_there_are_no_spans_and_only_warnings() {
    let retry = Retry::builder().wait(ms(0)).build("r").unwrap();
    let trace = Trace::up_to(LevelFilter::WARN, || _ = retry.prepare(fail).call());
    assert_eq!(trace.events(&["level"]), [" | WARN"]);
    assert!(trace.spans(&[]).is_empty());
}

#[test]
fn a_call_that_goes_well_logs_nothing() {
    let (pipeline, _) = build(seawall::PipelineSettings::standard());
    let trace = Trace::up_to(LevelFilter::TRACE, || _ = pipeline.prepare(succeed).call());
    assert_eq!((trace.events(&[]).len(), trace.spans(&[]).len()), (0, 2));
}

#[test]
fn no_log_line_or_span_has_the_url_in_an_error() {
    let message = "500 for url (https://ann:pw@pay.test/hooks/T0KEN?key=1&next=http://b): reset";
    let retry = Retry::builder().wait(ms(0)).build("r").unwrap();
    let trace = Trace::of(|| _ = retry.call(|| Err::<(), _>(message)));
    let lines = [trace.events(&["message"]), trace.spans(&["error"])].concat();
    assert_eq!(lines.len(), 3 + 4);
    for line in lines {
        assert!(
            line.ends_with("500 for url (https://…://…): reset"),
            "{line}"
        );
    }
}

#[test]
fn no_log_line_or_span_has_the_token_in_a_key() {
    let name = "tenants[9fK2mQ7xLp4Zr8Tb1Vw6Yc3N]";
    let retry = Retry::builder().wait(ms(0)).build(name).unwrap();
    let trace = Trace::of(|| _ = retry.prepare(fail).call());
    let lines = [
        trace.events(&["policy", "message"]),
        trace.spans(&["policy", "otel.name"]),
    ];
    for text in lines.map(|it| it.concat()) {
        assert!(
            text.contains("tenants[9fK2mQ~") && !text.contains("7xLp4Z"),
            "{text}"
        );
    }
}
