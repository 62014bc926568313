//! The keys of a Riptide client.

use crate::keys::Type::{
    Choice, Count, Flag, Integer, Number, Rate, Ratio, RiptideSpan, Text, Unrelated,
};
use crate::keys::{AT_LEAST_ONE, FRACTION, Field, POSITIVE, Rule};
use crate::tables::http::RESOLUTIONS;

pub(super) const BASE_URL: Field = Field::new("base-url", Text);

/// The keys that `defaults` has too.
pub(super) fn shared() -> Vec<Field> {
    let unrelated = UNRELATED.iter().map(|name| Field::new(name, Unrelated));
    [CURRENT, EXECUTORS, OLD]
        .concat()
        .into_iter()
        .chain(unrelated)
        .collect()
}

const fn span(name: &'static str) -> Field {
    Field::new(name, RiptideSpan)
}

const RETRIES: Rule = (|retries| retries >= -1.0, "at least 0, or -1 for no limit");
const GROWING: Rule = (|factor| factor > 1.0, "above 1");

const CURRENT: &[Field] = &[
    span("connections.connect-timeout"),
    span("connections.socket-timeout"),
    span("connections.lease-request-timeout"),
    span("connections.time-to-live"),
    Field::new("connections.max-per-route", Count),
    Field::new("connections.max-total", Count),
    Field::new("connections.mode", Choice(&["streaming", "buffering"])),
    Field::new("threads.enabled", Flag),
    Field::new("threads.min-size", Count),
    Field::new("threads.max-size", Count).rule(AT_LEAST_ONE),
    span("threads.keep-alive"),
    Field::new("threads.queue-size", Count),
    Field::new("retry.enabled", Flag),
    span("retry.fixed-delay"),
    Field::new("retry.max-retries", Integer).rule(RETRIES),
    span("retry.max-duration").rule(POSITIVE),
    span("retry.jitter"),
    Field::new("retry.jitter-factor", Number).rule(FRACTION),
    Field::new("retry.backoff.enabled", Flag),
    span("retry.backoff.delay").rule(POSITIVE),
    span("retry.backoff.max-delay").rule(POSITIVE),
    Field::new("retry.backoff.delay-factor", Number).rule(GROWING),
    Field::new("circuit-breaker.enabled", Flag),
    Field::new("circuit-breaker.failure-threshold", Ratio),
    Field::new("circuit-breaker.failure-rate-threshold", Rate),
    span("circuit-breaker.delay"),
    Field::new("circuit-breaker.success-threshold", Ratio),
    Field::new("backup-request.enabled", Flag),
    span("backup-request.delay"),
    Field::new("timeouts.enabled", Flag),
    span("timeouts.global").rule(POSITIVE),
    Field::new("transient-fault-detection.enabled", Flag),
    Field::new("url-resolution", Choice(RESOLUTIONS)),
];

/// A policy's own executor. Ours need none, so these are checked and not used.
macro_rules! executors {
    ($($policy:literal),*) => {&[$(
        Field::new(concat!($policy, ".threads.enabled"), Flag),
        Field::new(concat!($policy, ".threads.min-size"), Count),
        Field::new(concat!($policy, ".threads.max-size"), Count),
        span(concat!($policy, ".threads.keep-alive")),
        Field::new(concat!($policy, ".threads.queue-size"), Count),
    )*]};
}

const EXECUTORS: &[Field] = executors!("retry", "circuit-breaker", "backup-request", "timeouts");

/// The spellings of version 2, which the guide still shows.
const OLD: &[Field] = &[
    Field::new("thread-pool.enabled", Flag).succeeded_by("threads.enabled"),
    Field::new("thread-pool.min-size", Count).succeeded_by("threads.min-size"),
    Field::new("thread-pool.max-size", Count)
        .rule(AT_LEAST_ONE)
        .succeeded_by("threads.max-size"),
    span("thread-pool.keep-alive").succeeded_by("threads.keep-alive"),
    Field::new("thread-pool.queue-size", Count).succeeded_by("threads.queue-size"),
    span("connect-timeout").succeeded_by("connections.connect-timeout"),
    span("socket-timeout").succeeded_by("connections.socket-timeout"),
    span("connection-time-to-live").succeeded_by("connections.time-to-live"),
    Field::new("max-connections-per-route", Count).succeeded_by("connections.max-per-route"),
    Field::new("max-connections-total", Count).succeeded_by("connections.max-total"),
    span("timeout")
        .rule(POSITIVE)
        .succeeded_by("timeouts.global"),
    Field::new("detect-transient-faults", Flag).succeeded_by("transient-fault-detection.enabled"),
];

/// What Riptide does beside resilience, in any version.
const UNRELATED: &[&str] = &[
    "auth",
    "caching",
    "certificate-pinning",
    "chaos",
    "compress-request",
    "keystore",
    "logging",
    "metrics",
    "oauth",
    "plugins",
    "preserve-stack-trace",
    "record-metrics",
    "request-compression",
    "soap",
    "ssl-bundle-usage",
    "stack-trace-preservation",
    "telemetry",
    "tracing",
];
