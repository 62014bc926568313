//! `${NAME}` and `${NAME:fallback}`.

use std::collections::BTreeMap;

use super::{Node, in_brackets, split_key};
use crate::source::{MAX_BYTES, MAX_DEPTH};

/// The most text that resolving all the placeholders of one load may go through.
const MAX_WORK: usize = 4 * MAX_BYTES;
/// What each expansion counts towards that limit, in addition to the length of its text.
const STEP_WORK: usize = 8;

#[derive(Clone, Default)]
pub(crate) struct Environment(pub BTreeMap<String, String>);

impl Environment {
    pub fn of_process() -> Self {
        let variables = std::env::vars_os();
        let readable = variables.filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self(readable.collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

/// Looks names up in the environment, and then among the other keys.
pub(crate) struct Placeholders<'a> {
    tree: &'a Node,
    environment: &'a Environment,
    work: usize,
}

impl<'a> Placeholders<'a> {
    pub fn new(tree: &'a Node, environment: &'a Environment) -> Self {
        Self {
            tree,
            environment,
            work: 0,
        }
    }

    /// Expands the placeholders in `text`, and leaves those that have no value as they are. An
    /// error is the rest of a sentence that starts with the name of the key.
    pub fn resolve(&mut self, text: &str) -> Result<String, String> {
        match text.contains("${") {
            true => self.expand(text, 0),
            false => Ok(text.to_owned()),
        }
    }

    fn expand(&mut self, text: &str, depth: usize) -> Result<String, String> {
        self.work += STEP_WORK + text.len();
        if self.work > MAX_WORK {
            return Err(format!(
                "takes the placeholders past the limit of {} MiB",
                MAX_WORK >> 20
            ));
        }
        if depth > MAX_DEPTH {
            return Err(format!(
                "has placeholders that are circular, or nest deeper than the limit of {MAX_DEPTH}"
            ));
        }
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, opened)) = rest.split_once("${")
            && let Some(length) = find_outside_braces(opened, b'}')
        {
            let inner = &opened[..length];
            let (name, fallback) = match find_outside_braces(inner, b':') {
                Some(colon) => (&inner[..colon], Some(&inner[colon + 1..])),
                None => (inner, None),
            };
            let name = self.expand(name, depth + 1)?;
            expanded.push_str(before);
            match self.look_up(&name).or(fallback) {
                Some(value) => expanded.push_str(&self.expand(value, depth + 1)?),
                None => expanded.extend(["${", inner, "}"]),
            }
            rest = &opened[length + 1..];
        }
        Ok(expanded + rest)
    }

    fn look_up(&self, name: &str) -> Option<&'a str> {
        let underscored = name.to_uppercase().replace('.', "_");
        let variables = [
            name,
            &underscored.replace('-', ""),
            &underscored.replace('-', "_"),
        ];
        let variable = variables
            .into_iter()
            .find_map(|name| self.environment.get(name));
        variable.or_else(|| split_key(name).try_fold(self.tree, step)?.text())
    }
}

fn step<'a>(node: &'a Node, part: &str) -> Option<&'a Node> {
    match in_brackets(part) {
        Some(inner) => {
            (inner.parse().ok().and_then(|index| node.item(index))).or_else(|| node.child(inner))
        }
        None => node.child(part),
    }
}

fn find_outside_braces(text: &str, wanted: u8) -> Option<usize> {
    let mut depth = 0_usize;
    text.bytes().position(|byte| {
        let is_found = depth == 0 && byte == wanted;
        depth = (depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        is_found
    })
}
