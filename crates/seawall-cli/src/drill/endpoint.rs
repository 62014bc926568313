//! One GET, and what its answer means.

use std::error::Error;
use std::fmt;
use std::num::IntErrorKind;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{StatusCode, redirect, retry};
use seawall::Verdict;
use url::Url;

use super::target::Target;

/// A URL and the connections to it.
pub struct Endpoint {
    http: reqwest::Client,
    url: Url,
}

/// Why a request failed.
#[derive(Debug)]
pub enum Failure {
    /// A 5xx or a 429, with the wait that it asked for.
    Status(StatusCode, Option<Duration>),
    /// No whole answer came. This is the innermost cause, which does not quote the URL.
    Transport(String),
}

impl Endpoint {
    pub fn new(target: &Target) -> anyhow::Result<Self> {
        // It is an error only to do this twice.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is the easiest to build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();

        // A redirect or a retry in here would be a request that nobody counts.
        let mut http = reqwest::Client::builder()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .user_agent(concat!("seawall-drill/", env!("CARGO_PKG_VERSION")));
        if target.is_loopback() {
            http = http.no_proxy();
        }
        if target.url().scheme() == "http" {
            // Loading the platform's roots fails on a machine that has none.
            http = http.tls_certs_only([]);
        }
        Ok(Self {
            http: http.build().context("cannot set up the HTTP client")?,
            url: target.url().clone(),
        })
    }

    /// Sends one request, and reads the whole answer without keeping it.
    pub async fn get(&self) -> Result<StatusCode, Failure> {
        let mut response = self.http.get(self.url.clone()).send().await?;
        while response.chunk().await?.is_some() {}
        let status = response.status();
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(Failure::Status(status, retry_after(response.headers())));
        }
        Ok(status)
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    match value.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Some(Duration::MAX),
        Err(_) => {
            let date = httpdate::parse_http_date(value).ok()?;
            date.duration_since(SystemTime::now()).ok()
        }
    }
}

impl Failure {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Status(_, Some(wait)) => Verdict::failure().with_retry_after(*wait),
            _ => Verdict::failure(),
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let error = anyhow::Error::new(error.without_url());
        Self::Transport(error.root_cause().to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status, _) => f.write_str(&describe(*status)),
            Self::Transport(cause) => f.write_str(cause),
        }
    }
}

impl Error for Failure {}

/// A status with its standard name, if it has one.
pub fn describe(status: StatusCode) -> String {
    match status.canonical_reason() {
        Some(reason) => format!("{} {reason}", status.as_str()),
        None => status.as_str().to_owned(),
    }
}
