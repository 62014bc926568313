//! When a server asks its callers to come back, and whether they should.

use std::time::Duration;

use http::HeaderMap;
use http::header::RETRY_AFTER;

use super::quotas::{self, servers_time};
use crate::error::{FOR_THIS_REQUEST, SHOULD_RETRY};
use crate::numbers::{http_date, span};

/// The wait that a response asks for in so many words. `None` for junk, or for a time that has passed.
pub fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let value = |name: &str| Some(headers.get(name)?.as_bytes());
    let in_milliseconds = ["retry-after-ms", "x-ms-retry-after-ms", "x-amz-retry-after"];
    let exact = in_milliseconds
        .into_iter()
        .filter_map(|name| span(value(name)?, Duration::from_millis(1)));
    let standard = value(RETRY_AFTER.as_str()).and_then(|value| {
        span(value, Duration::from_secs(1))
            .or_else(|| http_date(value)?.duration_since(servers_time(headers)).ok())
    });
    exact.chain(standard).find(|wait| !wait.is_zero())
}

/// The wait for a request that a quota has refused. Servers describe their quotas in every response,
/// so a reset time says nothing about any other failure.
pub fn wait_for_quota(headers: &HeaderMap) -> Option<Duration> {
    asked_wait(headers).or_else(|| quotas::spent_for(headers))
}

/// Whether a 403 is GitHub's way of saying that a limit has been reached.
pub fn is_rate_limit(headers: &HeaderMap) -> bool {
    asked_wait(headers).is_some()
        || quotas::read(headers)
            .iter()
            .any(|it| it.spent_for().is_some())
}

/// Whether the server is only shedding this request, and may well serve the next.
pub fn is_for_this_request(headers: &HeaderMap) -> bool {
    headers.contains_key(FOR_THIS_REQUEST)
}

/// Whether the server has said that another attempt is worth making, or that it would do no good.
pub fn should_retry(headers: &HeaderMap) -> Option<bool> {
    let value = headers
        .get(SHOULD_RETRY)
        .or_else(|| headers.get("stripe-should-retry"))?;
    value
        .to_str()
        .ok()?
        .trim()
        .to_ascii_lowercase()
        .parse()
        .ok()
}
