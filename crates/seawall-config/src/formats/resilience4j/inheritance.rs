//! What an entry takes over from its `base-config`, or from `configs.default`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::backoff::Usage;
use super::entries::{Entries, Entry};
use super::keys::Module;
use crate::diagnostic::{Diagnostics, Severity, quoted};
use crate::keys::Block;
use crate::source::{MAX_DEPTH, Place};
use crate::tree::suggestion;

const BASE: &str = "base-config";
pub(super) const DEFAULT: &str = "default";
/// These come from `configs.default` whatever the base is.
const ALWAYS_INHERITED: [&str; 3] = [
    "register-health-indicator",
    "allow-health-indicator-to-fail",
    "event-consumer-buffer-size",
];
/// A breaker's own list replaces the predicate that it would inherit.
const PREDICATES: [(&str, &str); 2] = [
    ("record-exceptions", "record-failure-predicate"),
    ("ignore-exceptions", "ignore-exception-predicate"),
];

/// An entry with all that it inherits.
#[derive(Clone)]
pub(super) struct Resolved {
    pub place: Place,
    pub keys: Block,
    /// The keys of the backoff that are in force, which are inherited only as a whole.
    pub waits: Block,
    /// How many times `base-config` is followed from here.
    depth: usize,
}

/// A module's entries, each with all that it inherits.
pub(super) struct Resolution<'a> {
    pub instances: IndexMap<&'a str, Resolved>,
    pub configs: HashMap<&'a str, Resolved>,
    /// The configs that some entry builds on.
    pub bases: HashSet<&'a str>,
}

pub(super) fn resolve<'a>(
    module: &Module,
    entries: &Entries<'a>,
    diagnostics: &mut Diagnostics,
) -> Resolution<'a> {
    let resolver = Resolver { module, entries };
    let mut configs = HashMap::new();
    for name in entries.configs.keys() {
        resolver.resolve_config(name, &mut configs, diagnostics);
    }
    let default = configs.get(DEFAULT);
    let mut resolved = IndexMap::new();
    for (name, entry) in &entries.instances {
        let base = resolver.base_of_instance(name, entry, diagnostics);
        let mut instance = resolver.derive(base.and_then(|base| configs.get(base)), entry);
        for key in ALWAYS_INHERITED {
            let binding = default.and_then(|default| default.keys.binding(key));
            if let Some(binding) = binding.filter(|_| !instance.keys.has(key)) {
                instance.keys.insert(key, binding.clone());
            }
        }
        resolved.insert(*name, instance);
    }
    if let Some(waits) = module.waits {
        let templates = (entries.configs.iter()).map(|(name, entry)| (entry, &configs[name]));
        let instances = entries.instances.values().zip(resolved.values());
        Usage::of(templates.chain(instances)).report(&waits, diagnostics);
    }
    let all = entries.configs.values().chain(entries.instances.values());
    let bases = all.filter_map(|entry| resolver.config(&entry.keys.get::<Arc<str>>(BASE)?));
    Resolution {
        instances: resolved,
        bases: bases.collect(),
        configs,
    }
}

struct Resolver<'a, 'n> {
    module: &'a Module,
    entries: &'a Entries<'n>,
}

impl<'n> Resolver<'_, 'n> {
    /// Resolves a config and those of its bases that are not resolved yet.
    fn resolve_config(
        &self,
        name: &'n str,
        resolved: &mut HashMap<&'n str, Resolved>,
        diagnostics: &mut Diagnostics,
    ) {
        let (mut chain, mut next) = (IndexSet::new(), Some(name));
        while let Some(name) = next.filter(|name| !resolved.contains_key(name)) {
            chain.insert(name);
            let keys = &self.entries.configs[name].keys;
            next = match keys.has(BASE) {
                true => self.written_base(keys, diagnostics),
                false if self.module.is_breaker() => None,
                false => self
                    .config(DEFAULT)
                    .filter(|base| !chain.contains(*base) && !self.is_base_of_default(name)),
            };
            if next.is_some_and(|base| chain.contains(base)) {
                diagnostics.error(keys.place(BASE), format_args!("`{BASE}` is circular"));
                next = None;
            }
        }
        for name in chain.into_iter().rev() {
            let base = next.and_then(|base| resolved.get(base));
            let config = self.derive(base, &self.entries.configs[name]);
            if config.depth == MAX_DEPTH + 1 {
                let message = format_args!(
                    "`{BASE}` goes back further than the limit of {MAX_DEPTH} configs"
                );
                diagnostics.error(config.keys.place(BASE), message);
            }
            resolved.insert(name, config);
            next = Some(name);
        }
    }

    fn is_base_of_default(&self, name: &str) -> bool {
        let base_of = |name: &str| self.entries.configs.get(name)?.keys.get::<Arc<str>>(BASE);
        let bases = std::iter::successors(base_of(DEFAULT), |name| base_of(name));
        bases.take(MAX_DEPTH).any(|base| *base == *name)
    }

    fn base_of_instance(
        &self,
        name: &str,
        entry: &Entry,
        diagnostics: &mut Diagnostics,
    ) -> Option<&'n str> {
        let is_breaker = self.module.is_breaker();
        if !entry.keys.has(BASE) {
            return self
                .config(name)
                .filter(|_| is_breaker)
                .or(self.config(DEFAULT));
        }
        if is_breaker && entry.keys.is(BASE, name) {
            let message = format_args!(
                "`{BASE}` cannot be a circuit breaker's own name; leave it out, and the config \
                 of that name is used"
            );
            diagnostics.error(entry.keys.place(BASE), message);
        }
        self.written_base(&entry.keys, diagnostics)
    }

    fn written_base(&self, keys: &Block, diagnostics: &mut Diagnostics) -> Option<&'n str> {
        let name = keys.get::<Arc<str>>(BASE)?;
        let base = self.config(&name);
        if base.is_none() && !diagnostics.is_full(Severity::Error) {
            let hint = suggestion(&name, self.entries.configs.keys().copied());
            let (name, module) = (quoted(&name), self.module.name);
            let message =
                format_args!("`{BASE}` is {name}, which is not among `{module}.configs`{hint}");
            diagnostics.error(keys.place(BASE), message);
        }
        base
    }

    fn config(&self, name: &str) -> Option<&'n str> {
        let (name, _) = self.entries.configs.get_key_value(name)?;
        Some(name)
    }

    fn derive(&self, base: Option<&Resolved>, entry: &Entry) -> Resolved {
        let mut keys = base.map(|base| base.keys.clone()).unwrap_or_default();
        for (list, predicate) in PREDICATES {
            if entry.keys.has(list) {
                keys.remove(predicate);
            }
        }
        keys.overlay(&entry.keys);
        let rebuilt = (self.module.waits).and_then(|waits| waits.rebuild(&entry.keys, &keys));
        let waits = rebuilt.or_else(|| base.map(|base| base.waits.clone()));
        Resolved {
            place: entry.place.clone(),
            keys,
            waits: waits.unwrap_or_default(),
            depth: (base.filter(|_| entry.keys.has(BASE))).map_or(0, |base| base.depth + 1),
        }
    }
}
