//! The address of a service, which may hold secrets.

use std::fmt;

use anyhow::{Context, ensure};
use reqwest::{ClientBuilder, redirect};
use url::{Host, Url};

use crate::tls;

/// An HTTP or HTTPS URL. It prints as its origin, as any other part may be a password or a token.
pub struct Target(Url);

impl Target {
    /// Errors call it `label`, and never quote `text`.
    pub fn parse(text: &str, label: &str) -> anyhow::Result<Self> {
        let needs_scheme = || format!("{label} must start with http:// or https://");
        let text = text.trim();
        // The first slash is the scheme's, if there is one. A query may hold another URL.
        let has_scheme = text
            .split_once('/')
            .is_some_and(|(start, _)| start.ends_with(':'));
        let target = if has_scheme {
            Self(Url::parse(text).with_context(|| format!("{label} is not a valid URL"))?)
        } else {
            // Anywhere but on this machine, a guess of http could put a password on the network.
            let guess = Url::parse(&format!("http://{text}")).ok().map(Self);
            guess.filter(Self::is_loopback).with_context(needs_scheme)?
        };
        ensure!(
            matches!(target.0.scheme(), "http" | "https"),
            needs_scheme()
        );
        hyper::Uri::try_from(target.0.as_str())
            .with_context(|| format!("{label} cannot be sent in a request"))?;
        Ok(target)
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// The makings of a client for it, which names `command` as its agent.
    pub fn client(&self, command: &str) -> anyhow::Result<ClientBuilder> {
        tls::install();
        if self.0.scheme() == "https" {
            tls::check_processor()?;
        }
        Ok(self.configure(reqwest::Client::builder(), command))
    }

    pub fn configure(&self, http: ClientBuilder, command: &str) -> ClientBuilder {
        // A redirect would be a request that nobody counts, to a place that nobody named.
        let mut http = http
            .redirect(redirect::Policy::none())
            .user_agent(format!("seawall-{command}/{}", env!("CARGO_PKG_VERSION")));
        if self.is_loopback() {
            http = http.no_proxy();
        }
        if self.0.scheme() == "http" {
            // Loading the platform's roots fails on a machine that has none.
            http = http.tls_certs_only([]);
        }
        http
    }

    fn is_loopback(&self) -> bool {
        self.0.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}
