//! Resilience4j for Spring Boot, under `resilience4j`.

mod backoff;
mod entries;
mod inheritance;
mod keys;
mod stages;

use indexmap::IndexMap;

use super::{Declare, Draft, Format, KeyGroup, StageDraft};
use crate::diagnostic::Severity;
use crate::keys::Reader;
use crate::tree::Node;
use entries::Entries;
use keys::{MODULES, Module};

pub(super) const FORMAT: Format = Format {
    root: "resilience4j",
    strictness: Severity::Warning,
    read,
    key_groups,
};

/// Resilience4j's sections that hold no policies.
const UNRELATED: [&str; 2] = ["scheduled", "micrometer"];

fn read(root: &Node, reader: &mut Reader<'_>, declare: &mut Declare<'_>) {
    let modules = MODULES.iter().map(|module| module.name);
    reader.expect_only(root, &modules.chain(UNRELATED).collect::<Vec<_>>());

    let mut sections = Vec::new();
    for module in MODULES {
        if let Some(node) = root.child(module.name) {
            sections.push((module, Entries::read(module, node, reader)));
        }
    }
    let aspect_order = |module: &Module| {
        let (key, default) = module.aspect_order;
        let written = (sections.iter()).find_map(|(_, entries)| entries.settings.get::<f64>(key));
        written.map_or(default, |order| order as i32)
    };
    let mut outermost_first: Vec<_> = sections.iter().collect();
    outermost_first.sort_by_key(|(module, _)| aspect_order(module));

    let mut drafts = IndexMap::new();
    for (module, entries) in outermost_first {
        for (name, entry) in inheritance::resolve(module, entries, reader.diagnostics) {
            let block = (module.translate)(&entry, reader.diagnostics);
            let draft = drafts.entry(name);
            let draft = draft.or_insert_with(|| Draft::new(&entry.place, Vec::with_capacity(1)));
            draft
                .stages
                .push(StageDraft::new(module.policy, block, &entry.place));
        }
    }
    for (name, draft) in drafts {
        declare(name, draft, reader);
    }
}

fn key_groups() -> Vec<KeyGroup> {
    let mut key_groups = Vec::new();
    for module in MODULES {
        key_groups.push(KeyGroup::new(module.name, false, &module.settings()));
        for group in module.groups() {
            key_groups.push(KeyGroup::new(
                &format!("{}.{group}", module.name),
                true,
                &module.fields(),
            ));
        }
    }
    key_groups
}
