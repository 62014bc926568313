//! `spring.config.import`, which is reported and not followed.

use std::path::Path;

use super::{Document, Environment, Input};
use crate::diagnostic::{Diagnostics, quoted};
use crate::document::{Place, Source};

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
        for location in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let path = location.rsplit(':').next().unwrap_or_default();
            if (Path::new(path).file_name()).is_none_or(|name| !given.contains(&name)) {
                let message = format_args!(
                    "{} is not imported here; if it holds policies, load it as a file too",
                    quoted(location)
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
