//! Why a simulation did not run to its end.

use std::fmt;

use seawall::SettingsError;

use crate::InvalidField;
use crate::executor::{MOST_IN_FLIGHT, MOST_POLLS};

/// Why a simulation did not run to its end.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum SimulationError {
    /// The scenario has these problems.
    Scenario(Vec<InvalidField>),
    /// The pipeline could not be built on the simulation's clock.
    Pipeline(SettingsError),
    /// More than a million calls were unfinished at once.
    TooManyCalls,
    /// One call waited or retried a hundred thousand times.
    EndlessCall,
}

impl fmt::Display for SimulationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scenario(problems) => {
                let problems: Vec<_> = problems.iter().map(InvalidField::to_string).collect();
                write!(f, "the scenario is invalid: {}", problems.join("; "))
            }
            Self::Pipeline(_) => f.write_str("the pipeline cannot be built"),
            Self::TooManyCalls => write!(
                f,
                "more than {MOST_IN_FLIGHT} calls were unfinished at once; lower the rate, or let calls give up sooner"
            ),
            Self::EndlessCall => write!(
                f,
                "one call was resumed {MOST_POLLS} times; limit its attempts, or wait between them"
            ),
        }
    }
}

impl std::error::Error for SimulationError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Pipeline(error) => Some(error),
            _ => None,
        }
    }
}
