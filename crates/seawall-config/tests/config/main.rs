//! Loads files as an application would, through the public API.

mod firefly;
mod hystrix;
mod native;
mod real;
mod resilience4j;
mod riptide;
mod support;
