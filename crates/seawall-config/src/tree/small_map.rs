//! The map that holds a node's children or items.

use std::borrow::Borrow;
use std::hash::Hash;
use std::mem;

use indexmap::IndexMap;

use super::Node;

/// Up to this many entries are searched linearly.
const MAX_LINEAR: usize = 8;

/// A map in the file's order. Nearly all are tiny, and a hash table for each would double the
/// tree's memory.
#[derive(Clone, Debug)]
pub(crate) enum SmallMap<K> {
    Few(Vec<(K, Node)>),
    Many(Box<IndexMap<K, Node>>),
}

impl<K: Hash + Eq> SmallMap<K> {
    pub const NONE: Self = Self::Few(Vec::new());

    pub fn len(&self) -> usize {
        match self {
            Self::Few(nodes) => nodes.len(),
            Self::Many(nodes) => nodes.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn clear(&mut self) {
        *self = Self::NONE;
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &Node)> {
        (0..self.len()).map(move |index| match self {
            Self::Few(nodes) => (&nodes[index].0, &nodes[index].1),
            Self::Many(nodes) => nodes.get_index(index).expect("it is below the length"),
        })
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&Node>
    where
        K: Borrow<Q>,
    {
        match self {
            Self::Few(nodes) => (nodes.iter())
                .find(|(known, _)| known.borrow() == key)
                .map(|(_, node)| node),
            Self::Many(nodes) => nodes.get(key),
        }
    }

    pub fn get_or_insert_with(&mut self, key: K, new: impl FnOnce() -> Node) -> &mut Node {
        if let Self::Few(nodes) = self
            && nodes.len() == MAX_LINEAR
        {
            *self = Self::Many(Box::new(mem::take(nodes).into_iter().collect()));
        }
        match self {
            Self::Few(nodes) => {
                let known = nodes.iter().position(|(known, _)| *known == key);
                let index = known.unwrap_or(nodes.len());
                if known.is_none() {
                    nodes.reserve_exact(1);
                    nodes.push((key, new()));
                }
                &mut nodes[index].1
            }
            Self::Many(nodes) => nodes.entry(key).or_insert_with(new),
        }
    }
}
