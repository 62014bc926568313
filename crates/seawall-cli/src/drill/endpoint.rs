//! A URL, the guarded client that calls it, and what its answers mean.

use anyhow::Context;
use reqwest::StatusCode;
use seawall::Verdict;
use seawall_http::reqwest_0_13::client_with;
use seawall_http::reqwest_0_13::reqwest_middleware::{
    ClientBuilder, ClientWithMiddleware, Middleware, RequestBuilder,
};
use seawall_http::{ClientLayer, Rules};
use url::Url;

use crate::target::Target;

pub struct Endpoint {
    http: ClientWithMiddleware,
    url: Url,
}

impl Endpoint {
    /// `observer` runs for each attempt.
    pub fn new(
        target: &Target,
        layer: ClientLayer,
        observer: impl Middleware,
    ) -> anyhow::Result<Self> {
        let http = target.client("drill")?;
        let layer = layer.rules(rules());
        let http = client_with(layer, http).context("cannot set up the HTTP client")?;
        Ok(Self {
            http: ClientBuilder::from_client(http).with(observer).build(),
            url: target.url().clone(),
        })
    }

    pub fn get(&self) -> RequestBuilder {
        self.http.get(self.url.clone())
    }
}

/// The pipeline and the report agree on what a failure is, so that the one explains the other.
fn rules() -> Rules {
    (Rules::default().succeed_on(..))
        .verdict_on(429, Verdict::failure())
        .verdict_on(500..600, Verdict::failure())
}

pub fn is_failure(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

/// A status with its standard name, if it has one.
pub fn describe(status: StatusCode) -> String {
    match status.canonical_reason() {
        Some(reason) => format!("{} {reason}", status.as_str()),
        None => status.as_str().to_owned(),
    }
}
