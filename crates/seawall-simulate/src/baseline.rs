//! The clients that a pipeline is compared with.

use std::time::Duration;

use seawall::{Pipeline, PipelineSettings, Retry};

/// A client that sends one request for each call.
pub fn bare() -> PipelineSettings {
    Pipeline::builder()
}

/// A client that makes up to three attempts, with no wait between them.
pub fn retrying() -> PipelineSettings {
    bare().stage(Retry::builder().max_attempts(3).wait(Duration::ZERO))
}
