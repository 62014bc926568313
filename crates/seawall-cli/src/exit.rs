//! How a command ends.

use std::fmt::{self, Display};
use std::process::{ExitCode, Termination};

use console::style;

use crate::output;

pub const HELP: &str = "\
Exit codes:
  0    It ran, however the service behaved
  1    A file is invalid, or the command could not start or write its result
  2    The command line is wrong
  130  Ctrl-C ended it";

#[derive(Clone, Copy)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    /// As the parser exits.
    Usage = 2,
    /// As a shell reports a process that SIGINT has killed.
    Interrupted = 130,
}

impl Termination for Exit {
    fn report(self) -> ExitCode {
        ExitCode::from(self as u8)
    }
}

/// A mistake on the command line that the parser cannot see.
#[derive(Debug)]
struct UsageError(String);

impl Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub fn usage_error(message: impl Display) -> anyhow::Error {
    anyhow::Error::msg(UsageError(format!("{message:#}")))
}

/// Reports why a command could not run.
pub fn fail(error: &anyhow::Error) -> Exit {
    let label = style("error:").for_stderr().red().bold();
    output::note(format_args!("{label} {error:#}"));
    match error.is::<UsageError>() {
        true => Exit::Usage,
        false => Exit::Failure,
    }
}
