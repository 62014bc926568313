//! The address of a service, which may hold secrets.

use std::fmt;

use anyhow::{Context, ensure};
use url::{Host, Url};

/// An HTTP or HTTPS URL. It prints as its origin, as any other part may be a password or a token.
pub struct Target(Url);

impl Target {
    /// No error quotes `text`.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        const NEEDS_SCHEME: &str = "--url must start with http:// or https://";
        let text = text.trim();
        // The first slash is the scheme's, if there is one. A query may hold another URL.
        let has_scheme = text
            .split_once('/')
            .is_some_and(|(start, _)| start.ends_with(':'));
        let target = if has_scheme {
            Self(Url::parse(text).context("--url is not a valid URL")?)
        } else {
            // Anywhere but on this machine, a guess of http could put a password on the network.
            let guess = Url::parse(&format!("http://{text}")).ok().map(Self);
            guess.filter(Self::is_loopback).context(NEEDS_SCHEME)?
        };
        ensure!(matches!(target.0.scheme(), "http" | "https"), NEEDS_SCHEME);
        hyper::Uri::try_from(target.0.as_str()).context("--url cannot be sent in a request")?;
        Ok(target)
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn is_loopback(&self) -> bool {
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
