//! What the library promises, checked through its public API.

mod support;

mod adaptive;
mod backoff;
mod breaker;
mod budget;
mod bulkhead;
mod cache;
mod clocks;
mod defaults;
mod errors;
mod events;
mod fallback;
mod faults;
mod fleet;
mod gate;
mod hedge;
mod held;
mod injector;
mod keyed;
mod limiter;
mod permits;
mod pipeline;
mod pool;
mod reconfiguring;
mod registry;
mod retry;
mod settings;
mod standard;
mod streams;
mod throttle;
mod timeout;
mod tokio_clock;
mod traces;
mod types;
mod unsafe_repeats;
