//! A scenario from a file.

use std::path::Path;

use seawall_config::ScenarioFile;
use seawall_simulate::Scenario;

use crate::files;

/// Writes the file's problems to standard error.
pub fn read(path: &Path) -> anyhow::Result<Scenario> {
    match ScenarioFile::load(path) {
        Ok(file) => {
            files::note(file.warnings());
            Ok(file.into_scenario())
        }
        Err(error) => {
            files::note(error.diagnostics());
            anyhow::bail!("the scenario is invalid")
        }
    }
}
