//! What our own format names beside its pipelines: caches, and the limits of keyed pipelines.

use std::collections::BTreeMap;

use seawall::{CacheSettings, KeyedSettings, RegistrySettings};

use crate::diagnostic::{Diagnostics, quoted};
use crate::keys::{Block, Field, Reader, Setting};
use crate::source::Place;
use crate::tables::table::Table;
use crate::tables::{cache, keyed};
use crate::tree::Node;

pub(crate) const CACHES: &str = "caches";
pub(crate) const KEYED: &str = "keyed";

/// The keys `seawall.<name>.<a name of the user's>.<field>`.
pub(crate) struct Group {
    pub name: &'static str,
    pub doc: &'static str,
    pub fields: Vec<Field>,
    pub defaults: Vec<Setting>,
}

pub(crate) fn groups() -> [Group; 2] {
    fn group<S: Default>(name: &'static str, table: &Table<S>, doc: &'static str) -> Group {
        Group {
            name,
            doc,
            fields: table.fields(),
            defaults: table.defaults(),
        }
    }
    [
        group(
            CACHES,
            &cache::TABLE,
            "A cache. The one named `default` stands for every name that is not declared.",
        ),
        group(
            KEYED,
            &keyed::TABLE,
            "The limits of keyed pipelines, whose stages are those of the pipeline of the same name.",
        ),
    ]
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    caches: BTreeMap<String, CacheSettings>,
    keyed: BTreeMap<String, KeyedSettings>,
    pub cache_places: BTreeMap<String, Place>,
    pub keyed_places: BTreeMap<String, Place>,
}

impl Extras {
    pub fn read(root: &Node, has_pipeline: impl Fn(&str) -> bool, reader: &mut Reader<'_>) -> Self {
        for (name, node) in root.child(KEYED).into_iter().flat_map(Node::entries) {
            if name == "default" {
                let message = "`keyed` has no default; name the pipeline that the limits are for";
                node.error(message, reader.diagnostics);
            } else if !has_pipeline(name) {
                let message =
                    format_args!("there is no pipeline {} to give each key", quoted(name));
                node.warn(message, reader.diagnostics);
            }
        }
        let places = |group| {
            let entries = root.child(group).into_iter().flat_map(Node::entries);
            (entries.map(|(name, node)| (name.to_owned(), node.place.clone()))).collect()
        };
        Self {
            caches: read_group(
                root.child(CACHES),
                &cache::TABLE,
                "time-to-live: 1m",
                reader,
            ),
            keyed: read_group(root.child(KEYED), &keyed::TABLE, "max-keys: 100", reader),
            cache_places: places(CACHES),
            keyed_places: places(KEYED),
        }
    }

    /// For files that name no store.
    pub fn refuse_shared_caches(&self, diagnostics: &mut Diagnostics) {
        for (name, _) in self.caches.iter().filter(|(_, it)| it.get_shared()) {
            diagnostics.error(
                self.cache_places.get(name),
                "`shared` needs `seawall.store.url`",
            );
        }
    }

    pub fn is_shared_cache(&self, name: &str) -> bool {
        let settings = self.caches.get(name).or(self.caches.get("default"));
        settings.is_some_and(CacheSettings::get_shared)
    }

    pub fn is_empty(&self) -> bool {
        self.caches.is_empty() && self.keyed.is_empty()
    }

    pub fn declare(&self, mut registry: RegistrySettings) -> RegistrySettings {
        for (name, cache) in &self.caches {
            registry = match name.as_str() {
                "default" => registry.cache_defaults(cache.clone()),
                name => registry.cache(name, cache.clone()),
            };
        }
        for (name, keyed) in &self.keyed {
            registry = registry.keyed(name, keyed.clone());
        }
        registry
    }

    pub fn caches(&self) -> impl Iterator<Item = (&str, Vec<Setting>)> {
        show_group(&self.caches, &cache::TABLE)
    }

    pub fn keyed(&self) -> impl Iterator<Item = (&str, Vec<Setting>)> {
        show_group(&self.keyed, &keyed::TABLE)
    }
}

fn read_group<S: Default>(
    group: Option<&Node>,
    table: &Table<S>,
    example: &str,
    reader: &mut Reader<'_>,
) -> BTreeMap<String, S> {
    let (entries, fields) = (reader.named(group), table.fields());
    let read = |(name, node): (&str, &Node)| {
        let block = reader.block_like(node, &fields, example);
        let settings = table.apply(S::default(), &block, reader.kinds, reader.diagnostics);
        (name.to_owned(), settings)
    };
    entries.map(read).collect()
}

fn show_group<'a, S>(
    group: &'a BTreeMap<String, S>,
    table: &'static Table<S>,
) -> impl Iterator<Item = (&'a str, Vec<Setting>)> {
    (group.iter()).map(|(name, it)| (name.as_str(), table.show(it, &Block::default())))
}
