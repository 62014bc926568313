//! What an application can choose to expose.

use std::error::Error;
use std::fmt;
use std::str::FromStr;

macro_rules! routes {
    ($($route:ident = $id:literal: $doc:literal,)*) => {
        /// A group of paths that is exposed as one. It parses from, and prints as, its Actuator id.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Route {$(
            #[doc = concat!("`", $id, "`: ", $doc)]
            $route,
        )*}

        impl Route {
            /// Every route.
            pub const ALL: &[Self] = &[$(Self::$route),*];

            pub(crate) fn id(self) -> &'static str {
                match self {
                    $(Self::$route => $id,)*
                }
            }
        }
    };
}

routes! {
    Health = "health": "the health check's status.",
    HealthDetails = "healthdetails": "the health check, with each breaker and rate limiter.",
    Metrics = "metrics": "every meter as JSON.",
    Prometheus = "prometheus": "every meter as Prometheus text.",
    Dashboard = "dashboard": "the live page, with settings and events, and what a fleet view reads.",
    CircuitBreakers = "circuitbreakers": "their states and windows, and the way to change a state.",
    Retries = "retries": "their names.",
    RateLimiters = "ratelimiters": "their names.",
    Bulkheads = "bulkheads": "their names, with those of thread pools.",
    TimeLimiters = "timelimiters": "the names of timeouts.",
    CircuitBreakerEvents = "circuitbreakerevents": "recent events.",
    RetryEvents = "retryevents": "recent events.",
    RateLimiterEvents = "ratelimiterevents": "recent events.",
    BulkheadEvents = "bulkheadevents": "recent events, with those of thread pools.",
    TimeLimiterEvents = "timelimiterevents": "recent events of timeouts.",
    CircuitBreakerStream = "streamcircuitbreakerevents": "events as they happen.",
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}

/// Case, hyphens and the space around an id make no difference.
impl FromStr for Route {
    type Err = ParseRouteError;

    fn from_str(text: &str) -> Result<Self, ParseRouteError> {
        let id = text.trim().replace('-', "");
        let mut all = Self::ALL.iter().copied();
        all.find(|route| route.id().eq_ignore_ascii_case(&id))
            .ok_or_else(|| ParseRouteError(text.to_owned()))
    }
}

/// Text that is not the id of a [`Route`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseRouteError(String);

impl fmt::Display for ParseRouteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<_> = Route::ALL.iter().map(|route| route.id()).collect();
        write!(f, "{:?} is not one of {}", self.0, ids.join(", "))
    }
}

impl Error for ParseRouteError {}
