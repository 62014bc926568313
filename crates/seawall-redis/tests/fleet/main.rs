//! What a fleet is promised, checked against real servers on loopback.
//!
//! The tests that start `redis-server` are ignored by default: run them with `--ignored`.
//! `SEAWALL_REDIS_SERVER` names another program to start, such as `valkey-server`.

mod support;

mod breaker;
mod bulkhead;
mod cache;
mod cluster;
mod corrections;
mod keys;
mod layout;
mod limiter;
mod login;
mod outages;
mod processes;
mod quotas;
mod sentinel;
mod servers;
mod settings;
mod wakers;
