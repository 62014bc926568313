//! Which requests are for a balancer, and what each endpoint gets of one.

use std::sync::Arc;

use http::header::{AUTHORIZATION, HOST};
use http::{HeaderMap, HeaderName};
use seawall::{Balancer, Endpoint};

use super::target::Target;
use crate::error::Unroutable;
use crate::rules::credentials::is_secret;

/// The host of a request that was given only a path.
pub const ANY_ENDPOINT: &str = "endpoints.invalid";

/// A request that is for a balancer.
pub struct Route {
    /// The endpoint that it was written for, whose provider may have its credentials.
    home: Endpoint,
    /// How much of its path is that endpoint's own.
    own_path: usize,
}

/// Where one attempt goes.
pub struct Leg {
    pub endpoint: Endpoint,
    /// The endpoint is another provider's.
    pub is_foreign: bool,
    target: Arc<Target>,
    own_path: usize,
}

impl Route {
    /// A request is for the balancer if it has no host, if that is the pipeline's name, or if its URL
    /// starts with an endpoint's. `key` gives its `host:port`.
    pub fn of(
        balancer: &Balancer,
        pipeline: &str,
        host: &str,
        key: impl FnOnce() -> String,
        path: &str,
    ) -> Option<Self> {
        let endpoints = balancer.settings().get_endpoints();
        if ["", ANY_ENDPOINT, pipeline]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(host))
        {
            return Self::to_any(&endpoints);
        }
        let key = key();
        let (host, port) = key.rsplit_once(':')?;
        endpoints.iter().find_map(|endpoint| {
            let target = Target::of(endpoint).ok()?;
            let rest = path.strip_prefix(target.path())?;
            let is_it = target.host == host
                && port.parse() == Ok(target.port)
                && (rest.is_empty() || rest.starts_with('/'));
            is_it.then(|| Self {
                home: endpoint.clone(),
                own_path: target.path().len(),
            })
        })
    }

    pub fn to_any(endpoints: &[Endpoint]) -> Option<Self> {
        let first = endpoints.iter().find(|it| it.get_tier() == 0);
        let home = first
            .or_else(|| endpoints.iter().min_by_key(|it| it.get_tier()))?
            .clone();
        Some(Self { home, own_path: 0 })
    }

    pub fn leg(&self, endpoint: &Endpoint) -> Result<Leg, Unroutable> {
        let (target, home) = (Target::of(endpoint)?, &self.home);
        let is_same_provider = match (home.get_provider(), endpoint.get_provider()) {
            (None, None) => {
                home.get_tier() == endpoint.get_tier()
                    && Target::of(home)?.domain() == target.domain()
            }
            (ours, theirs) => ours == theirs,
        };
        Ok(Leg {
            endpoint: endpoint.clone(),
            is_foreign: !is_same_provider,
            target,
            own_path: self.own_path,
        })
    }
}

impl Leg {
    pub fn url(&self, path: &str, query: Option<&str>) -> String {
        let mut url = [&self.target.base, &path[self.own_path..]].concat();
        let is_allowed = |pair: &&str| {
            !self.is_foreign
                || !is_secret(
                    &pair
                        .split('=')
                        .next()
                        .unwrap_or_default()
                        .to_ascii_lowercase(),
                )
        };
        for (index, pair) in query
            .iter()
            .flat_map(|it| it.split('&'))
            .filter(is_allowed)
            .enumerate()
        {
            url.extend([if index == 0 { "?" } else { "&" }, pair]);
        }
        url
    }

    pub fn adapt(&self, headers: &mut HeaderMap) {
        if self.is_foreign {
            let secrets = headers
                .iter()
                .filter(|(name, value)| value.is_sensitive() || is_secret(name.as_str()));
            let names: Vec<HeaderName> = secrets
                .map(|(name, _)| name.clone())
                .chain([HOST])
                .collect();
            names.iter().for_each(|name| drop(headers.remove(name)));
        }
        if let Some(own) = &self.target.authorization {
            headers.insert(AUTHORIZATION, own.clone());
        }
    }

    pub fn refuse(&self, why: &str) -> Unroutable {
        Unroutable::new(&self.endpoint, why)
    }
}
