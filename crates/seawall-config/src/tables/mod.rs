//! The keys of each policy, of an HTTP client and of the store in our own format,
//! into which every other format is translated.

pub(crate) mod backoff;
mod balancer;
mod breaker;
mod budget;
pub(crate) mod cache;
pub(crate) mod effective;
pub(crate) mod extras;
mod hedge;
pub(crate) mod http;
mod injector;
pub(crate) mod keyed;
mod limits;
mod monitoring;
mod retry;
pub(crate) mod store;
pub(crate) mod table;
mod timeout;

use seawall::{Policy, PolicyKind, StageSource};

pub use effective::EffectiveSettings;
pub use http::{HttpConfig, UrlResolution};
pub use monitoring::MonitoringConfig;

pub(crate) use breaker::STATE_NAMES;
pub(crate) use table::AnyPolicyTable;
use table::PolicyTable;

macro_rules! policies {
    ($($constant:ident: $name:literal, $variant:ident, $table:path;)*) => {
        $(pub(crate) static $constant: &dyn AnyPolicyTable = &PolicyTable {
            name: $name,
            table: &$table,
            into_source: StageSource::$variant,
            from_source: |source| match source {
                StageSource::$variant(settings) => Some(settings),
                _ => None,
            },
        };)*

        pub(crate) static ALL: &[&dyn AnyPolicyTable] = &[$($constant),*];

        const _: () = assert!(
            [$($name),*].len() == PolicyKind::STAGES.len(),
            "every policy needs a table of its keys"
        );

        /// Lets `slots!` check that a file can ask for each.
        #[expect(dead_code, clippy::upper_case_acronyms, non_camel_case_types, reason = "it only stands in patterns")]
        pub(crate) enum Each { $($constant),* }

        /// The policy's key in a file.
        pub(crate) fn name_of(source: &StageSource) -> &'static str {
            match source {
                $(StageSource::$variant(_) => $name,)*
                _ => "gate",
            }
        }

        /// A stage's own settings, or the current ones of the policy that it shares.
        pub(crate) fn settings_of(source: &StageSource) -> StageSource {
            match source {
                $(StageSource::Shared(Policy::$variant(it)) => StageSource::$variant(it.settings()),)*
                own => own.clone(),
            }
        }
    };
}

policies! {
    TIMEOUT: "timeout", Timeout, timeout::TABLE;
    RETRY: "retry", Retry, retry::TABLE;
    HEDGE: "hedge", Hedge, hedge::TABLE;
    BREAKER: "circuit-breaker", CircuitBreaker, breaker::TABLE;
    THROTTLE: "adaptive-throttle", AdaptiveThrottle, limits::THROTTLE;
    LIMITER: "rate-limiter", RateLimiter, limits::LIMITER;
    PACER: "pacer", Pacer, limits::PACER;
    ADAPTIVE_LIMIT: "adaptive-limit", AdaptiveLimit, limits::ADAPTIVE_LIMIT;
    BULKHEAD: "bulkhead", Bulkhead, limits::BULKHEAD;
    BALANCER: "balancer", Balancer, balancer::TABLE;
    POOL: "thread-pool-bulkhead", ThreadPool, limits::POOL;
    INJECTOR: "fault-injector", FaultInjector, injector::TABLE;
}
