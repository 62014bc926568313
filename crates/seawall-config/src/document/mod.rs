//! Any file as a tree of keys, with positions, limits and diagnostics.

mod branches;
mod merge;
mod names;
mod node;
pub(crate) mod scalar;
mod source;
pub(crate) mod syntax;

pub(crate) use merge::{Merger, split_key};
pub(crate) use names::{after_spelling, closest, relaxed, spells, suggestion};
pub(crate) use node::{Node, Written};
pub(crate) use scalar::Scalar;
pub(crate) use source::{Place, Source, Syntax};

/// The largest file, and the most that its aliases may add.
pub(crate) const MOST_BYTES: usize = 4 << 20;
pub(crate) const MOST_LEVELS: usize = 64;
/// A key or an item can take two bytes in a file, and takes some two hundred in the tree.
const MOST_KEYS: usize = 500_000;
