//! The piece of a file that a diagnostic shows.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer};

use super::{Diagnostic, Severity};
use crate::source::Place;

/// How many bytes of a long line are shown on each side of the place.
const CONTEXT: usize = 160;
/// How much further a secret is looked for, so that cutting the line does not expose its end.
const LOOKAROUND: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Snippet {
    pub line: usize,
    text: String,
    marked: Range<usize>,
}

impl Snippet {
    pub fn of(place: &Place) -> Option<Self> {
        let span = place.span()?;
        let (line, start, whole) = place.source().line_at(span.start);
        let at = (span.start - start).min(whole.len());
        let around = |text: &str, at: usize, reach: usize| {
            text.floor_char_boundary(at.saturating_sub(reach))..text.floor_char_boundary(at + reach)
        };
        let searched = around(whole, at, LOOKAROUND);
        let at = at - searched.start;
        let written = &whole[searched];
        let mut masked = mask_secrets(&mask_store_urls(&mask_urls(written)));
        mask_queries(written, &mut masked);
        let shown = around(&masked, at, CONTEXT);
        let at = at - shown.start;
        let text = masked[shown].to_owned();
        let marked = text.floor_char_boundary(at)..text.floor_char_boundary(at + span.len());
        Some(Self { line, text, marked })
    }
}

fn mask(text: &mut String, range: Range<usize>) {
    text.replace_range(range.clone(), &"*".repeat(range.len()));
}

/// Masks the credentials in URLs. The length in bytes stays the same, so spans still fit.
pub(crate) fn mask_urls(text: &str) -> String {
    /// Our own messages show the form of a URL with this text, which is no secret.
    const PATTERN: &str = "://[user:password@";
    let mut masked = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        let start = masked.len();
        masked.push_str(word);
        if let (Some(scheme), Some(host)) = (word.find("://"), word.rfind('@'))
            && scheme < host
            && word[scheme..=host] != *PATTERN
        {
            mask(&mut masked, start + scheme + "://".len()..start + host);
        }
    }
    masked
}

/// Masks the queries of URLs. It finds them in the line as written, as another mask may cover a `?`.
fn mask_queries(written: &str, masked: &mut String) {
    let mut start = 0;
    for piece in written.split_inclusive(char::is_whitespace) {
        let word = piece.trim_end().trim_end_matches(['"', '\'', ',']);
        if let Some((_, url)) = word.split_once("://")
            && let Some((_, query)) = url.split_once('?')
        {
            let end = start + word.len();
            mask(masked, end - query.len()..end);
        }
        start += piece.len();
    }
}

/// A store's URL is shown when it is malformed, and then its password can be anywhere in it.
fn mask_store_urls(line: &str) -> String {
    let (lower, mut masked) = (line.to_ascii_lowercase(), line.to_owned());
    let schemes = ["redis://", "rediss://", "valkey://", "valkeys://"];
    for (at, scheme) in schemes
        .iter()
        .flat_map(|scheme| lower.match_indices(scheme))
    {
        let start = at + scheme.len();
        let host = start + line[start..].rfind('@').unwrap_or(0);
        let length = line[host..].find(['"', '\'', ' ']);
        mask(
            &mut masked,
            start..length.map_or(line.len(), |length| host + length),
        );
    }
    // A URL that lacks its scheme.
    if let (Some(key), Some(host)) = (lower.find("url"), line.rfind('@'))
        && key < host
        && !line[key..host].contains("://")
    {
        mask(&mut masked, key + "url".len()..host);
    }
    masked
}

/// Masks what follows a key that names a secret, and keeps the length in bytes.
fn mask_secrets(line: &str) -> String {
    let lower = line.to_ascii_lowercase();
    let value_after = |word| {
        lower.match_indices(word).find_map(|(at, word): (_, &str)| {
            let rest = lower[at + word.len()..].trim_start_matches(['"', '\'', ' ']);
            Some(lower.len() - rest.strip_prefix([':', '='])?.len())
        })
    };
    let words = [
        "password", "pasword", "passwd", "pass", "secret", "token", "api-key", "apikey",
    ];
    let mut masked = line.to_owned();
    if let Some(start) = words.into_iter().filter_map(value_after).min() {
        mask(&mut masked, start..line.len());
    }
    masked
}

pub(super) fn render(diagnostic: &Diagnostic, is_coloured: bool) -> String {
    let level = match diagnostic.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let mut group = Group::with_title(level.primary_title(diagnostic.message()));
    match (&diagnostic.snippet, diagnostic.file()) {
        (Some(snippet), file) => {
            let source = annotate_snippets::Snippet::source(&snippet.text)
                .line_start(snippet.line)
                .path(file)
                .annotation(AnnotationKind::Primary.span(snippet.marked.clone()));
            group = group.element(source);
        }
        (None, Some(file)) => {
            let origin = match diagnostic.key() {
                Some(key) => format!("{file}: {key}"),
                None => file.to_owned(),
            };
            group = group.element(annotate_snippets::Origin::path(origin));
        }
        (None, None) => {}
    }
    let renderer = match is_coloured {
        true => Renderer::styled(),
        false => Renderer::plain(),
    };
    renderer.render(&[group])
}
