//! Tries a [`Pipeline`](seawall::Pipeline) against an outage before production does.
//!
//! The pipeline is the real one, and its calls are real futures. Only the clock and the service are
//! modelled, so two minutes of traffic take a fraction of a second, and one seed always gives the same
//! figures. The `seawall simulate` command is built on this crate.
//!
//! ```
//! use seawall::Preset;
//! use seawall_simulate::{Scenario, Simulation};
//!
//! let outage = Scenario::built_in("outage").unwrap().scaled(0.1);
//! let run = Simulation::new(&outage).seed(7).run(&Preset::Standard.settings())?;
//!
//! assert!(run.summary.fault_amplification.unwrap() < 0.1);
//! assert!(run.summary.recovery.unwrap().as_secs() <= 8);
//! # Ok::<(), seawall_simulate::SimulationError>(())
//! ```

mod baseline;
mod breakers;
mod built_in;
mod check;
mod error;
mod executor;
mod figures;
mod recorder;
mod scenario;
mod service;
mod simulation;
mod sweep;
mod timeline;

pub use baseline::Baseline;
pub use check::InvalidField;
pub use error::SimulationError;
pub use figures::{BreakerShares, Run, Second, Summary};
pub use scenario::{Conditions, Fault, Replica, Scenario};
pub use simulation::Simulation;
