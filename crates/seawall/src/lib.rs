//! Fault tolerance for calls that can fail: HTTP APIs, databases, queues.
//!
//! Wrap an operation in a [`Pipeline`]. It can be blocking or async, on any runtime, with any value
//! and any error.
//!
//! ```
//! use seawall::Pipeline;
//!
//! # fn read_rates() -> std::io::Result<f64> { Ok(1.1) }
//! # async fn fetch_rates() -> std::io::Result<f64> { Ok(1.1) }
//! # futures::executor::block_on(async {
//! // A deadline, budgeted retries, a circuit breaker and overload control, with nothing to tune.
//! let rates = Pipeline::standard("rates");
//!
//! let euro = rates.call(|| read_rates())?; // blocks
//! let euro = rates.run(|| fetch_rates()).await?; // async
//! let euro = rates.prepare(|_| fetch_rates()).run_or(1.0).await; // with a fallback
//! # Ok::<(), seawall::Error<std::io::Error>>(())
//! # }).unwrap();
//! ```
//!
//! # Policies
//!
//! Each works alone, with the same verbs as a pipeline, or as a stage of one, in any order.
//!
//! | Policy | What it does |
//! |---|---|
//! | [`CircuitBreaker`] | stops calling a dependency that is failing or slow |
//! | [`Retry`], [`RetryBudget`] | tries again, without multiplying the load in an outage |
//! | [`Timeout`] | sets a deadline, which nested calls inherit |
//! | [`RateLimiter`] | keeps calls within a quota |
//! | [`Pacer`] | holds back the calls that a provider has said it would refuse |
//! | [`Bulkhead`] | limits how many calls run at once |
//! | [`AdaptiveLimit`] | finds how many calls a service can take at once, and sheds the least important |
//! | [`AdaptiveThrottle`] | refuses a share of calls that follows the failure rate |
//! | [`FaultInjector`] | adds failures and latency, for tests and game days |
//! | [`ThreadPool`] | runs blocking work on threads of its own, so that a timeout can free the caller |
//! | [`Hedge`] | starts another attempt beside one that is slow |
//! | [`Balancer`] | sends each attempt to a replica that works |
//! | [`Gate`] | a policy of your own |
//!
//! # Around them
//!
//! - [`Preset`] names the ready-made pipelines.
//! - [`Call`] holds what belongs to one call: its classifier, deadline, cost and fallback.
//! - `Cache` answers a call from an earlier one, or with a stale value if it fails.
//! - [`Batcher`] turns many small calls into one.
//! - [`Stop`] winds calls down gracefully, and [`Redeliveries`] sets aside a message that keeps failing.
//! - [`Error`] is the one error of every call, and [`Verdict`] says what a result means.
//! - [`Events`] tell what happens, and every policy has `metrics`.
//! - [`Registry`] keeps pipelines by name. Everything takes new settings while it is in use.
//! - [`KeyedPipelines`] give each host or tenant a pipeline of its own, in bounded memory.
//! - A limiter, a bulkhead or a breaker can be shared by a whole [`fleet`], through a store.
//! - `#[resilient]` guards every call of a function, with a pipeline that it names.
//! - [`TestClock`] puts time and randomness under a test's control.
//!
//! # Features
//!
//! | Feature | What it adds |
//! |---|---|
//! | `cache` | `Cache`, with one load per key, a time to live and stale values on error |
//! | `macros` | `#[resilient]`, which guards a function or a whole `impl` block |
//! | `stream` | `Call::run_stream`, which guards a `Stream` until it ends |
//! | `tracing` | a span for each call and each attempt, and log events for retries and transitions |
//! | `tokio` | `Clock::tokio`, for tests that pause tokio's time. Calls run on tokio without it. |

// On docs.rs, each item says which feature it needs.
#![cfg_attr(docsrs, feature(doc_cfg))]

// Each module is a layer, which uses only those that are listed before it.
mod base;

mod nesting;

mod time;

mod model;

mod observe;

mod engine;

mod policies;

mod pipeline;

#[cfg(feature = "cache")]
mod cache;

mod batcher;

mod redeliveries;

mod call;

mod registry;

#[cfg(all(test, seawall_loom))]
mod models;

pub use batcher::{Batcher, BatcherMetrics, BatcherSettings};
#[cfg(feature = "cache")]
pub use cache::{
    Cache, CacheLookup, CacheMetrics, CacheSettings, CacheStore, CacheStoreError, CacheWrite,
    Cached, StoredCacheSettings,
};
#[cfg(feature = "cache")]
pub use call::CachedCall;
#[cfg(feature = "stream")]
pub use call::GuardedStream;
pub use call::{Call, FallbackIf, Lent, Offloaded, Permit};
pub use engine::{Attempt, Stop, Usage};
pub use model::{
    Allowance, BreakerState, Connections, Endpoint, Erased, Error, ErrorKind, Fault,
    HalfOpenExpiry, InvalidSetting, Outcome, PolicyKind, Priority, Reason, Rejection, Scope,
    SettingsError, StopReason, Task, Verdict,
};
pub use nesting::WriteClaim;
pub use observe::{Event, EventBuffer, EventKind, Events, Subscription, redacted_name};
pub use pipeline::{
    Description, KeyedMetrics, KeyedPipelines, KeyedSettings, LatencyHistogram, Pipeline,
    PipelineMetrics, PipelineSettings, Policy, Preset, Stage, StageSource, WhenFull,
};
pub use policies::fleet;
pub use policies::{
    AdaptiveLimit, AdaptiveLimitMetrics, AdaptiveLimitSettings, AdaptiveThrottle,
    AdaptiveThrottleMetrics, AdaptiveThrottleSettings, Admission, Backoff, BackoffShape,
    BackoffWaits, Balancer, BalancerMetrics, BalancerSettings, BudgetSource, Bulkhead,
    BulkheadMetrics, BulkheadSettings, CircuitBreaker, CircuitBreakerLatency,
    CircuitBreakerMetrics, CircuitBreakerSettings, CustomGate, CustomGateMetrics, EndpointMetrics,
    EndpointState, FaultInjector, FaultInjectorMetrics, FaultInjectorSettings, Figure, Gate,
    GateRelease, GateRequest, Hedge, HedgeMetrics, HedgeSettings, Jitter, LatencySummary, Limit,
    LimitMetrics, Pacer, PacerMetrics, PacerSettings, PolicyStatus, RateLimiter,
    RateLimiterMetrics, RateLimiterSettings, RejectedJob, Reservation, Retry, RetryBudget,
    RetryBudgetMetrics, RetryBudgetSettings, RetryMetrics, RetrySettings, SubmittedJob, ThreadPool,
    ThreadPoolMetrics, ThreadPoolSettings, Timeout, TimeoutMetrics, TimeoutSettings, Window,
};
pub use redeliveries::{Redeliveries, RedeliveriesMetrics, RedeliveriesSettings};
#[cfg(feature = "macros")]
pub use registry::AlreadyInstalled;
#[cfg(feature = "macros")]
#[doc(hidden)]
pub use registry::attribute as __attribute;
pub use registry::{Registry, RegistrySettings};
#[cfg(feature = "macros")]
pub use seawall_macros::resilient;
pub use time::{Alarm, Clock, Deadline, TestClock};
