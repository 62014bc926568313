//! Parsers for the values of flags.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// A number in a range. `kind` is as in "a whole number".
pub fn within<N: FromStr + PartialOrd + Display + Clone>(
    range: RangeInclusive<N>,
    kind: &'static str,
) -> impl Fn(&str) -> Result<N, String> + Clone {
    move |text| {
        let number = text.trim().parse().ok();
        let (least, most) = (range.start(), range.end());
        (number.filter(|number| range.contains(number)))
            .ok_or_else(|| format!("must be {kind} from {least} to {most}"))
    }
}
