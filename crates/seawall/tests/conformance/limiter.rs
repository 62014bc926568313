//! The traces' words for a rate limiter.

use std::time::Duration;

use anyhow::Result;
use seawall::{EventBuffer, EventKind, RateLimiter, TestClock};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::replay::{Replay, Style, event_names};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    limit_for_period: u32,
    timeout_duration_ms: u64,
    limit_refresh_period_ms: Option<u64>,
}

const DEFAULT_PERIOD: Duration = Duration::from_nanos(500);

impl Default for Config {
    fn default() -> Self {
        Self {
            limit_for_period: 50,
            timeout_duration_ms: 5000,
            limit_refresh_period_ms: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "op", deny_unknown_fields)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Step {
    Reserve { permits: u32 },
    Advance { ns: u64 },
    Drain {},
    ChangeLimit { limit_for_period: u32 },
    ChangeTimeout { timeout_duration_ms: u64 },
}

pub struct Subject {
    limiter: RateLimiter,
    clock: TestClock,
    events: EventBuffer,
}

impl Replay for Subject {
    type Config = Config;
    type Step = Step;

    fn build(config: Config, _: Style) -> Result<Self> {
        let (clock, ms) = (TestClock::manual(), Duration::from_millis);
        let limiter = RateLimiter::builder()
            .limit(config.limit_for_period)
            .period(config.limit_refresh_period_ms.map_or(DEFAULT_PERIOD, ms))
            .borrowing(true)
            .max_wait(ms(config.timeout_duration_ms))
            .build_with_clock("traced", &clock)?;
        Ok(Self {
            events: limiter.events().buffer(usize::MAX),
            limiter,
            clock,
        })
    }

    fn perform(&mut self, step: Step) -> Result<Value> {
        let limiter = &self.limiter;
        match step {
            Step::Reserve { permits } => {
                return Ok(match limiter.reserve(permits) {
                    Ok(taken) => json!({ "permitted": true, "wait-ns": taken.due_in().as_nanos() }),
                    Err(_) => json!({ "permitted": false }),
                });
            }
            Step::Advance { ns } => self.clock.advance(Duration::from_nanos(ns)),
            Step::Drain {} => limiter.drain(),
            Step::ChangeLimit { limit_for_period } => {
                limiter.reconfigure(limiter.settings().limit(limit_for_period))?;
            }
            Step::ChangeTimeout {
                timeout_duration_ms,
            } => {
                let max_wait = Duration::from_millis(timeout_duration_ms);
                limiter.reconfigure(limiter.settings().max_wait(max_wait))?;
            }
        }
        Ok(Value::Null)
    }

    fn observe(&self) -> Value {
        json!({
            "available": self.limiter.metrics().available,
            "events": event_names(&self.events, event_name),
        })
    }
}

fn event_name(kind: &EventKind) -> Option<String> {
    Some(match kind {
        EventKind::Admitted { .. } => "SUCCESSFUL_ACQUIRE".into(),
        EventKind::Rejected { .. } => "FAILED_ACQUIRE".into(),
        EventKind::Drained { .. } => "DRAINED".into(),
        _ => return None,
    })
}
