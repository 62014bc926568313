//! Runs one trace, and compares what it expects with what happens.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use seawall::{Backoff, EventBuffer, EventKind, Permit};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Rates were recorded as 32-bit floats.
const RATE_TOLERANCE: f64 = 0.001;

/// A policy, as the traces see it. It only translates: every decision is the library's.
pub trait Replay: Sized {
    type Config: DeserializeOwned;
    type Step: DeserializeOwned;

    fn build(config: Self::Config, style: Style) -> Result<Self>;

    /// Returns the fields that describe the step itself.
    fn perform(&mut self, step: Self::Step) -> Result<Value>;

    /// Returns the fields that describe the policy, and the events since the last time.
    fn observe(&self) -> Value;
}

/// How an `execute` step makes its call.
#[derive(Clone, Copy, Debug)]
pub enum Style {
    Async,
    Blocking,
}

type Fields = Map<String, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Trace {
    id: String,
    config: Fields,
    steps: Vec<Fields>,
}

pub fn replay<R: Replay>(line: &str) -> Result<()> {
    let trace: Trace = serde_json::from_str(line)?;
    trace.run::<R>(Style::Async)
}

pub fn replay_in_every_style<R: Replay>(line: &str) -> Result<()> {
    let trace: Trace = serde_json::from_str(line)?;
    trace.run::<R>(Style::Async)?;
    (trace.run::<R>(Style::Blocking)).context("with blocking calls only")
}

impl Trace {
    fn run<R: Replay>(&self, style: Style) -> Result<()> {
        let id = &self.id;
        ensure!(!self.steps.is_empty(), "trace {id} has no steps");
        let build = || R::build(R::Config::deserialize(&self.config)?, style);
        let mut subject = build().with_context(|| format!("trace {id}, config"))?;
        for (number, step) in (1..).zip(&self.steps) {
            let mut step = step.clone();
            let expected = step.remove("expect");
            let step = Value::Object(step);
            check_step(&mut subject, &step, expected)
                .with_context(|| format!("trace {id}, step {number} {step}"))?;
        }
        Ok(())
    }
}

fn check_step<R: Replay>(subject: &mut R, step: &Value, expected: Option<Value>) -> Result<()> {
    let performed = subject.perform(R::Step::deserialize(step)?)?;
    let Some(expected) = expected else {
        ensure!(step["op"] == "advance", "`expect` is missing");
        return Ok(());
    };
    let expected = expected.as_object().filter(|fields| !fields.is_empty());
    let observed = subject.observe();
    let mut mismatches = Vec::new();
    for (field, expected) in expected.context("`expect` names no field")? {
        match performed.get(field).or(observed.get(field)) {
            Some(actual) if agrees(field, expected, actual) => {}
            Some(actual) => {
                mismatches.push(format!("`{field}`: expected {expected}, got {actual}"))
            }
            None => mismatches.push(format!("`{field}`: expected {expected}, got no such field")),
        }
    }
    ensure!(mismatches.is_empty(), mismatches.join("; "));
    Ok(())
}

fn agrees(field: &str, expected: &Value, actual: &Value) -> bool {
    match expected.as_f64().zip(actual.as_f64()) {
        Some((expected, actual)) if field.ends_with("-rate") => {
            (expected - actual).abs() <= RATE_TOLERANCE
        }
        _ => expected == actual,
    }
}

/// The unread events, by the names that the traces give them. One that has no such name keeps
/// ours, and so is a mismatch. New settings are the exception: Resilience4j has no event for them.
pub fn event_names(events: &EventBuffer, name: impl Fn(&EventKind) -> Option<String>) -> Value {
    let events = events.drain();
    let kinds = events.iter().map(|event| event.kind());
    kinds
        .filter(|kind| !matches!(kind, EventKind::Reconfigured { .. }))
        .map(|kind| name(kind).unwrap_or_else(|| format!("{kind:?}")))
        .collect()
}

pub fn backoff(is_exponential: bool, multiplier: f64, cap_ms: Option<u64>) -> Backoff {
    if !is_exponential {
        return Backoff::fixed();
    }
    let backoff = Backoff::exponential(multiplier).whole_milliseconds();
    match cap_ms {
        Some(cap) => backoff.max(Duration::from_millis(cap)),
        None => backoff,
    }
}

/// The permits of the calls in flight, by the trace's ids for them.
#[derive(Default)]
pub struct Calls(HashMap<u64, Permit>);

impl Calls {
    /// Returns whether there was a permit to hold.
    pub fn hold(&mut self, call: u64, permit: Option<Permit>) -> Result<bool> {
        let Some(permit) = permit else {
            return Ok(false);
        };
        let is_new = self.0.insert(call, permit).is_none();
        ensure!(is_new, "call {call} is already in flight");
        Ok(true)
    }

    pub fn take(&mut self, call: u64) -> Result<Permit> {
        (self.0.remove(&call)).with_context(|| format!("call {call} is not in flight"))
    }
}
