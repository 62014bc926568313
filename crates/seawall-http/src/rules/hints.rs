//! When a server asks its callers to come back.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

use crate::error::SHOULD_RETRY;
use crate::numbers::{digits, http_date};

/// `X-RateLimit-Reset` is a wait for some servers and a Unix time for others. No quota lasts longer
/// than this, and no such time is earlier.
const LONGEST_QUOTA: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// `None` for junk, or for a time that has passed.
pub fn wait(headers: &HeaderMap) -> Option<Duration> {
    let asked = retry_after(headers).filter(|wait| !wait.is_zero());
    asked.or_else(|| rate_limit_reset(headers))
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.as_bytes();
    match digits(value) {
        Some(seconds) => Some(Duration::from_secs(seconds)),
        None => http_date(value)?.duration_since(now(headers)).ok(),
    }
}

fn rate_limit_reset(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| digits(headers.get(name)?.as_bytes());
    let reset = Duration::from_secs(number("x-ratelimit-reset")?);
    // Servers describe the quota in every response, also in a failure that it did not cause.
    if number("x-ratelimit-remaining").is_some_and(|left| left > 0) {
        return None;
    }
    if reset <= LONGEST_QUOTA {
        return Some(reset);
    }
    reset.checked_sub(now(headers).duration_since(SystemTime::UNIX_EPOCH).ok()?)
}

/// By the server's clock if it has given that, as ours may be ahead of it.
fn now(headers: &HeaderMap) -> SystemTime {
    let date = headers.get(DATE).and_then(|it| http_date(it.as_bytes()));
    date.unwrap_or_else(SystemTime::now)
}

/// Whether the server has said that another attempt would do harm, or no good.
pub fn forbids_retry(headers: &HeaderMap) -> bool {
    let value = headers.get(SHOULD_RETRY);
    value.is_some_and(|value| value.as_bytes().trim_ascii().eq_ignore_ascii_case(b"false"))
}
