//! Which profiles are active, and which documents they switch on.

use std::collections::HashMap;
use std::iter::Peekable;

use super::{Document, Layers};
use crate::diagnostic::{Diagnostics, quoted};
use crate::source::MAX_DEPTH;
use crate::tree::{Environment, Node, Placeholders, relaxed};

const MAX_PROFILES: usize = 64;
const SIGNS: [char; 5] = ['!', '&', '|', '(', ')'];

/// The active profiles, in rising priority.
pub(super) struct Profiles {
    names: Vec<String>,
    /// The same names, by their relaxed forms.
    spellings: HashMap<String, String>,
}

impl Profiles {
    /// `documents` are those that have no condition, and `tree` is what they make together.
    pub fn active(layers: &Layers, tree: &Node, documents: &[Document]) -> Self {
        let each = Vec::from_iter(documents.iter().rev().filter_map(Document::spring_keys));
        let mut placeholders = Placeholders::new(tree, &layers.environment);
        let mut listed = |key: &str| -> Vec<String> {
            let variable = format!("SPRING_PROFILES_{}", key.to_uppercase().replace('.', "_"));
            let in_trees = ([tree].into_iter().chain(&each))
                .filter_map(|tree| tree.get(&format!("spring.profiles.{key}")).map(texts));
            let lists = layers
                .environment
                .get(&variable)
                .map(|text| vec![text])
                .into_iter()
                .chain(in_trees);
            // Spring unites the lists of `include`. Of any other key, the first source that has it wins.
            let resolved = (lists
                .take(if key == "include" { usize::MAX } else { 1 })
                .flatten())
            .filter_map(|text| placeholders.resolve(text).ok());
            resolved
                .flat_map(|text| names(&text))
                .take(MAX_PROFILES)
                .collect()
        };
        let mut active = listed("include");
        match layers.profiles.as_slice() {
            [] => active.extend(listed("active")),
            given => active.extend(given.iter().flat_map(|text| names(text))),
        }
        if active.is_empty() {
            active = listed("default");
        }
        if active.is_empty() {
            active.push("default".to_owned());
        }
        let mut profiles = Vec::new();
        active.reverse();
        while let Some(name) = active.pop().filter(|_| profiles.len() < MAX_PROFILES) {
            if !profiles.contains(&name) {
                active.extend(listed(&format!("group.{name}")).into_iter().rev());
                profiles.push(name);
            }
        }
        Self {
            spellings: profiles
                .iter()
                .map(|it| (relaxed(it), it.clone()))
                .collect(),
            names: profiles,
        }
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// If `name` is not active, finds an active profile that differs only in case or punctuation.
    fn near_miss(&self, name: &str) -> Option<&str> {
        let meant = self.spellings.get(&relaxed(name))?;
        (!name.is_empty() && !self.names.iter().any(|it| it == name)).then_some(meant)
    }

    /// Whether an expression such as `prod & !(eu | uk)` holds, or `None` if it is malformed.
    fn satisfy(&self, expression: &str) -> Option<bool> {
        let pieces = expression.split_inclusive(SIGNS).flat_map(|piece| {
            let (name, sign) = piece.split_at(piece.trim_end_matches(SIGNS).len());
            [name.trim(), sign]
        });
        let mut tokens = pieces.filter(|token| !token.is_empty()).peekable();
        self.chain(&mut tokens, 0)
            .filter(|_| tokens.next().is_none())
    }

    /// Operands joined by one operator. Mixing the two takes parentheses.
    fn chain<'a>(
        &self,
        tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
        depth: usize,
    ) -> Option<bool> {
        let mut holds = self.operand(tokens, depth)?;
        let operator = tokens
            .peek()
            .copied()
            .filter(|token| matches!(*token, "&" | "|"));
        while tokens.next_if(|token| Some(*token) == operator).is_some() {
            let next = self.operand(tokens, depth)?;
            holds = if operator == Some("&") {
                holds && next
            } else {
                holds || next
            };
        }
        Some(holds)
    }

    fn operand<'a>(
        &self,
        tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
        depth: usize,
    ) -> Option<bool> {
        match tokens.next().filter(|_| depth < MAX_DEPTH)? {
            "!" => self.operand(tokens, depth + 1).map(|holds| !holds),
            "(" => self
                .chain(tokens, depth + 1)
                .filter(|_| tokens.next() == Some(")")),
            "&" | "|" | ")" => None,
            name => Some(self.names.iter().any(|active| active == name)),
        }
    }
}

fn texts(node: &Node) -> Vec<&str> {
    node.text()
        .into_iter()
        .chain(node.items().filter_map(Node::text))
        .collect()
}

fn names(list: &str) -> Vec<String> {
    let names = list
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty());
    names.take(MAX_PROFILES).map(str::to_owned).collect()
}

/// When a document applies.
#[derive(Default)]
pub(super) struct Condition {
    profiles: Option<Box<Node>>,
    platform: Option<Box<Node>>,
}

impl Condition {
    pub fn of(document: &Document) -> Self {
        let Some(tree) = document.spring_keys() else {
            return Self::default();
        };
        let given = |key| {
            tree.get(key)
                .filter(|node| node.has_value())
                .cloned()
                .map(Box::new)
        };
        Self {
            profiles: given("spring.config.activate.on-profile")
                .or_else(|| given("spring.profiles")),
            platform: given("spring.config.activate.on-cloud-platform"),
        }
    }

    pub fn is_absent(&self) -> bool {
        self.profiles.is_none() && self.platform.is_none()
    }

    pub fn holds(
        &self,
        active: &Profiles,
        environment: &Environment,
        diagnostics: &mut Diagnostics,
    ) -> bool {
        let on_platform = self.platform.as_ref().is_none_or(|node| {
            let is_kubernetes = environment.get("KUBERNETES_SERVICE_HOST").is_some();
            node.text().map(relaxed).as_deref()
                == Some(if is_kubernetes { "kubernetes" } else { "none" })
        });
        let Some(node) = &self.profiles else {
            return on_platform;
        };
        let mut holds = false;
        let expressions = texts(node).into_iter().flat_map(|text| text.split(','));
        for expression in expressions.filter(|expression| !expression.trim().is_empty()) {
            for name in expression.split(SIGNS).map(str::trim) {
                if let Some(meant) = active.near_miss(name) {
                    let (name, meant) = (quoted(name), quoted(meant));
                    let message = format_args!("the profile {name} is not active, but {meant} is");
                    node.warn(message, diagnostics);
                }
            }
            holds |= active.satisfy(expression).unwrap_or_else(|| {
                let message = format_args!(
                    "{} is not a profile expression such as `prod & !(eu | uk)`",
                    quoted(expression)
                );
                node.error(message, diagnostics);
                false
            });
        }
        holds && on_platform
    }
}
