//! Resilience4j for Spring Boot, under `resilience4j`.

mod backoff;
mod entries;
mod inheritance;
mod keys;
mod stages;

use indexmap::IndexSet;
use seawall::PolicyKind;

use super::{Declare, Draft, Format, KeyGroup, StageDraft};
use crate::diagnostic::{Diagnostics, Severity, quoted};
use crate::keys::Reader;
use crate::tree::Node;
use entries::Entries;
use inheritance::{DEFAULT, Resolution};
use keys::{MODULES, Module};

pub(crate) const FORMAT: Format = Format {
    root: "resilience4j",
    strictness: Severity::Warning,
    read,
    key_groups,
};

/// Resilience4j's sections that hold no policies.
const UNRELATED: [&str; 2] = ["scheduled", "micrometer"];

fn read(root: &Node, reader: &mut Reader<'_>, declare: &mut Declare<'_>) {
    let modules = MODULES.iter().map(|module| module.name);
    reader.expect_only(root, &modules.chain(UNRELATED).collect::<Vec<_>>());

    let mut sections = Vec::new();
    for module in MODULES {
        if let Some(node) = root.child(module.name) {
            sections.push((module, Entries::read(module, node, reader)));
        }
    }
    let aspect_order = |module: &Module| {
        let (key, default) = module.aspect_order;
        let written = (sections.iter()).find_map(|(_, entries)| entries.settings.get::<f64>(key));
        written.map_or(default, |order| order as i32)
    };
    let mut outermost_first: Vec<_> = sections.iter().collect();
    outermost_first.sort_by_key(|(module, _)| aspect_order(module));

    let mut names = IndexSet::new();
    let mut modules = Vec::new();
    for (module, entries) in outermost_first {
        names.extend(entries.instances.keys().copied());
        names.extend(entries.configs.keys().filter(|name| **name != DEFAULT));
        modules.push((
            *module,
            inheritance::resolve(module, entries, reader.diagnostics),
        ));
    }
    for name in names.into_iter().map(Some).chain([None]) {
        if let Some(draft) = draft(name, &modules, reader.diagnostics) {
            declare(name, draft, reader);
        }
    }
}

/// As with Resilience4j's annotations, a name gets its instance, or else the config of that name, or else the
/// default one. Which annotations a method had is not in the files. So a name that has instances is taken to have
/// no use for a module's default, and any other gets them all.
fn draft(
    name: Option<&str>,
    modules: &[(&Module, Resolution<'_>)],
    diagnostics: &mut Diagnostics,
) -> Option<Draft> {
    let instance = name.and_then(|name| modules.iter().find_map(|(_, it)| it.instances.get(name)));
    let (mut stages, mut left_out, mut place) =
        (Vec::new(), Vec::new(), instance.map(|it| &it.place));
    // A config that others build on is probably no pipeline's name, and so is not listed as one.
    let mut is_on_demand = name.is_some() && instance.is_none();
    for (
        module,
        Resolution {
            instances,
            configs,
            bases,
        },
    ) in modules
    {
        let config = name
            .filter(|name| *name != DEFAULT)
            .and_then(|name| configs.get(name));
        if let Some((name, config)) = name.zip(config) {
            is_on_demand &= bases.contains(name);
            place.get_or_insert(&config.place);
        }
        let entry = match (
            name.and_then(|name| instances.get(name)).or(config),
            configs.get(DEFAULT),
        ) {
            (Some(own), _) => own,
            (None, Some(default)) if instance.is_none() => default,
            (None, default) => {
                left_out.extend(default.map(|_| module.name));
                continue;
            }
        };
        stages.push((module, entry));
    }
    let place = place.or(Some(&stages.first()?.1.place))?;
    if let (Some(name), [first, ..]) = (name, &left_out[..]) {
        let message = format_args!(
            "{} has instances, so it does not get `configs.default` of `{}` as other names do; if it should, \
             give it an instance there too, such as `{first}.instances.NAME.base-config: default`",
            quoted(name),
            left_out.join("` or `"),
        );
        diagnostics.warn(place, message);
    }
    // What only a template lacks is no mistake, as its instances may add it.
    let mut unheard = Diagnostics::default();
    let diagnostics = if is_on_demand {
        &mut unheard
    } else {
        diagnostics
    };
    let stages = stages.into_iter().map(|(module, entry)| {
        StageDraft::new(
            module.policy,
            (module.translate)(entry, diagnostics),
            &entry.place,
        )
    });
    Some(Draft {
        is_on_demand,
        ..Draft::new(place, stages.collect())
    })
}

/// Each module's `tags`, with the kind of its policies.
pub(crate) fn tags(root: &Node, reader: &mut Reader<'_>) -> Vec<(PolicyKind, String, String)> {
    let mut tags = Vec::new();
    for module in MODULES {
        let Some(node) = root.child(module.name).and_then(|it| it.child("tags")) else {
            continue;
        };
        let mut pending = Vec::from_iter(node.children().map(|it| (it.name().to_owned(), it)));
        while let Some((name, node)) = pending.pop() {
            pending.extend(
                node.children()
                    .map(|it| (format!("{name}.{}", it.name()), it)),
            );
            match node.text().map(|text| reader.placeholders.resolve(text)) {
                Some(Ok(value)) => tags.push((module.kind, name, value)),
                Some(Err(problem)) => node.warn(problem, reader.diagnostics),
                None => {}
            }
        }
    }
    tags
}

fn key_groups() -> Vec<KeyGroup> {
    let mut key_groups = Vec::new();
    for module in MODULES {
        key_groups.push(KeyGroup::new(module.name, false, &module.settings()));
        for group in module.groups() {
            key_groups.push(KeyGroup::new(
                &format!("{}.{group}", module.name),
                true,
                &module.fields(),
            ));
        }
    }
    key_groups
}
