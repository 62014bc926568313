//! The tree of keys that all the files become, and the placeholders in its values.

mod names;
mod node;
mod placeholders;
pub(crate) mod scalar;
mod small_map;

pub(crate) use names::{
    closest, in_brackets, matches_relaxed, relaxed, split_key, strip_relaxed_prefix, suggestion,
};
pub(crate) use node::{Node, NodeValue};
pub(crate) use placeholders::{Environment, Placeholders};
pub(crate) use scalar::Scalar;
