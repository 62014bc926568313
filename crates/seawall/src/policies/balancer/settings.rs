//! What a balancer can be told.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{Checker, Endpoint, PolicyKind, SettingsError, authority};
use crate::policies::getters;
use crate::time::Clock;

pub(super) const MOST_ENDPOINTS: usize = 10_000;
const MOST_WEIGHT: u32 = 1_000_000;

/// The settings of a [`Balancer`](crate::Balancer). Each setter states its default.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct BalancerSettings {
    pub(super) endpoints: Arc<[Endpoint]>,
    pub(super) by_latency: bool,
    pub(super) ramp: Duration,
    pub(super) max_ejection: Duration,
}

impl Default for BalancerSettings {
    fn default() -> Self {
        Self {
            endpoints: Arc::default(),
            by_latency: true,
            ramp: Duration::from_secs(10),
            max_ejection: Duration::from_secs(10),
        }
    }
}

impl BalancerSettings {
    /// Replaces the endpoints, of which it needs from 1 to 10,000. Under new settings, each keeps
    /// what has been learned about it if its name stays the same.
    pub fn endpoints(mut self, endpoints: impl IntoIterator<Item: Into<Endpoint>>) -> Self {
        self.endpoints = endpoints.into_iter().map(Into::into).collect();
        self
    }

    /// Whether it prefers the endpoints that answer sooner, as it does by default. Without that it goes
    /// by calls in flight and by failures alone.
    pub fn by_latency(mut self, is_on: bool) -> Self {
        self.by_latency = is_on;
        self
    }

    /// How long a new or returning endpoint takes to grow from a tenth of its share to all of it. The
    /// default is 10 seconds.
    pub fn ramp(mut self, time: Duration) -> Self {
        self.ramp = time;
        self
    }

    /// The longest that an ejected endpoint waits for its next trial. The default is 10 seconds.
    pub fn max_ejection(mut self, time: Duration) -> Self {
        self.max_ejection = time;
        self
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::Balancer, name);
        let count = self.endpoints.len();
        let allowed = "a list of 1 to 10,000";
        checker.require(
            (1..=MOST_ENDPOINTS).contains(&count),
            "endpoints",
            format_args!("a list of {count}"),
            allowed,
        );
        checker.not_zero("max_ejection", self.max_ejection);
        let (mut names, has_http) = (HashSet::new(), self.endpoints.iter().any(is_http));
        for (number, endpoint) in (1..=MOST_ENDPOINTS).zip(&*self.endpoints) {
            // The name may hold a password, so the message says only where it stands.
            let mut require = |holds, problem, allowed| {
                let found = format_args!("a list whose item {number} {problem}");
                checker.require(holds, "endpoints", found, allowed);
            };
            let name = endpoint.name();
            require(!name.trim().is_empty(), "is empty", "names or URLs");
            require(
                is_well_formed(name),
                "has a bad host or port",
                "names or URLs",
            );
            require(
                is_http(endpoint) == has_http,
                "does not start with http:// or https://",
                "a list in which all items do, or none",
            );
            require(
                !(is_http(endpoint) && name.contains(['?', '#'])),
                "has a query or a fragment",
                "URLs without those",
            );
            require(
                names.insert(without_spelling(name)),
                "repeats an earlier one",
                "a list that has each endpoint once",
            );
            let is_weighty = (1..=MOST_WEIGHT).contains(&endpoint.get_weight());
            require(
                is_weighty,
                "has a weight out of range",
                "weighted from 1 to 1,000,000",
            );
        }
        checker.finish()
    }
}

fn is_http(endpoint: &Endpoint) -> bool {
    let scheme = endpoint.name().split_once("://").map_or("", |it| it.0);
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}

/// Any name will do, but one that is meant as a URL needs a host, and a port that is a number.
fn is_well_formed(name: &str) -> bool {
    let Some(authority) = authority(name) else {
        return !name.contains(":/");
    };
    let is_web = name.len() >= 4 && name.as_bytes()[..4].eq_ignore_ascii_case(b"http");
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, port),
        _ => (authority, "1"),
    };
    let is_host = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => {
            !host.is_empty()
                && host
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it))
        }
    };
    // Other schemes have forms of their own, such as a socket's path or a list of hosts.
    !is_web
        || (is_host
            && port.parse().is_ok_and(|it: u16| it > 0)
            && !name.contains(char::is_whitespace))
}

/// URLs that differ only in the case of their hosts, or by a last slash, are the same.
fn without_spelling(name: &str) -> String {
    match authority(name).filter(|it| !it.is_empty()) {
        Some(host) => name
            .trim_end_matches('/')
            .replacen(host, &host.to_ascii_lowercase(), 1),
        None => name.to_owned(),
    }
}

getters!(listed BalancerSettings {
    get_endpoints => endpoints: Arc<[Endpoint]>,
    get_by_latency => by_latency: bool,
    get_ramp => ramp: Duration,
    get_max_ejection => max_ejection: Duration,
});
