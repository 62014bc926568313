//! Tries the routes over HTTP on loopback. The ignored tests need a real Prometheus or collector.

mod actuator;
mod collectors;
mod events;
mod exports;
mod files;
mod fleet;
mod health;
mod lifetime;
mod promises;
mod real;
mod safety;
mod secrets;
mod series;
mod shared;
mod stalls;
mod support;
