//! When a server asks its callers to come back.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::RETRY_AFTER;

/// `X-RateLimit-Reset` is a wait for some servers and a Unix time for others. No quota lasts longer
/// than this, and no such time is earlier.
const LONGEST_QUOTA: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// `None` for junk, or for a time that has passed.
pub fn wait(headers: &HeaderMap) -> Option<Duration> {
    let asked = retry_after(headers).filter(|wait| !wait.is_zero());
    asked.or_else(|| rate_limit_reset(headers))
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    match digits(value.as_bytes()) {
        Some(seconds) => Some(Duration::from_secs(seconds)),
        None => {
            let date = httpdate::parse_http_date(value).ok()?;
            date.duration_since(SystemTime::now()).ok()
        }
    }
}

fn rate_limit_reset(headers: &HeaderMap) -> Option<Duration> {
    let reset = Duration::from_secs(digits(headers.get("x-ratelimit-reset")?.as_bytes())?);
    if reset <= LONGEST_QUOTA {
        return Some(reset);
    }
    reset.checked_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?)
}

/// A number with no sign or fraction. One that is too large saturates, and so stays too large.
pub fn digits(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| text.parse().unwrap_or(u64::MAX))
}
