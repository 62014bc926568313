//! Random histories, in which each policy has to agree with a naive model of it.
//!
//! The seed is fixed. Set `PROPTEST_RNG_SEED` or `PROPTEST_CASES` to search further.

mod backoff;
mod breaker;
mod budget;
mod bulkhead;
mod extremes;
mod limiter;
mod support;
mod writes;
