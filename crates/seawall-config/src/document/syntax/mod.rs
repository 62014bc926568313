//! Four syntaxes, read into one shape that remembers where everything was written.

mod json;
mod properties;
mod serde;
mod toml;
mod yaml;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::{MOST_LEVELS, Place, Source, Syntax};
use crate::diagnostic::{Diagnostics, quoted};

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

/// Why a file cannot be read any further.
struct Malformed {
    span: Range<usize>,
    message: String,
}

impl Malformed {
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

pub(super) fn too_deep() -> String {
    format!("the nesting is deeper than the limit of {MOST_LEVELS} levels")
}

/// The documents of a file, or none if it is malformed.
pub(crate) fn parse(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Vec<Raw> {
    let documents = match Syntax::of(source.name()) {
        Syntax::Yaml => yaml::parse(source, diagnostics),
        Syntax::Json => json::parse(source, diagnostics).map(Vec::from_iter),
        Syntax::Toml => toml::parse(source).map(|document| vec![document]),
        Syntax::Properties => Ok(properties::parse(source)),
    };
    documents.unwrap_or_else(|Malformed { span, message }| {
        diagnostics.error(&Place::new(source, Some(span)), message);
        Vec::new()
    })
}

fn report_repeats(source: &Arc<Source>, entries: &[Entry], diagnostics: &mut Diagnostics) {
    let mut seen = HashSet::new();
    for entry in entries.iter().filter(|entry| !seen.insert(&entry.key)) {
        let place = Place::new(source, None).child(&entry.key, entry.span.clone());
        let message = format!("duplicate key {} in one mapping", quoted(&entry.key));
        diagnostics.error(&place, message);
    }
}
