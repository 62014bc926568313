//! The file that `--report` names.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::comparison::Comparison;
use super::{page, svg};
use crate::exit::{Exit, usage_error};
use crate::{output, runtime};

pub struct ReportFile<'a>(&'a Path);

impl<'a> ReportFile<'a> {
    /// Refuses now what would otherwise waste a long run, or overwrite what it was run from.
    pub fn new<'i>(
        path: &'a Path,
        mut inputs: impl Iterator<Item = &'i PathBuf>,
    ) -> anyhow::Result<Self> {
        let existing = fs::canonicalize(path).ok();
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
        let problem = if path.is_dir() {
            "is a folder"
        } else if folder.is_some_and(|folder| !folder.is_dir()) {
            "is in a folder that does not exist"
        } else if existing.is_some() && inputs.any(|it| fs::canonicalize(it).ok() == existing) {
            "would overwrite an input"
        } else if let Err(error) = check_writable(path) {
            &format!("cannot be written: {error}")
        } else {
            return Ok(Self(path));
        };
        Err(usage_error(format!("--report {path:?} {problem}")))
    }

    /// Ctrl-C does not cut a file short. It does end the wait for a pipe's reader.
    pub async fn write(self, comparison: &Comparison) -> anyhow::Result<Exit> {
        let is_image = (self.0.extension()).is_some_and(|it| it.eq_ignore_ascii_case("svg"));
        let markup = match is_image {
            true => svg::image(comparison),
            false => page::render(comparison),
        };
        let path = self.0.to_owned();
        let write = move || fs::write(path, markup.into_string() + "\n");
        let written = match self.0.exists() && !self.0.is_file() {
            true => runtime::block_unless_interrupted(write).await,
            false => Some(write()),
        };
        let Some(written) = written else {
            return Ok(Exit::Interrupted);
        };
        let shown = self.0.display();
        written.with_context(|| format!("cannot write {shown}"))?;
        output::note(format_args!("Wrote the report to {shown}"));
        Ok(Exit::Success)
    }
}

/// Leaves the path as it was, since the run may yet fail.
fn check_writable(path: &Path) -> io::Result<()> {
    match File::create_new(path).map(drop) {
        Ok(()) => fs::remove_file(path),
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        Err(_) if path.is_file() => File::options().append(true).open(path).map(drop),
        // Opening a pipe and closing it again would end its reader.
        Err(_) => Ok(()),
    }
}
