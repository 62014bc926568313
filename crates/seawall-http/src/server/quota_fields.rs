//! The `RateLimit` and `RateLimit-Policy` fields, by which callers can pace themselves.

use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use seawall::{LimitMetrics, RateLimiter};

use crate::rules::quotas::{EXACT_TIME, SMOOTH};

/// Describes each limit on requests, after any that the handler has described. A limit is named by its
/// period, so that no policy's name is published.
pub fn add(headers: &mut HeaderMap, limiter: &RateLimiter) {
    for LimitMetrics {
        limit,
        available,
        resets_in,
        ..
    } in limiter.metrics().limits
    {
        let (None, Some(resets_in)) = (limit.get_unit(), resets_in) else {
            continue;
        };
        let name = format!("\"{}ms\"", whole(limit.get_period(), 1_000_000));
        // A smooth limit allows its burst, in the time that earns it.
        let window = limit.get_period().as_secs_f64() * f64::from(limit.capacity())
            / f64::from(limit.get_permits());
        let policy = format!(
            "{name};q={};w={}",
            limit.capacity(),
            (window.ceil() as u128).min(LARGEST)
        );
        let (seconds, millis) = (whole(resets_in, 1_000_000_000), whole(resets_in, 1_000_000));
        let mut state = format!(
            "{name};r={};t={seconds};{EXACT_TIME}={millis}",
            available.max(0)
        );
        if limit.get_smooth_burst().is_some() {
            state = format!("{state};{SMOOTH}");
        }
        for (field, value) in [("ratelimit-policy", policy), ("ratelimit", state)] {
            headers.append(
                field,
                HeaderValue::try_from(value).expect("it is all visible ASCII"),
            );
        }
    }
}

/// A structured field's integers have at most 15 digits.
const LARGEST: u128 = 999_999_999_999_999;

/// Rounds up, so that a caller does not come back too soon.
fn whole(span: Duration, unit_in_nanos: u128) -> u128 {
    span.as_nanos().div_ceil(unit_in_nanos).min(LARGEST)
}
