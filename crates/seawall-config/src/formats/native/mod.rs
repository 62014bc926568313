//! Our own format, under `seawall`.

mod slots;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use seawall::{Preset, StageSource};

use super::{Declare, Draft, Format, KeyGroup, StageDraft};
use crate::diagnostic::{Diagnostics, Severity, quoted};
use crate::keys::{Block, Field, Reader, Type, set_in_code};
use crate::source::Place;
use crate::tables::{extras, http};
use crate::tree::{Node, matches_relaxed, relaxed, suggestion};
use slots::SLOT_NAMES;
pub(crate) use slots::{Form, SLOTS, Slot, is_block};

pub(crate) const FORMAT: Format = Format {
    root: "seawall",
    strictness: Severity::Error,
    read,
    key_groups,
};

pub(crate) const GROUPS: &str = "groups";
const PRESETS: &[&str] = &["standard", "adaptive", "hedged"];

/// The keys of a pipeline that are not blocks.
pub(crate) const PIPELINE: &[Field] = &[
    Field {
        none_word: Some("none"),
        ..Field::new("preset", Type::Choice(PRESETS))
            .doc("The stages to start from. The blocks add to them and override them key by key.")
    },
    Field::new("order", Type::List(&Type::Choice(SLOT_NAMES)))
        .doc("The stages, outermost first. It must name every one that is enabled, except a preset's pacer and adaptive limit."),
    Field::new(GROUPS, Type::List(&Type::Text))
        .doc("The entries of `seawall.groups` whose policies it has in common with their other pipelines."),
];

fn is_key_of_a_pipeline(key: &str) -> bool {
    is_block(key)
        || PIPELINE
            .iter()
            .any(|field| matches_relaxed(field.name, &relaxed(key)))
}

/// Whether an entry of `pipelines` is really a block that lacks indentation. A pipeline may be named
/// `retry` too, so this also looks at the keys beneath it.
fn is_out_of_place(name: &str, node: &Node) -> bool {
    if !is_key_of_a_pipeline(name) || node.entries().any(|(key, _)| is_key_of_a_pipeline(key)) {
        return false;
    }
    let name = relaxed(name);
    let fields = match SLOTS.iter().find(|slot| slot.is_named(&name)) {
        Some(slot) => slot.fields(),
        None if name == "http" => http::TABLE.fields(),
        None => Vec::new(),
    };
    let mut keys = fields.iter().flat_map(Field::names);
    node.has_value() || keys.any(|key| node.get(key).is_some())
}

/// The keys of `defaults`, or those of a pipeline with the defaults beneath them.
#[derive(Clone, Default)]
struct PipelineKeys {
    keys: Block,
    /// Each slot's keys, in the order of [`SLOTS`].
    stages: Vec<Option<(Block, Place)>>,
    http: Option<Block>,
}

/// Reads pipelines. It holds what they all need, so that it is computed once.
struct PipelineReader {
    fields: Vec<Vec<Field>>,
    /// What each preset puts in each slot.
    presets: Vec<Vec<Option<Rc<StageSource>>>>,
    groups: HashMap<Arc<str>, PipelineKeys>,
}

fn by_slot(preset: &&str) -> Vec<Option<Rc<StageSource>>> {
    let preset = Preset::from_name(preset)
        .map(Preset::settings)
        .unwrap_or_default();
    let filling = |slot: &Slot| {
        let stage = preset.get_stages().iter().find(|stage| slot.holds(stage))?;
        Some(Rc::new(stage.source().clone()))
    };
    SLOTS.iter().map(filling).collect()
}

fn expect_sections(root: &Node, reader: &mut Reader<'_>) {
    const SECTIONS: [&str; 6] = [
        "defaults",
        "pipelines",
        GROUPS,
        "store",
        extras::CACHES,
        extras::KEYED,
    ];
    reader.expect_keys_like(root, "defaults: {preset: standard}");
    for (key, node) in root.entries().filter(|(key, _)| !SECTIONS.contains(key)) {
        let hint = "; it belongs beneath `defaults`, or beneath a pipeline's name";
        match set_in_code(node).or(is_key_of_a_pipeline(key).then_some(hint)) {
            Some(hint) => node.report_unknown_with(hint, Severity::Error, reader.diagnostics),
            None => node.report_unknown(SECTIONS, Severity::Error, reader.diagnostics),
        }
    }
}

fn read(root: &Node, reader: &mut Reader<'_>, declare: &mut Declare<'_>) {
    expect_sections(root, reader);
    let mut pipelines = PipelineReader {
        fields: SLOTS.iter().map(Slot::fields).collect(),
        presets: PRESETS.iter().map(by_slot).collect(),
        groups: HashMap::new(),
    };
    let mut undeclared = None;
    let mut defaults = PipelineKeys {
        stages: vec![None; SLOTS.len()],
        ..PipelineKeys::default()
    };
    for (name, node) in reader.named(root.child(GROUPS)) {
        let group = pipelines.read(node, &defaults, reader);
        if !group.keys.is_empty() || group.http.is_some() {
            node.error(
                "a group holds only policies, such as `rate-limiter`",
                reader.diagnostics,
            );
        }
        pipelines.groups.insert(name.into(), group);
    }
    if let Some(node) = root.child("defaults") {
        defaults = pipelines.read(node, &defaults, reader);
        undeclared = Some(pipelines.draft(defaults.clone(), node, reader));
    }
    let mut entries = reader.named(root.child("pipelines")).peekable();
    while let Some((name, node)) = entries.next() {
        if is_out_of_place(name, node) {
            let message = format_args!(
                "{} is read as a pipeline's name here; indent it beneath the pipeline that it is for",
                quoted(name)
            );
            node.error(message, reader.diagnostics);
            continue;
        }
        let draft = pipelines.draft(pipelines.read(node, &defaults, reader), node, reader);
        let is_bare = draft.stages.is_empty() && draft.http.is_none() && node.children().len() == 0;
        let is_misindented = |&(name, next): &(&str, &Node)| is_out_of_place(name, next);
        if is_bare && !node.has_value() && !entries.peek().is_some_and(is_misindented) {
            node.warn(
                "this pipeline has no policies, so its calls are not guarded",
                reader.diagnostics,
            );
        }
        match name {
            "default" => undeclared = Some(draft),
            _ => declare(Some(name), draft, reader),
        }
    }
    if let Some(draft) = undeclared {
        declare(None, draft, reader);
    }
}

impl PipelineReader {
    fn read(&self, node: &Node, base: &PipelineKeys, reader: &mut Reader<'_>) -> PipelineKeys {
        reader.expect_keys_like(node, "preset: standard");
        let mut merged = base.clone();
        let mut own: Vec<Option<(Block, &Node)>> = vec![None; SLOTS.len()];
        for (key, child) in node.entries() {
            if let Some(field) = PIPELINE.iter().find(|field| field.name == key) {
                if let Some(binding) = reader.field(child, field) {
                    merged.keys.insert(field.name, binding);
                }
            } else if key == "http" {
                let block = reader.block_like(child, &http::TABLE.fields(), "connect-timeout: 1s");
                merged.http.get_or_insert_default().overlay(&block);
            } else if let Some(index) = SLOTS.iter().position(|slot| slot.is_named(key)) {
                let block = SLOTS[index].read(key, child, &self.fields[index], reader);
                match &mut own[index] {
                    Some((under_another_name, _)) => {
                        under_another_name.merge(&block, reader.diagnostics)
                    }
                    empty => *empty = Some((block, child)),
                }
            } else {
                self.unknown(key, child, reader.diagnostics);
            }
        }
        for (index, written) in own.into_iter().enumerate() {
            let Some((nearer, node)) = written else {
                continue;
            };
            if let Some((group, _)) = self.grouped(&merged.keys, index).next()
                && nearer.get("enabled") != Some(false)
            {
                let message = format_args!(
                    "this policy is that of the group {}, so its keys belong there",
                    quoted(group)
                );
                node.error(message, reader.diagnostics);
            }
            let inherited = merged.stages[index].take();
            let mut block = inherited.map(|(block, _)| block).unwrap_or_default();
            if block.get("enabled") == Some(false) && !nearer.has("enabled") {
                let message = "the defaults turn this policy off, so these keys have no effect \
                               without `enabled: true`";
                node.warn(message, reader.diagnostics);
            }
            block.remove_conflicting(&nearer, &self.fields[index]);
            block.overlay(&nearer);
            merged.stages[index] = Some((block, node.place.clone()));
        }
        merged
    }

    /// What each of a pipeline's groups puts in a slot.
    fn grouped(
        &self,
        keys: &Block,
        slot: usize,
    ) -> impl Iterator<Item = (&Arc<str>, &(Block, Place))> + use<'_> {
        let names: Vec<Arc<str>> = keys.get(GROUPS).unwrap_or_default();
        names.into_iter().filter_map(move |name| {
            let (name, group) = self.groups.get_key_value(&name)?;
            let written = group.stages[slot].as_ref();
            Some((
                name,
                written.filter(|(keys, _)| keys.get("enabled") != Some(false))?,
            ))
        })
    }

    fn check_groups(&self, keys: &Block, diagnostics: &mut Diagnostics) {
        let names: Vec<Arc<str>> = keys.get(GROUPS).unwrap_or_default();
        for name in names.iter().filter(|name| !self.groups.contains_key(*name)) {
            if diagnostics.is_full(Severity::Error) {
                return;
            }
            let hint = suggestion(name, self.groups.keys().map(|it| &**it));
            let message = format_args!("{} is not among `seawall.{GROUPS}`{hint}", quoted(name));
            diagnostics.error(keys.place(GROUPS), message);
        }
        for (index, slot) in SLOTS.iter().enumerate() {
            if let [(one, _), (other, _), ..] = Vec::from_iter(self.grouped(keys, index))[..] {
                let (one, other, slot) = (quoted(one), quoted(other), slot.name);
                let message = format_args!(
                    "the groups {one} and {other} both have a `{slot}`, and a pipeline has room for one"
                );
                diagnostics.error(keys.place(GROUPS), message);
            }
        }
    }

    fn unknown(&self, key: &str, node: &Node, diagnostics: &mut Diagnostics) {
        if diagnostics.is_full(Severity::Error) {
            return;
        }
        if let Some(hint) = set_in_code(node) {
            return node.report_unknown_with(hint, Severity::Error, diagnostics);
        }
        let mut slots = SLOTS.iter().zip(&self.fields);
        let has_key = |fields: &[Field]| fields[1..].iter().any(|field| relaxed(field.name) == key);
        match slots.find(|(_, fields)| has_key(fields)) {
            Some((slot, _)) => {
                let hint = format!("; it belongs beneath a policy such as `{}`", slot.name);
                node.report_unknown_with(&hint, Severity::Error, diagnostics);
            }
            None => {
                let known = SLOT_NAMES
                    .iter()
                    .copied()
                    .chain(["preset", "order", GROUPS, "http"]);
                node.report_unknown(known, Severity::Error, diagnostics);
            }
        }
    }

    fn draft(&self, merged: PipelineKeys, node: &Node, reader: &mut Reader<'_>) -> Draft {
        self.check_groups(&merged.keys, reader.diagnostics);
        let preset = (PRESETS.iter()).position(|name| merged.keys.is("preset", name));
        let unwritten = SLOTS
            .iter()
            .zip(&merged.stages)
            .filter(|(_, keys)| keys.is_none());
        let need_no_place = Vec::from_iter(
            unwritten
                .map(|(slot, _)| slot.name)
                .filter(|name| ["pacer", "adaptive-limit"].contains(name)),
        );
        let mut stages = Vec::new();
        for (index, written) in merged.stages.into_iter().enumerate() {
            let slot = &SLOTS[index];
            let is_off = written
                .as_ref()
                .is_some_and(|(keys, _)| keys.get("enabled") == Some(false));
            if let Some((group, (block, place))) =
                self.grouped(&merged.keys, index).next().filter(|_| !is_off)
            {
                // Its pipelines may have different presets, so it starts from none of them.
                let mut stage = StageDraft::new(slot.policy, block.clone(), place);
                (stage.label, stage.group) = (slot.label, Some(Arc::clone(group)));
                stages.push((slot.name, stage));
                continue;
            }
            let base = preset.and_then(|preset| self.presets[preset][index].as_ref());
            let from_preset = base
                .and(merged.keys.place("preset"))
                .map(|place| (Block::default(), place.clone()));
            if let Some((block, place)) = written.or(from_preset)
                && block.get("enabled") != Some(false)
            {
                let mut stage = StageDraft::new(slot.policy, block, &place);
                (stage.label, stage.base) = (slot.label, base.cloned());
                stages.push((slot.name, stage));
            }
        }
        if let Some(order) = merged
            .keys
            .get::<Vec<Arc<str>>>("order")
            .filter(|order| !order.is_empty())
        {
            let position = |name: &str| order.iter().position(|it| **it == *name);
            // A preset's pacer and limit need not be named. They then see single attempts, as they do by default.
            let rank = |name: &str| match position(name) {
                None if need_no_place.contains(&name) => {
                    let inner = ["balancer", "attempt-timeout"]
                        .into_iter()
                        .filter_map(position)
                        .min();
                    Some((inner.unwrap_or(order.len()), 0))
                }
                named => Some((named?, 1)),
            };
            let mut report = |message| {
                reader
                    .diagnostics
                    .error(merged.keys.place("order"), message)
            };
            for (_, name) in order
                .iter()
                .enumerate()
                .filter(|(index, name)| position(name) != Some(*index))
            {
                report(format!("`order` names `{name}` twice"));
            }
            for (name, _) in stages.iter().filter(|(name, _)| rank(name).is_none()) {
                report(format!("`order` leaves out `{name}`, which is enabled"));
            }
            stages.sort_by_key(|(name, _)| rank(name));
        }
        let stages = stages.into_iter().map(|(_, stage)| stage).collect();
        Draft {
            http: merged.http,
            ..Draft::new(&node.place, stages)
        }
    }
}

fn key_groups() -> Vec<KeyGroup> {
    let blocks = SLOTS.iter().map(|slot| (slot.name, slot.fields()));
    let mut keys = KeyGroup::new("", false, PIPELINE).keys;
    for (block, fields) in blocks.chain([("http", http::TABLE.fields())]) {
        let names = fields.iter().flat_map(Field::names);
        keys.extend(names.map(|key| format!("{block}.{key}")));
    }
    let short = SLOTS
        .iter()
        .filter_map(|slot| Some((slot.name, slot.main_key()?)));
    keys.extend(short.clone().map(|(name, _)| name.to_owned()));
    let group = |prefix: &str, is_named| KeyGroup {
        prefix: prefix.to_owned(),
        is_named,
        keys: keys.clone(),
        short_forms: short.clone().collect(),
    };
    let mut key_groups = vec![
        group("defaults", false),
        group("pipelines", true),
        group(GROUPS, true),
    ];
    key_groups.extend(extras::groups().map(|group| KeyGroup::new(group.name, true, &group.fields)));
    key_groups.push(KeyGroup::new("store", false, crate::tables::store::FIELDS));
    key_groups
}
