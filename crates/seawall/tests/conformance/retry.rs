//! The traces' words for a retry.

use std::future::ready;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use seawall::{EventBuffer, EventKind, Reason, Retry, TestClock, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::replay::{Replay, Style, backoff, event_names};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    max_attempts: u32,
    wait_duration_ms: u64,
    enable_exponential_backoff: bool,
    exponential_backoff_multiplier: f64,
    exponential_max_wait_duration_ms: Option<u64>,
    fail_after_max_attempts: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            wait_duration_ms: 500,
            enable_exponential_backoff: false,
            exponential_backoff_multiplier: 1.5,
            exponential_max_wait_duration_ms: None,
            fail_after_max_attempts: false,
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "op", deny_unknown_fields, rename_all = "kebab-case")]
pub enum Step {
    Execute { script: Vec<Outcome> },
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Success,
    RetryResult,
    Error,
    Ignored,
}

/// The value or the error of one attempt.
#[derive(Debug, thiserror::Error)]
#[error("attempt {attempt} gave {outcome:?}")]
struct Answer {
    attempt: usize,
    outcome: Outcome,
}

fn classify(result: &Result<Answer, Answer>) -> Option<Verdict> {
    let (Ok(answer) | Err(answer)) = result;
    match answer.outcome {
        Outcome::Success | Outcome::Error => None,
        Outcome::RetryResult => Some(Verdict::try_again()),
        Outcome::Ignored => Some(Verdict::ignore()),
    }
}

pub struct Subject {
    retry: Retry,
    clock: TestClock,
    events: EventBuffer,
    style: Style,
}

impl Replay for Subject {
    type Config = Config;
    type Step = Step;

    fn build(config: Config, style: Style) -> Result<Self> {
        let clock = match style {
            Style::Async => TestClock::manual(),
            Style::Blocking => TestClock::sleepless(),
        };
        let retry = Retry::builder()
            .max_attempts(config.max_attempts)
            .wait(Duration::from_millis(config.wait_duration_ms))
            .backoff(backoff(
                config.enable_exponential_backoff,
                config.exponential_backoff_multiplier,
                config.exponential_max_wait_duration_ms,
            ))
            .fail_on_unwanted_value(config.fail_after_max_attempts)
            .build_with_clock("traced", &clock)?;
        Ok(Self {
            // Resilience4j says nothing of a call that starts, or that succeeds at once.
            events: retry.events().notable().buffer(usize::MAX),
            retry,
            clock,
            style,
        })
    }

    fn perform(&mut self, Step::Execute { script }: Step) -> Result<Value> {
        let mut starts = Vec::new();
        let mut operation = || {
            // Past the end of the script, a success ends the call so that it can be reported.
            let outcome = (script.get(starts.len()).copied()).unwrap_or(Outcome::Success);
            starts.push(self.clock.elapsed());
            let attempt = starts.len();
            match outcome {
                Outcome::Success | Outcome::RetryResult => Ok(Answer { attempt, outcome }),
                Outcome::Error | Outcome::Ignored => Err(Answer { attempt, outcome }),
            }
        };
        let result = match self.style {
            Style::Async => {
                let call = self.retry.prepare(|_| ready(operation()));
                self.clock.block_on(call.classify(classify).run())
            }
            Style::Blocking => (self.retry.prepare(|_| operation()).classify(classify)).call(),
        };

        let calls = starts.len();
        ensure!(
            calls <= script.len(),
            "`calls`: got {calls}, past the script"
        );
        let outcome = match result.or_else(seawall::Error::into_inner) {
            Ok(answer) if answer.attempt == calls => json!(answer.outcome),
            Ok(answer) => bail!("`outcome`: expected that of attempt {calls}, but {answer}"),
            Err(refusal) if refusal.reason() == Reason::UnwantedValue => {
                json!("max-retries-exceeded")
            }
            Err(refusal) => json!(refusal.to_string()),
        };
        let waits = starts.windows(2).map(|pair| in_ms(pair[1] - pair[0]));
        Ok(json!({ "calls": calls, "waits-ms": Value::from_iter(waits), "outcome": outcome }))
    }

    fn observe(&self) -> Value {
        let metrics = self.retry.metrics();
        json!({
            "successful-without-retry": metrics.succeeded_without_retry,
            "successful-with-retry": metrics.succeeded_with_retry,
            "failed-without-retry": metrics.failed_without_retry,
            "failed-with-retry": metrics.failed_with_retry,
            "events": event_names(&self.events, event_name),
        })
    }
}

/// A fraction of a millisecond is kept, and so is a mismatch.
fn in_ms(wait: Duration) -> Value {
    match wait.subsec_nanos() % 1_000_000 {
        0 => json!(wait.as_millis()),
        _ => json!(wait.as_secs_f64() * 1000.0),
    }
}

fn event_name(kind: &EventKind) -> Option<String> {
    Some(match kind {
        EventKind::Retrying { .. } => "RETRY".into(),
        EventKind::Completed { .. } => "SUCCESS".into(),
        EventKind::GaveUp { .. } => "ERROR".into(),
        EventKind::Ignored { .. } => "IGNORED_ERROR".into(),
        _ => return None,
    })
}
