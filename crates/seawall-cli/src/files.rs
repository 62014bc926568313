//! Configuration files, as every command reads them.

use std::path::PathBuf;

use anyhow::bail;
use clap::{Args, ValueHint};
use seawall_config::{Config, Diagnostic, Loader, PipelineConfig};

use crate::exit::usage_error;
use crate::{output, tls};

const MOST_NAMES_LISTED: usize = 20;

/// A command is not the application, so it cannot know what that declares its error names to mean.
pub fn loader(files: &[PathBuf], profiles: &[String]) -> Loader {
    // A store with a `rediss://` URL needs it.
    tls::install();
    let loader = files.iter().fold(Config::loader(), Loader::file);
    (profiles.iter()).fold(loader.waive_all(), |loader, name| loader.profile(name))
}

/// A problem with its snippet, in colour if the stream that it is for takes that.
pub fn describe(diagnostic: &Diagnostic, is_coloured: bool) -> String {
    match is_coloured {
        true => diagnostic.coloured(),
        false => diagnostic.to_string(),
    }
}

/// Writes problems to standard error.
pub fn note(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        let text = describe(diagnostic, console::colors_enabled_stderr());
        output::note(format_args!("{text}\n"));
    }
}

/// The flags that pick one pipeline out of some files.
#[derive(Args)]
#[command(next_help_heading = "Guarded client")]
pub struct Choice {
    /// Take the guarded client's pipeline from this file or folder. Repeat it for several: later ones
    /// override earlier ones
    #[arg(long, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    config: Vec<PathBuf>,

    /// Use the pipeline of this name in the files [default: the only one, or else `default`]
    #[arg(long, value_name = "NAME", value_hint = ValueHint::Other, requires = "config")]
    pipeline: Option<String>,

    /// Activate this profile of the files. Repeat it, or use commas, for several
    #[arg(long, value_name = "NAME", value_hint = ValueHint::Other, requires = "config")]
    profile: Vec<String>,
}

/// A name that a valid configuration has a pipeline for.
pub struct Chosen {
    pub config: Config,
    pub name: String,
}

impl Choice {
    pub fn files(&self) -> &[PathBuf] {
        &self.config
    }

    /// Reads the files, if there are any, and writes their problems to standard error.
    pub fn load(&self) -> anyhow::Result<Option<Chosen>> {
        if self.config.is_empty() {
            return Ok(None);
        }
        let report = loader(&self.config, &self.profile).check();
        note(report.diagnostics());
        let Ok(config) = report.into_config() else {
            bail!("the configuration is invalid");
        };
        let name = self.name_in(&config)?;
        Ok(Some(Chosen { config, name }))
    }

    fn name_in(&self, config: &Config) -> anyhow::Result<String> {
        let declared: Vec<_> = config.pipelines().map(|(name, _)| name).collect();
        let name = match (&self.pipeline, &declared[..]) {
            (Some(name), _) => name,
            (None, [only]) => *only,
            (None, _) => "default",
        };
        if config.pipeline(name).is_some() {
            if name != "default" && !declared.contains(&name) {
                output::note(format_args!(
                    "{name:?} is not declared, so it gets the defaults."
                ));
            }
            return Ok(name.to_owned());
        }
        let listed = &declared[..declared.len().min(MOST_NAMES_LISTED)];
        let more = if listed.len() < declared.len() {
            " and more"
        } else {
            ""
        };
        Err(usage_error(match &self.pipeline {
            _ if declared.is_empty() => "the configuration has no pipelines".to_owned(),
            Some(name) => format!("there is no pipeline {name:?}; there are {listed:?}{more}"),
            None => format!("choose one of {listed:?}{more} with --pipeline NAME"),
        }))
    }
}

impl Chosen {
    /// All that the files say about it.
    pub fn pipeline(&self) -> &PipelineConfig {
        let pipeline = self.config.pipeline(&self.name);
        pipeline.expect("the name was chosen among those that have a pipeline")
    }
}
