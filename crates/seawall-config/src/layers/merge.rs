//! Lays documents over each other in one namespace, as Spring does.

use std::ops::Range;
use std::sync::Arc;

use crate::diagnostic::{Diagnostics, quoted};
use crate::formats::{self, Naming};
use crate::source::{MAX_DEPTH, MAX_KEYS, Place, Source};
use crate::syntax::{Entry, Raw, too_deep, too_many};
use crate::tree::{Node, NodeValue, in_brackets, relaxed, split_key};

/// The parts of a key, without the `[]` of `key[]=a,b`. It stops one part past the depth limit, as
/// that is enough to refuse the key.
fn parts_of(key: &str) -> impl Iterator<Item = &str> {
    (split_key(key).filter(|part| *part != "[]")).take(MAX_DEPTH + 1)
}

/// Builds a tree. Each document replaces the values and the lists of those before it.
pub(crate) struct Merger<'a> {
    pub diagnostics: &'a mut Diagnostics,
    priority: usize,
    /// The relaxed names that lead to the current node.
    path: Vec<String>,
    /// Whether anyone will read what is beneath a top-level key.
    is_read: fn(&str) -> bool,
    keys: usize,
}

impl<'a> Merger<'a> {
    pub fn new(diagnostics: &'a mut Diagnostics) -> Self {
        Self {
            diagnostics,
            priority: 0,
            path: Vec::new(),
            is_read: |_| true,
            keys: 0,
        }
    }

    /// Builds only the top-level keys that `is_read` accepts. The others are just checked for depth.
    pub fn only(self, is_read: fn(&str) -> bool) -> Self {
        Self { is_read, ..self }
    }

    pub fn document(&mut self, root: &mut Node, source: &Arc<Source>, document: &Raw) {
        self.priority += 1;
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

    /// Sets keys whose parts are known, as one document. Each value comes from its `Place`.
    pub fn values(&mut self, root: &mut Node, values: &[(Vec<String>, Place, &str)]) {
        self.priority += 1;
        for (parts, place, text) in values {
            self.set(root, parts, place, text);
        }
    }

    /// Returns the tree, or an empty one if it reached the limit of keys. A partial tree would cause
    /// false reports of missing keys.
    pub fn finish(self, root: Node) -> Node {
        match self.is_full() {
            true => Node::new(root.place),
            false => root,
        }
    }

    fn is_full(&self) -> bool {
        self.keys > MAX_KEYS
    }

    fn set(&mut self, node: &mut Node, parts: &[String], place: &Place, text: &str) {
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
            Raw::Text(text) => self.assign(node, place, NodeValue::Text(text.clone())),
            Raw::Unreadable(why) => self.assign(node, place, NodeValue::Unreadable(why.clone())),
            Raw::List(items) if items.is_empty() => {
                self.assign(node, place, NodeValue::Text("".into()))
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
            false => parts_of(&entry.key).collect(),
        };
        let depth = self.path.len() + parts.len();
        match parts.first() {
            _ if depth > MAX_DEPTH => self.refuse(place, entry),
            Some(root) if self.path.is_empty() && !(self.is_read)(&relaxed(root)) => {
                self.descend(node, place, &[root], &entry.span, &Raw::Map([].into()));
                self.check_depth(place, &entry.value, depth);
            }
            _ => self.descend(node, place, &parts, &entry.span, &entry.value),
        }
    }

    fn check_depth(&mut self, place: &Place, value: &Raw, depth: usize) {
        match value {
            Raw::List(items) => {
                (items.iter()).for_each(|item| self.check_depth(place, &item.value, depth + 1))
            }
            Raw::Map(entries) => {
                for entry in entries.iter() {
                    match depth + parts_of(&entry.key).count() {
                        depth @ ..=MAX_DEPTH => self.check_depth(place, &entry.value, depth),
                        _ => self.refuse(place, entry),
                    }
                }
            }
            Raw::Text(_) | Raw::Unreadable(_) => {}
        }
    }

    fn refuse(&mut self, place: &Place, entry: &Entry) {
        let place = Place::new(place.source(), entry.span.clone());
        self.diagnostics.error(&place, too_deep());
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
        if self.is_full() {
            return;
        }
        let place = place.child(part, span.clone());
        let child = self.enter(node, part, &place);
        self.descend(child, &place, rest, span, value);
        self.path.pop();
    }

    fn enter<'n>(&mut self, node: &'n mut Node, part: &str, place: &Place) -> &'n mut Node {
        let bracketed = in_brackets(part);
        let is_name = formats::naming(&self.path).is_some();
        self.path.push(relaxed(part));
        let new = || {
            self.keys += 1;
            if self.keys == MAX_KEYS + 1 {
                self.diagnostics.error(place, too_many());
            }
            Node::new(place.clone())
        };

        if let Some(index) = bracketed.and_then(|digits| digits.parse().ok()) {
            if node.priority < self.priority {
                node.items.clear();
            }
            (node.value, node.priority) = (None, self.priority);
            return node.items.get_or_insert_with(index, new);
        }
        let key = match self.path.last() {
            Some(relaxed) if !is_name => relaxed,
            _ => bracketed.unwrap_or(part),
        };
        node.children.get_or_insert_with(place.intern(key), new)
    }

    fn assign(&mut self, node: &mut Node, place: &Place, value: NodeValue) {
        let is_repeat =
            node.priority == self.priority && node.value.as_ref().is_some_and(|old| *old != value);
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
        (node.value, node.priority, node.place) = (Some(value), self.priority, place.clone());
    }
}
