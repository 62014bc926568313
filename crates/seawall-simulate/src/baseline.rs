//! The clients that a pipeline is compared with.

use std::time::Duration;

use seawall::{Pipeline, PipelineSettings, Retry};

/// A client to compare a pipeline with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Baseline {
    /// It sends one request for each call.
    Bare,
    /// It makes up to three attempts, with no wait between them.
    Retrying,
}

impl Baseline {
    /// Its stages, to be [run](crate::Simulation::run).
    pub fn settings(self) -> PipelineSettings {
        match self {
            Self::Bare => Pipeline::builder(),
            Self::Retrying => {
                Pipeline::builder().stage(Retry::builder().max_attempts(3).wait(Duration::ZERO))
            }
        }
    }
}
