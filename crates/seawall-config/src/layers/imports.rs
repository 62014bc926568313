//! `spring.config.import`: files are followed, and any other location is reported.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::inputs::{self, EXTENSIONS, SPRING};
use super::{Document, Input, Snapshot};
use crate::diagnostic::{Diagnostics, mask_urls, quoted};
use crate::source::{Place, Source};
use crate::tree::{Environment, Placeholders};

const VARIABLE: &str = "SPRING_CONFIG_IMPORT";
const MAX_IMPORTS: usize = 256;

/// One location, and where it was written.
pub(super) struct Import {
    location: String,
    place: Place,
}

impl Import {
    pub fn all_in(document: &Document, environment: &Environment) -> Vec<Self> {
        let tree = document.spring_keys();
        let Some((tree, key)) = tree
            .as_ref()
            .and_then(|it| Some((it, it.get("spring.config.import")?)))
        else {
            return Vec::new();
        };
        let mut placeholders = Placeholders::new(tree, environment);
        let lists = key.items().chain([key]).filter_map(|node| {
            let list = node.text()?;
            Some(Self::listed(
                &placeholders.resolve(list).unwrap_or(list.to_owned()),
                &node.place,
            ))
        });
        lists.flatten().collect()
    }

    pub fn of_environment(environment: &Environment) -> Vec<Self> {
        let place = Place::new(&Source::named("environment"), None).child(VARIABLE, None);
        Self::listed(environment.get(VARIABLE).unwrap_or_default(), &place)
    }

    fn listed(list: &str, place: &Place) -> Vec<Self> {
        let import = |location| Self {
            location,
            place: place.clone(),
        };
        locations(list).into_iter().map(import).collect()
    }

    /// The files that it may stand for, or `None` if it is not a file in a syntax that we read.
    ///
    /// As in Spring, a bare path starts beside the file that names it, and `file:` in the working directory. We have
    /// no class path, so the folder of the `application` files stands for that.
    fn files(&self, importer: Option<&Path>) -> Option<Vec<PathBuf>> {
        let location = self
            .location
            .strip_prefix("optional:")
            .unwrap_or(&self.location);
        let beside = importer.and_then(Path::parent).unwrap_or(Path::new(""));
        let path = match location.split_once(':') {
            None => beside.join(location),
            Some(("file", path)) => {
                let path = Path::new(path.strip_prefix("//").unwrap_or(path));
                // `seawall check` is seldom run from where the application is.
                if path.exists() {
                    path.to_owned()
                } else {
                    beside.join(path)
                }
            }
            Some(("classpath", path)) => {
                let root = beside.parent().filter(|_| beside.ends_with("config"));
                root.unwrap_or(beside).join(path.trim_start_matches('/'))
            }
            Some(_) => return None,
        };
        if location.ends_with('/') {
            return Some(inputs::with_extensions(&path, SPRING).into());
        }
        EXTENSIONS
            .contains(&path.extension()?.to_str()?)
            .then(|| vec![path])
    }
}

/// Finds the files of imports, each of which is read once.
pub(super) struct Importer<'a> {
    given: &'a [Input],
    seen: HashSet<PathBuf>,
    /// The files that were imported, whether they exist or not.
    pub imported: Vec<Input>,
}

impl<'a> Importer<'a> {
    pub fn new(given: &'a [Input]) -> Self {
        Self {
            given,
            seen: given.iter().filter_map(Input::path).map(identity).collect(),
            imported: Vec::new(),
        }
    }

    /// The files that are still to be read for `import`.
    pub fn follow(
        &mut self,
        import: &Import,
        snapshot: &Snapshot,
        diagnostics: &mut Diagnostics,
    ) -> Vec<Input> {
        if self.imported.len() >= MAX_IMPORTS {
            let message =
                format_args!("the files import more than the limit of {MAX_IMPORTS} others");
            diagnostics.error(&import.place, message);
            return Vec::new();
        }
        let files = import.files(snapshot.path_of(import.place.source()));
        let name = Path::new(import.location.rsplit(':').next().unwrap_or_default()).file_name();
        let is_given = name.is_some() && self.given.iter().any(|it| it.file_name() == name);
        let is_found = files.iter().flatten().any(|file| file.is_file());
        let may_be_missing = files.is_some()
            && import.location.starts_with("optional:")
            && !import.location.contains("classpath:");
        if !(is_found || is_given || may_be_missing) {
            let message = format_args!(
                "{} is not imported here, as it is no file that can be found and read; if it holds policies, load \
                 it as a file too",
                quoted(&import.location)
            );
            diagnostics.warn(&import.place, message);
        }
        // One that is missing is watched. A pipe or a device could hold up every reload.
        let files = (files.into_iter().flatten()).filter(|file| file.is_file() || !file.exists());
        let new = Vec::from_iter(
            files
                .filter(|file| self.seen.insert(identity(file)))
                .map(Input::Optional),
        );
        self.imported.extend(new.iter().cloned());
        new
    }
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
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
