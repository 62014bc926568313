//! TOML.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Entry, NO_BREAK_SPACE, Raw, SyntaxError, too_deep, with_padded_spaces};
use crate::source::{MAX_DEPTH, Source};

pub(super) fn parse(source: &Source) -> Result<Raw, SyntaxError> {
    let text = with_padded_spaces(source);
    let table = DeTable::parse(&text).map_err(|error| SyntaxError {
        span: error.span().unwrap_or_default(),
        message: match error.message() {
            message if message.contains("recursion") => too_deep(),
            message => format!("invalid TOML: {message}"),
        },
    })?;
    convert(source, &DeValue::Table(table.into_inner()), 0..0, 0)
}

/// The string at `span` as the source has it, if no-break spaces make that differ from what was parsed.
fn as_written(source: &Source, span: Range<usize>) -> Option<String> {
    let literal = source
        .text()
        .get(span)
        .filter(|it| it.contains(NO_BREAK_SPACE))?;
    Some(DeValue::parse(literal).ok()?.get_ref().as_str()?.to_owned())
}

fn convert(
    source: &Source,
    value: &DeValue<'_>,
    span: Range<usize>,
    depth: usize,
) -> Result<Raw, SyntaxError> {
    let entry = |key: &str, span: Range<usize>, value: &Spanned<DeValue<'_>>| {
        if depth == MAX_DEPTH {
            return Err(SyntaxError::too_deep(span.start));
        }
        let value = convert(source, value.get_ref(), value.span(), depth + 1)?;
        Ok(Entry::new(key, Some(span), value))
    };
    let text = match value {
        DeValue::Table(table) => {
            let entries = table.iter().map(|(key, value)| {
                let name = as_written(source, key.span());
                entry(name.as_deref().unwrap_or(key.get_ref()), key.span(), value)
            });
            return entries.collect::<Result<_, _>>().map(Raw::Map);
        }
        DeValue::Array(array) => {
            let items = array.iter().map(|item| entry("", item.span(), item));
            return items.collect::<Result<_, _>>().map(Raw::List);
        }
        DeValue::String(text) => as_written(source, span).unwrap_or_else(|| text.to_string()),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string()),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Datetime(datetime) => datetime.to_string(),
    };
    Ok(Raw::Text(text.into()))
}
