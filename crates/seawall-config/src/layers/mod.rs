//! Files, profiles, the environment and overrides, laid over each other into one tree.

mod environment;
mod imports;
mod inputs;
mod merge;
mod profiles;

use std::mem;
use std::sync::Arc;

pub(crate) use inputs::{Input, Snapshot};

use crate::diagnostic::Diagnostics;
use crate::formats;
use crate::source::{Place, Source};
use crate::syntax::{self, Entry, Raw};
use crate::tree::{Environment, Node, relaxed, split_key};
use imports::{Import, Importer};
use merge::Merger;
use profiles::{Condition, Profiles};

/// One document of a file.
struct Document {
    source: Arc<Source>,
    raw: Raw,
}

/// Where the settings come from, in rising priority.
#[derive(Clone, Default)]
pub(crate) struct Layers {
    pub inputs: Vec<Input>,
    pub environment: Environment,
    pub overrides: Vec<(String, String)>,
    pub profiles: Vec<String>,
}

/// The documents that have been read, in rising priority.
struct Files<'a> {
    environment: &'a Environment,
    snapshot: Snapshot,
    importer: Importer<'a>,
    documents: Vec<(Condition, Document)>,
}

impl Files<'_> {
    /// What a document imports comes right after it, and so overrides it.
    fn add(&mut self, input: &Input, diagnostics: &mut Diagnostics) {
        for document in input.documents(&mut self.snapshot, diagnostics) {
            let condition = Condition::of(&document);
            let imports = condition
                .is_absent()
                .then(|| Import::all_in(&document, self.environment));
            self.documents.push((condition, document));
            self.import(&imports.unwrap_or_default(), diagnostics);
        }
    }

    fn import(&mut self, imports: &[Import], diagnostics: &mut Diagnostics) {
        for import in imports {
            for input in self.importer.follow(import, &self.snapshot, diagnostics) {
                self.add(&input, diagnostics);
            }
        }
    }
}

impl Layers {
    /// The tree, and the files as they were when it was read.
    pub fn read(&self, diagnostics: &mut Diagnostics) -> (Node, Snapshot) {
        let given = inputs::in_priority(&self.inputs, diagnostics);
        let mut files = Files {
            environment: &self.environment,
            snapshot: Snapshot::default(),
            importer: Importer::new(&given),
            documents: Vec::new(),
        };
        given.iter().for_each(|input| files.add(input, diagnostics));
        files.import(&Import::of_environment(&self.environment), diagnostics);

        // Profiles are chosen by Spring's keys, whose placeholders may name the application's.
        let unconditional: Vec<_> = (files.documents.iter())
            .filter(|(condition, _)| condition.is_absent())
            .map(|(_, document)| document.only(|root| !formats::is_section(root)))
            .collect();
        let tree = self.merge(
            &unconditional,
            |root| root == "spring",
            &mut Diagnostics::default(),
        );
        let profiles = Profiles::active(self, &tree, &unconditional);
        let siblings = [&files.importer.imported, &given]
            .map(|bases| inputs::of_profiles(bases, profiles.names()));
        for sibling in siblings.concat() {
            files.add(&sibling, diagnostics);
        }

        // What a document with a condition imports is read only once that is known to hold.
        let (mut pending, mut documents) = (mem::take(&mut files.documents), Vec::new());
        pending.reverse();
        while let Some((condition, document)) = pending.pop() {
            if !condition.holds(&profiles, &self.environment, diagnostics) {
                continue;
            }
            if !condition.is_absent() {
                files.import(&Import::all_in(&document, &self.environment), diagnostics);
                pending.extend(files.documents.drain(..).rev());
            }
            documents.push(document);
        }
        (
            self.merge(&documents, formats::roots::is_read, diagnostics),
            files.snapshot,
        )
    }

    /// Merges the documents, the environment and the overrides. To save memory, it may leave out
    /// what is beneath the top-level keys that `is_read` does not accept.
    fn merge(
        &self,
        documents: &[Document],
        is_read: fn(&str) -> bool,
        diagnostics: &mut Diagnostics,
    ) -> Node {
        let above = self.above_environment(diagnostics);
        // A placeholder can name any key.
        let has_placeholder = self.environment.0.values().any(|text| text.contains("${"))
            || (documents.iter().chain(&above)).any(|document| document.raw.has_placeholder());
        let is_read = if has_placeholder {
            |_: &str| true
        } else {
            is_read
        };
        let (mut root, mut merger) = (empty_tree(), Merger::new(diagnostics).only(is_read));
        for Document { source, raw } in documents {
            merger.document(&mut root, source, raw);
        }
        self.environment.apply(&mut root, &mut merger);
        let mut merger = merger.only(|_| true);
        for Document { source, raw } in &above {
            merger.document(&mut root, source, raw);
        }
        merger.finish(root)
    }

    fn above_environment(&self, diagnostics: &mut Diagnostics) -> Vec<Document> {
        const JSON: &str = "SPRING_APPLICATION_JSON";
        let json = (self.environment.get(JSON))
            .map(|text| Input::Text(format!("{JSON}.json"), text.into()));
        let mut documents = json.map_or_else(Vec::new, |json| {
            json.documents(&mut Snapshot::default(), diagnostics)
        });
        documents.extend(self.overrides.iter().map(|(key, value)| Document {
            source: Source::named("overrides"),
            raw: Raw::Map([Entry::new(key, None, Raw::Text(value.as_str().into()))].into()),
        }));
        documents
    }
}

/// The tree of one file, without profiles or overrides. It is empty if the file cannot be read.
#[cfg(feature = "simulate")]
pub(crate) fn read_file(path: &std::path::Path, diagnostics: &mut Diagnostics) -> Node {
    let documents = Input::Path(path.into()).documents(&mut Snapshot::default(), diagnostics);
    let whole_file = Place::new(&Source::named(&path.display().to_string()), None);
    let (mut root, mut merger) = (Node::new(whole_file), Merger::new(diagnostics));
    for Document { source, raw } in &documents {
        merger.document(&mut root, source, raw);
    }
    merger.finish(root)
}

fn empty_tree() -> Node {
    Node::new(Place::new(&Source::named("settings"), None))
}

impl Document {
    /// The part of it that is beneath some top-level keys, which are given in their relaxed form.
    fn only(&self, is_kept: impl Fn(&str) -> bool) -> Self {
        let entries = match &self.raw {
            Raw::Map(entries) => &entries[..],
            _ => &[],
        };
        let kept = entries.iter().filter(|entry| {
            split_key(&entry.key)
                .next()
                .is_some_and(|root| is_kept(&relaxed(root)))
        });
        Self {
            source: Arc::clone(&self.source),
            raw: Raw::Map(kept.cloned().collect()),
        }
    }

    /// A tree of its `spring` section alone, if it has one.
    fn spring_keys(&self) -> Option<Node> {
        let Self { source, raw } = self.only(|root| root == "spring");
        if matches!(&raw, Raw::Map(entries) if entries.is_empty()) {
            return None;
        }
        let mut tree = empty_tree();
        Merger::new(&mut Diagnostics::default()).document(&mut tree, &source, &raw);
        Some(tree)
    }

    fn all_of(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Vec<Self> {
        let documents = syntax::parse(source, diagnostics).into_iter();
        documents
            .map(|raw| Self {
                source: Arc::clone(source),
                raw,
            })
            .collect()
    }
}
