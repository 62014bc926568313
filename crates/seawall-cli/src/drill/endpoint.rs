//! A URL, the guarded client that calls it, and what its answers mean.

use anyhow::Context;
use reqwest::StatusCode;
use seawall::{Balancer, Pipeline, PolicyKind, Verdict};
use seawall_http::reqwest_0_13::reqwest_middleware::{
    ClientBuilder, ClientWithMiddleware, Middleware, RequestBuilder,
};
use seawall_http::reqwest_0_13::{client_per_endpoint, client_with};
use seawall_http::{ClientLayer, Rules};
use url::Url;

use crate::target::Target;

const CANNOT_SET_UP: &str = "cannot set up the HTTP client";

pub struct Endpoint {
    http: ClientWithMiddleware,
    url: Url,
}

impl Endpoint {
    /// `observer` runs for each attempt. The targets replace the endpoints of any balancer that the
    /// pipeline has, so that nothing is called that the command did not name.
    pub fn new(
        targets: Vec<Target>,
        pipeline: &Pipeline,
        layer: ClientLayer,
        observer: impl Middleware + Clone,
    ) -> anyhow::Result<Self> {
        let (layer, first) = (layer.rules(rules()), &targets[0]);
        let stages = pipeline.settings().without(PolicyKind::Balancer);
        if targets.len() == 1 {
            if pipeline.balancer().is_some() {
                pipeline.reconfigure(stages)?;
            }
            let http = client_with(layer, first.client("drill")?).context(CANNOT_SET_UP)?;
            return Ok(Self {
                http: ClientBuilder::from_client(http).with(observer).build(),
                url: first.url().clone(),
            });
        }
        let balancer = pipeline
            .balancer()
            .map_or_else(Balancer::builder, |it| it.settings());
        let balancer = balancer.endpoints(targets.iter().map(|it| it.url().as_str()));
        pipeline.reconfigure(match pipeline.balancer() {
            Some(_) => pipeline.settings().replace(balancer),
            None => stages.stage(balancer),
        })?;
        targets
            .iter()
            .try_for_each(|it| it.client("drill").map(drop))?;
        // The request is for the first endpoint, and each has its own credentials.
        let mut url = first.url().clone();
        let _ = (url.set_username(""), url.set_password(None));
        let http = client_per_endpoint(layer, move |endpoint, builder| {
            let target = targets
                .iter()
                .find(|it| it.url().as_str() == endpoint.name());
            let http = target
                .expect("the endpoints are the targets")
                .configure(builder, "drill")
                .build()?;
            Ok(ClientBuilder::new(http).with(observer.clone()).build())
        });
        Ok(Self {
            http: http.context(CANNOT_SET_UP)?,
            url,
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
