//! What a file says about a pipeline's HTTP client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seawall::BalancerSettings;

use crate::diagnostic::Diagnostics;
use crate::keys::{Block, POSITIVE, Setting, Type};
use crate::tables::table::{Table, or_current, shown};

type Key = crate::tables::table::Key<HttpConfig>;

/// A key that is one field.
macro_rules! field {
    ($name:literal, $kind:expr, $field:ident) => {
        Key::new($name, $kind)
            .read(|mut http, value, _| {
                http.$field = or_current(value, http.$field);
                http
            })
            .show(|http| shown(http.$field.clone()))
    };
}

pub(crate) const RESOLUTIONS: &[&str] = &["append", "rfc"];

pub(crate) static TABLE: Table<HttpConfig> = Table::of(&[&[
    // It may hold a password, so it is never shown.
    field!("base-url", Type::Text, base_url)
        .doc("What relative URLs are resolved against.")
        .show(|_| None),
    Key::new("url-resolution", Type::Choice(RESOLUTIONS))
        .doc("Whether a relative URL is appended to the base, or resolved as by a browser.")
        .read(|mut http, name, _| {
            http.url_resolution = match name.text() {
                Some("rfc") => UrlResolution::Rfc,
                _ => UrlResolution::Append,
            };
            http
        })
        .show(|http| match http.url_resolution {
            UrlResolution::Append => shown("append"),
            UrlResolution::Rfc => shown("rfc"),
        }),
    field!("connect-timeout", Type::Duration, connect_timeout)
        .doc(
            "How long making a connection may take. With `none`, a client that seawall-http builds \
             allows 2 s, and one from a builder of yours keeps its own limit.",
        )
        .none_word("none")
        .rule(POSITIVE),
    field!("read-timeout", Type::Duration, read_timeout)
        .doc("How long the client waits for the next piece of a response.")
        .none_word("none")
        .rule(POSITIVE),
    field!("idle-timeout", Type::Duration, idle_timeout)
        .doc("Once the head has come, no deadline applies, and each wait for more of the body has this limit.")
        .none_word("none")
        .rule(POSITIVE),
    field!(
        "transient-fault-detection",
        Type::Flag,
        transient_fault_detection
    )
    .doc("Whether transport faults are retried, where that is safe."),
    field!("retry-default-statuses", Type::Flag, retry_default_statuses)
        .doc("Whether the usual statuses are retried, and not only those that the code routes."),
    Key::new("unprocessed-statuses", Type::List(&Type::Count))
        .doc("Statuses by which this server says that it has done nothing, so that even a POST is retried after them.")
        .read(|mut http, statuses, _| {
            // One that does not fit is an error, which `check` reports.
            let statuses = or_current(statuses, widened(&http)).into_iter();
            http.unprocessed_statuses = statuses.filter_map(|it| it.try_into().ok()).collect();
            http
        })
        .show(|http| shown(Some(widened(http)).filter(|it| !it.is_empty())?)),
    field!("dns-refresh", Type::Duration, dns_refresh)
        .doc("Makes each address of a balancer's hosts an endpoint of its own, and looks them up this often.")
        .none_word("none")
        .rule(POSITIVE),
    field!("health-check", Type::Text, health_check)
        .doc("What to ask each of a balancer's endpoints: a path such as `/health`, or `grpc` or `grpc:SERVICE` for gRPC's health service.")
        .show(|http| shown(http.health_check.clone()?)),
    field!("health-interval", Type::Duration, health_interval)
        .doc("How often to ask, and how long an answer may take.")
        .rule(POSITIVE),
]]);

/// Reports the keys that do not go with the pipeline's balancer, or with its having none.
pub(crate) fn check(
    keys: &Block,
    balancer: Option<&BalancerSettings>,
    diagnostics: &mut Diagnostics,
) {
    let is_check = |it: Arc<str>| {
        (it.starts_with('/') || &*it == "grpc" || it.starts_with("grpc:"))
            && it.bytes().all(|it| it.is_ascii_graphic())
    };
    if !keys.get("health-check").is_none_or(is_check) {
        let message =
            "`health-check` must be a path such as `/health`, or `grpc` or `grpc:SERVICE`";
        diagnostics.error(keys.place("health-check"), message);
    }
    let statuses = keys
        .get::<Vec<u32>>("unprocessed-statuses")
        .unwrap_or_default();
    if !statuses.iter().all(|it| matches!(it, 1..=16 | 400..=599)) {
        let message = "`unprocessed-statuses` must be HTTP statuses from 400 to 599, or gRPC codes from 1 to 16";
        diagnostics.error(keys.place("unprocessed-statuses"), message);
    }
    let Some(balancer) = balancer else {
        if keys
            .get::<Arc<str>>("base-url")
            .is_some_and(|it| !is_base_url(&it))
        {
            diagnostics.warn(
                keys.place("base-url"),
                format_args!("`base-url` {BASE_URL_RULE}"),
            );
        }
        return;
    };
    if keys.has("base-url") {
        diagnostics.warn(
            keys.place("base-url"),
            "`base-url` is not used, as requests go to the balancer's `endpoints`",
        );
    }
    if balancer
        .get_endpoints()
        .iter()
        .all(|it| !it.name().to_ascii_lowercase().starts_with("http"))
        && !balancer.get_endpoints().is_empty()
    {
        let message = "the balancer's `endpoints` must start with http:// or https://, as the pipeline has `http` keys";
        diagnostics.error(
            TABLE.fields().iter().find_map(|it| keys.place(it.name)),
            message,
        );
    }
}

fn widened(http: &HttpConfig) -> Vec<u32> {
    Vec::from_iter(http.unprocessed_statuses.iter().map(|it| u32::from(*it)))
}

pub(crate) const BASE_URL_RULE: &str =
    "must start with http:// or https://, and have no query or fragment";

pub(crate) fn is_base_url(url: &str) -> bool {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
    ["http", "https"]
        .iter()
        .any(|it| scheme.eq_ignore_ascii_case(it))
        && !rest.is_empty()
        && !rest.contains(['?', '#'])
}

/// The `http` block of a pipeline, or the client settings of a Riptide entry.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HttpConfig {
    /// What relative URLs are resolved against, as it was written. It may hold a password.
    pub base_url: Option<Arc<str>>,
    /// How a relative URL and the base make one URL.
    pub url_resolution: UrlResolution,
    /// How long making a connection may take.
    pub connect_timeout: Option<Duration>,
    /// How long the client waits for the next piece of a response.
    pub read_timeout: Option<Duration>,
    /// The limit on each wait for more of a body, in place of the deadline.
    pub idle_timeout: Option<Duration>,
    /// Whether transport faults are retried, where that is safe. Riptide's default is false.
    pub transient_fault_detection: bool,
    /// Whether the usual statuses are retried, and not only those that the code routes. It is false
    /// for a Riptide entry.
    pub retry_default_statuses: bool,
    /// The statuses by which the server says that it has not acted on a request.
    pub unprocessed_statuses: Vec<u16>,
    /// How often the addresses of a balancer's hosts are looked up, if they are.
    pub dns_refresh: Option<Duration>,
    /// A path, `grpc` or `grpc:SERVICE`, if a balancer's endpoints are to be checked.
    pub health_check: Option<Arc<str>>,
    /// How often they are.
    pub health_interval: Duration,
}

/// What `/stock` means beside the base URL `https://shop.example/v1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UrlResolution {
    /// `https://shop.example/v1/stock`, with or without the slashes between the two.
    Append,
    /// `https://shop.example/stock`, by RFC 3986. It is Riptide's default.
    Rfc,
}

impl Default for HttpConfig {
    fn default() -> Self {
        Self {
            base_url: None,
            url_resolution: UrlResolution::Append,
            connect_timeout: None,
            read_timeout: None,
            idle_timeout: None,
            transient_fault_detection: true,
            retry_default_statuses: true,
            unprocessed_statuses: Vec::new(),
            dns_refresh: None,
            health_check: None,
            health_interval: Duration::from_secs(2),
        }
    }
}

impl HttpConfig {
    /// Its keys and their values, without the base URL.
    pub fn settings(&self) -> Vec<Setting> {
        TABLE.show(self, &Block::default())
    }

    /// The time for a connection and one read, if both are limited.
    pub(crate) fn attempt_limit(&self) -> Option<Duration> {
        Some(self.connect_timeout?.saturating_add(self.read_timeout?))
    }
}

/// Leaves out the base URL.
impl fmt::Debug for HttpConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.settings();
        let entries = settings
            .iter()
            .map(|setting| (setting.key(), setting.value()));
        f.debug_map().entries(entries).finish()
    }
}
