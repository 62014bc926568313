//! One module's configs and instances, each as it was written.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::keys::Module;
use crate::diagnostic::{Diagnostics, quoted};
use crate::keys::{Block, Field, Reader, Type};
use crate::source::Place;
use crate::tree::{Node, relaxed};

pub(super) struct Entries<'a> {
    /// The keys beside the entries.
    pub settings: Block,
    pub configs: IndexMap<&'a str, Entry>,
    pub instances: IndexMap<&'a str, Entry>,
}

pub(super) struct Entry {
    pub place: Place,
    pub keys: Block,
}

impl<'a> Entries<'a> {
    pub fn read(module: &Module, node: &'a Node, reader: &mut Reader<'_>) -> Self {
        let mut beside = module.settings();
        beside.extend(
            module
                .groups()
                .map(|group| Field::new(group, Type::Unrelated)),
        );
        let mut entries = Self {
            settings: reader.block(node, &beside),
            configs: IndexMap::new(),
            instances: IndexMap::new(),
        };
        let fields = module.fields();
        for group in module.groups() {
            let read = match group {
                "configs" => &mut entries.configs,
                _ => &mut entries.instances,
            };
            for (name, node) in reader.named(node.child(group)) {
                let Some(entry) = Entry::read(node, &fields, reader) else {
                    continue;
                };
                match read.get_mut(name) {
                    Some(same) => same.keys.merge(&entry.keys, reader.diagnostics),
                    None => drop(read.insert(name, entry)),
                }
            }
        }
        warn_of_similar_names(&entries.instances, reader.diagnostics);
        entries
    }
}

impl Entry {
    /// As in Spring, an entry with no key that is known does not exist.
    fn read(node: &Node, fields: &[Field], reader: &mut Reader<'_>) -> Option<Self> {
        let mut keys = reader.block(node, fields);
        let ring = keys.binding("ring-buffer-size-in-closed-state").cloned();
        if let Some(ring) = ring.filter(|_| !keys.has("sliding-window-size")) {
            keys = keys.or("sliding-window-type", "COUNT_BASED");
            if !keys.has("minimum-number-of-calls") {
                keys.insert("minimum-number-of-calls", ring);
            }
        }
        keys.replace_old_keys(fields, reader.diagnostics);
        // A pool's sizes are primitives in Java, so these stand for "not set".
        for (key, least) in [
            ("max-thread-pool-size", 1.0),
            ("core-thread-pool-size", 1.0),
            ("queue-capacity", 0.0),
        ] {
            if keys.get::<f64>(key).is_some_and(|size| size < least) {
                keys.remove(key);
            }
        }
        if node.children().len() == 0 && !node.has_value() {
            let message =
                format_args!("{} has no keys, so it is not declared", quoted(node.name()));
            node.warn(message, reader.diagnostics);
        }
        let is_written = |field: &Field| {
            node.child(field.name)
                .is_some_and(|key| key.value.is_some() || key.has_value())
        };
        let place = node.place.clone();
        (!keys.is_empty() || fields.iter().any(is_written)).then_some(Self { place, keys })
    }
}

fn warn_of_similar_names(instances: &IndexMap<&str, Entry>, diagnostics: &mut Diagnostics) {
    let mut seen = HashMap::new();
    for (name, entry) in instances {
        let (other, first, shown) = (seen.entry(relaxed(name))).or_insert((name, entry, None));
        if first.keys != entry.keys {
            let (name, other) = (quoted(name), shown.get_or_insert_with(|| quoted(other)));
            let message = format_args!(
                "{name} and {other} are two pipelines here, but Spring would give each the \
                 other's keys"
            );
            diagnostics.warn(&entry.place, message);
        }
    }
}
