//! Which pipeline a request goes through.

use std::borrow::Cow;

use seawall::{KeyedPipelines, Pipeline, Rejection};

#[derive(Clone, Debug)]
pub enum Pipelines {
    One(Pipeline),
    PerHost(KeyedPipelines<String>),
}

/// Where a request is going.
pub trait Destination {
    /// `host:port`, and never the credentials.
    fn key(&self) -> String;
    /// The host as it was written, with any port, and never the credentials.
    fn host(&self) -> &str;
    fn path(&self) -> &str;
    fn query(&self) -> Option<&str>;
}

impl Pipelines {
    pub fn get(&self, destination: &impl Destination) -> Result<Cow<'_, Pipeline>, Rejection> {
        match self {
            Self::One(pipeline) => Ok(Cow::Borrowed(pipeline)),
            Self::PerHost(hosts) => hosts.pipeline(&destination.key()).map(Cow::Owned),
        }
    }
}

fn without_credentials(authority: &str) -> &str {
    // It is short, so a plain loop is quicker than a search.
    let at = authority.bytes().rposition(|it| it == b'@');
    &authority[at.map_or(0, |at| at + 1)..]
}

impl Destination for http::Uri {
    fn key(&self) -> String {
        let is_secure = self.scheme() == Some(&http::uri::Scheme::HTTPS);
        let port = self.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        let host = self.host().unwrap_or_default().to_ascii_lowercase();
        format!("{host}:{port}")
    }

    fn host(&self) -> &str {
        without_credentials(self.authority().map_or("", http::uri::Authority::as_str))
    }

    fn path(&self) -> &str {
        self.path()
    }

    fn query(&self) -> Option<&str> {
        self.query()
    }
}

#[cfg(feature = "reqwest_0_13")]
impl Destination for reqwest::Url {
    fn key(&self) -> String {
        let port = self.port_or_known_default().unwrap_or_default();
        format!("{}:{port}", self.host_str().unwrap_or_default())
    }

    fn host(&self) -> &str {
        without_credentials(self.authority())
    }

    fn path(&self) -> &str {
        self.path()
    }

    fn query(&self) -> Option<&str> {
        self.query()
    }
}
