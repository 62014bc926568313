//! How each type of value is written.

use std::time::Duration;

use seawall::Limit;

use super::{Convert, Field, SettingValue, Type};
use crate::syntax::NO_BREAK_SPACE;
use crate::tree::scalar::Percentage;
use crate::tree::{Scalar, matches_relaxed, relaxed, scalar, suggestion};

/// The value that `written` spells, if it is one of this type. Only free text keeps no-break spaces.
pub(super) fn parse(kind: Type, written: &str) -> Option<SettingValue> {
    let text = &written.replace(NO_BREAK_SPACE, " ");
    Some(match kind {
        Type::Flag => SettingValue::Flag(bool::parse(text)?),
        Type::Count => u32::parse(text)?.into_value(),
        Type::Integer => SettingValue::Number(i32::parse(text)?.into()),
        Type::Number => SettingValue::Number(f64::parse(text)?),
        Type::Percentage => SettingValue::Number(Percentage::parse(text)?.percent),
        Type::Duration => SettingValue::Duration(Duration::parse(text)?),
        Type::SpringDuration => SettingValue::Duration(scalar::spring_duration(text)?),
        Type::Millis => SettingValue::Duration(Duration::from_millis(u64::parse(text)?)),
        Type::RiptideSpan => SettingValue::Duration(scalar::riptide_span(text)?),
        Type::Ratio => scalar::ratio(text)?.into_value(),
        Type::Rate => {
            let (ratio, span) = text.split_once(" in ")?;
            vec![parse(Type::Ratio, ratio)?, parse(Type::RiptideSpan, span)?].into_value()
        }
        Type::Limit => limit(text)?.to_string().as_str().into_value(),
        Type::Text => written.trim_ascii().into_value(),
        Type::Choice(choices) => {
            let written = relaxed(text);
            choices
                .iter()
                .find(|choice| matches_relaxed(choice, &written))?
                .into_value()
        }
        Type::Kinds | Type::Classes | Type::Code | Type::List(_) | Type::Unrelated => return None,
    })
}

/// Reads `permits [unit] / period [burst permits]`, where the period may lack its number.
pub(crate) fn limit(text: &str) -> Option<Limit> {
    let text = text.to_ascii_lowercase();
    let (amount, rest) = text.split_once('/').or_else(|| text.split_once(" per "))?;
    let (permits, unit) = amount
        .trim()
        .split_once(' ')
        .unwrap_or((amount.trim(), "requests"));
    let (period, burst) = rest
        .split_once(" burst ")
        .map_or((rest, None), |(period, burst)| (period, Some(burst)));
    let period = Duration::parse(period.trim())
        .or_else(|| Duration::parse(&format!("1{}", period.trim())))?;
    let burst = burst
        .map(|it| u32::parse(it.trim()).ok_or(()))
        .transpose()
        .ok()?;
    let unit = if unit.trim() == "request" {
        "requests"
    } else {
        unit.trim()
    };
    Some(
        Limit::new(u32::parse(permits)?, period)
            .unit(unit)
            .smooth_burst(burst),
    )
}

/// The end of "… must be", for a `text` that is not one.
pub(super) fn expectation(field: &Field, text: &str) -> String {
    let expected = match field.kind {
        _ if text != text.trim() && parse(field.kind, text.trim()).is_some() => {
            "written without the spaces around it, which Spring keeps in the value"
        }
        Type::Flag => bool::EXPECTED,
        Type::Count => u32::EXPECTED,
        Type::Integer => i32::EXPECTED,
        Type::Number => f64::EXPECTED,
        Type::Percentage => Percentage::EXPECTED,
        Type::Duration if text.trim().starts_with('-') => "a duration that is not negative",
        Type::Duration => Duration::EXPECTED,
        Type::SpringDuration => {
            "a duration from zero up: milliseconds, a whole number with a unit such as 500ms or \
             10s, or ISO 8601 such as PT1.5S"
        }
        Type::Millis => "a whole number of milliseconds",
        Type::RiptideSpan => {
            "a whole number, a space and a unit in full, such as `50 milliseconds`"
        }
        Type::Ratio => "a ratio such as `3 out of 5`",
        Type::Rate => "a rate such as `50 out of 20 in 10 seconds`",
        Type::Limit => "a limit such as `60/1m`, `10000 tokens/1m` or `10000 tokens/1m burst 500`",
        Type::Choice(choices) => {
            return format!(
                "one of {}{}",
                choices.join(", "),
                suggestion(text, choices.iter().copied())
            );
        }
        _ => "a name",
    };
    match field.none_word {
        Some(word) => format!("{expected}, or `{word}`"),
        None => expected.to_owned(),
    }
}
