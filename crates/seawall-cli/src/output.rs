//! The standard streams, which may be closed, and the exit codes.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Context;
use console::style;

/// A mistake on the command line that the parser cannot see. It exits with 2, as the parser's do.
pub fn usage_error(message: impl Display) -> anyhow::Error {
    let kind = clap::error::ErrorKind::ValueValidation;
    clap::Error::raw(kind, format!("{message:#}")).into()
}

/// Writes a command's result to standard output. A reader that has gone away is not an error.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    stream(|stdout| write!(stdout, "{text}"))
}

/// The same for a result that is written piece by piece, as it may be large.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let written = write(&mut stdout).and_then(|()| writeln!(stdout));
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Reports why a command could not run.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        note(usage);
        return ExitCode::from(2);
    }
    let label = style("error:").for_stderr().red().bold();
    note(format_args!("{label} {error:#}"));
    ExitCode::FAILURE
}
