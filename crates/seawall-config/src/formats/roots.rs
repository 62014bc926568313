//! Tells a misspelt top-level key of a format from a key of the application's own.

use super::{ALL, Format, KeyGroup, is_section};
use crate::diagnostic::{Diagnostics, Severity, quoted};
use crate::tree::Node;

const MAX_EDITS: usize = 2;
const MAX_EXAMINED: usize = 100;

fn similar_format(root: &str) -> Option<&'static Format> {
    ALL.iter().find(|format| {
        format.root.len().abs_diff(root.len()) <= MAX_EDITS
            && strsim::osa_distance(format.root, root) <= MAX_EDITS
    })
}

/// Whether a relaxed top-level key is a format's, or so like one that [`check`] needs its keys.
pub(crate) fn is_read(root: &str) -> bool {
    is_section(root) || similar_format(root).is_some()
}

fn has_keys_of(group: &KeyGroup, section: &Node) -> bool {
    let has_a_key = |node: &Node| {
        let mut firsts = group.keys.iter().filter_map(|key| key.split('.').next());
        firsts.any(|first| node.child(first).is_some())
    };
    let parent = section.get(&group.prefix);
    parent.is_some_and(|parent| match group.is_named {
        true => parent.children().take(MAX_EXAMINED).any(has_a_key),
        false => has_a_key(parent),
    })
}

/// Reports each top-level key that is nearly a format's and holds that format's keys, and files
/// that have no policies.
pub(crate) fn check(tree: &Node, has_policies: bool, diagnostics: &mut Diagnostics) {
    let others = tree.entries().filter(|(root, _)| !is_section(root));
    let near = others.filter_map(|(root, node)| Some((node, similar_format(root)?)));
    let mut is_explained = diagnostics.has_errors();
    for (node, format) in near.take(MAX_EXAMINED) {
        if (format.key_groups)().iter().any(|it| has_keys_of(it, node)) {
            let severity = match has_policies {
                true => Severity::Warning,
                false => format.strictness,
            };
            let (name, meant) = (quoted(node.name()), format.root);
            let message = format_args!("nothing beneath {name} is read; did you mean `{meant}`?");
            diagnostics.report(severity, Some(&node.place), message);
            is_explained = true;
        }
    }
    if has_policies || is_explained {
        return;
    }
    let roots = Vec::from_iter(ALL.iter().map(|format| format.root)).join("`, `");
    let place = tree.child("pipelines").map(|node| &node.place);
    let hint = place.map_or("", |_| "; `pipelines` belongs beneath `seawall`");
    let message = format_args!("no policies were found under `{roots}`{hint}");
    diagnostics.warn(place, message);
}
