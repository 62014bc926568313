//! What the library promises, checked through its public API.

mod support;

mod backoff;
mod breaker;
mod bulkhead;
mod fallback;
mod limiter;
mod pipeline;
mod reconfiguring;
mod retry;
mod timeout;
