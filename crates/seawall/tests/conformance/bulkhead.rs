//! The traces' words for a bulkhead.

use std::time::Duration;

use anyhow::Result;
use seawall::{Bulkhead, EventBuffer, EventKind, TestClock, Verdict};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::replay::{Calls, Replay, Style, event_names};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    max_concurrent_calls: u32,
    max_wait_duration_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_concurrent_calls: 25,
            max_wait_duration_ms: 0,
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "op", deny_unknown_fields)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Step {
    Acquire { call: u64 },
    Finish { call: u64 },
    Release { call: u64 },
    ChangeConfig { max_concurrent_calls: u32 },
}

pub struct Subject {
    bulkhead: Bulkhead,
    events: EventBuffer,
    calls: Calls,
}

impl Replay for Subject {
    type Config = Config;
    type Step = Step;

    fn build(config: Config, _: Style) -> Result<Self> {
        let bulkhead = Bulkhead::builder()
            .max_concurrent_calls(config.max_concurrent_calls)
            .max_wait(Duration::from_millis(config.max_wait_duration_ms))
            .build_with_clock("traced", &TestClock::sleepless())?;
        Ok(Self {
            events: bulkhead.events().buffer(usize::MAX),
            bulkhead,
            calls: Calls::default(),
        })
    }

    fn perform(&mut self, step: Step) -> Result<Value> {
        let bulkhead = &self.bulkhead;
        match step {
            Step::Acquire { call } => {
                let permitted = self.calls.hold(call, bulkhead.acquire_blocking().ok())?;
                return Ok(json!({ "permitted": permitted }));
            }
            Step::Finish { call } => self.calls.take(call)?.finish(Verdict::success()),
            Step::Release { call } => self.calls.take(call)?.cancel(),
            Step::ChangeConfig {
                max_concurrent_calls: calls,
            } => bulkhead.reconfigure(bulkhead.settings().max_concurrent_calls(calls))?,
        }
        Ok(Value::Null)
    }

    fn observe(&self) -> Value {
        let metrics = self.bulkhead.metrics();
        json!({
            "available": metrics.available,
            "max-allowed": metrics.max_concurrent_calls,
            "events": event_names(&self.events, event_name),
        })
    }
}

fn event_name(kind: &EventKind) -> Option<String> {
    Some(match kind {
        EventKind::Admitted { .. } => "CALL_PERMITTED".into(),
        EventKind::Rejected { .. } => "CALL_REJECTED".into(),
        EventKind::Finished { .. } => "CALL_FINISHED".into(),
        _ => return None,
    })
}
