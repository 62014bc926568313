//! The tree that every file becomes.

use std::sync::Arc;
use std::{fmt, mem};

use super::small_map::SmallMap;
use super::{in_brackets, relaxed, suggestion};
use crate::diagnostic::{Diagnostics, Severity, quoted};
use crate::source::Place;

/// A key of a file, with its value and the keys beneath it.
///
/// Dotted keys are nested keys, and `maxAttempts`, `max-attempts` and `max_attempts` are one key.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub place: Place,
    pub value: Option<NodeValue>,
    /// The keys beneath it, by relaxed name. Names that the user chooses are kept as written.
    pub children: SmallMap<Arc<str>>,
    /// Its items by their indexes, which a `.properties` file may give in any order.
    pub items: SmallMap<usize>,
    /// The priority of the document that gave the value or the items.
    pub priority: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NodeValue {
    Text(Arc<str>),
    Unreadable(Arc<str>),
}

impl Node {
    pub fn new(place: Place) -> Self {
        Self {
            place,
            value: None,
            children: SmallMap::NONE,
            items: SmallMap::NONE,
            priority: 0,
        }
    }

    /// The last part of its key, as the file spells it.
    pub fn name(&self) -> &str {
        let name = self.place.name();
        in_brackets(name).unwrap_or(name)
    }

    /// The key beneath it with this name, which may be dotted.
    pub fn get(&self, key: &str) -> Option<&Self> {
        key.split('.').try_fold(self, Self::child)
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        (self.children.get(name)).or_else(|| self.children.get(&*relaxed(name)))
    }

    /// The keys beneath it, in the file's order.
    pub fn children(&self) -> impl ExactSizeIterator<Item = &Self> {
        self.children.iter().map(|(_, child)| child)
    }

    /// The keys beneath it, each with its relaxed name, or with the name that the user chose.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        self.children.iter().map(|(key, child)| (&**key, child))
    }

    /// Its items, if it is a list.
    pub fn items(&self) -> impl ExactSizeIterator<Item = &Self> {
        let mut items: Vec<_> = self.items.iter().collect();
        items.sort_by_key(|(index, _)| **index);
        items.into_iter().map(|(_, item)| item)
    }

    /// The item that comes after a gap in the indexes.
    pub fn item_after_gap(&self) -> Option<&Self> {
        let mut items = self.items.iter();
        let stray = items.find(|(index, _)| **index >= self.items.len());
        stray.map(|(_, item)| item)
    }

    pub fn item(&self, index: usize) -> Option<&Self> {
        self.items.get(&index)
    }

    /// Its value, if it is neither a list nor a mapping. A null is the empty text.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Some(NodeValue::Text(text)) => Some(text),
            _ => None,
        }
    }

    /// Reports every key beneath it that is not one of these, with the likely intended one.
    pub fn expect_only(&self, known: &[&str], severity: Severity, diagnostics: &mut Diagnostics) {
        self.expect_mapping("", severity, diagnostics);
        let spellings: Vec<_> = known.iter().map(|name| relaxed(name)).collect();
        for (_, child) in self
            .entries()
            .filter(|(key, _)| !spellings.contains(&relaxed(key)))
        {
            child.report_unknown(known.iter().copied(), severity, diagnostics);
        }
    }

    /// Reports an error at this key.
    pub fn error(&self, message: impl fmt::Display, diagnostics: &mut Diagnostics) {
        diagnostics.error(&self.place, message);
    }

    /// Reports a warning at this key.
    pub fn warn(&self, message: impl fmt::Display, diagnostics: &mut Diagnostics) {
        diagnostics.warn(&self.place, message);
    }

    pub fn report_unknown<'a>(
        &self,
        known: impl IntoIterator<Item = &'a str>,
        severity: Severity,
        diagnostics: &mut Diagnostics,
    ) {
        if !diagnostics.is_full(severity) {
            self.report_unknown_with(&suggestion(self.name(), known), severity, diagnostics);
        }
    }

    /// An error is reported once. A warning is given for each value that has no effect.
    pub fn report_unknown_with(
        &self,
        hint: &str,
        severity: Severity,
        diagnostics: &mut Diagnostics,
    ) {
        let name = quoted(self.name());
        match severity {
            Severity::Error if hint.is_empty() => {
                let version = env!("CARGO_PKG_VERSION");
                let message = format_args!("unknown key {name}; Seawall {version} has no such key");
                self.error(message, diagnostics);
            }
            Severity::Error => self.error(format_args!("unknown key {name}{hint}"), diagnostics),
            Severity::Warning => self.each_leaf(&mut |leaf| {
                leaf.warn(
                    format_args!("unknown key {name} has no effect{hint}"),
                    diagnostics,
                );
            }),
        }
    }

    pub fn each_leaf(&self, visit: &mut impl FnMut(&Self)) {
        if self.children.is_empty() || self.has_value() {
            visit(self);
        }
        self.children().for_each(|child| child.each_leaf(visit));
    }

    /// Reports a value or a list where keys belong, with `hint` at the end of the message.
    pub fn expect_mapping(
        &self,
        hint: impl fmt::Display,
        severity: Severity,
        diagnostics: &mut Diagnostics,
    ) {
        if self.has_value() {
            let name = match self.name() {
                "" => "the file".to_owned(),
                name => quoted(name),
            };
            let found = if self.items.is_empty() {
                "a single value"
            } else {
                "a list"
            };
            let message = format_args!("{name} must hold keys, but holds {found}{hint}");
            diagnostics.report(severity, Some(&self.place), message);
        }
    }

    /// Splits it into a node with its value or items, and a node with its keys. A node has both
    /// if one document gives it a value and another gives it keys.
    pub fn split(&self) -> (Self, Self) {
        let mut value = self.clone();
        let keys = Self {
            children: mem::replace(&mut value.children, SmallMap::NONE),
            ..Self::new(self.place.clone())
        };
        (value, keys)
    }

    pub fn has_value(&self) -> bool {
        !self.items.is_empty() || (self.value.is_some() && self.text() != Some(""))
    }
}
