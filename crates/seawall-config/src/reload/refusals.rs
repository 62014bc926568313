//! The edits that are valid on their own, and must still not replace what is in force.

use super::edit::file_of;
use crate::diagnostic::{ConfigError, Diagnostic, Severity, quoted};
use crate::registry::{Config, PipelineConfig};
use crate::source::Place;
use crate::tables::http::{BASE_URL_RULE, is_base_url};

pub(super) fn check(before: &Config, after: &Config) -> Result<(), ConfigError> {
    let refusal = emptied(before, after).or_else(|| cut_short(before, after));
    let Some(refusal) = refusal.or_else(|| bad_base_url(before, after)) else {
        return Ok(());
    };
    // The files' warnings may show the cause.
    let causes = after.warnings().iter().filter(|it| it.file().is_some());
    let diagnostics = [refusal].into_iter().chain(causes.cloned()).collect();
    Err(ConfigError { diagnostics })
}

fn emptied(before: &Config, after: &Config) -> Option<Diagnostic> {
    let message = "the files no longer hold any policies, so the earlier ones stay";
    let file = before.0.first_place().map(file_of);
    (after.0.is_empty() && !before.0.is_empty())
        .then(|| Diagnostic::new(Severity::Error, file.as_ref(), message))
}

fn cut_short(before: &Config, after: &Config) -> Option<Diagnostic> {
    let mut files = before.0.snapshot.paired_with(&after.0.snapshot);
    let source =
        files.find_map(|(old, new)| new.filter(|new| is_cut_short(old.text(), new.text())))?;
    let message = "the file stops short of its earlier end, as if it were half written, so the earlier settings \
                   stay; if that is meant, end it with a new comment";
    let place = Place::new(source, None);
    (!after.0.is_equivalent_to(&before.0))
        .then(|| Diagnostic::new(Severity::Error, Some(&place), message))
}

/// An edited file that is half written is not the start of the old one. It shows only if it stops in the
/// middle of a line that the old one had.
fn is_cut_short(old: &str, new: &str) -> bool {
    let stops_within =
        |whole: &str, part: &str| whole.len() > part.len() && whole.starts_with(part);
    let unfinished = new
        .rsplit('\n')
        .next()
        .filter(|line| old.ends_with('\n') && !line.trim().is_empty());
    stops_within(old, new)
        || unfinished.is_some_and(|last| {
            old.lines().any(|it| stops_within(it, last)) && old.lines().all(|it| it != last)
        })
}

/// A client refuses such a URL when it is built, but one that is running could only ignore it.
fn bad_base_url(before: &Config, after: &Config) -> Option<Diagnostic> {
    let url = |pipeline: &PipelineConfig| pipeline.http()?.base_url.clone();
    let (name, _) = after.0.pipelines().find(|(name, pipeline)| {
        url(pipeline).is_some_and(|new| {
            !is_base_url(&new) && before.pipeline(name).and_then(url) != Some(new)
        })
    })?;
    let message = format_args!("the `base-url` of {} {BASE_URL_RULE}", quoted(name));
    let place = after.0.places.get(name).or(after.0.defaults_place.as_ref());
    Some(Diagnostic::new(Severity::Error, place, message))
}
