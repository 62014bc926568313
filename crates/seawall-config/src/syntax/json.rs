//! JSON. Each value is borrowed from the text, which gives its position.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Entry, KeyCounter, Raw, SyntaxError, with_padded_spaces};
use crate::source::{MAX_DEPTH, Source};

pub(super) fn parse(source: &Source) -> Result<Option<Raw>, SyntaxError> {
    let text = &with_padded_spaces(source);
    if text.trim().is_empty() {
        return Ok(None);
    }
    let root = serde_json::from_str(text).map_err(|error| {
        let (start, line) = source.line(error.line());
        let offset = start + line.floor_char_boundary(error.column().saturating_sub(1));
        let (before, rest) = source.text().split_at(offset);
        match rest.chars().next() {
            Some('/' | '#') => SyntaxError::at(offset, "invalid JSON: it cannot have comments"),
            Some('}' | ']') if before.trim_end().ends_with(',') => {
                SyntaxError::at(offset, "invalid JSON: a comma cannot follow the last value")
            }
            _ => malformed(offset, &error),
        }
    })?;
    let counter = KeyCounter::default();
    Reader {
        source,
        text,
        counter,
    }
    .value(root, 0)
    .map(Some)
}

fn malformed(offset: usize, error: &serde_json::Error) -> SyntaxError {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    SyntaxError::at(offset, format!("invalid JSON: {cause}"))
}

struct Reader<'a> {
    source: &'a Source,
    /// What is parsed, in which values have the same offsets as in the source.
    text: &'a str,
    counter: KeyCounter,
}

impl Reader<'_> {
    fn span(&self, value: &RawValue) -> Range<usize> {
        let start = value.get().as_ptr().addr() - self.text.as_ptr().addr();
        start..start + value.get().len()
    }

    /// Decodes a string from the source, where it still has its no-break spaces.
    fn string(&self, value: &RawValue) -> serde_json::Result<String> {
        serde_json::from_str(&self.source.text()[self.span(value)])
    }

    fn value(&mut self, value: &RawValue, depth: usize) -> Result<Raw, SyntaxError> {
        let (text, start) = (value.get(), self.span(value).start);
        if depth > MAX_DEPTH {
            return Err(SyntaxError::too_deep(start));
        }
        let invalid = |error| malformed(start, &error);
        let mut entries = Vec::new();
        Ok(match text.as_bytes() {
            [b'{', ..] => {
                let members = serde_json::Deserializer::from_str(text).deserialize_map(Members);
                for (key, value) in members.map_err(invalid)? {
                    self.counter.count(self.span(key).start)?;
                    let name = self.string(key).map_err(invalid)?;
                    let value = self.value(value, depth + 1)?;
                    entries.push(Entry::new(&name, Some(self.span(key)), value));
                }
                Raw::Map(entries.into())
            }
            [b'[', ..] => {
                for item in serde_json::from_str::<Vec<&RawValue>>(text).map_err(invalid)? {
                    self.counter.count(self.span(item).start)?;
                    let value = self.value(item, depth + 1)?;
                    entries.push(Entry::new("", Some(self.span(item)), value));
                }
                Raw::List(entries.into())
            }
            [b'"', ..] => Raw::Text(self.string(value).map_err(invalid)?.into()),
            b"null" => Raw::Text("".into()),
            _ => Raw::Text(text.into()),
        })
    }
}

/// An object's members in order, repeats included.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(&'de RawValue, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
