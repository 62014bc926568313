//! Riptide's HTTP clients, under `riptide`.

mod client;
mod keys;

use super::{Declare, Format, KeyGroup};
use crate::diagnostic::{Diagnostics, Severity};
use crate::keys::{Block, Field, Reader};
use crate::tree::Node;

pub(super) const FORMAT: Format = Format {
    root: "riptide",
    strictness: Severity::Warning,
    read,
    key_groups,
};

fn client_fields() -> Vec<Field> {
    [vec![keys::BASE_URL], keys::shared()].concat()
}

fn read(root: &Node, reader: &mut Reader<'_>, declare: &mut Declare<'_>) {
    reader.expect_only(root, &["defaults", "clients", "oauth"]);
    let defaults_node = root.child("defaults");
    let defaults = defaults_node
        .map(|node| level(node, &keys::shared(), reader))
        .unwrap_or_default();
    let (fields, mut has_clients) = (client_fields(), false);
    for (name, node) in reader.named(root.child("clients")) {
        let mut keys = defaults.clone();
        keys.overlay(&level(node, &fields, reader));
        let draft = client::draft(&keys, &node.place, reader.diagnostics);
        declare(Some(name), draft, reader);
        has_clients = true;
    }
    // The defaults may be incomplete if each client adds the rest. In that case, undeclared names
    // do not get them.
    let stand_alone = |node: &&Node| {
        let mut trial = Diagnostics::default();
        client::draft(&defaults, &node.place, &mut trial);
        !has_clients || !trial.has_errors()
    };
    if let Some(node) = defaults_node.filter(stand_alone) {
        let draft = client::draft(&defaults, &node.place, reader.diagnostics);
        declare(None, draft, reader);
    }
}

fn level(node: &Node, fields: &[Field], reader: &mut Reader<'_>) -> Block {
    let mut keys = reader.block(node, fields);
    if keys.has("timeout") && !keys.has("timeouts.global") {
        keys = keys.or("timeouts.enabled", true);
    }
    keys.replace_old_keys(fields, reader.diagnostics);
    keys
}

fn key_groups() -> Vec<KeyGroup> {
    vec![
        KeyGroup::new("defaults", false, &keys::shared()),
        KeyGroup::new("clients", true, &client_fields()),
    ]
}
