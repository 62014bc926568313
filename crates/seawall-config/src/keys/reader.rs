//! Reads a mapping by a table of its keys.

use std::collections::HashSet;
use std::sync::Arc;

use super::parse::{expectation, parse};
use super::{Binding, Block, Convert, Field, SettingValue, Type};
use crate::diagnostic::{Diagnostics, Severity, quoted};
use crate::kinds::Kinds;
use crate::tree::scalar::Percentage;
use crate::tree::{
    Node, NodeValue, Placeholders, Scalar, relaxed, strip_relaxed_prefix, suggestion,
};

const MAX_ITEMS: usize = 256;

/// All that reading a section needs.
pub(crate) struct Reader<'a> {
    pub diagnostics: &'a mut Diagnostics,
    pub kinds: &'a Kinds,
    pub placeholders: Placeholders<'a>,
    /// The severity of an unknown or misplaced key in the format that is being read.
    pub strictness: Severity,
}

/// A hint for an unknown key that tries to set something which only code can set.
pub(crate) fn set_in_code(node: &Node) -> Option<&'static str> {
    let name = relaxed(node.name());
    let hints = [
        (
            "fallback",
            "; fallbacks are set in code, as in `pipeline.prepare(..).run_or(..)`",
        ),
        (
            "batcher",
            "; a batcher is set in code, with `Batcher::builder()`",
        ),
        (
            "redeliver",
            "; redeliveries are set in code, with `Redeliveries::builder()`",
        ),
    ];
    hints
        .into_iter()
        .find_map(|(start, hint)| name.starts_with(start).then_some(hint))
}

impl Reader<'_> {
    /// Reports the keys beneath `node` that are not among these.
    pub fn expect_only(&mut self, node: &Node, known: &[&str]) {
        node.expect_only(known, self.strictness, self.diagnostics);
    }

    /// The entries of a mapping whose keys are names that the user chose.
    pub fn named<'n>(
        &mut self,
        node: Option<&'n Node>,
    ) -> impl Iterator<Item = (&'n str, &'n Node)> + use<'n> {
        node.inspect(|node| node.expect_mapping("", self.strictness, self.diagnostics));
        node.into_iter().flat_map(Node::entries)
    }

    /// As [`block`](Self::block). A single value is an error, whose message shows `example`.
    pub fn block_like(&mut self, node: &Node, fields: &[Field], example: &str) -> Block {
        if !node.has_value() {
            return self.block(node, fields);
        }
        self.expect_keys_like(node, example);
        self.block(&node.split().1, fields)
    }

    pub fn expect_keys_like(&mut self, node: &Node, example: &str) {
        let hint = format_args!("; an example is `{{{example}}}`");
        node.expect_mapping(hint, self.strictness, self.diagnostics);
    }

    /// As [`block`](Self::block). A single value is short for the key `main`.
    pub fn block_or_value(
        &mut self,
        node: &Node,
        name: &'static str,
        fields: &[Field],
        main: &Field,
    ) -> Block {
        if !node.has_value() {
            return self.block(node, fields);
        }
        let (value, keys) = node.split();
        let (mut block, mut short) = (self.block(&keys, fields), Block::default());
        let field = Field {
            name,
            aliases: &[],
            ..*main
        };
        if let Some(binding) = self.field(&value, &field) {
            short.insert(main.name, binding);
        }
        block.merge(&short, self.diagnostics);
        block
    }

    /// The keys beneath `node`. Unknown keys and bad values are reported and left out.
    pub fn block(&mut self, node: &Node, fields: &[Field]) -> Block {
        let mut block = Block::default();
        if node.children().len() == 0 && !node.has_value() {
            return block;
        }
        let names = fields
            .iter()
            .flat_map(|it| it.names().map(move |name| (name, it)));
        self.fill(&mut block, node, &Vec::from_iter(names), fields);
        for field in fields
            .iter()
            .filter(|field| !field.conflicts.is_empty() && block.has(field.name))
        {
            for conflict in field
                .conflicts
                .iter()
                .filter(|conflict| block.has(conflict))
            {
                let written = |field: &Field| field.name_at(block.place(field.name));
                let other = fields.iter().find(|other| other.name == *conflict);
                let (name, conflict) = (written(field), other.map_or(*conflict, written));
                let message = format!("`{name}` and `{conflict}` cannot both be set");
                self.diagnostics.error(block.place(field.name), message);
            }
        }
        block
    }

    /// Reads the children of `node` into `block`. `names` has each field that can be beneath
    /// `node`, with the part of its dotted name that is still to be matched.
    fn fill(&mut self, block: &mut Block, node: &Node, names: &[(&str, &Field)], all: &[Field]) {
        if node.has_value() {
            let first = names.first();
            let hint = first.map(|(name, _)| format!("; one of its keys is `{name}`"));
            node.expect_mapping(hint.unwrap_or_default(), self.strictness, self.diagnostics);
        }
        for (written, child) in node.entries() {
            let (mut exact, mut deeper) = (None, Vec::new());
            for &(name, field) in names {
                match strip_relaxed_prefix(name, written) {
                    Some("") => exact = Some((name, field)),
                    Some(rest) => deeper.push((rest, field)),
                    None => {}
                }
            }
            match exact {
                Some((name, field)) => {
                    let binding = self.field(child, field);
                    if let Some((old, new)) = block.binding(field.name).zip(binding.as_ref()) {
                        old.warn_if_duplicate(new, field.name, self.diagnostics);
                    }
                    // Of two spellings in one document, the main one wins.
                    let wins = |binding: &Binding| {
                        let old = block.binding(field.name).map(|old| old.priority);
                        old.is_none_or(|old| {
                            old < binding.priority + usize::from(field.name.ends_with(name))
                        })
                    };
                    if let Some(binding) = binding.filter(wins) {
                        block.insert(field.name, binding);
                    }
                }
                None if deeper.is_empty() => self.unknown(child, names, all),
                None => self.fill(block, child, &deeper, all),
            }
        }
    }

    fn unknown(&mut self, node: &Node, siblings: &[(&str, &Field)], all: &[Field]) {
        if self.diagnostics.is_full(self.strictness) {
            return;
        }
        if let Some(hint) = set_in_code(node).filter(|_| self.strictness == Severity::Error) {
            return node.report_unknown_with(hint, self.strictness, self.diagnostics);
        }
        let current = siblings
            .iter()
            .filter(|(_, field)| field.successor.is_none());
        let firsts = current.map(|(name, _)| name.split('.').next().unwrap_or(name));
        let mut hint = suggestion(node.name(), firsts);
        if hint.is_empty() {
            let names = all.iter().map(|it| it.successor.unwrap_or(it.name));
            hint = suggestion(node.name(), names);
        }
        let holds_keys = || all.iter().any(|field| node.get(field.name).is_some());
        if hint.is_empty() && self.strictness == Severity::Warning && holds_keys() {
            hint = "; a dot ends a name, unless the name is in brackets as in `[a.b]`".to_owned();
        }
        node.report_unknown_with(&hint, self.strictness, self.diagnostics);
    }

    /// The value of one key, or `None` if it is empty or bad.
    pub fn field(&mut self, node: &Node, field: &Field) -> Option<Binding> {
        if field.kind == Type::Unrelated {
            return None;
        }
        let is_all_if_empty =
            !field.name.starts_with("ignore") && field.name.ends_with("exceptions");
        let field = &Field {
            name: field.name_at(Some(&node.place)),
            ..*field
        };
        for child in node.children() {
            child.each_leaf(&mut |leaf| {
                let message = format_args!("`{}` takes a value, not keys of its own", field.name);
                self.diagnostics
                    .report(self.strictness, Some(&leaf.place), message);
            });
        }
        let value = match field.kind {
            Type::List(&kind) => self.list(node, &Field { kind, ..*field }, is_all_if_empty)?,
            Type::Kinds | Type::Classes => self.list(node, field, is_all_if_empty)?,
            _ if node.items().len() > 0 => {
                let message = format_args!("`{}` takes one value, not a list", field.name);
                self.diagnostics
                    .report(self.strictness, Some(&node.place), message);
                return None;
            }
            _ => match self.text(node)? {
                text if text.trim().is_empty() => {
                    if node.children().len() == 0 {
                        let message =
                            format_args!("`{}` is empty, so it counts as unset", field.name);
                        node.warn(message, self.diagnostics);
                    }
                    return None;
                }
                text => self.scalar(node, field, &text)?,
            },
        };
        let (place, priority) = (Some(node.place.clone()), node.priority);
        Some(Binding {
            value,
            place,
            priority,
        })
    }

    fn text(&mut self, node: &Node) -> Option<String> {
        let text = match node.value.as_ref()? {
            NodeValue::Text(text) => self.placeholders.resolve(text),
            NodeValue::Unreadable(why) => Err(why.to_string()),
        };
        let report = |why| node.error(format!("{} {why}", quoted(node.name())), self.diagnostics);
        text.map_err(report).ok()
    }

    fn list(&mut self, node: &Node, field: &Field, is_all_if_empty: bool) -> Option<SettingValue> {
        if let Some(stray) = node.item_after_gap() {
            let message = format_args!(
                "the items of `{}` must count up from 0 with no gap",
                field.name
            );
            stray.error(message, self.diagnostics);
            return None;
        }
        let mut texts = Vec::new();
        for item in node.items().take(MAX_ITEMS + 1) {
            if item.value.is_none() {
                let message = format_args!("an item of `{}` must be a single value", field.name);
                item.error(message, self.diagnostics);
            }
            texts.extend(self.text(item).map(|text| (item, text)));
        }
        if node.items().len() == 0 {
            let text = self.text(node)?;
            let items = text.split(',').take(MAX_ITEMS + 1);
            texts.extend(items.map(|item| (node, item.to_owned())));
        }
        if texts.len() > MAX_ITEMS {
            let message = format_args!(
                "`{}` has more than the limit of {MAX_ITEMS} items",
                field.name
            );
            node.error(message, self.diagnostics);
            return None;
        }
        texts.retain(|(_, text)| !text.trim().is_empty());
        if matches!(field.kind, Type::Kinds | Type::Classes) {
            let mut seen = HashSet::new();
            texts.retain(|(_, text)| seen.insert(text.trim().to_owned()));
        }
        let items: Arc<[SettingValue]> = (texts.iter())
            .filter_map(|(item, text)| self.scalar(item, field, text.trim()))
            .collect();
        let is_all_waived = items.is_empty()
            && texts
                .iter()
                .any(|(_, text)| self.kinds.is_waived(text.trim()));
        if is_all_waived && is_all_if_empty {
            let message = format_args!(
                "nothing is left of `{}`, so it applies to every error",
                field.name
            );
            node.warn(message, self.diagnostics);
        }
        Some(SettingValue::List(items))
    }

    fn scalar(&mut self, node: &Node, field: &Field, text: &str) -> Option<SettingValue> {
        if field
            .none_word
            .is_some_and(|word| text.trim().eq_ignore_ascii_case(word))
        {
            return Some(SettingValue::None);
        }
        let is_unresolved = text.contains("${");
        let value = match field.kind {
            Type::Kinds | Type::Classes | Type::Code if !is_unresolved => {
                let name = text.trim();
                let is_kept = self.kinds.check_name(
                    name,
                    field.kind != Type::Kinds,
                    &node.place,
                    self.diagnostics,
                );
                // A predicate that is left out still overrides the one that would be inherited.
                let left_out = (field.kind == Type::Code).then_some(SettingValue::None);
                return is_kept.then(|| name.into_value()).or(left_out);
            }
            kind => parse(kind, text),
        };
        let expected = match (value, field.rule) {
            (Some(value), Some((holds, allowed))) if !value.magnitude().is_none_or(holds) => {
                allowed.to_owned()
            }
            (Some(value), _) => {
                if is_unresolved {
                    let message = format_args!("`{}` has a placeholder with no value", field.name);
                    node.warn(message, self.diagnostics);
                }
                if field.kind == Type::Percentage
                    && let Some(ambiguity) = Percentage::parse(text)?.ambiguity(field.name)
                {
                    node.warn(ambiguity, self.diagnostics);
                }
                return Some(value);
            }
            (None, _) => expectation(field, text),
        };
        let (name, found) = (field.name, quoted(text));
        let message = match is_unresolved {
            true => format!(
                "`{name}` is {found}, an unresolved placeholder; set it, or give it a fallback \
                 as in `${{NAME:fallback}}`"
            ),
            false => format!("`{name}` is {found}, but must be {expected}"),
        };
        node.error(message, self.diagnostics);
        None
    }
}
