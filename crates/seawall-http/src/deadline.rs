//! The caller's deadline as a header of plain HTTP, which has no standard one.
//!
//! It is a relative time, as clocks differ, and it limits only the wait for the response's head.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::numbers::digits;

const TIMEOUT: HeaderName = HeaderName::from_static("seawall-timeout-ms");
/// Envoy sends this one, with zero for no limit.
const ENVOY_TIMEOUT: HeaderName = HeaderName::from_static("x-envoy-expected-rq-timeout-ms");

/// Most first attempts have all of a preset's deadline, and a constant costs nothing to make or to copy.
const PRESET_MILLIS: u64 = 10_000;

/// Rounds up, so that the caller's timer is the first to fire.
pub fn stamp(headers: &mut HeaderMap, timeout: Duration) {
    let millis = u64::try_from(timeout.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX);
    let value = match millis {
        PRESET_MILLIS => const { HeaderValue::from_static("10000") },
        _ => millis.max(1).into(),
    };
    headers.insert(TIMEOUT, value);
}

/// A value that is not a positive number is ignored.
pub fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let millis = |name| digits(headers.get(name)?.as_bytes()).filter(|it| *it > 0);
    let shortest = [TIMEOUT, ENVOY_TIMEOUT]
        .into_iter()
        .filter_map(millis)
        .min();
    shortest.map(Duration::from_millis)
}
