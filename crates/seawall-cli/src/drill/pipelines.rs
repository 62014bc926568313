//! What stands between each client of the built-in drill and its service.

use std::time::Duration;

use seawall::{Pipeline, Retry, SettingsError};
use seawall_http::ClientLayer;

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
pub fn retrying(beside: &Pipeline) -> Result<Pipeline, SettingsError> {
    let retry = Retry::builder().max_attempts(PLAIN_ATTEMPTS);
    Pipeline::builder()
        .stage(retry.wait(PLAIN_WAIT))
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
