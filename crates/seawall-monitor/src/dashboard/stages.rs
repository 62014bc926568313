//! A stage in words: how it is set, and what it has done.

use seawall::{Cache, Policy};

use super::report::Stage;
use crate::inventory::Named;

pub fn describe(stage: &Named<Policy>) -> Stage {
    let status = stage.item.status();
    let fleet = status.fleet.map(|fleet| match fleet.is_degraded {
        true => format!("degraded, last with {} nodes", fleet.nodes),
        false => format!("by {} nodes", fleet.nodes),
    });
    let in_use = |(name, value): (&str, Option<String>)| {
        let value = if name == "shared" {
            fleet.clone()
        } else {
            value
        };
        Some((name.replace('_', " "), value?))
    };
    Stage {
        kind: stage.item.kind().to_string(),
        name: stage.name.to_string(),
        now: status.summary,
        settings: stage
            .item
            .describe()
            .settings()
            .into_iter()
            .filter_map(in_use)
            .collect(),
    }
}

pub fn describe_cache(cache: &Named<Cache>) -> Stage {
    let (now, it) = (cache.item.metrics(), cache.item.settings());
    let settings = [
        ("max entries", it.get_max_entries().to_string()),
        ("time to live", format!("{:?}", it.get_time_to_live())),
        ("max stale", format!("{:?}", it.get_max_stale())),
    ];
    Stage {
        kind: "cache".to_owned(),
        name: cache.name.to_string(),
        now: format!(
            "{} entries, {} of {} loads failed",
            now.entries, now.failed_loads, now.loads
        ),
        settings: settings
            .map(|(name, value)| (name.to_owned(), value))
            .into(),
    }
}
