//! Worst cases, and settings that defeat each other.

use std::time::Duration;

use proptest::prelude::*;
use seawall::TestClock;
use serde_json::json;

use crate::support::{Checked, check, loader, seeded};

fn pipeline(keys: &str) -> Checked {
    check(&format!("seawall.defaults: {{{keys}}}"))
}

#[test]
fn each_stage_adds_to_the_worst_case() {
    for (keys, milliseconds, requests) in [
        ("", Some(100), Some(1)),
        (
            "retry: {max-attempts: 4, wait-duration: 1s, exponential-backoff-multiplier: 2, exponential-max-wait-duration: 3s}",
            Some(6400),
            Some(4),
        ),
        (
            "retry: {max-attempts: 3, wait-duration: 1s, randomized-wait-factor: 0.5}",
            Some(3300),
            Some(3),
        ),
        (
            "retry: {max-attempts: 4, wait-cycle: [1s, 2s]}",
            Some(4400),
            Some(4),
        ),
        (
            "retry: {max-attempts: unlimited, max-duration: 1s}",
            Some(1100),
            None,
        ),
        ("retry: {max-attempts: unlimited}", None, None),
        ("hedge: {}", Some(200), Some(2)),
        (
            "hedge: {percentile: 90, delay: 10ms, max-delay: 40ms}",
            Some(140),
            Some(2),
        ),
        (
            "retry: {max-attempts: 2, wait: 0}, hedge: {delay: 30ms, max-attempts: 3}",
            Some(320),
            Some(6),
        ),
        (
            "retry: {max-attempts: 2, wait: 0}, rate-limiter.timeout-duration: 1s",
            Some(2200),
            Some(2),
        ),
        (
            "retry: {max-attempts: 2, wait: 0}, bulkhead.max-wait-duration: 1s, order: [bulkhead, retry, attempt-timeout]",
            Some(1200),
            Some(2),
        ),
    ] {
        let checked = pipeline(&format!("attempt-timeout.timeout-duration: 100ms, {keys}"));
        let found = checked.errors(&[]).pipeline("default");
        assert_eq!(
            (&found["worst-case-ms"], &found["max-requests"]),
            (&json!(milliseconds), &json!(requests)),
            "{keys}"
        );
    }
    assert_eq!(
        pipeline("retry: {}").pipeline("default")["worst-case-ms"],
        json!(null)
    );
}

#[test]
fn a_combination_that_defeats_itself_is_a_warning_and_its_neighbour_is_not() {
    for (keys, bad, good, message) in [
        (
            "timeout.duration: 1s, retry: {max-attempts: 3, wait: _}",
            "500ms",
            "499ms",
            "the waits between them alone",
        ),
        (
            "timeout.duration: 1s, retry: {max-attempts: 2, wait: 0}, attempt-timeout.duration: _",
            "501ms",
            "500ms",
            "cannot all fit the deadline",
        ),
        (
            "attempt-timeout.duration: 1s, circuit-breaker.slow-call-duration-threshold: _",
            "2s",
            "1s",
            "no call counts as slow",
        ),
        (
            "rate-limiter: {limit: 2, period: 1s}, circuit-breaker: {sliding-window-type: TIME_BASED, sliding-window-size: 5, minimum-calls: _}",
            "11",
            "10",
            "never opens",
        ),
        (
            "rate-limiter: {limit: 1, period: 1s}, circuit-breaker: {minimum-calls: 20, max-window: _}",
            "19s",
            "20s",
            "never opens",
        ),
        (
            "preset: standard, rate-limiter: {limit: 1, period: 1m}, circuit-breaker.outage-after: _",
            "none",
            "500ms",
            "never opens",
        ),
        (
            "retry: {max-attempts: unlimited, max-duration: _}",
            "none",
            "1m",
            "no bound",
        ),
        (
            "timeout.duration: 1s, attempt-timeout.duration: _",
            "2s",
            "1s",
            "never expires",
        ),
        (
            "timeout.duration: 1s, hedge.delay: _",
            "1s",
            "999ms",
            "never starts",
        ),
    ] {
        let with = |value| pipeline(&keys.replace(": _", &format!(": {value}")));
        with(bad).errors(&[]).warnings(&[(1, message)]);
        with(good).is_clean();
    }
}

#[test]
fn another_formats_own_default_is_not_the_authors_mistake() {
    check("resilience4j: {circuitbreaker.instances.a.sliding-window-size: 5, timelimiter.instances.a.timeout-duration: 2s}").is_clean();
}

#[test]
fn no_call_takes_longer_or_makes_more_requests_than_its_worst_case() {
    let waits = prop::sample::select(vec![
        "wait: 40ms",
        "wait: 10ms, jitter: 10ms",
        "wait: 10ms, exponential-backoff-multiplier: 2.5, randomized-wait-factor: 0.9",
        "wait: 10ms, decorrelated-backoff: true, exponential-max-wait-duration: 70ms",
        "wait-range: [1ms, 90ms]",
        "wait: 30ms, max-duration: 150ms",
    ]);
    let others = [
        "timeout.duration: 300ms",
        "hedge.delay: 20ms",
        "rate-limiter: {limit: 1, period: 80ms, max-wait: 90ms}",
    ];
    let order = Just(vec!["timeout", "retry", "hedge", "rate-limiter"]).prop_shuffle();
    let cases = (
        1..6,
        waits,
        prop::sample::subsequence(others.to_vec(), 0..=3),
        order,
    );
    seeded(200, cases, |(attempts, waits, others, order)| {
        let (others, order) = (others.join(", "), order.join(", "));
        let file = format!(
            "seawall.defaults: {{retry: {{max-attempts: {attempts}, {waits}}}, attempt-timeout.duration: 50ms, order: [{order}, attempt-timeout], {others}}}"
        );
        let (config, clock) = (
            loader().text("app.yml", &file).load().unwrap(),
            TestClock::manual(),
        );
        let pipeline = config
            .registry_with_clock(&clock)
            .unwrap()
            .pipeline("a")
            .unwrap();
        let mut requests = 0;
        let hanging = pipeline.run(|| {
            requests += 1;
            std::future::pending::<Result<(), &str>>()
        });
        assert!(clock.block_on(hanging).is_err());

        let analysis = config.defaults().unwrap().analysis();
        let worst: Duration = analysis.worst_case().unwrap();
        assert!(
            clock.elapsed() <= worst,
            "{:?} is past {worst:?}",
            clock.elapsed()
        );
        assert!(requests <= analysis.max_requests().unwrap());
    });
}

#[test]
fn a_loop_that_reconnects_and_says_so_gets_no_warning() {
    check("seawall.pipelines.queue.retry: {max-attempts: unlimited}")
        .warnings(&[(1, "set `reset-after`")]);
    check("seawall.pipelines.queue.retry: {max-attempts: unlimited, reset-after: 1m}").is_clean();
}

#[test]
fn mistakes_of_a_first_file_say_what_to_do() {
    check("seawall.pipelines.shop:\n  http.base-url: shop.example")
        .warnings(&[(2, "must start with http://")]);
    check("seawall.pipelines.shop.http.unprocessed-statuses: [200]")
        .errors(&[(1, "from 400 to 599")]);
    check("seawall.pipelines.users.batcher.max-size: 5").errors(&[(1, "is set in code")]);
    check("seawall.redeliveries.orders.max-deliveries: 5").errors(&[(1, "are set in code")]);
}
