//! `spring.config.import`, which is reported and not followed.

use std::path::Path;

use super::{Document, Input};
use crate::diagnostic::{Diagnostics, mask_urls, quoted};
use crate::source::{Place, Source};
use crate::tree::Environment;

const VARIABLE: &str = "SPRING_CONFIG_IMPORT";

/// Warns of each import that is not among the files that are read.
///
/// A location is on the JVM's class path, in its working directory or on a server. Only the name of
/// a file means the same here.
pub(super) fn report(
    documents: &[Document],
    inputs: &[Input],
    environment: &Environment,
    diagnostics: &mut Diagnostics,
) {
    let given: Vec<_> = inputs.iter().filter_map(Input::file_name).collect();
    let mut report = |list: &str, place: &Place| {
        for location in locations(list) {
            let path = location.rsplit(':').next().unwrap_or_default();
            if (Path::new(path).file_name()).is_none_or(|name| !given.contains(&name)) {
                let message = format_args!(
                    "{} is not imported here; if it holds policies, load it as a file too",
                    quoted(&location)
                );
                diagnostics.warn(place, message);
            }
        }
    };
    for tree in documents.iter().filter_map(Document::spring_keys) {
        if let Some(import) = tree.get("spring.config.import") {
            for node in import.items().chain([import]) {
                report(node.text().unwrap_or_default(), &node.place);
            }
        }
    }
    if let Some(list) = environment.get(VARIABLE) {
        let place = Place::new(&Source::named("environment"), None);
        report(list, &place.child(VARIABLE, None));
    }
}

/// The locations in a list, without their credentials and queries, which may have commas too.
fn locations(list: &str) -> Vec<String> {
    let (mut locations, mut start, mut is_in_query) = (Vec::new(), 0, false);
    for piece in mask_urls(list).split(',') {
        // The mask keeps each byte's place, but may cover the `?`.
        let query = list[start..][..piece.len()].find('?');
        start += piece.len() + 1;
        if is_in_query && !starts_a_location(piece) {
            continue;
        }
        is_in_query = query.is_some();
        let location = piece[..query.unwrap_or(piece.len())].trim();
        if !location.is_empty() {
            locations.push(location.to_owned());
        }
    }
    locations
}

/// Whether it starts with a space or with a prefix such as `file:`.
fn starts_a_location(piece: &str) -> bool {
    let rest = piece.trim_start_matches(|it: char| it.is_ascii_lowercase() || it == '-');
    piece.starts_with(char::is_whitespace) || rest.starts_with(':')
}
