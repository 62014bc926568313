//! Numbers and dates as headers write them.

use std::time::{Duration, SystemTime};

pub fn http_date(text: &[u8]) -> Option<SystemTime> {
    httpdate::parse_http_date(str::from_utf8(text).ok()?).ok()
}

/// A number with no sign or fraction. One that is too large saturates, and so stays too large.
pub fn digits(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| text.parse().unwrap_or(u64::MAX))
}

/// So many of `unit`, with a fraction if need be. One that is too large saturates.
pub fn span(text: &[u8], unit: Duration) -> Option<Duration> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let nanos =
        digits(fraction.as_bytes()).and(format!("{fraction:0<9.9}").parse::<u128>().ok())?;
    let nanos = (u128::from(digits(whole.as_bytes())?) * 1_000_000_000 + nanos)
        .saturating_mul(unit.as_nanos())
        / 1_000_000_000;
    Some(Duration::from_nanos_u128(
        nanos.min(Duration::MAX.as_nanos()),
    ))
}
