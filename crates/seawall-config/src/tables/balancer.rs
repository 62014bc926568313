//! The keys of a balancer.

use seawall::{BalancerSettings, Endpoint};

use super::table::{Table, property, shown};
use crate::diagnostic::Diagnostics;
use crate::keys::Type::{Duration, Flag, List, Text};
use crate::keys::{Block, SettingValue};
use crate::syntax::NO_BREAK_SPACE;
use crate::tree::Scalar;

type Key = super::table::Key<BalancerSettings>;

pub(super) static TABLE: Table<BalancerSettings> = Table {
    keys: &[&[
        Key::new("endpoints", List(&Text))
            .doc("The URLs or names of the replicas. Each may be followed by `weight=2`, `tier=1` for a standby, and `provider=NAME`.")
            .setter("endpoints")
            .secret()
            .show(|balancer| {
                let endpoints = Vec::from_iter(balancer.get_endpoints().iter().map(published));
                shown(Some(endpoints).filter(|it| !it.is_empty())?)
            }),
        property!("by-latency", Flag, by_latency, get_by_latency)
            .doc("Whether it prefers the endpoints that answer sooner, or goes by calls in flight and failures alone."),
        property!("ramp", Duration, ramp, get_ramp)
            .doc("How long a new or returning endpoint takes to grow to its whole share."),
        property!("max-ejection", Duration, max_ejection, get_max_ejection)
            .doc("The longest that an ejected endpoint waits for its next trial."),
    ]],
    combine: read_endpoints,
};

fn read_endpoints(
    balancer: BalancerSettings,
    keys: &Block,
    diagnostics: &mut Diagnostics,
) -> BalancerSettings {
    let written = keys
        .get::<Vec<std::sync::Arc<str>>>("endpoints")
        .unwrap_or_default();
    balancer.endpoints((1..).zip(written).map(|(number, text)| {
        let text = text.replace([NO_BREAK_SPACE], " ");
        let (name, options) = text
            .trim()
            .split_once(char::is_whitespace)
            .unwrap_or((text.trim(), ""));
        let problem = if text.contains("${") {
            "has an unresolved placeholder; set it, or give it a fallback as in `${NAME:fallback}`"
        } else if let Some(endpoint) = with_options(Endpoint::new(name), options) {
            return endpoint;
        } else {
            "must be a URL or a name, followed by any of `weight=2`, `tier=1` and `provider=NAME`"
        };
        diagnostics.error(
            keys.place("endpoints"),
            format_args!("item {number} of `endpoints` {problem}"),
        );
        Endpoint::new(name)
    }))
}

fn with_options(mut endpoint: Endpoint, options: &str) -> Option<Endpoint> {
    let mut words = options
        .split(|it: char| it.is_whitespace() || it == '=')
        .filter(|it| !it.is_empty());
    while let Some(option) = words.next() {
        let value = words.next()?;
        endpoint = match &*option.to_ascii_lowercase() {
            "weight" => endpoint.weight(u32::parse(value)?),
            "tier" => endpoint.tier(u32::parse(value)?),
            "provider" => endpoint.provider(value),
            _ => return None,
        };
    }
    Some(endpoint)
}

/// Without the parts of its URL that may be secrets.
fn published(endpoint: &Endpoint) -> SettingValue {
    let (weight, tier) = (endpoint.get_weight(), endpoint.get_tier());
    let words = [
        Some(endpoint.to_string()),
        (weight != 1).then(|| format!("weight={weight}")),
        (tier != 0).then(|| format!("tier={tier}")),
        endpoint.get_provider().map(|it| format!("provider={it}")),
    ];
    SettingValue::Text(Vec::from_iter(words.into_iter().flatten()).join(" ").into())
}
