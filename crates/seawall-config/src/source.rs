//! A file's text, and places in it.

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, iter};

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

/// The largest file, and the most that its aliases may add.
pub(crate) const MAX_BYTES: usize = 4 << 20;
/// The deepest nesting of keys, of placeholders and of `base-config`.
pub(crate) const MAX_DEPTH: usize = 64;
/// This limits memory: a key or an item can take two bytes in a file, but about 200 in the tree.
pub(crate) const MAX_KEYS: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    Yaml,
    Json,
    Toml,
    Properties,
}

impl Syntax {
    /// Goes by the extension. An unknown one is read as YAML, which suits a pipe and a ConfigMap's
    /// bare key.
    pub fn of(name: &str) -> Self {
        let extension = name.rsplit('.').next().unwrap_or_default();
        match extension.to_ascii_lowercase().as_str() {
            "json" => Self::Json,
            "toml" => Self::Toml,
            "properties" => Self::Properties,
            _ => Self::Yaml,
        }
    }
}

#[derive(PartialEq, Eq)]
pub(crate) struct Source {
    name: String,
    text: String,
    line_starts: Vec<usize>,
    /// The first line that could not be decoded, if any. The text is then only fit for a snippet.
    pub undecodable_line: Option<usize>,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Result<Arc<Self>, String> {
        if text.len() > MAX_BYTES {
            return Err(too_large());
        }
        Ok(Self::of_any_size(name, text, None))
    }

    /// Stands for settings that have no text, such as the environment.
    pub fn named(name: &str) -> Arc<Self> {
        Self::of_any_size(name, "", None)
    }

    /// Reads a file as UTF-8, or a `.properties` file as Latin-1. A byte-order mark overrides both.
    pub fn read(path: &Path) -> Result<Arc<Self>, String> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error: io::Error| format!("cannot read the file: {error}"))?;
        if bytes.len() > MAX_BYTES {
            return Err(too_large());
        }
        let name = path.display().to_string();
        let encoding = match Syntax::of(&name) {
            Syntax::Properties => WINDOWS_1252,
            _ => UTF_8,
        };
        let (text, _, is_malformed) = encoding.decode(&bytes);
        let line = is_malformed.then(|| {
            let valid = &bytes[..Encoding::utf8_valid_up_to(&bytes)];
            valid.split(|&byte| byte == b'\n').count()
        });
        Ok(Self::of_any_size(&name, &text, line))
    }

    fn of_any_size(name: &str, text: &str, undecodable_line: Option<usize>) -> Arc<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        Arc::new(Self {
            name: name.to_owned(),
            line_starts: iter::once(0).chain(breaks).collect(),
            text,
            undecodable_line,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where a line starts, and its text. Lines count from 1.
    pub fn line(&self, number: usize) -> (usize, &str) {
        let index = number.clamp(1, self.line_starts.len()) - 1;
        let start = self.line_starts[index];
        let end = (self.line_starts.get(index + 1)).map_or(self.text.len(), |next| next - 1);
        (start, &self.text[start..end])
    }

    /// The number, the start and the text of the line that holds a byte.
    pub fn line_at(&self, offset: usize) -> (usize, usize, &str) {
        let number = self.line_starts.partition_point(|&start| start <= offset);
        let (start, text) = self.line(number);
        (number, start, text)
    }
}

/// Leaves out the text, which may hold secrets.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name).finish()
    }
}

fn too_large() -> String {
    format!(
        "the file is larger than the limit of {} MiB",
        MAX_BYTES >> 20
    )
}

/// Where a key was written. Clones are cheap, and each place links to that of its parent key.
#[derive(Clone, Debug)]
pub(crate) struct Place(Arc<PlaceData>);

#[derive(Debug)]
struct PlaceData {
    source: Arc<Source>,
    span: Option<Range<usize>>,
    parent: Option<Place>,
    name: Arc<str>,
}

impl Place {
    /// A place that is not at a key.
    pub fn new(source: &Arc<Source>, span: Option<Range<usize>>) -> Self {
        Self(Arc::new(PlaceData {
            source: Arc::clone(source),
            span,
            parent: None,
            name: Arc::default(),
        }))
    }

    pub fn child(&self, name: &str, span: Option<Range<usize>>) -> Self {
        Self(Arc::new(PlaceData {
            source: Arc::clone(&self.0.source),
            span,
            parent: Some(self.clone()),
            name: name.into(),
        }))
    }

    /// The ancestor that is `levels` keys up, or the outermost key if there are fewer.
    pub fn up(&self, levels: usize) -> &Self {
        let keys = self.outwards().filter(|place| !place.name().is_empty());
        keys.take(levels + 1).last().unwrap_or(self)
    }

    fn outwards(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |place| place.0.parent.as_ref())
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.0.source
    }

    pub fn span(&self) -> Option<Range<usize>> {
        self.0.span.clone()
    }

    /// The last part of the key, as it was written.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Returns `text` as an `Arc`, which shares the name's allocation if the two are equal.
    pub fn intern(&self, text: &str) -> Arc<str> {
        match self.name() == text {
            true => Arc::clone(&self.0.name),
            false => text.into(),
        }
    }

    pub fn key(&self) -> Option<String> {
        const LONGEST_PART: usize = 512;
        let names: Vec<_> = self
            .outwards()
            .map(Self::name)
            .filter(|name| !name.is_empty())
            .collect();
        let mut key = String::new();
        for name in names.into_iter().rev() {
            if !key.is_empty() && !name.starts_with('[') {
                key.push('.');
            }
            key.push_str(&name[..name.floor_char_boundary(LONGEST_PART)]);
        }
        (!key.is_empty()).then_some(key)
    }
}

/// Compares by identity: a place is equal only to its own clones.
impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Place {}

impl Hash for Place {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}
