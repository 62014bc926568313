//! Lays documents over each other in one namespace, as Spring does.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

use super::syntax::{Entry, Raw, too_deep};
use super::{MOST_LEVELS, Node, Place, Source, Written, relaxed};
use crate::diagnostic::{Diagnostics, quoted};
use crate::formats::{self, Naming};

/// The parts of a dotted key. Brackets keep a part whole, and empty parts vanish.
pub(crate) fn split_key(key: &str) -> impl Iterator<Item = &str> {
    let mut rest = key;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches('.');
        let end = match rest.starts_with('[') {
            true => rest.find(']').map(|close| close + 1),
            false => rest.find(['.', '[']),
        };
        let part;
        (part, rest) = rest.split_at(end.unwrap_or(rest.len()));
        (!part.is_empty()).then_some(part)
    })
}

/// Adds one document to a tree. A higher rank replaces the values and the lists of a lower one.
pub(crate) struct Merger<'a> {
    rank: usize,
    diagnostics: &'a mut Diagnostics,
    /// The relaxed names that lead to the node in hand.
    path: Vec<String>,
}

impl<'a> Merger<'a> {
    pub fn new(rank: usize, diagnostics: &'a mut Diagnostics) -> Self {
        let path = Vec::new();
        Self {
            rank,
            diagnostics,
            path,
        }
    }

    pub fn document(&mut self, root: &mut Node, source: &Arc<Source>, document: &Raw) {
        let first_line = (!source.text().is_empty()).then_some(0..1);
        match document {
            Raw::Map(_) => self.value(root, &Place::new(source, None), document),
            Raw::Text(text) if text.is_empty() => {}
            _ => {
                let message = "a document must hold keys, not a list or a single value";
                self.diagnostics
                    .error(&Place::new(source, first_line), message);
            }
        }
    }

    /// Sets one key whose parts are known, to a value that comes from `place`.
    pub fn set(&mut self, node: &mut Node, parts: &[&str], place: &Place, text: &str) {
        let Some((part, rest)) = parts.split_first() else {
            return self.value(node, place, &Raw::Text(text.into()));
        };
        let child = self.enter(
            node,
            part,
            &Place::new(place.source(), None).child(part, None),
        );
        self.set(child, rest, place, text);
        self.path.pop();
    }

    fn value(&mut self, node: &mut Node, place: &Place, value: &Raw) {
        match value {
            Raw::Map(entries) => entries
                .iter()
                .for_each(|entry| self.entry(node, place, entry)),
            Raw::Text(text) => self.assign(node, place, Written::Text(text.clone())),
            Raw::Unreadable(why) => self.assign(node, place, Written::Unreadable(why.clone())),
            Raw::List(items) if items.is_empty() => {
                self.assign(node, place, Written::Text("".into()))
            }
            Raw::List(items) => {
                node.items.clear();
                node.place = place.clone();
                for (index, item) in items.iter().enumerate() {
                    self.descend(
                        node,
                        place,
                        &[&format!("[{index}]")],
                        &item.span,
                        &item.value,
                    );
                }
            }
        }
    }

    fn entry(&mut self, node: &mut Node, place: &Place, entry: &Entry) {
        let is_whole = formats::naming(&self.path) == Some(Naming::Whole)
            && match &entry.value {
                Raw::Text(text) => text.is_empty(),
                other => matches!(other, Raw::Map(_)),
            }
            && !split_key(&entry.key).skip(1).any(formats::native::is_block);
        let parts: Vec<_> = match is_whole {
            true => vec![&*entry.key],
            // `key[]=a,b` is the list `key`.
            false => (split_key(&entry.key)
                .filter(|part| *part != "[]")
                .take(MOST_LEVELS + 1))
            .collect(),
        };
        if self.path.len() + parts.len() > MOST_LEVELS {
            let place = Place::new(place.source(), entry.span.clone());
            return self.diagnostics.error(&place, too_deep());
        }
        self.descend(node, place, &parts, &entry.span, &entry.value);
    }

    fn descend(
        &mut self,
        node: &mut Node,
        place: &Place,
        parts: &[&str],
        span: &Option<Range<usize>>,
        value: &Raw,
    ) {
        let Some((part, rest)) = parts.split_first() else {
            return self.value(node, place, value);
        };
        let place = place.child(part, span.clone());
        let child = self.enter(node, part, &place);
        self.descend(child, &place, rest, span, value);
        self.path.pop();
    }

    fn enter<'n>(&mut self, node: &'n mut Node, part: &str, place: &Place) -> &'n mut Node {
        let bracketed = part
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        let is_name = formats::naming(&self.path).is_some();
        self.path.push(relaxed(part));

        if let Some(index) = bracketed.and_then(|digits| digits.parse().ok()) {
            if node.rank < self.rank {
                node.items.clear();
            }
            (node.value, node.rank) = (None, self.rank);
            return existing_or_new(&mut node.items, index, place);
        }
        let key = match self.path.last() {
            Some(relaxed) if !is_name => relaxed,
            _ => bracketed.unwrap_or(part),
        };
        existing_or_new(&mut node.children, key.into(), place)
    }

    fn assign(&mut self, node: &mut Node, place: &Place, value: Written) {
        let is_repeat =
            node.rank == self.rank && node.value.as_ref().is_some_and(|old| *old != value);
        if is_repeat
            && self
                .path
                .first()
                .is_some_and(|root| formats::is_section(root))
        {
            let name = quoted(place.name());
            let message = format_args!("{name} is set twice in one document; this value wins");
            self.diagnostics.warn(place, message);
        }
        node.items.clear();
        (node.value, node.rank, node.place) = (Some(value), self.rank, place.clone());
    }
}

fn existing_or_new<'n, K: Hash + Eq>(
    nodes: &'n mut IndexMap<K, Node>,
    key: K,
    place: &Place,
) -> &'n mut Node {
    // Most keys have only one beneath them, and room for more would double the tree's memory.
    if nodes.is_empty() {
        nodes.reserve_exact(1);
    }
    nodes.entry(key).or_insert_with(|| Node::new(place.clone()))
}
