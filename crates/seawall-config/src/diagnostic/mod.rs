//! What is wrong with a file, and where.

mod snippet;

use std::collections::HashSet;
use std::error::Error;
use std::fmt;

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::source::Place;
use snippet::Snippet;
pub(crate) use snippet::mask_urls;

/// How many errors, and how many warnings, are kept.
const MAX_REPORTED: usize = 1000;

/// Whether a problem stops a file from loading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// The file cannot be used.
    Error,
    /// The file can be used, but may not do what its author meant.
    Warning,
}

/// One problem. It displays with its file, its line and a snippet, in which passwords are masked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diagnostic {
    severity: Severity,
    message: String,
    key: Option<String>,
    file: Option<String>,
    snippet: Option<Snippet>,
}

impl Diagnostic {
    pub(crate) fn new(
        severity: Severity,
        place: Option<&Place>,
        message: impl fmt::Display,
    ) -> Self {
        Self {
            severity,
            message: mask_urls(&message.to_string()),
            key: place.and_then(Place::key),
            file: place.map(|place| place.source().name().to_owned()),
            snippet: place.and_then(Snippet::of),
        }
    }

    /// Whether it stops the file from loading.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// What is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The whole dotted key, spelled as the file spells it, or the environment variable.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The file, or a name such as `environment` for settings from elsewhere.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The line in that file, from 1.
    pub fn line(&self) -> Option<usize> {
        self.snippet.as_ref().map(|snippet| snippet.line)
    }

    /// What it displays as, with a terminal's colours.
    pub fn coloured(&self) -> String {
        snippet::render(self, true)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&snippet::render(self, false))
    }
}

impl Serialize for Diagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("severity", severity)?;
        map.serialize_entry("key", &self.key)?;
        map.serialize_entry("file", &self.file)?;
        map.serialize_entry("line", &self.line())?;
        map.serialize_entry("message", &self.message)?;
        map.end()
    }
}

/// Gathers problems, so that all are reported at once. One that is found again is kept once.
#[derive(Debug, Default)]
pub(crate) struct Diagnostics {
    found: Vec<Diagnostic>,
    seen: HashSet<Diagnostic>,
    /// Recognises a repeated problem before its snippet is built, which is the costly part.
    raised: HashSet<(Severity, Option<Place>, String)>,
    times_raised: usize,
    errors: usize,
    warnings: usize,
}

impl Diagnostics {
    /// Whether any problem so far is an error.
    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }

    /// Every problem, in the order of their files and lines.
    pub fn into_sorted(mut self) -> Vec<Diagnostic> {
        let position =
            |found: &Diagnostic| (found.file.is_none(), found.file.clone(), found.line());
        self.found.sort_by_cached_key(position);
        self.found
    }

    pub fn error<'a>(&mut self, place: impl Into<Option<&'a Place>>, message: impl fmt::Display) {
        self.report(Severity::Error, place.into(), message);
    }

    pub fn warn<'a>(&mut self, place: impl Into<Option<&'a Place>>, message: impl fmt::Display) {
        self.report(Severity::Warning, place.into(), message);
    }

    /// How often a problem was raised, whether or not it was kept.
    pub fn raised(&self) -> usize {
        self.times_raised
    }

    /// Whether more problems of this severity would be left out, so their messages need not be built.
    pub fn is_full(&self, severity: Severity) -> bool {
        match severity {
            Severity::Error => self.errors > MAX_REPORTED,
            Severity::Warning => self.warnings > MAX_REPORTED,
        }
    }

    pub fn report(
        &mut self,
        severity: Severity,
        place: Option<&Place>,
        message: impl fmt::Display,
    ) {
        self.times_raised += 1;
        if self.is_full(severity) {
            return;
        }
        let message = message.to_string();
        if !(self.raised).insert((severity, place.cloned(), message.clone())) {
            return;
        }
        let mut diagnostic = Diagnostic::new(severity, place, message);
        if !self.seen.insert(diagnostic.clone()) {
            return;
        }
        let (count, plural) = match severity {
            Severity::Error => (&mut self.errors, "errors"),
            Severity::Warning => (&mut self.warnings, "warnings"),
        };
        *count += 1;
        if *count > MAX_REPORTED {
            let message =
                format!("there are more than {MAX_REPORTED} {plural}; the rest are left out");
            diagnostic = Diagnostic::new(severity, None, message);
        }
        self.found.push(diagnostic);
    }
}

/// Some files cannot be used. Nothing was built or changed.
#[derive(Clone, PartialEq, Eq)]
pub struct ConfigError {
    pub(crate) diagnostics: Vec<Diagnostic>,
}

impl ConfigError {
    /// Every error and warning. At least one is an error, unless warnings are denied.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub(crate) fn new(message: impl fmt::Display) -> Self {
        let diagnostics = vec![Diagnostic::new(Severity::Error, None, message)];
        Self { diagnostics }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the configuration is invalid")?;
        (self.diagnostics.iter()).try_for_each(|diagnostic| write!(f, "\n\n{diagnostic}"))
    }
}

/// The same as `Display`, as this is what `main` and `unwrap` print.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for ConfigError {}

/// A user's text as a message shows it: in backticks, on one line, and cut short if it is long.
pub(crate) fn quoted(text: &str) -> String {
    const LONGEST: usize = 120;
    let masked = mask_urls(text);
    let mut shown = String::from("`");
    for (index, letter) in masked.chars().enumerate() {
        match letter {
            _ if index == LONGEST => return shown + "…`",
            _ if letter.is_control() => shown.extend(letter.escape_default()),
            _ => shown.push(letter),
        }
    }
    shown + "`"
}
