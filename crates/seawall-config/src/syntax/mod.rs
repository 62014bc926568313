//! Four syntaxes, read into one shape that remembers where everything was written.

mod json;
mod properties;
mod serde;
mod toml;
mod yaml;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use crate::diagnostic::{Diagnostics, Severity, quoted};
use crate::source::{MAX_DEPTH, MAX_KEYS, Place, Source, Syntax};

/// Text that is pasted from a web page has these for spaces. YAML, TOML and JSON take one for a space
/// between keys and values, and keep it inside them.
pub(crate) const NO_BREAK_SPACE: char = '\u{a0}';

/// A value as its file has it. Clones share their contents, as YAML's aliases do.
#[derive(Clone, Debug)]
pub(crate) enum Raw {
    /// A null is the empty text.
    Text(Arc<str>),
    List(Arc<[Entry]>),
    Map(Arc<[Entry]>),
    /// A value that its parser refused, and why. That matters only if someone reads it.
    Unreadable(Arc<str>),
}

impl Raw {
    pub fn has_placeholder(&self) -> bool {
        match self {
            Self::Text(text) => text.contains("${"),
            Self::List(entries) | Self::Map(entries) => {
                entries.iter().any(|entry| entry.value.has_placeholder())
            }
            Self::Unreadable(_) => false,
        }
    }
}

/// A key and its value, or an item of a list.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Arc<str>,
    pub span: Option<Range<usize>>,
    pub value: Raw,
}

impl Entry {
    pub fn new(key: &str, span: Option<Range<usize>>, value: Raw) -> Self {
        let key = key.into();
        Self { key, span, value }
    }
}

/// Turns each no-break space into two spaces, which leaves every byte offset as it was.
fn with_padded_spaces(source: &Source) -> String {
    source.text().replace(NO_BREAK_SPACE, "  ")
}

/// Why a file cannot be read any further.
struct SyntaxError {
    span: Range<usize>,
    message: String,
}

impl SyntaxError {
    fn at(offset: usize, message: impl ToString) -> Self {
        Self {
            span: offset..offset + 1,
            message: message.to_string(),
        }
    }

    fn too_deep(offset: usize) -> Self {
        Self::at(offset, too_deep())
    }
}

pub(crate) fn too_deep() -> String {
    format!("the nesting is deeper than the limit of {MAX_DEPTH} levels")
}

pub(crate) fn too_many() -> String {
    format!("there are more than the limit of {MAX_KEYS} keys and items")
}

/// Counts a file's keys and items, so that a parser stops at the limit of the tree.
#[derive(Default)]
struct KeyCounter(usize);

impl KeyCounter {
    fn count(&mut self, offset: usize) -> Result<(), SyntaxError> {
        self.0 += 1;
        match self.0 > MAX_KEYS {
            true => Err(SyntaxError::at(offset, too_many())),
            false => Ok(()),
        }
    }
}

/// The documents of a file, or none if it is malformed.
pub(crate) fn parse(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Vec<Raw> {
    let syntax = Syntax::of(source.name());
    let documents = match syntax {
        _ if let Some(line) = source.undecodable_line => {
            let message = "this line is not valid UTF-8; save the file as UTF-8";
            Err(SyntaxError::at(source.line(line).0, message))
        }
        Syntax::Yaml => yaml::parse(source),
        Syntax::Json => json::parse(source).map(Vec::from_iter),
        Syntax::Toml => toml::parse(source).map(|document| vec![document]),
        Syntax::Properties => properties::parse(source),
    };
    let documents = documents.unwrap_or_else(|SyntaxError { span, message }| {
        diagnostics.error(&Place::new(source, Some(span)), message);
        Vec::new()
    });
    // TOML's parser refuses repeats itself, and a `.properties` file may have them.
    if matches!(syntax, Syntax::Yaml | Syntax::Json) {
        for document in &documents {
            report_repeats(document, &|| Place::new(source, None), diagnostics);
        }
    }
    documents
}

fn report_repeats(value: &Raw, place: &dyn Fn() -> Place, diagnostics: &mut Diagnostics) {
    let (Raw::Map(entries) | Raw::List(entries)) = value else {
        return;
    };
    let (is_list, mut seen) = (matches!(value, Raw::List(_)), HashSet::new());
    for (index, entry) in entries.iter().enumerate() {
        let place = || match is_list {
            true => place().child(&format!("[{index}]"), entry.span.clone()),
            false => place().child(&entry.key, entry.span.clone()),
        };
        let is_repeat = !is_list && entries.len() > 1 && !seen.insert(&entry.key);
        if is_repeat && !diagnostics.is_full(Severity::Error) {
            let message = format!("duplicate key {} in one mapping", quoted(&entry.key));
            diagnostics.error(&place(), message);
        }
        report_repeats(&entry.value, &place, diagnostics);
    }
}
