//! Loads files as an application would, through the public API.

mod analysis;
mod edits;
mod extras;
mod firefly;
mod garbage;
mod groups;
mod hystrix;
mod java_classes;
mod kinds;
mod layers;
mod limits;
mod mistakes;
mod native;
mod quotas;
mod real;
mod reference;
mod reload;
mod replicas;
mod resilience4j;
mod riptide;
mod sharing;
mod spring;
mod store;
mod support;
mod syntax;
mod undoing;
