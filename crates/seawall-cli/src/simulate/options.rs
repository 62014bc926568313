//! The simulator's flags, and what they name.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use seawall::Preset;
use seawall_simulate::Scenario;

use super::comparison::Guard;
use super::scenario_file;
use crate::files::Choice;
use crate::flags::within;
use crate::output::usage_error;

/// Try a pipeline against an outage before production does
///
/// Runs the real policies on a virtual clock against a modelled service. Compares a bare client, one
/// that makes 3 attempts with no wait, and one guarded by your pipeline, each against its own copy of
/// the service. The same seed gives the same output.
#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Options {
    /// flaky, outage, retry-storm, overload, tail, or a YAML, TOML or JSON file
    #[arg(long, value_name = "NAME|FILE")]
    scenario: PathBuf,

    #[command(flatten)]
    choice: Choice,

    /// Guard with this preset [default: the scenario's own, unless --config is given]
    #[arg(long, value_name = "NAME", value_parser = presets(), conflicts_with = "config")]
    preset: Option<Preset>,

    /// Chooses the arrivals, the service's luck and the policies' jitter
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = within(0..=u64::MAX, "a whole number"))]
    pub seed: u64,

    /// Multiply the calls and the workers by this, 0.001 to 1000
    #[arg(long, value_name = "N", value_parser = within(0.001..=1000.0, "a number"))]
    scale: Option<f64>,

    /// Print the figures as JSON instead of a table and charts
    #[arg(long)]
    pub json: bool,

    /// Also write a self-contained page with charts. A name that ends in .svg gets the charts alone
    #[arg(long, value_name = "OUT.html")]
    report: Option<PathBuf>,
}

impl Options {
    pub(super) fn scenario(&self) -> anyhow::Result<Scenario> {
        let scenario = match self.scenario.to_str().and_then(Scenario::built_in) {
            Some(built_in) => built_in,
            None if self.scenario.exists() => scenario_file::read(&self.scenario)?,
            None => {
                let (name, known) = (&self.scenario, Scenario::BUILT_IN.join(", "));
                let message =
                    format!("{name:?} is neither a file nor one of the scenarios {known}");
                return Err(usage_error(message));
            }
        };
        let Some(factor) = self.scale else {
            return Ok(scenario);
        };
        let scenario = scenario.scaled(factor);
        match scenario.problems().first() {
            Some(problem) => Err(usage_error(format!("at --scale {factor}, {problem}"))),
            None => Ok(scenario),
        }
    }

    pub(super) fn guard(&self, scenario: &Scenario) -> anyhow::Result<Guard> {
        let preset = self.preset.unwrap_or(scenario.preset);
        Ok(match self.choice.load()? {
            Some(chosen) => Guard {
                title: format!("the pipeline {:?}", chosen.name),
                settings: chosen.pipeline().settings().clone(),
            },
            None => Guard {
                title: format!("the {preset} preset"),
                settings: preset.settings(),
            },
        })
    }

    /// Refuses now what would otherwise waste a long run, or overwrite what it was run from.
    pub(super) fn report(&self) -> anyhow::Result<Option<&Path>> {
        let Some(path) = &self.report else {
            return Ok(None);
        };
        let is_report = |input: &PathBuf| matches!((fs::canonicalize(input), fs::canonicalize(path)), (Ok(a), Ok(b)) if a == b);
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
        let problem = if path.is_dir() {
            "is a folder"
        } else if folder.is_some_and(|folder| !folder.is_dir()) {
            "is in a folder that does not exist"
        } else if is_report(&self.scenario) || self.choice.files().iter().any(is_report) {
            "would overwrite an input"
        } else if let Err(error) = check_writable(path) {
            &format!("cannot be written: {error}")
        } else {
            return Ok(Some(path));
        };
        Err(usage_error(format!("--report {path:?} {problem}")))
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

fn presets() -> impl TypedValueParser<Value = Preset> {
    let names = PossibleValuesParser::new(Preset::ALL.iter().map(|preset| preset.name()));
    names.map(|name| Preset::from_name(&name).expect("the parser admits only presets' names"))
}
