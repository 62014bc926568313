//! Java's `.properties`, with Spring's document separators.

use std::io::Read;
use std::mem;

use java_properties::{LineContent, PropertiesIter};

use super::{Entry, KeyCounter, Raw, SyntaxError};
use crate::source::Source;

pub(super) fn parse(source: &Source) -> Result<Vec<Raw>, SyntaxError> {
    let mut counter = KeyCounter::default();
    let (mut documents, mut entries) = (Vec::new(), Vec::new());
    // The parser drops a last line that ends in a backslash, unless another follows.
    let input = source.text().as_bytes().chain(&b"\n\n"[..]);
    for line in PropertiesIter::new_with_encoding(input, encoding_rs::UTF_8) {
        let number = match &line {
            Ok(line) => line.line_number(),
            Err(error) => error.line_number().unwrap_or_default(),
        };
        let (start, text) = source.line(number);
        let content = text.trim_start();
        let written_key = content
            .split(['=', ':', ' ', '\t'])
            .next()
            .unwrap_or_default();
        let start = start + text.len() - content.len();
        let span = Some(start..start + written_key.len());
        match line.map(|line| line.consume_content()) {
            Ok(LineContent::KVPair(key, value)) => {
                counter.count(start)?;
                entries.push(Entry::new(&key, span, Raw::Text(value.into())));
            }
            _ if matches!(text.trim_end(), "#---" | "!---") => {
                documents.push(Raw::Map(mem::take(&mut entries).into()));
            }
            Err(_) if !content.starts_with(['#', '!']) => {
                let why = "has a `\\u` that is not followed by the four digits of a character";
                entries.push(Entry::new(written_key, span, Raw::Unreadable(why.into())));
            }
            _ => {}
        }
    }
    documents.push(Raw::Map(entries.into()));
    Ok(documents)
}
