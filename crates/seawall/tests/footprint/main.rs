//! What calls and policies take in allocations, bytes and crates. Speed is for the benchmark.

mod allocations;
mod balancer;
mod crates;
mod futures;
mod memory;
mod time;
