//! Loads the files into checked pipelines, and gives those to a registry.

mod builder;
mod config;
mod json;
mod latest;
mod loader;
mod pipeline;
mod report;

pub use config::Config;
pub use latest::Latest;
pub use loader::{Loader, Section};
pub use pipeline::PipelineConfig;
pub use report::CheckReport;
