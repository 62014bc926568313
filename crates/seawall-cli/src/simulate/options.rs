//! The simulator's flags, and what they name.

use std::path::PathBuf;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueHint};
use seawall::{Balancer, PolicyKind, Preset};
use seawall_simulate::Scenario;

use super::comparison::Guard;
use super::scenario_file;
use crate::exit::usage_error;
use crate::files::Choice;
use crate::flags::within;

const EPILOGUE: &str = "\
Examples:
  seawall simulate --scenario retry-storm --report storm.html
  seawall simulate --scenario overload --preset standard
  seawall simulate --scenario outage --config seawall.yml --pipeline search
  seawall simulate --scenario black-friday.yml --seed 7 --json
  seawall simulate --sweep 100 --config seawall.yml --pipeline search

It exits with 0 however the clients fared, 1 if a file is invalid or it could not run, and 2 if a flag is wrong. Ctrl-C writes nothing, and exits with 130.";

/// Play an outage against a pipeline in virtual time, before production does
///
/// Runs the real policies on a virtual clock against a modelled service. Compares a bare client, one
/// that makes 3 attempts with no wait, and one guarded by your pipeline, each against its own copy of
/// the service. The same seed gives the same output.
#[derive(Args)]
#[command(allow_negative_numbers = true, after_help = EPILOGUE)]
pub struct Options {
    #[arg(long, value_name = "NAME|FILE", value_hint = ValueHint::FilePath)]
    #[arg(help = scenario_help(), long_help = long_scenario_help())]
    #[arg(required_unless_present = "sweep")]
    scenario: Option<PathBuf>,

    /// Draw this many scenarios instead, and list those in which the pipeline serves fewer calls than a bare client
    #[arg(long, value_name = "N", value_hint = ValueHint::Other)]
    #[arg(value_parser = within(1..=10_000_u32, "a whole number"))]
    #[arg(conflicts_with_all = ["scenario", "scale", "report"])]
    pub sweep: Option<u32>,

    /// Where a sweep writes a file for each scenario that it lists [default: sweep]
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath, conflicts_with = "scenario")]
    pub keep: Option<PathBuf>,

    /// Draw the arrivals, the service's luck and the policies' jitter from this seed, or else a sweep's scenarios
    #[arg(long, value_name = "N", value_hint = ValueHint::Other, default_value_t = 0)]
    #[arg(value_parser = within(0..=u64::MAX, "a whole number"))]
    pub seed: u64,

    /// Multiply the calls and the workers by this, 0.001 to 1000 [default: 1]
    #[arg(long, value_name = "N", value_hint = ValueHint::Other)]
    #[arg(value_parser = within(0.001..=1000.0, "a number"))]
    scale: Option<f64>,

    /// Print the result as JSON instead of a table and charts
    #[arg(long)]
    pub json: bool,

    /// Also write a self-contained HTML page with charts. A name that ends in .svg gets the charts alone
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub report: Option<PathBuf>,

    #[command(flatten)]
    choice: Choice,

    /// Use this preset instead of a pipeline from files [default: the scenario's own]
    #[arg(long, value_name = "NAME", value_parser = presets(), conflicts_with = "config")]
    preset: Option<Preset>,
}

impl Options {
    pub(super) fn scenario(&self) -> anyhow::Result<Scenario> {
        let name = self.scenario.as_deref().context("no scenario was named")?;
        let scenario = match name.to_str().and_then(Scenario::built_in) {
            Some(built_in) => built_in,
            None if name.exists() => scenario_file::read(name)?,
            None => {
                let known = Scenario::BUILT_IN.join(", ");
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

    /// A pipeline that has no balancer is given one for a scenario with replicas.
    pub(super) fn guard_for(&self, scenario: &Scenario) -> anyhow::Result<Guard> {
        let mut guard = self.guard(scenario.preset)?;
        let has_balancer = guard
            .settings
            .get_stages()
            .iter()
            .any(|it| it.kind() == PolicyKind::Balancer);
        if scenario.replicas.len() > 1 && !has_balancer {
            let replicas = (1..=scenario.replicas.len()).map(|it| format!("replica {it}"));
            guard.settings = guard
                .settings
                .stage(Balancer::builder().endpoints(replicas));
        }
        Ok(guard)
    }

    pub(super) fn guard(&self, usual: Preset) -> anyhow::Result<Guard> {
        let preset = self.preset.unwrap_or(usual);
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

    /// Every path that may have been read.
    pub(super) fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.choice.files().iter().chain(&self.scenario)
    }
}

fn scenario_help() -> String {
    let names = Scenario::BUILT_IN.join(", ");
    format!("The scenario to play: {names}, or a YAML, TOML or JSON file")
}

fn long_scenario_help() -> String {
    let mut help = "The scenario to play: a YAML, TOML or JSON file, or one of these\n".to_owned();
    for scenario in Scenario::BUILT_IN
        .iter()
        .filter_map(|name| Scenario::built_in(name))
    {
        help += &format!("\n- {}: {}", scenario.name, scenario.description);
    }
    help
}

fn presets() -> impl TypedValueParser<Value = Preset> {
    let names = PossibleValuesParser::new(Preset::ALL.iter().map(|preset| preset.name()));
    names.map(|name| Preset::from_name(&name).expect("the parser admits only presets' names"))
}
