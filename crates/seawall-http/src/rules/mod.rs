//! What is safe to repeat, and what an answer says about the server that gave it.

mod classifier;
pub(crate) mod credentials;
mod hints;
pub(crate) mod idempotency;
pub(crate) mod quotas;
mod statuses;

use std::sync::Arc;

use http::{HeaderMap, Method};
use seawall::Verdict;

pub use classifier::Classifier;
pub use statuses::Statuses;

use crate::error::{TransportFault, kind};

/// Which outcomes are retried, and which count against a breaker.
///
/// | Outcome | Retried | Counts as | [Kind](seawall::ErrorKind::named) |
/// |---|---|---|---|
/// | no connection | always | a failure | `io` |
/// | a reset or a timeout | if idempotent | a failure | `io`, `timeout` |
/// | a bad certificate | no | a failure | `io` |
/// | a bad URL | no | neither | |
/// | 502, 503, 504, 529, gRPC `UNAVAILABLE` | if idempotent | a failure | `http-5xx` |
/// | gRPC `DEADLINE_EXCEEDED` | if idempotent | a failure | `timeout` |
/// | any other 5xx, gRPC `UNKNOWN`, `INTERNAL`, `DATA_LOSS` | no | a failure | `http-5xx` |
/// | 429, a 403 that says to wait, gRPC `RESOURCE_EXHAUSTED` | if idempotent | neither | `http-429` |
/// | 408, and 409 for a request with an `Idempotency-Key` | if idempotent | neither | `http-4xx` |
/// | 421, 425 | always | neither | `http-4xx` |
/// | HTTP/2 turning a request away unread | [at once](Verdict::resend), and then always | nothing, and then a failure | `io` |
/// | gRPC `CANCELLED` | no | neither | |
/// | any other 4xx or gRPC error | no | a success | `http-4xx` |
///
/// A request is idempotent if it has any of these:
///
/// - the method GET, HEAD, OPTIONS, TRACE, QUERY, PUT or DELETE, or POST with one of those as its
///   `X-HTTP-Method-Override`;
/// - an `Idempotency-Key`;
/// - `If-Match` with one tag, `If-None-Match: *`, or a past `If-Unmodified-Since` with no `If-Match`;
/// - one of the [`idempotent_paths`](Self::idempotent_paths).
///
/// The caller's [own word](crate::Overrides::idempotent) beats them all. An answer with
/// `x-should-retry: false` is not retried, [here or further out](Verdict::already_retried). One with
/// `true` is retried whatever its status, if its request is idempotent.
///
/// Under a [`Balancer`](seawall::Balancer), every 5xx of an idempotent request is retried, and so is a bad
/// certificate, as the retry goes to another endpoint.
///
/// Only requests that read are hedged: GET, HEAD, OPTIONS, TRACE and QUERY, and a POST that is
/// idempotent by its path or by the caller's word. See [`hedge_idempotent`](Self::hedge_idempotent).
///
/// ```
/// use seawall_http::Rules;
///
/// let rules = Rules::default()
///     .retry_on([409, 500])
///     .no_retry_on(504)
///     .fail_on(401..=403)
///     .idempotent_paths(["/search"]);
/// ```
///
/// Where rules overlap, the last one wins. Only [`unprocessed_on`](Self::unprocessed_on) makes a
/// request that is not idempotent retryable.
#[derive(Clone, Debug, Default)]
#[must_use = "rules do nothing until a layer or a classifier has them"]
pub struct Rules(Arc<Settings>);

#[derive(Clone, Debug, Default)]
struct Settings {
    by_status: Vec<(Statuses, Rule)>,
    idempotent_paths: Vec<String>,
    triggers: Triggers,
    hedges_idempotent: bool,
}

/// What is retried although no rule names it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Triggers {
    pub transport_faults: bool,
    pub default_statuses: bool,
}

impl Triggers {
    pub const ALL: Self = Self {
        transport_faults: true,
        default_statuses: true,
    };

    fn and(self, other: Self) -> Self {
        Self {
            transport_faults: self.transport_faults && other.transport_faults,
            default_statuses: self.default_statuses && other.default_statuses,
        }
    }
}

impl Default for Triggers {
    fn default() -> Self {
        Self::ALL
    }
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    Retry,
    Unprocessed,
    NoRetry,
    Exactly(Verdict),
}

impl Rules {
    /// Retries these statuses. Those that count as failures by default still do, and the others
    /// count as neither.
    pub fn retry_on(self, statuses: impl Into<Statuses>) -> Self {
        self.add(statuses.into(), Rule::Retry)
    }

    /// Declares that the server has not acted on a request that it answers with these statuses. They
    /// are then retried whatever the method, while the request stays unsafe to repeat otherwise.
    ///
    /// ```
    /// // This provider checks its rate limit before it does anything else.
    /// let rules = seawall_http::Rules::default().unprocessed_on(429);
    /// ```
    pub fn unprocessed_on(self, statuses: impl Into<Statuses>) -> Self {
        self.add(statuses.into(), Rule::Unprocessed)
    }

    /// Returns these statuses as they are. They count as they do by default.
    pub fn no_retry_on(self, statuses: impl Into<Statuses>) -> Self {
        self.add(statuses.into(), Rule::NoRetry)
    }

    /// Counts these statuses as failures, and does not retry them.
    pub fn fail_on(self, statuses: impl Into<Statuses>) -> Self {
        self.verdict_on(statuses, Verdict::fatal())
    }

    /// Counts these statuses as successes, and does not retry them.
    pub fn succeed_on(self, statuses: impl Into<Statuses>) -> Self {
        self.verdict_on(statuses, Verdict::success())
    }

    /// Gives these statuses any verdict, such as [`Verdict::failure`] to retry a 429 and count it.
    pub fn verdict_on(self, statuses: impl Into<Statuses>, verdict: Verdict) -> Self {
        self.add(statuses.into(), Rule::Exactly(verdict))
    }

    /// Whether a request that got no answer is retried when that is safe. It is by default.
    pub fn retry_transport_faults(mut self, is_on: bool) -> Self {
        Arc::make_mut(&mut self.0).triggers.transport_faults = is_on;
        self
    }

    /// Whether statuses that no rule names are retried as the table says. They are by default.
    pub fn retry_default_statuses(mut self, is_on: bool) -> Self {
        Arc::make_mut(&mut self.0).triggers.default_statuses = is_on;
        self
    }

    /// Whether every idempotent request may be hedged, and not only those that read. It is off by
    /// default, as the second of two DELETEs or conditional PUTs fails because the first succeeded.
    pub fn hedge_idempotent(mut self, is_on: bool) -> Self {
        Arc::make_mut(&mut self.0).hedges_idempotent = is_on;
        self
    }

    /// Declares that requests for these paths are idempotent, whatever their method. One that ends
    /// in `/` stands for all those below it.
    ///
    /// Every gRPC call is a POST, so this is how to name those that are safe to repeat:
    /// `/shop.Stock/Count` is one method, `/shop.Stock/` a service and `/` everything.
    pub fn idempotent_paths(mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let declared = &mut Arc::make_mut(&mut self.0).idempotent_paths;
        declared.extend(paths.into_iter().map(Into::into));
        self
    }

    /// The rules as they apply to one request. `path` has no query.
    pub fn classifier(&self, method: &Method, path: &str, headers: &HeaderMap) -> Classifier<'_> {
        let classifier = Classifier::for_request(self, method, headers);
        match self.declares(path) {
            true => classifier.idempotent(true),
            false => classifier,
        }
    }

    fn declares(&self, path: &str) -> bool {
        self.0.idempotent_paths.iter().any(|declared| {
            let below = path.strip_prefix(declared.as_str());
            below.is_some_and(|below| below.is_empty() || declared.ends_with('/'))
        })
    }

    fn add(mut self, statuses: Statuses, rule: Rule) -> Self {
        Arc::make_mut(&mut self.0).by_status.push((statuses, rule));
        self
    }

    /// The verdict on an HTTP status or a gRPC code, for an idempotent request.
    fn verdict(&self, status: u16, headers: &HeaderMap, request: &Classifier<'_>) -> Verdict {
        let is_named = self
            .0
            .by_status
            .iter()
            .any(|(statuses, _)| statuses.contains(status));
        let status = if status == 403 && !is_named && hints::is_rate_limit(headers) {
            429
        } else {
            status
        };
        let mut usual = statuses::usual_verdict(status, request.has_key);
        let is_invited = usual.kind().is_some() && hints::should_retry(headers) == Some(true);
        if is_invited || (usual.is_failure() && request.is_balanced) {
            usual = usual.with_retry(true);
        }
        let retried = if usual.is_failure() {
            Verdict::failure()
        } else {
            Verdict::try_again()
        };
        let mut rules = self.0.by_status.iter();
        let ruled = match rules.rfind(|(statuses, _)| statuses.contains(status)) {
            None if request.unprocessed.contains(&status) => retried.without_effect(),
            None if request.triggers.default_statuses => return usual.unless_listed(),
            Some((_, Rule::Retry)) => retried,
            Some((_, Rule::Unprocessed)) => retried.without_effect(),
            None | Some((_, Rule::NoRetry)) => usual.unless_listed().with_retry(false),
            Some((_, Rule::Exactly(verdict))) => *verdict,
        };
        let ruled = if usual.may_have_taken_effect() {
            ruled
        } else {
            ruled.without_effect()
        };
        let kind = ruled.kind().or(usual.kind());
        kind.map_or(ruled, |kind| ruled.with_kind(kind))
    }
}
