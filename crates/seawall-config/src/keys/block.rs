//! The keys that are set for one policy, and where each was written.

use std::sync::Arc;

use super::{Convert, Field, SettingValue};
use crate::diagnostic::Diagnostics;
use crate::source::Place;

/// A value and its origin. One that comes from a format's defaults has no place.
#[derive(Clone, Debug)]
pub(crate) struct Binding {
    pub value: SettingValue,
    pub place: Option<Place>,
    pub priority: usize,
}

impl Binding {
    /// Warns if one document gives a key two different values, under two of its names.
    pub fn warn_if_duplicate(&self, other: &Self, key: &str, diagnostics: &mut Diagnostics) {
        if self.priority == other.priority && self.value != other.value {
            let message = format_args!("`{key}` is set twice in one document, under two names");
            diagnostics.warn(other.place.as_ref(), message);
        }
    }
}

/// Clones share their keys until one is changed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block(Arc<Vec<(&'static str, Binding)>>);

impl Block {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Binding)> {
        self.0.iter().map(|(key, binding)| (*key, binding))
    }

    pub fn binding(&self, key: &str) -> Option<&Binding> {
        Some(&self.0[self.position(key)?].1)
    }

    fn position(&self, key: &str) -> Option<usize> {
        self.0.iter().position(|(name, _)| *name == key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.binding(key).is_some()
    }

    pub fn get<T: Convert>(&self, key: &str) -> Option<T> {
        T::from_value(&self.binding(key)?.value)
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key) == Some(true)
    }

    pub fn is(&self, key: &str, choice: &str) -> bool {
        self.binding(key).and_then(|binding| binding.value.text()) == Some(choice)
    }

    pub fn place(&self, key: &str) -> Option<&Place> {
        self.binding(key)?.place.as_ref()
    }

    pub fn insert(&mut self, key: &'static str, binding: Binding) {
        self.remove(key);
        Arc::make_mut(&mut self.0).push((key, binding));
    }

    pub fn remove(&mut self, key: &str) -> Option<Binding> {
        let index = self.position(key)?;
        Some(Arc::make_mut(&mut self.0).remove(index).1)
    }

    /// Sets a value that was worked out from what is written at `place`.
    pub fn set(&mut self, key: &'static str, value: impl Convert, place: Option<&Place>) {
        let (value, place) = (value.into_value(), place.cloned());
        self.insert(
            key,
            Binding {
                value,
                place,
                priority: 0,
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

    /// Copies the listed keys, each from the first name of its pair to the second.
    pub fn renamed(&self, names: &[(&str, &'static str)]) -> Self {
        let rename = |(from, to): &(&str, &'static str)| Some((*to, self.binding(from)?.clone()));
        Self(Arc::new(names.iter().filter_map(rename).collect()))
    }

    /// Copies the listed keys.
    pub fn only(&self, keys: &[&str]) -> Self {
        let kept = self.0.iter().filter(|(key, _)| keys.contains(key));
        Self(Arc::new(kept.cloned().collect()))
    }

    /// The keys that start with `prefix`, without it.
    pub fn beneath(&self, prefix: &str) -> Self {
        let rest = |(key, binding): (&'static str, &Binding)| {
            Some((key.strip_prefix(prefix)?, binding.clone()))
        };
        Self(Arc::new(self.iter().filter_map(rest).collect()))
    }

    /// Adds the keys of another spelling of the same entry. The later document wins.
    pub fn merge(&mut self, other: &Self, diagnostics: &mut Diagnostics) {
        for (key, binding) in other.iter() {
            if let Some(old) = self.binding(key) {
                old.warn_if_duplicate(binding, key, diagnostics);
            }
            if self
                .binding(key)
                .is_none_or(|old| old.priority < binding.priority)
            {
                self.insert(key, binding.clone());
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
            let Some(binding) = self.remove(old) else {
                continue;
            };
            let effect = match self.has(current) {
                true => format!("and has no effect as `{current}` is set too"),
                false => format!("which Spring now ignores; it is read here as `{current}`"),
            };
            let message = format_args!("`{old}` is a removed key, {effect}");
            diagnostics.warn(binding.place.as_ref(), message);
            if !self.has(current) {
                self.insert(current, binding);
            }
        }
    }

    /// Sets every key of `nearer`, in place of any value that it has here.
    pub fn overlay(&mut self, nearer: &Self) {
        if self.is_empty() {
            return self.clone_from(nearer);
        }
        for (key, binding) in nearer.iter() {
            self.insert(key, binding.clone());
        }
    }

    /// Removes the keys that conflict with one that `nearer` sets, so that the override wins.
    pub fn remove_conflicting(&mut self, nearer: &Self, fields: &[Field]) {
        for field in fields {
            for conflict in field.conflicts {
                for (winner, loser) in [(field.name, *conflict), (*conflict, field.name)] {
                    if nearer.has(winner) {
                        self.remove(loser);
                    }
                }
            }
        }
    }
}

/// Compares keys and values, and ignores where they were written.
impl PartialEq for Block {
    fn eq(&self, other: &Self) -> bool {
        let is_shared = |(key, binding): (&str, &Binding)| {
            other
                .binding(key)
                .is_some_and(|it| it.value == binding.value)
        };
        Arc::ptr_eq(&self.0, &other.0)
            || (self.0.len() == other.0.len() && self.iter().all(is_shared))
    }
}
