//! The parts of gRPC that are plain HTTP headers.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use seawall::Reason;

use crate::numbers::digits;

pub const OK: u16 = 0;
pub const CANCELLED: u16 = 1;
pub const UNKNOWN: u16 = 2;
pub const DEADLINE_EXCEEDED: u16 = 4;
pub const RESOURCE_EXHAUSTED: u16 = 8;
pub const INTERNAL: u16 = 13;
pub const UNAVAILABLE: u16 = 14;
pub const DATA_LOSS: u16 = 15;
const LAST_CODE: u64 = 16;

pub const MEDIA_TYPE: &str = "application/grpc";
pub const STATUS: HeaderName = HeaderName::from_static("grpc-status");
pub const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
const PREVIOUS_ATTEMPTS: HeaderName = HeaderName::from_static("grpc-previous-rpc-attempts");
pub const PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");

/// The units of `grpc-timeout`, finest first.
const UNITS: [(u8, Duration); 6] = [
    (b'n', Duration::from_nanos(1)),
    (b'u', Duration::from_micros(1)),
    (b'm', Duration::from_millis(1)),
    (b'S', Duration::from_secs(1)),
    (b'M', Duration::from_mins(1)),
    (b'H', Duration::from_hours(1)),
];
/// A timeout has eight digits at most.
const MOST_UNITS: u32 = 99_999_999;

pub enum Pushback {
    After(Duration),
    Never,
}

/// Sets the headers that differ from one attempt to the next.
pub fn stamp(headers: &mut HeaderMap, timeout: Option<Duration>, previous_attempts: u32) {
    if let Some(timeout) = timeout {
        headers.insert(TIMEOUT, timeout_value(timeout));
    }
    if previous_attempts > 0 {
        headers.insert(PREVIOUS_ATTEMPTS, previous_attempts.into());
    }
}

/// gRPC-Web is left out, as its trailers are in its body.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    let rest = media_type.and_then(|value| value.strip_prefix(MEDIA_TYPE.as_bytes()));
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

pub fn code(trailers: &HeaderMap) -> Option<u16> {
    let code = digits(trailers.get(STATUS)?.as_bytes());
    Some(
        code.filter(|&code| code <= LAST_CODE)
            .map_or(UNKNOWN, |code| code as u16),
    )
}

/// A value that is negative or unreadable asks for no retry.
pub fn pushback(trailers: &HeaderMap) -> Option<Pushback> {
    let wait = digits(trailers.get(PUSHBACK)?.as_bytes()).map(Duration::from_millis);
    Some(wait.map_or(Pushback::Never, Pushback::After))
}

pub fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let (symbol, count) = headers.get(TIMEOUT)?.as_bytes().split_last()?;
    let (_, unit) = UNITS.iter().find(|(known, _)| known == symbol)?;
    let count = u32::try_from(digits(count)?).ok()?;
    (count <= MOST_UNITS).then(|| *unit * count)
}

/// Rounds up, so that the caller's timer is the first to fire. The protocol has no zero.
fn timeout_value(timeout: Duration) -> HeaderValue {
    let nanos = timeout.as_nanos().max(1);
    let counts = UNITS.map(|(symbol, unit)| (nanos.div_ceil(unit.as_nanos()), symbol));
    let fitting = counts
        .into_iter()
        .find(|(count, _)| *count <= MOST_UNITS.into());
    let (count, symbol) = fitting.unwrap_or((MOST_UNITS.into(), b'H'));
    let value = format!("{count}{}", char::from(symbol));
    HeaderValue::try_from(value).expect("digits and a letter are a header value")
}

pub fn code_of(reason: Reason) -> u16 {
    match reason {
        Reason::TimedOut | Reason::DeadlineExceeded => DEADLINE_EXCEEDED,
        Reason::BreakerOpen => UNAVAILABLE,
        Reason::UnwantedValue | Reason::InjectedFault => INTERNAL,
        _ => RESOURCE_EXHAUSTED,
    }
}

/// The trailers that end a call with `code`. Their message says no more than the code does.
pub fn trailers(code: u16) -> HeaderMap {
    let message = match code {
        DEADLINE_EXCEEDED => "deadline exceeded",
        UNAVAILABLE => "unavailable",
        RESOURCE_EXHAUSTED => "too many requests",
        _ => "internal error",
    };
    HeaderMap::from_iter([
        (STATUS, code.into()),
        (MESSAGE, HeaderValue::from_static(message)),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_a_positive_number_of_eight_digits_at_most() {
        for (timeout, value) in [
            (Duration::ZERO, "1n"),
            (Duration::from_nanos(99_999_999), "99999999n"),
            (Duration::from_nanos(100_000_001), "100001u"),
            (Duration::MAX, "99999999H"),
        ] {
            assert_eq!(timeout_value(timeout), value);
        }
    }
}
