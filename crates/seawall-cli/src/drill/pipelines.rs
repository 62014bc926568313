//! What stands between each client of the built-in drill and its service.

use std::time::Duration;

use seawall::{
    BudgetSource, CircuitBreakerSettings, Pipeline, PipelineSettings, Retry, RetrySettings,
    SettingsError, Stage, StageSource, Window,
};

use seawall_http::ClientLayer;

use super::schedule::Schedule;
use crate::files::Chosen;

pub const PLAIN_ATTEMPTS: u32 = 3;
const PLAIN_WAIT: Duration = Duration::from_millis(100);

/// Far beyond the service's slowest answer. It ends the drill on a machine that is out of sockets.
const BACKSTOP: Duration = Duration::from_secs(15);

pub fn bare(beside: &Pipeline) -> Result<Pipeline, SettingsError> {
    let name = distinct_name("bare", beside);
    Pipeline::builder().timeout(BACKSTOP).build(&name)
}

/// The loop that people write by hand: no budget, no jitter and no breaker.
pub fn retrying(pace: f64, beside: &Pipeline) -> Result<Pipeline, SettingsError> {
    let retry = Retry::builder().max_attempts(PLAIN_ATTEMPTS);
    Pipeline::builder()
        .stage(retry.wait(PLAIN_WAIT.mul_f64(pace)))
        .timeout(BACKSTOP)
        .build(&distinct_name("retrying", beside))
}

/// A monitor knows pipelines by name. The user's keeps its own, as a store and the files go by it.
fn distinct_name(client: &str, beside: &Pipeline) -> String {
    match beside.name() == client {
        true => format!("built-in-{client}"),
        false => client.to_owned(),
    }
}

/// A pipeline, and the HTTP middleware that sends requests through it.
pub struct Guard {
    pub pipeline: Pipeline,
    pub layer: ClientLayer,
}

impl From<Pipeline> for Guard {
    fn from(pipeline: Pipeline) -> Self {
        let layer = ClientLayer::new(pipeline.clone());
        Self { pipeline, layer }
    }
}

pub fn configured(chosen: &Chosen) -> Result<Guard, SettingsError> {
    let settings = chosen.pipeline().settings().clone();
    let Guard { pipeline, layer } = settings.build(&chosen.name)?.into();
    let layer = layer.configure(&chosen.config, &chosen.name);
    Ok(Guard { pipeline, layer })
}

/// The standard pipeline, with every time multiplied by `pace`.
pub fn guarded(pace: f64, schedule: Schedule) -> Result<Pipeline, SettingsError> {
    let standard = PipelineSettings::standard();
    let stages = standard.get_stages().iter().map(|stage| {
        let paced: Stage = match stage.source().clone() {
            StageSource::Timeout(timeout) => {
                let duration = timeout.get_duration().mul_f64(pace);
                timeout.duration(duration).into()
            }
            StageSource::Retry(retry) => paced_retry(retry, pace).into(),
            StageSource::CircuitBreaker(breaker) => paced_breaker(breaker, pace, schedule).into(),
            other => other.into(),
        };
        match stage.label() {
            Some(label) => Stage::labelled(label, paced),
            None => paced,
        }
    });
    stages.collect::<PipelineSettings>().build("guarded")
}

fn paced_retry(mut retry: RetrySettings, pace: f64) -> RetrySettings {
    if let Some(BudgetSource::Own(budget)) = retry.get_budget() {
        let window = budget.get_window().mul_f64(pace);
        retry = retry.budget(budget.window(window));
    }
    // A wait that is set alone would replace the backoff.
    let (wait, backoff) = (retry.get_wait(), retry.get_backoff());
    retry.wait(wait.mul_f64(pace)).backoff(backoff)
}

fn paced_breaker(
    breaker: CircuitBreakerSettings,
    pace: f64,
    schedule: Schedule,
) -> CircuitBreakerSettings {
    let paced = |duration: Duration| duration.mul_f64(pace);
    // A window that cannot hold the minimum of calls would never open it.
    let shortest_window = schedule.due(2 * breaker.get_minimum_calls());
    let window = match breaker.get_window() {
        Window::Time(length) => Window::Time(paced(length).max(shortest_window)),
        other => other,
    };
    (breaker.clone().window(window))
        .slow_call_duration(breaker.get_slow_call_duration().map(paced))
        .open_wait(paced(breaker.get_open_wait()))
        .half_open_limit(breaker.get_half_open_limit().map(paced))
}
