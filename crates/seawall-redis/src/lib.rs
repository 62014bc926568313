//! One rate limit, bulkhead, circuit breaker or cache for a whole fleet, on Redis or Valkey.
//!
//! Give a policy a [`RedisStore`], and it shares its state with the policies of the same kind and
//! name on every other node. Calling code does not change, and needs no async runtime.
//!
//! ```no_run
//! use seawall::RateLimiter;
//! use seawall_redis::RedisStore;
//!
//! let store = RedisStore::builder("redis://127.0.0.1:6379").build()?;
//! let partner = RateLimiter::builder().limit(100).shared(&store).build("partner")?;
//!
//! # fn fetch_quote() -> std::io::Result<f64> { Ok(1.1) }
//! // At most 100 of these start in each second, on all nodes together.
//! let quote = partner.call(fetch_quote)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Policy | What the fleet shares |
//! |---|---|
//! | [`RateLimiter`](seawall::RateLimiter) | its permits, which nodes lease in small batches |
//! | [`Pacer`](seawall::Pacer) | the pauses that a provider asks for |
//! | [`Bulkhead`](seawall::Bulkhead) | its slots, which come back when a node dies |
//! | [`CircuitBreaker`](seawall::CircuitBreaker) | an opening by quorum, one trial at a time, and an operator's commands |
//! | `Cache` | its entries, through a `RedisCache`, with the feature `cache` |
//!
//! A call waits for the store for at most the [`timeout`](RedisStoreSettings::timeout). After that
//! its policy is degraded, and does what [`WhenUnreachable`] says until the store answers again.
//! `docs/fleet.md` in the repository states the guarantees, the keys and the load on the store.

// On docs.rs, each item says which feature it needs.
#![cfg_attr(docsrs, feature(doc_cfg))]

mod address;
mod breaker;
mod bulkhead;
#[cfg(feature = "cache")]
mod cache;
mod connection;
mod error;
mod handshake;
mod keys;
mod limiter;
mod link;
mod node;
mod pacer;
mod settings;
mod store;

#[cfg(feature = "cache")]
pub use cache::RedisCache;
pub use error::StoreError;
pub use settings::{RedisStoreSettings, WhenUnreachable};
pub use store::RedisStore;

/// No user code runs under our locks, so a poisoned one holds nothing that is half-updated.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
