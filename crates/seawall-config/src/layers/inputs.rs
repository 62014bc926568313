//! Which files are read, and in what order.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Document;
use crate::diagnostic::Diagnostics;
use crate::source::{Place, Source, Syntax};
use crate::syntax::{Entry, Raw};

/// In rising priority.
pub(super) const EXTENSIONS: [&str; 5] = ["yaml", "yml", "json", "toml", "properties"];
/// Spring looks in `config` too, and what is there wins.
const FOLDER_STEMS: [&str; 3] = [SPRING, "config/application", "seawall"];
pub(super) const SPRING: &str = "application";

#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// A file, or a folder of files with the usual names.
    Path(PathBuf),
    /// A file that need not exist.
    Optional(PathBuf),
    Text(String, Arc<str>),
    /// What belongs beneath `seawall`.
    Section(Raw),
}

/// Every file that was looked for, with what it held.
#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshot(Vec<(PathBuf, Result<Arc<Source>, String>)>);

impl Snapshot {
    fn read(&mut self, path: &Path) -> Result<Arc<Source>, String> {
        let source = Source::read(path);
        self.0.push((path.to_owned(), source.clone()));
        source
    }

    /// The file that a source was read from.
    pub fn path_of(&self, source: &Arc<Source>) -> Option<&Path> {
        self.files()
            .find(|(_, it)| Arc::ptr_eq(it, source))
            .map(|(path, _)| path)
    }

    /// Each file that was read, with what a later snapshot has of it.
    pub fn paired_with<'a>(
        &'a self,
        later: &'a Self,
    ) -> impl Iterator<Item = (&'a Arc<Source>, Option<&'a Arc<Source>>)> {
        let later: HashMap<_, _> = later.files().collect();
        self.files()
            .map(move |(path, source)| (source, later.get(path).copied()))
    }

    fn files(&self) -> impl Iterator<Item = (&Path, &Arc<Source>)> {
        (self.0.iter()).filter_map(|(path, source)| Some((&**path, source.as_ref().ok()?)))
    }

    /// Whether the files are still as they were.
    pub fn is_current(&self) -> bool {
        self.0
            .iter()
            .all(|(path, held)| Source::read(path) == *held)
    }
}

impl Input {
    pub(super) fn documents(
        &self,
        snapshot: &mut Snapshot,
        diagnostics: &mut Diagnostics,
    ) -> Vec<Document> {
        let (name, source) = match self {
            Self::Path(path) | Self::Optional(path) => {
                (path.display().to_string(), snapshot.read(path))
            }
            Self::Text(name, text) => (name.clone(), Source::new(name, text)),
            Self::Section(section) => {
                let raw = Raw::Map([Entry::new("seawall", None, section.clone())].into());
                return vec![Document {
                    source: Source::named("settings"),
                    raw,
                }];
            }
        };
        match source {
            Ok(source) => return Document::all_of(&source, diagnostics),
            Err(_) if matches!(self, Self::Optional(path) if !path.exists()) => {}
            Err(message) => diagnostics.error(&Place::new(&Source::named(&name), None), message),
        }
        Vec::new()
    }

    /// The name of its file, if there is one.
    pub(super) fn file_name(&self) -> Option<&OsStr> {
        match self {
            Self::Optional(path) if !path.exists() => None,
            Self::Text(name, _) => Path::new(name).file_name(),
            _ => self.path()?.file_name(),
        }
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Path(path) | Self::Optional(path) => Some(path),
            Self::Text(..) | Self::Section(_) => None,
        }
    }

    /// For one of Spring's `application` files, its folder and its priority there.
    fn spring_rank(&self) -> Option<(&Path, (bool, bool))> {
        let path = self.path()?;
        let profile = path.file_stem()?.to_str()?.strip_prefix("application")?;
        let is_properties = Syntax::of(path.to_str()?) == Syntax::Properties;
        Some((path.parent()?, (!profile.is_empty(), is_properties)))
    }
}

/// Opens folders, and puts neighbouring `application` files in Spring's order, because a shell's
/// glob lists them in a different one.
pub(super) fn in_priority(given: &[Input], diagnostics: &mut Diagnostics) -> Vec<Input> {
    let mut inputs = Vec::new();
    for input in given {
        let Some(folder) = input.path().filter(|path| path.is_dir()) else {
            inputs.push(input.clone());
            continue;
        };
        let files: Vec<_> = FOLDER_STEMS
            .iter()
            .flat_map(|stem| with_extensions(folder, stem))
            .collect();
        if !files.iter().any(|file| file.exists()) {
            let place = Place::new(&Source::named(&folder.display().to_string()), None);
            diagnostics.error(
                &place,
                "the folder holds no `application.*` or `seawall.*` file",
            );
        }
        inputs.extend(files.into_iter().map(Input::Optional));
    }
    let are_neighbours = |one: &Input, other: &Input| {
        (one.spring_rank().zip(other.spring_rank())).is_some_and(|(one, other)| one.0 == other.0)
    };
    for neighbours in inputs.chunk_by_mut(are_neighbours) {
        neighbours.sort_by_key(|input| input.spring_rank().map(|(_, priority)| priority));
    }
    inputs
}

/// `name-profile.*` for each `name.*`, unless it is among the inputs already. Spring's are also in `config`.
pub(super) fn of_profiles(inputs: &[Input], profiles: &[String]) -> Vec<Input> {
    let paths = || inputs.iter().filter_map(Input::path);
    let mut seen: HashSet<_> = paths().map(Path::to_owned).collect();
    let mut siblings = Vec::new();
    for profile in profiles.iter().filter(|name| !name.contains(['/', '\\'])) {
        for (folder, stem) in
            paths().filter_map(|path| path.parent().zip(path.file_stem()?.to_str()))
        {
            let name = format!("{stem}-{profile}");
            let nested =
                (stem == SPRING && !folder.ends_with("config")).then(|| folder.join("config"));
            let folders = [folder].into_iter().chain(nested.as_deref());
            siblings.extend(
                folders
                    .flat_map(|folder| with_extensions(folder, &name))
                    .filter(|file| seen.insert(file.clone()))
                    .map(Input::Optional),
            );
        }
    }
    siblings
}

pub(super) fn with_extensions(folder: &Path, stem: &str) -> [PathBuf; EXTENSIONS.len()] {
    EXTENSIONS.map(|extension| folder.join(format!("{stem}.{extension}")))
}
