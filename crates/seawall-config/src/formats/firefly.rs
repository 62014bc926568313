//! Firefly's data starter, under `firefly.data`. It is read as its guide describes it.

use std::time::Duration;

use super::{Declare, Draft, Format, KeyGroup, StageDraft, java_breaker};
use crate::diagnostic::Severity;
use crate::keys::Type::{Count, Flag, Millis, Number, SpringDuration};
use crate::keys::{AT_LEAST_ONE, Block, Field, PERCENTAGE, POSITIVE, Reader};
use crate::source::Place;
use crate::tables::{self, AnyPolicyTable};
use crate::tree::Node;

pub(super) const FORMAT: Format = Format {
    root: "firefly",
    strictness: Severity::Warning,
    read,
    key_groups,
};

const GLOBAL: &str = "data.orchestration.resiliency";
const PROVIDERS: &str = "data.enrichment.providers";
const TIMEOUT: &str = "timeout-duration";
const SECOND: Duration = Duration::from_secs(1);

/// Each of these is the name of a policy followed by one of our own keys for it.
const KEYS: &[Field] = &[
    Field::new("circuit-breaker-enabled", Flag),
    Field::new("circuit-breaker-failure-rate-threshold", Number).rule(PERCENTAGE),
    Field::new("circuit-breaker-slow-call-rate-threshold", Number).rule(PERCENTAGE),
    Field::new(
        "circuit-breaker-slow-call-duration-threshold",
        SpringDuration,
    )
    .rule(POSITIVE),
    Field::new(
        "circuit-breaker-wait-duration-in-open-state",
        SpringDuration,
    )
    .rule(POSITIVE),
    Field::new(
        "circuit-breaker-permitted-number-of-calls-in-half-open-state",
        Count,
    )
    .rule(AT_LEAST_ONE),
    Field::new("circuit-breaker-sliding-window-size", Count).rule(AT_LEAST_ONE),
    Field::new("circuit-breaker-minimum-number-of-calls", Count).rule(AT_LEAST_ONE),
    Field::new("retry-enabled", Flag),
    Field::new("retry-max-attempts", Count).rule(AT_LEAST_ONE),
    Field::new("retry-wait-duration", SpringDuration),
    Field::new("rate-limiter-enabled", Flag),
    Field::new("rate-limiter-limit-for-period", Count).rule(AT_LEAST_ONE),
    Field::new("rate-limiter-limit-refresh-period", SpringDuration).rule(POSITIVE),
    Field::new("rate-limiter-timeout-duration", SpringDuration),
    Field::new("bulkhead-enabled", Flag),
    Field::new("bulkhead-max-concurrent-calls", Count),
    Field::new("bulkhead-max-wait-duration", SpringDuration),
];

/// A provider's timeout, and the spellings of Firefly's source where they are not the guide's.
const PROVIDER_KEYS: &[Field] = &[
    Field::new(TIMEOUT, SpringDuration).rule(POSITIVE),
    Field::new("timeout-ms", Millis)
        .rule(POSITIVE)
        .succeeded_by(TIMEOUT),
    Field::new("circuit-breaker-wait-duration-in-open-state-ms", Millis)
        .rule(POSITIVE)
        .succeeded_by("circuit-breaker-wait-duration-in-open-state"),
    Field::new("retry-wait-duration-ms", Millis).succeeded_by("retry-wait-duration"),
    Field::new("rate-limit-for-period", Count)
        .rule(AT_LEAST_ONE)
        .succeeded_by("rate-limiter-limit-for-period"),
    Field::new("rate-limit-refresh-period-ms", Millis)
        .rule(POSITIVE)
        .succeeded_by("rate-limiter-limit-refresh-period"),
];

fn read(root: &Node, reader: &mut Reader<'_>, declare: &mut Declare<'_>) {
    let (global, providers) = (root.get(GLOBAL), root.get(PROVIDERS));
    let Some(place) = global.or(providers).map(|node| &node.place) else {
        return;
    };
    let global = global
        .map(|node| reader.block(node, KEYS))
        .unwrap_or_default();
    let fields = [KEYS, PROVIDER_KEYS].concat();
    for (name, node) in reader.named(providers) {
        let mut keys = global.clone().or(TIMEOUT, 30 * SECOND);
        keys.overlay(&with_guide_names(reader.block(node, &fields), reader));
        declare(Some(name), draft(&keys, &node.place), reader);
    }
    declare(None, draft(&global, place), reader);
}

/// Of two spellings in one document, the one that Firefly itself reads wins.
fn with_guide_names(mut keys: Block, reader: &mut Reader<'_>) -> Block {
    for field in PROVIDER_KEYS {
        let Some((guides, binding)) = field
            .successor
            .and_then(|key| Some((key, keys.remove(field.name)?)))
        else {
            continue;
        };
        match keys.binding(guides) {
            Some(other) if other.priority > binding.priority => continue,
            Some(other) if other.priority == binding.priority && other.value != binding.value => {
                let message =
                    format_args!("`{guides}` has no effect, as `{}` is set too", field.name);
                reader.diagnostics.warn(other.place.as_ref(), message);
            }
            _ => {}
        }
        keys.insert(guides, binding);
    }
    keys
}

fn draft(keys: &Block, place: &Place) -> Draft {
    let mut stages = Vec::new();
    let mut add = |policy: &'static dyn AnyPolicyTable,
                   is_on_by_default,
                   with_defaults: fn(Block) -> Block| {
        let block = keys.beneath(&format!("{}-", policy.name()));
        if block.get("enabled").unwrap_or(is_on_by_default) {
            stages.push(StageDraft::new(policy, with_defaults(block), place));
        }
    };
    add(tables::BULKHEAD, false, |bulkhead| {
        bulkhead
            .or("max-concurrent-calls", 25_u32)
            .or("max-wait-duration", SECOND / 2)
    });
    add(tables::LIMITER, false, |limiter| {
        limiter
            .or("limit-for-period", 100_u32)
            .or("limit-refresh-period", SECOND)
            .or("timeout-duration", 5 * SECOND)
            .or("borrowing", true)
    });
    add(tables::BREAKER, true, |breaker| {
        java_breaker(breaker.or("minimum-number-of-calls", 10_u32))
    });
    add(tables::RETRY, true, |retry| {
        retry
            .or("max-attempts", 3_u32)
            .or("wait-duration", 5 * SECOND)
    });
    if keys.has(TIMEOUT) {
        stages.push(StageDraft::new(
            tables::TIMEOUT,
            keys.only(&[TIMEOUT]),
            place,
        ));
    }
    Draft::new(place, stages)
}

fn key_groups() -> Vec<KeyGroup> {
    vec![
        KeyGroup::new(GLOBAL, false, KEYS),
        KeyGroup::new(PROVIDERS, true, &[KEYS, PROVIDER_KEYS].concat()),
    ]
}
