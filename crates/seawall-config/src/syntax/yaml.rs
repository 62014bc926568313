//! YAML, with the anchors, merges and numbers of version 1.1.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput};

use super::{Entry, KeyCounter, NO_BREAK_SPACE, Raw, SyntaxError};
use crate::source::{MAX_BYTES, MAX_DEPTH, Source};

/// No value may start with `@`, but Maven's `@project.version@` does until the build replaces it.
/// So the parser is given this private-use character in place of each `@`.
const AT_SIGN: &str = "\u{e040}";
/// What a value adds to an alias's expansion, beside its text.
const VALUE_WEIGHT: usize = 8;

pub(super) fn parse(source: &Source) -> Result<Vec<Raw>, SyntaxError> {
    let text = with_plain_spaces(source.text().replace('@', AT_SIGN));
    let mut reader = Reader {
        source,
        parser: Parser::new_from_str(&text),
        anchors: HashMap::new(),
        expanded: 0,
        counter: KeyCounter::default(),
        cursor: (0, 0, 0),
    };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, span) => documents.push(reader.value(event, span, 0)?.raw),
        }
    }
}

/// Turns no-break spaces into spaces, except inside scalars. A first pass of the parser finds those.
fn with_plain_spaces(text: String) -> String {
    if !text.contains(NO_BREAK_SPACE) {
        return text;
    }
    let plain = text.replace(NO_BREAK_SPACE, " ");
    let (written, mut letters) = (Vec::from_iter(text.chars()), Vec::from_iter(plain.chars()));
    for (event, span) in Parser::new_from_str(&plain).map_while(Result::ok) {
        let start = span.start.index();
        let (Event::Scalar(_, style, ..), Some(scalar)) =
            (event, written.get(start..span.end.index()))
        else {
            continue;
        };
        // The span of a quoted scalar includes any spaces and comment after it.
        let length = match style {
            ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => closing_quote(scalar),
            _ => scalar.len(),
        };
        let mut is_indentation = true;
        for (index, &letter) in scalar[..length].iter().enumerate() {
            is_indentation = letter == '\n' || (is_indentation && letter.is_whitespace());
            if !is_indentation {
                letters[start + index] = letter;
            }
        }
    }
    String::from_iter(letters)
}

/// The index of the quote that closes the one at index 0.
fn closing_quote(scalar: &[char]) -> usize {
    let mut index = scalar.len().min(1);
    loop {
        index += match (scalar.first(), &scalar[index..]) {
            (Some('"'), ['\\', _, ..]) | (Some('\''), ['\'', '\'', ..]) => 2,
            (Some(quote), [next, ..]) if next != quote => 1,
            _ => return index,
        };
    }
}

struct Reader<'a> {
    source: &'a Source,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, SizedValue>,
    expanded: usize,
    counter: KeyCounter,
    /// The line, column and byte of the last look-up. The next starts there, so that a long line
    /// is scanned only once.
    cursor: (usize, usize, usize),
}

/// A value with the size and the depth that it has once its aliases are expanded.
#[derive(Clone)]
struct SizedValue {
    raw: Raw,
    weight: usize,
    levels: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Range<usize>), SyntaxError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                let start = self.offset(span.start);
                let length = span.end.index().saturating_sub(span.start.index());
                Ok((event, start..start + length.max(1)))
            }
            Some(Err(error)) => {
                let message = format!("invalid YAML: {}", error.info());
                Err(SyntaxError::at(self.offset(*error.marker()), message))
            }
            None => Ok((Event::StreamEnd, 0..0)),
        }
    }

    fn offset(&mut self, marker: Marker) -> usize {
        let (start, text) = self.source.line(marker.line());
        let (line, column, byte) = self.cursor;
        let byte = match marker.col().checked_sub(column) {
            _ if line != marker.line() => bytes_in(text.chars(), marker.col()),
            Some(ahead) => byte + bytes_in(text[byte..].chars(), ahead),
            None => byte - bytes_in(text[..byte].chars().rev(), column - marker.col()),
        };
        self.cursor = (marker.line(), marker.col(), byte);
        start + byte
    }

    fn value(
        &mut self,
        event: Event<'a>,
        span: Range<usize>,
        depth: usize,
    ) -> Result<SizedValue, SyntaxError> {
        if depth > MAX_DEPTH {
            return Err(SyntaxError::too_deep(span.start));
        }
        let (value, anchor) = match event {
            Event::Alias(anchor) => return self.alias(anchor, span.start, depth),
            Event::Scalar(text, style, anchor, _) => (scalar(&text, style), anchor),
            Event::SequenceStart(anchor, _) => (self.collection(false, depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.collection(true, depth)?, anchor),
            _ => {
                return Err(SyntaxError::at(
                    span.start,
                    "invalid YAML: expected a value",
                ));
            }
        };
        if anchor != 0 {
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, at: usize, depth: usize) -> Result<SizedValue, SyntaxError> {
        let value = self.anchors.get(&anchor).cloned();
        let value =
            value.ok_or_else(|| SyntaxError::at(at, "an alias cannot be inside its own anchor"))?;
        self.expanded += value.weight;
        if self.expanded > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            let message = format!("aliases expand to more than the limit of {limit} MiB");
            return Err(SyntaxError::at(at, message));
        }
        if depth + value.levels > MAX_DEPTH {
            return Err(SyntaxError::too_deep(at));
        }
        Ok(value)
    }

    fn collection(&mut self, is_map: bool, depth: usize) -> Result<SizedValue, SyntaxError> {
        let (mut entries, mut weight, mut levels) = (Vec::new(), VALUE_WEIGHT, 0);
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd | Event::MappingEnd) {
                break;
            }
            self.counter.count(span.start)?;
            let (key, (event, value_span)) = match is_map {
                true => (self.key(event, span.clone(), depth + 1)?, self.next()?),
                false => (String::new(), (event, span.clone())),
            };
            let value = self.value(event, value_span, depth + 1)?;
            weight += key.len() + value.weight;
            levels = levels.max(value.levels + 1);
            entries.push(Entry::new(&key, Some(span), value.raw));
        }
        let raw = match is_map {
            true => Raw::Map(Self::with_merges(entries)?.into()),
            false => Raw::List(entries.into()),
        };
        Ok(SizedValue {
            raw,
            weight,
            levels,
        })
    }

    fn key(
        &mut self,
        event: Event<'a>,
        span: Range<usize>,
        depth: usize,
    ) -> Result<String, SyntaxError> {
        let written = match &event {
            Event::Scalar(text, ..) => Some(text.replace(AT_SIGN, "@")),
            _ => None,
        };
        let (start, value) = (span.start, self.value(event, span, depth)?.raw);
        Ok(written.unwrap_or_else(|| match &value {
            Raw::Text(text) => text.to_string(),
            // Spring's `[a.b]: 1`, without quotes, is a list to YAML.
            Raw::List(items)
                if let [item] = &**items
                    && let Raw::Text(text) = &item.value =>
            {
                format!("[{text}]")
            }
            // A template's `{{name}}` is a mapping with a mapping for its key.
            _ => format!("{{{start}}}"),
        }))
    }

    /// A mapping's own keys win over those of `<<`, and earlier merges over later ones.
    fn with_merges(mut own: Vec<Entry>) -> Result<Vec<Entry>, SyntaxError> {
        let merges: Vec<_> = own.extract_if(.., |entry| &*entry.key == "<<").collect();
        if merges.is_empty() {
            return Ok(own);
        }
        let mut keys: HashSet<_> = own.iter().map(|entry| entry.key.clone()).collect();
        let mut merged = Vec::new();
        for merge in &merges {
            let maps = match &merge.value {
                Raw::List(items) => &items[..],
                _ => std::slice::from_ref(merge),
            };
            for map in maps {
                let Raw::Map(entries) = &map.value else {
                    let at = merge.span.clone().unwrap_or_default().start;
                    return Err(SyntaxError::at(
                        at,
                        "`<<` takes a mapping or a list of mappings",
                    ));
                };
                let new = entries
                    .iter()
                    .filter(|entry| keys.insert(entry.key.clone()));
                merged.extend(new.cloned());
            }
        }
        merged.extend(own);
        Ok(merged)
    }
}

fn bytes_in(letters: impl Iterator<Item = char>, count: usize) -> usize {
    letters.take(count).map(char::len_utf8).sum()
}

fn scalar(text: &str, style: ScalarStyle) -> SizedValue {
    let text = match (style, text) {
        (ScalarStyle::Plain, "~" | "null" | "Null" | "NULL") => String::new(),
        (ScalarStyle::Plain, _) if let Some(number) = integer(text) => number.to_string(),
        _ => text.replace(AT_SIGN, "@"),
    };
    SizedValue {
        weight: VALUE_WEIGHT + text.len(),
        levels: 0,
        raw: Raw::Text(text.into()),
    }
}

/// `1_000`, `0x10`, `0b11` and `010`.
fn integer(text: &str) -> Option<u64> {
    if !text.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let digits = text.replace('_', "");
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x', ..] => (&digits[2..], 16),
        [b'0', b'b', ..] => (&digits[2..], 2),
        [b'0', ..] => (&digits[..], 8),
        _ => (&digits[..], 10),
    };
    u64::from_str_radix(digits, radix).ok()
}
