//! Which of Resilience4j's backoff keys take effect. Many that are written do not.

use std::collections::HashSet;

use super::entries::Entry;
use super::inheritance::Resolved;
use crate::diagnostic::Diagnostics;
use crate::keys::{Block, SettingValue};
use crate::source::Place;
pub(super) use crate::tables::backoff::{EXPONENTIAL, FACTOR, MULTIPLIER, RANDOMIZED};

/// The rules of one module.
#[derive(Clone, Copy)]
pub(super) struct BackoffRules {
    pub wait: &'static str,
    pub cap: &'static str,
    /// A retry inherits most of these keys, and may use both modes at once. A breaker does neither.
    is_retry: bool,
}

pub(super) const RETRY: BackoffRules = BackoffRules {
    wait: "wait-duration",
    cap: "exponential-max-wait-duration",
    is_retry: true,
};

pub(super) const BREAKER: BackoffRules = BackoffRules {
    wait: "wait-duration-in-open-state",
    cap: "exponential-max-wait-duration-in-open-state",
    is_retry: false,
};

impl BackoffRules {
    pub fn keys(&self) -> [&'static str; 5] {
        [EXPONENTIAL, MULTIPLIER, self.cap, RANDOMIZED, FACTOR]
    }

    /// The backoff keys that take effect for an entry which sets the wait itself. For any other
    /// entry it returns `None`, as Resilience4j then keeps the backoff of its base.
    pub fn rebuild(&self, own: &Block, inherited: &Block) -> Option<Block> {
        own.binding(self.wait)?;
        let mut waits = if self.is_retry { inherited } else { own }.only(&self.keys());
        let (is_exponential, is_randomized) = (waits.is_on(EXPONENTIAL), waits.is_on(RANDOMIZED));
        if !is_exponential {
            waits.remove(MULTIPLIER);
        }
        if !is_randomized || !own.has(FACTOR) {
            waits.remove(FACTOR);
        }
        if !waits.has(MULTIPLIER) || (is_randomized && !waits.has(FACTOR)) {
            waits.remove(self.cap);
        }
        Some(waits)
    }

    fn what_is_missing(&self, key: &str, own: &Block, in_force: &Block) -> String {
        let needed = match key {
            _ if !own.has(self.wait) => return format!("`{}` beside it", self.wait),
            FACTOR => format!("{RANDOMIZED}: true"),
            _ if !in_force.is_on(EXPONENTIAL) => format!("{EXPONENTIAL}: true"),
            _ if !in_force.has(MULTIPLIER) => MULTIPLIER.to_owned(),
            _ => FACTOR.to_owned(),
        };
        format!("`{needed}`")
    }
}

/// Every entry of a module, and the keys that take effect in any of them.
pub(super) struct Usage<'a> {
    entries: Vec<(&'a Entry, &'a Resolved)>,
    effective: HashSet<&'a Place>,
}

impl<'a> Usage<'a> {
    pub fn of(entries: impl Iterator<Item = (&'a Entry, &'a Resolved)>) -> Self {
        let entries: Vec<_> = entries.collect();
        let keys = entries
            .iter()
            .flat_map(|(_, resolved)| resolved.waits.iter());
        let effective = keys
            .filter_map(|(_, binding)| binding.place.as_ref())
            .collect();
        Self { entries, effective }
    }

    pub fn report(&self, waits: &BackoffRules, diagnostics: &mut Diagnostics) {
        for (Entry { keys, .. }, resolved) in &self.entries {
            if !waits.is_retry && keys.is_on(EXPONENTIAL) && keys.is_on(RANDOMIZED) {
                let message = format_args!(
                    "a Resilience4j breaker cannot have both `{EXPONENTIAL}` and `{RANDOMIZED}` on"
                );
                diagnostics.error(keys.place(RANDOMIZED), message);
            }
            for key in waits.keys() {
                let Some(place) = keys.place(key) else {
                    continue;
                };
                let in_force = resolved.waits.get(key).unwrap_or(SettingValue::Flag(false));
                if !self.effective.contains(place) && keys.get(key) != Some(in_force) {
                    let missing = waits.what_is_missing(key, keys, &resolved.waits);
                    let message = format_args!(
                        "`{key}` has no effect without {missing}, here as in Resilience4j"
                    );
                    diagnostics.warn(place, message);
                }
            }
        }
    }
}
