//! TOML.

use toml::de::{DeTable, DeValue};

use super::{Entry, Malformed, Raw, too_deep};
use crate::source::{MOST_LEVELS, Source};

pub(super) fn parse(source: &Source) -> Result<Raw, Malformed> {
    let table = DeTable::parse(source.text()).map_err(|error| Malformed {
        span: error.span().unwrap_or_default(),
        message: match error.message() {
            message if message.contains("recursion") => too_deep(),
            message => format!("invalid TOML: {message}"),
        },
    })?;
    convert(&DeValue::Table(table.into_inner()), 0, 0)
}

fn convert(value: &DeValue<'_>, start: usize, depth: usize) -> Result<Raw, Malformed> {
    if depth > MOST_LEVELS {
        return Err(Malformed::too_deep(start));
    }
    let entry = |key: &str, span: std::ops::Range<usize>, value| {
        let value = convert(value, span.start, depth + 1)?;
        Ok(Entry::new(key, Some(span), value))
    };
    let text = match value {
        DeValue::Table(table) => {
            let entries = (table.iter())
                .map(|(key, value)| entry(key.get_ref(), key.span(), value.get_ref()));
            return entries.collect::<Result<_, _>>().map(Raw::Map);
        }
        DeValue::Array(array) => {
            let items = array
                .iter()
                .map(|item| entry("", item.span(), item.get_ref()));
            return items.collect::<Result<_, _>>().map(Raw::List);
        }
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string()),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Datetime(datetime) => datetime.to_string(),
    };
    Ok(Raw::Text(text.into()))
}
