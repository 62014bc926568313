//! Keys: how one is described, and how a mapping of them is read.

mod block;
pub(crate) mod parse;
mod reader;
mod value;

pub use value::{Setting, SettingValue};

pub(crate) use block::{Binding, Block};
pub(crate) use reader::{Reader, set_in_code};
pub(crate) use value::Convert;

use crate::source::Place;
use crate::tree::relaxed;

/// What a key holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Type {
    Flag,
    Count,
    /// A whole number that may be negative.
    Integer,
    Number,
    /// A number that may have the sign `%`.
    Percentage,
    Duration,
    SpringDuration,
    /// A whole number of milliseconds.
    Millis,
    RiptideSpan,
    Ratio,
    /// Riptide's `3 out of 5 in 5 seconds`: a list of a ratio and a duration.
    Rate,
    /// One of a rate limiter's limits, such as `10000 tokens/1m`.
    Limit,
    Text,
    Choice(&'static [&'static str]),
    /// Names of error kinds.
    Kinds,
    /// Java classes that stand for error kinds.
    Classes,
    /// A Java class whose code cannot run here.
    Code,
    List(&'static Type),
    /// Anything at all, which is not read.
    Unrelated,
}

impl Type {
    pub fn is_duration(self) -> bool {
        matches!(self, Self::Duration | Self::List(Self::Duration))
    }
}

/// A test of a number or of a duration's milliseconds, with the words that complete "… must be".
pub(crate) type Rule = (fn(f64) -> bool, &'static str);

/// One key of some format.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    /// The main name, which may be dotted.
    pub name: &'static str,
    pub kind: Type,
    pub doc: &'static str,
    /// Other names that are read as this one.
    pub aliases: &'static [&'static str],
    /// The word that turns the setting off, such as `unlimited`.
    pub none_word: Option<&'static str>,
    pub rule: Option<Rule>,
    /// Keys that cannot be set beside this one. A pipeline's key replaces such a key of the defaults.
    pub conflicts: &'static [&'static str],
    /// The key that this one is an older spelling of.
    pub successor: Option<&'static str>,
}

impl Field {
    pub const fn new(name: &'static str, kind: Type) -> Self {
        Self {
            name,
            kind,
            doc: "",
            aliases: &[],
            none_word: None,
            rule: None,
            conflicts: &[],
            successor: None,
        }
    }

    pub const fn doc(self, doc: &'static str) -> Self {
        Self { doc, ..self }
    }

    pub const fn rule(self, rule: Rule) -> Self {
        Self {
            rule: Some(rule),
            ..self
        }
    }

    pub const fn succeeded_by(self, key: &'static str) -> Self {
        Self {
            successor: Some(key),
            ..self
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    /// Which of its names is written at `place`. Only the end is compared, because the name of an
    /// environment variable holds the whole path.
    pub fn name_at(&self, place: Option<&Place>) -> &'static str {
        let Some(place) = place.filter(|it| !self.aliases.is_empty() && it.name() != self.name)
        else {
            return self.name;
        };
        let written = relaxed(place.name());
        let fitting = self
            .names()
            .filter(|name| written.ends_with(&relaxed(name.rsplit('.').next().unwrap_or(name))));
        fitting.max_by_key(|name| name.len()).unwrap_or(self.name)
    }
}

pub(crate) const AT_LEAST_ONE: Rule = (|number| number >= 1.0, "at least 1");
pub(crate) const POSITIVE: Rule = (|number| number > 0.0, "above zero");
pub(crate) const PERCENTAGE: Rule = (
    |number| (1.0..=100.0).contains(&number),
    "a percentage from 1 to 100",
);
pub(crate) const FRACTION: Rule = (|number| (0.0..=1.0).contains(&number), "from 0 to 1");
