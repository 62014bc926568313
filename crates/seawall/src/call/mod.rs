//! The ways in which users make calls: the verbs, their options, permits, fallbacks and streams.

mod balanced;
#[cfg(feature = "cache")]
mod cached;
mod fallback;
mod held;
mod lent;
mod offload;
mod permit;
mod prepared;
mod ready;
#[cfg(feature = "stream")]
mod stream;
mod then;
mod verbs;

#[cfg(feature = "cache")]
pub use cached::CachedCall;
pub use fallback::FallbackIf;
pub use lent::Lent;
pub use offload::Offloaded;
pub use permit::Permit;
pub use prepared::Call;
#[cfg(feature = "stream")]
pub use stream::GuardedStream;
