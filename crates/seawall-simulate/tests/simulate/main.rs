//! Whether the model is right, and whether the presets reach their targets in it.

mod adapting;
mod figures;
mod limits;
mod replicas;
mod service;
mod support;
mod sweep;
mod targets;
