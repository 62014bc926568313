//! `seawall check`: what some files amount to, and what is wrong with them.

mod listing;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use crate::{files, output};
use listing::Listing;

/// Validate configuration files, and show what each pipeline amounts to
///
/// Reads Seawall's own format and those of Resilience4j, Firefly, Riptide and Hystrix, with the
/// overrides in the environment. Shows each pipeline's stages with their effective settings, its
/// worst-case latency and the most requests that one call can cause. Exits with 1 if they are invalid.
#[derive(Args)]
pub struct Options {
    /// YAML, TOML, JSON or .properties files, or folders of them. Later ones override earlier ones
    #[arg(value_name = "FILE", required_unless_present = "schema")]
    files: Vec<PathBuf>,

    /// Activate this profile. Repeat it, or use commas, for several
    #[arg(long, value_name = "P")]
    profile: Vec<String>,

    /// Count files with warnings as invalid
    #[arg(long)]
    deny_warnings: bool,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,

    /// Print the JSON Schema of Seawall's own format instead, for an editor
    #[arg(long, exclusive = true)]
    schema: bool,
}

pub fn run(options: &Options) -> anyhow::Result<ExitCode> {
    if options.schema {
        output::print(seawall_config::json_schema())?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut loader = files::loader(&options.files, &options.profile);
    if options.deny_warnings {
        loader = loader.deny_warnings();
    }
    let report = loader.check();
    match options.json {
        true => output::stream(|stdout| report.write_json(stdout))?,
        false => output::print(Listing(&report))?,
    }
    Ok(match report.is_valid() {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    })
}
