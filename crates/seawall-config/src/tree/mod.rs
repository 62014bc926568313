//! The tree of keys that all the files become, and the placeholders in its values.

mod names;
mod node;
mod placeholders;
pub(crate) mod scalar;
mod small_map;

pub(crate) use names::{after_spelling, closest, relaxed, spells, split_key, suggestion};
pub(crate) use node::{Node, Written};
pub(crate) use placeholders::{Environment, Placeholders};
pub(crate) use scalar::Scalar;
