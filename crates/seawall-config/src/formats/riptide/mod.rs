//! Riptide's HTTP clients, under `riptide`.

mod client;
mod keys;

use super::{Drafts, Family, Format};
use crate::diagnostic::{Diagnostics, Severity};
use crate::document::Node;
use crate::keys::{Block, Field, Reader};

pub(super) const FORMAT: Format = Format {
    root: "riptide",
    strictness: Severity::Warning,
    read,
    families,
};

fn client_fields() -> Vec<Field> {
    [vec![keys::BASE_URL], keys::shared()].concat()
}

fn read(root: &Node, reader: &mut Reader<'_>) -> Drafts {
    reader.expect_only(root, &["defaults", "clients", "oauth"]);
    let defaults_node = root.child("defaults");
    let defaults = defaults_node
        .map(|node| level(node, &keys::shared(), reader))
        .unwrap_or_default();
    let (fields, mut drafts) = (client_fields(), Drafts::default());
    for (name, node) in reader.named(root.child("clients")) {
        let mut keys = defaults.clone();
        keys.overlay(&level(node, &fields, reader));
        drafts.named.push((
            name.to_owned(),
            client::draft(&keys, &node.place, reader.diagnostics),
        ));
    }
    // Defaults may leave it to each client to complete them. They then serve no other name.
    let stand_alone = |node: &&Node| {
        let mut trial = Diagnostics::default();
        client::draft(&defaults, &node.place, &mut trial);
        drafts.named.is_empty() || !trial.has_errors()
    };
    if let Some(node) = defaults_node.filter(stand_alone) {
        drafts.undeclared = Some(client::draft(&defaults, &node.place, reader.diagnostics));
    }
    drafts
}

fn level(node: &Node, fields: &[Field], reader: &mut Reader<'_>) -> Block {
    let mut keys = reader.block(node, fields);
    if keys.has("timeout") && !keys.has("timeouts.global") {
        keys = keys.or("timeouts.enabled", true);
    }
    keys.replace_old_keys(fields, reader.diagnostics);
    keys
}

fn families() -> Vec<Family> {
    vec![
        Family::new("defaults", false, &keys::shared()),
        Family::new("clients", true, &client_fields()),
    ]
}
