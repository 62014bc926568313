//! `seawall check`: what some files amount to, and what is wrong with them.

mod listing;

use std::path::PathBuf;

use clap::{Args, ValueHint};

use crate::exit::Exit;
use crate::{files, output};
use listing::Listing;

const EPILOGUE: &str = "\
Examples:
  seawall check seawall.yml
  seawall check src/main/resources --profile prod --deny-warnings
  seawall check --schema > seawall.schema.json

It exits with 0 if the files are valid, 1 if they are not, and 2 if a flag is wrong.";

/// Validate configuration files, and show what each pipeline amounts to
///
/// Reads Seawall's own format and those of Resilience4j, Firefly, Riptide and Hystrix, with the
/// overrides in the environment. Shows each pipeline's stages with their effective settings, its
/// worst-case latency and the most requests that one call can cause.
#[derive(Args)]
#[command(after_help = EPILOGUE)]
pub struct Options {
    /// YAML, TOML, JSON or .properties files, or folders of them. Later ones override earlier ones
    #[arg(value_name = "FILE", value_hint = ValueHint::AnyPath, required_unless_present = "schema")]
    files: Vec<PathBuf>,

    /// Activate this profile of the files. Repeat it, or use commas, for several
    #[arg(long, value_name = "NAME", value_hint = ValueHint::Other)]
    profile: Vec<String>,

    /// Count files with warnings as invalid
    #[arg(long)]
    deny_warnings: bool,

    /// Print the result as JSON instead of text
    #[arg(long)]
    json: bool,

    /// Print the JSON Schema of Seawall's own format instead, for an editor
    #[arg(long, exclusive = true)]
    schema: bool,
}

pub fn run(options: &Options) -> anyhow::Result<Exit> {
    if options.schema {
        output::print(seawall_config::json_schema())?;
        return Ok(Exit::Success);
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
        true => Exit::Success,
        false => Exit::Failure,
    })
}
