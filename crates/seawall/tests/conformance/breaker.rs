//! The traces' words for a circuit breaker.

use std::future::ready;
use std::time::Duration;

use anyhow::{Context, Result};
use seawall::{
    BreakerState, CircuitBreaker, EventBuffer, EventKind, Reason, TestClock, Verdict, Window,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::replay::{Calls, Replay, Style, backoff, event_names};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    sliding_window_type: WindowType,
    sliding_window_size: u32,
    minimum_number_of_calls: u32,
    failure_rate_threshold: f64,
    slow_call_rate_threshold: f64,
    slow_call_duration_threshold_ms: u64,
    wait_duration_in_open_state_ms: u64,
    permitted_number_of_calls_in_half_open_state: u32,
    max_wait_duration_in_half_open_state_ms: u64,
    automatic_transition_from_open_to_half_open_enabled: bool,
    enable_exponential_backoff: bool,
    exponential_backoff_multiplier: f64,
    exponential_max_wait_duration_in_open_state_ms: Option<u64>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            sliding_window_type: WindowType::CountBased,
            sliding_window_size: 100,
            minimum_number_of_calls: 100,
            failure_rate_threshold: 50.0,
            slow_call_rate_threshold: 100.0,
            slow_call_duration_threshold_ms: 60_000,
            wait_duration_in_open_state_ms: 60_000,
            permitted_number_of_calls_in_half_open_state: 10,
            max_wait_duration_in_half_open_state_ms: 0,
            automatic_transition_from_open_to_half_open_enabled: false,
            enable_exponential_backoff: false,
            exponential_backoff_multiplier: 1.5,
            exponential_max_wait_duration_in_open_state_ms: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum WindowType {
    CountBased,
    TimeBased,
}

#[derive(Deserialize)]
#[serde(tag = "op", deny_unknown_fields, rename_all = "kebab-case")]
pub enum Step {
    Acquire { call: u64 },
    Finish { call: u64, outcome: Outcome },
    Release { call: u64 },
    Execute { outcome: Outcome },
    Advance { ms: u64 },
    Transition { to: String },
    // Serde ignores the unknown fields of a variant that has no braces.
    Reset {},
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Success,
    Failure,
    Ignored,
}

impl Outcome {
    fn result(self) -> Result<(), &'static str> {
        match self {
            Self::Success => Ok(()),
            Self::Failure | Self::Ignored => Err("an error"),
        }
    }

    fn verdict(self) -> Verdict {
        match self {
            Self::Success => Verdict::success(),
            Self::Failure => Verdict::failure(),
            Self::Ignored => Verdict::ignore(),
        }
    }
}

const STATES: [(&str, BreakerState); 6] = [
    ("CLOSED", BreakerState::Closed),
    ("OPEN", BreakerState::Open),
    ("HALF_OPEN", BreakerState::HalfOpen),
    ("FORCED_OPEN", BreakerState::ForcedOpen),
    ("DISABLED", BreakerState::Disabled),
    ("METRICS_ONLY", BreakerState::MetricsOnly),
];

fn state_name(state: BreakerState) -> Option<&'static str> {
    Some(STATES.iter().find(|named| named.1 == state)?.0)
}

pub struct Subject {
    breaker: CircuitBreaker,
    clock: TestClock,
    events: EventBuffer,
    calls: Calls,
    style: Style,
}

impl Subject {
    /// Returns whether the call was permitted.
    fn execute(&self, outcome: Outcome) -> bool {
        let classifier = |_: &Result<(), &str>| Some(outcome.verdict());
        let result = match self.style {
            Style::Async => {
                let call = self.breaker.prepare(|_| ready(outcome.result()));
                self.clock.block_on(call.classify(classifier).run())
            }
            Style::Blocking => {
                let call = self.breaker.prepare(|_| outcome.result());
                call.classify(classifier).call()
            }
        };
        !result.is_err_and(|error| error.reason() == Some(Reason::BreakerOpen))
    }
}

impl Replay for Subject {
    type Config = Config;
    type Step = Step;

    fn build(config: Config, style: Style) -> Result<Self> {
        let (clock, ms) = (TestClock::manual(), Duration::from_millis);
        let size = config.sliding_window_size;
        let half_open_limit = ms(config.max_wait_duration_in_half_open_state_ms);
        let breaker = CircuitBreaker::builder()
            .window(match config.sliding_window_type {
                WindowType::CountBased => Window::Calls(size),
                WindowType::TimeBased => Window::Time(Duration::from_secs(size.into())),
            })
            .minimum_calls(config.minimum_number_of_calls)
            .failure_rate(config.failure_rate_threshold)
            .slow_call_rate(config.slow_call_rate_threshold)
            .slow_call_duration(ms(config.slow_call_duration_threshold_ms))
            .open_wait(ms(config.wait_duration_in_open_state_ms))
            .open_backoff(backoff(
                config.enable_exponential_backoff,
                config.exponential_backoff_multiplier,
                config.exponential_max_wait_duration_in_open_state_ms,
            ))
            .automatic_half_open(config.automatic_transition_from_open_to_half_open_enabled)
            .probes(config.permitted_number_of_calls_in_half_open_state)
            .half_open_limit(Some(half_open_limit).filter(|limit| !limit.is_zero()))
            .build_with_clock("traced", &clock)?;
        Ok(Self {
            events: breaker.events().buffer(usize::MAX),
            breaker,
            clock,
            calls: Calls::default(),
            style,
        })
    }

    fn perform(&mut self, step: Step) -> Result<Value> {
        match step {
            Step::Acquire { call } => {
                let permitted = self.calls.hold(call, self.breaker.try_acquire().ok())?;
                return Ok(json!({ "permitted": permitted }));
            }
            Step::Execute { outcome } => return Ok(json!({ "permitted": self.execute(outcome) })),
            Step::Finish { call, outcome } => self.calls.take(call)?.finish(outcome.verdict()),
            Step::Release { call } => self.calls.take(call)?.cancel(),
            Step::Advance { ms } => self.clock.advance(Duration::from_millis(ms)),
            Step::Transition { to } => {
                let named = STATES.iter().find(|named| named.0 == to);
                let (_, state) = named.with_context(|| format!("unknown state `{to}`"))?;
                self.breaker.transition_to(*state);
            }
            Step::Reset {} => self.breaker.reset(),
        }
        Ok(Value::Null)
    }

    fn observe(&self) -> Value {
        let metrics = self.breaker.metrics();
        json!({
            "state": state_name(metrics.state),
            "buffered": metrics.window_calls,
            "failed": metrics.window_failed,
            "slow": metrics.window_slow,
            "not-permitted": metrics.recently_rejected,
            "failure-rate": metrics.failure_rate.unwrap_or(-1.0),
            "slow-rate": metrics.slow_call_rate.unwrap_or(-1.0),
            "events": event_names(&self.events, event_name),
        })
    }
}

fn event_name(kind: &EventKind) -> Option<String> {
    Some(match kind {
        EventKind::Succeeded { .. } => "SUCCESS".into(),
        EventKind::Failed { .. } => "ERROR".into(),
        EventKind::Ignored { .. } => "IGNORED_ERROR".into(),
        EventKind::Rejected { .. } => "NOT_PERMITTED".into(),
        EventKind::FailureRateExceeded { .. } => "FAILURE_RATE_EXCEEDED".into(),
        EventKind::SlowCallRateExceeded { .. } => "SLOW_CALL_RATE_EXCEEDED".into(),
        EventKind::Reset { .. } => "RESET".into(),
        EventKind::StateChanged { from, to, .. } => {
            let (from, to) = (state_name(*from)?, state_name(*to)?);
            format!("STATE_TRANSITION:{from}>{to}")
        }
        _ => return None,
    })
}
