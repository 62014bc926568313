//! A scenario from a file, and to one.

use std::path::Path;
use std::time::Duration;

use seawall_config::ScenarioFile;
use seawall_simulate::{Conditions, Scenario};
use serde_json::{Map, Value, json};

use crate::files;

/// Writes the file's problems to standard error.
pub fn read(path: &Path) -> anyhow::Result<Scenario> {
    match ScenarioFile::load(path) {
        Ok(file) => {
            files::note(file.warnings());
            Ok(file.into_scenario())
        }
        Err(error) => {
            files::note(error.diagnostics());
            anyhow::bail!("the scenario is invalid")
        }
    }
}

/// As JSON that [`read`] takes. Each fault has the keys in which it differs from the usual.
pub fn to_json(scenario: &Scenario) -> Value {
    let usual = keys(&scenario.usual);
    let faults = scenario.faults.iter().map(|fault| {
        let mut changes = keys(&fault.apply(&scenario.usual));
        changes.retain(|key, value| usual.get(key) != Some(value));
        changes.extend([
            ("from".to_owned(), time(fault.from)),
            ("until".to_owned(), time(fault.until)),
        ]);
        // A fault that is back at the usual latency would otherwise be warned about.
        if changes.len() == 2 {
            changes.insert("latency".to_owned(), usual["latency"].clone());
        }
        changes
    });
    let mut service = usual.clone();
    let mut traffic = json!({"rate": service.remove("rate"), "clients": scenario.clients, "timeout": time(scenario.timeout)});
    if let Some(patience) = scenario.patience {
        traffic["patience"] = time(patience);
    }
    for (unit, amount) in &scenario.usage {
        traffic["usage"][unit] = json!(amount);
    }
    json!({
        "name": scenario.name,
        "description": scenario.description,
        "duration": time(scenario.duration),
        "traffic": traffic,
        "service": service,
        "faults": Vec::from_iter(faults),
    })
}

/// Those that play a part.
fn keys(it: &Conditions) -> Map<String, Value> {
    let (percent, is_spread) = (
        |rate: f64| json!(format!("{rate}%")),
        it.p99_latency > it.latency,
    );
    let percentiles = json!({"p50": time(it.latency), "p99": time(it.p99_latency)});
    let keys = [
        (true, "rate", it.rate.into()),
        (true, "workers", it.workers.into()),
        (is_spread, "latency", percentiles),
        (!is_spread, "latency", time(it.latency)),
        (!is_spread, "jitter", percent(it.jitter)),
        (
            it.failure_rate > 0.0,
            "failure-rate",
            percent(it.failure_rate),
        ),
        (
            !it.failure_latency.is_zero(),
            "failure-latency",
            time(it.failure_latency),
        ),
        (it.slow_rate > 0.0, "slow-rate", percent(it.slow_rate)),
        (it.slow_rate > 0.0, "slow-latency", time(it.slow_latency)),
        (it.hang_rate > 0.0, "hang-rate", percent(it.hang_rate)),
        (it.max_queue < u32::MAX, "max-queue", it.max_queue.into()),
        (
            it.max_queue < u32::MAX,
            "refusal-cost",
            time(it.refusal_cost),
        ),
        (it.stream_rate > 0.0, "stream-rate", percent(it.stream_rate)),
        (
            it.stream_rate > 0.0,
            "stream-duration",
            time(it.stream_duration),
        ),
    ];
    let in_use = keys.into_iter().filter(|(is_used, ..)| *is_used);
    in_use
        .map(|(_, key, value)| (key.to_owned(), value))
        .collect()
}

/// A drawn scenario's times are whole milliseconds.
fn time(duration: Duration) -> Value {
    format!("{}ms", duration.as_millis()).into()
}
