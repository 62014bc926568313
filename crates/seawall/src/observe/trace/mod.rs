//! Spans and log events for `tracing`. Without the feature, all of it compiles to nothing.

#[cfg(not(feature = "tracing"))]
mod off;
#[cfg(feature = "tracing")]
mod on;

#[cfg(not(feature = "tracing"))]
pub(crate) use off::{Origin, Spans, has_spans, log};
#[cfg(feature = "tracing")]
pub(crate) use on::{Origin, Spans, has_spans, log};

#[cfg(all(feature = "macros", not(feature = "tracing")))]
pub(crate) use off::has_log;
#[cfg(all(feature = "macros", feature = "tracing"))]
pub(crate) use on::has_log;
