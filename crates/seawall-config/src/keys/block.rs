//! The keys that are set for one policy, and where each was written.

use std::sync::Arc;

use super::{Convert, Field, SettingValue};
use crate::diagnostic::{Diagnostics, quoted};
use crate::source::Place;

/// A value and its origin. One that comes from a format's defaults has no place.
#[derive(Clone, Debug)]
pub(crate) struct Given {
    pub value: SettingValue,
    pub place: Option<Place>,
    pub rank: usize,
}

impl Given {
    /// One of the two has no effect, and neither comes from a later document.
    pub fn warn_of_a_twin(&self, twin: &Self, key: &str, diagnostics: &mut Diagnostics) {
        if self.rank == twin.rank && self.value != twin.value {
            let message = format_args!("`{key}` is set twice in one document, under two names");
            diagnostics.warn(twin.place.as_ref(), message);
        }
    }
}

/// Clones share their keys until one is changed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block(Arc<Vec<(&'static str, Given)>>);

impl Block {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Given)> {
        self.0.iter().map(|(key, given)| (*key, given))
    }

    pub fn given(&self, key: &str) -> Option<&Given> {
        Some(&self.0[self.position(key)?].1)
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.0.iter().position(|(name, _)| *name == key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.given(key).is_some()
    }

    pub fn get<T: Convert>(&self, key: &str) -> Option<T> {
        T::from_value(&self.given(key)?.value)
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key) == Some(true)
    }

    pub fn is(&self, key: &str, choice: &str) -> bool {
        self.given(key).and_then(|given| given.value.text()) == Some(choice)
    }

    pub fn place(&self, key: &str) -> Option<&Place> {
        self.given(key)?.place.as_ref()
    }

    pub fn insert(&mut self, key: &'static str, given: Given) {
        self.remove(key);
        Arc::make_mut(&mut self.0).push((key, given));
    }

    pub fn remove(&mut self, key: &str) -> Option<Given> {
        let index = self.position(key)?;
        Some(Arc::make_mut(&mut self.0).remove(index).1)
    }

    /// Sets a value that was worked out from what is written at `place`.
    pub fn set(&mut self, key: &'static str, value: impl Convert, place: Option<&Place>) {
        let (value, place) = (value.into_value(), place.cloned());
        self.insert(
            key,
            Given {
                value,
                place,
                rank: 0,
            },
        );
    }

    /// Gives a key a format's default, unless it is set.
    pub fn or(mut self, key: &'static str, default: impl Convert) -> Self {
        if !self.has(key) {
            self.set(key, default, None);
        }
        self
    }

    /// Some of its keys, under other names.
    pub fn renamed(&self, names: &[(&str, &'static str)]) -> Self {
        let rename = |(from, to): &(&str, &'static str)| Some((*to, self.given(from)?.clone()));
        Self(Arc::new(names.iter().filter_map(rename).collect()))
    }

    /// Some of its keys.
    pub fn only(&self, keys: &[&str]) -> Self {
        let kept = self.0.iter().filter(|(key, _)| keys.contains(key));
        Self(Arc::new(kept.cloned().collect()))
    }

    /// The keys that start with `prefix`, without it.
    pub fn beneath(&self, prefix: &str) -> Self {
        let rest =
            |(key, given): (&'static str, &Given)| Some((key.strip_prefix(prefix)?, given.clone()));
        Self(Arc::new(self.iter().filter_map(rest).collect()))
    }

    /// Adds the keys of another spelling of the same entry. The later document wins.
    pub fn merge(&mut self, other: &Self, diagnostics: &mut Diagnostics) {
        for (key, given) in other.iter() {
            if let Some(old) = self.given(key) {
                old.warn_of_a_twin(given, key, diagnostics);
            }
            if self.given(key).is_none_or(|old| old.rank < given.rank) {
                self.insert(key, given.clone());
            }
        }
    }

    /// Reads each key that its library has dropped as its successor, unless that is set too.
    pub fn replace_old_keys(&mut self, fields: &[Field], diagnostics: &mut Diagnostics) {
        if self.is_empty() {
            return;
        }
        for (old, current) in fields
            .iter()
            .filter_map(|field| Some((field.name, field.successor?)))
        {
            let Some(given) = self.remove(old) else {
                continue;
            };
            let (old, place) = (quoted(old), given.place.as_ref());
            if self.has(current) {
                diagnostics.warn(
                    place,
                    format_args!(
                        "{old} is a removed key, and has no effect as `{current}` is set too"
                    ),
                );
            } else {
                diagnostics.warn(
                    place,
                    format_args!(
                        "{old} is a removed key, which Spring now ignores; it is read here as \
                         `{current}`"
                    ),
                );
                self.insert(current, given);
            }
        }
    }

    /// Overrides it key by key.
    pub fn overlay(&mut self, nearer: &Self) {
        if self.is_empty() {
            return self.clone_from(nearer);
        }
        for (key, given) in nearer.iter() {
            self.insert(key, given.clone());
        }
    }

    /// Drops the keys that a nearer layer says another way.
    pub fn yield_to(&mut self, nearer: &Self, fields: &[Field]) {
        for field in fields {
            for rival in field.rivals {
                for (winner, loser) in [(field.name, *rival), (*rival, field.name)] {
                    if nearer.has(winner) {
                        self.remove(loser);
                    }
                }
            }
        }
    }
}

/// The same keys have the same values, wherever they were written.
impl PartialEq for Block {
    fn eq(&self, other: &Self) -> bool {
        let is_shared = |(key, given): (&str, &Given)| {
            other.given(key).is_some_and(|it| it.value == given.value)
        };
        Arc::ptr_eq(&self.0, &other.0)
            || (self.0.len() == other.0.len() && self.iter().all(is_shared))
    }
}
