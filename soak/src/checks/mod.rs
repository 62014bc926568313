//! What has to hold at the end of a run.

mod capacity;
mod counters;
mod coverage;
mod growth;

use std::fmt::{Debug, Display};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

pub use capacity::capacity;
pub use counters::counters;
pub use coverage::{coverage, is_covered, note_event};
pub use growth::{growth, remains};

#[derive(Default)]
pub struct Findings {
    comparisons: usize,
    failures: Vec<String>,
}

impl Findings {
    pub fn require(&mut self, check: &str, holds: bool, otherwise: impl Display) {
        self.comparisons += 1;
        if !holds {
            self.failures.push(format!("FAILED {check}: {otherwise}"));
        }
    }

    pub fn equal<T: PartialEq + Debug>(
        &mut self,
        check: &str,
        what: impl Display,
        found: T,
        expected: T,
    ) {
        let otherwise = format_args!("{what}: found {found:?}, expected {expected:?}");
        self.require(check, found == expected, otherwise);
    }

    pub fn conclude(self) -> ExitCode {
        self.failures.iter().for_each(|each| println!("{each}"));
        let (failed, all) = (self.failures.len(), self.comparisons);
        println!("{} of {all} checks passed", all - failed);
        ExitCode::from(u8::from(failed > 0))
    }
}

/// Gives other threads ten seconds or more to bring something about. It counts its own turns, so
/// that on a busy machine it waits for longer.
fn eventually(mut is_so: impl FnMut() -> bool) -> bool {
    (0..2_000).any(|_| {
        is_so() || {
            thread::sleep(Duration::from_millis(5));
            false
        }
    })
}
