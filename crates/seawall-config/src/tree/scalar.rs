//! Single values, as each format writes them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// A type that a key's text can be parsed as.
pub(crate) trait Scalar: Sized {
    /// The end of "… must be", such as "a whole number".
    const EXPECTED: &'static str;

    /// The value that `text` spells, if any.
    fn parse(text: &str) -> Option<Self>;
}

impl Scalar for bool {
    const EXPECTED: &'static str = "true or false";

    fn parse(text: &str) -> Option<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "true" | "on" | "yes" | "1" => Some(true),
            "false" | "off" | "no" | "0" => Some(false),
            _ => None,
        }
    }
}

impl Scalar for f64 {
    const EXPECTED: &'static str = "a number";

    fn parse(text: &str) -> Option<Self> {
        text.trim()
            .parse()
            .ok()
            .filter(|number: &Self| number.is_finite())
    }
}

/// `5%` or `5`.
pub(crate) struct Percentage {
    pub percent: f64,
    has_sign: bool,
}

impl Scalar for Percentage {
    const EXPECTED: &'static str = "a percentage, such as 5%";

    fn parse(text: &str) -> Option<Self> {
        let number = text.trim().strip_suffix('%');
        Some(Self {
            percent: f64::parse(number.unwrap_or(text))?,
            has_sign: number.is_some(),
        })
    }
}

impl Percentage {
    /// A message, if its author may have meant a share from 0 to 1.
    pub fn ambiguity(&self, key: &str) -> Option<String> {
        let (percent, as_share) = (self.percent, (self.percent * 1e8).round() / 1e6);
        (!self.has_sign && percent > 0.0 && percent <= 1.0).then(|| {
            format!("`{key}` could be a share or a percentage; write {as_share}% or {percent}%")
        })
    }
}

macro_rules! whole_numbers {
    ($($number:ty: $expected:literal),*) => {$(
        impl Scalar for $number {
            const EXPECTED: &'static str = $expected;

            fn parse(text: &str) -> Option<Self> {
                let text = text.trim();
                text.strip_suffix(".0").unwrap_or(text).parse().ok()
            }
        }
    )*};
}

whole_numbers! {
    u32: "a whole number from 0 to 4294967295",
    u64: "a whole number from 0 up",
    i32: "a whole number up to 2147483647"
}

/// `250ms`, `1.5s`, `1m 30s`, `2 seconds` or `PT5S`. Only zero may go without a unit.
impl Scalar for Duration {
    const EXPECTED: &'static str = "a duration with a unit, such as 250ms, 1.5s or 2m";

    fn parse(text: &str) -> Option<Self> {
        match text.trim() {
            "0" => Some(Self::ZERO),
            text => {
                let span: Span = text.to_lowercase().parse().ok()?;
                let duration = span.to_duration(SpanRelativeTo::days_are_24_hours());
                duration.ok()?.try_into().ok()
            }
        }
    }
}

/// Parses a duration as Spring does: milliseconds, a whole number with one short unit, or ISO 8601.
pub(crate) fn spring_duration(text: &str) -> Option<Duration> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let unit = unsigned.trim_start_matches(|letter: char| letter.is_ascii_digit());
    // Java's durations have no weeks.
    let is_iso =
        unsigned.starts_with(['P', 'p']) && text.trim() == text && !text.contains(['W', 'w']);
    match unit.to_ascii_lowercase().as_str() {
        "" => Duration::parse(&format!("{text}ms")),
        "ns" | "us" | "ms" | "s" | "m" | "h" | "d" => Duration::parse(text),
        _ => Duration::parse(text).filter(|_| is_iso),
    }
}

/// Parses a duration as Riptide does: digits, one space and a unit in full.
pub(crate) fn riptide_span(text: &str) -> Option<Duration> {
    const UNITS: [&str; 7] = [
        "nanosecond",
        "microsecond",
        "millisecond",
        "second",
        "minute",
        "hour",
        "day",
    ];
    let (digits, unit) = text.trim().split_once(' ')?;
    let unit = unit.to_ascii_lowercase();
    let is_unit = UNITS.contains(&unit.strip_suffix('s').unwrap_or(&unit));
    let is_span = is_unit && digits.bytes().all(|byte| byte.is_ascii_digit());
    Duration::parse(text).filter(|_| is_span)
}

/// `3 out of 5`, `3 of 5`, `3/5`, or `3` for 3 of 3.
pub(crate) fn ratio(text: &str) -> Option<(u32, u32)> {
    let parts = ["out of", "of", "/"]
        .into_iter()
        .find_map(|word| text.split_once(word));
    let (some, all) = parts.unwrap_or((text, text));
    Some((u32::parse(some)?, u32::parse(all)?))
}
