//! The standard streams, which may be closed, and may not be a terminal.

use std::env;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::Context;
use indicatif::ProgressBar;

/// `console` lets `CLICOLOR_FORCE` win over `NO_COLOR`, and the parser's help does not.
pub fn choose_colours() {
    if env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
}

/// Whether someone watches a terminal that cannot draw `bar`. A pipe gets no progress at all.
pub fn needs_lines_for(bar: &ProgressBar) -> bool {
    bar.is_hidden() && io::stderr().is_terminal()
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
