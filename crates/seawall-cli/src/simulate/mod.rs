//! `seawall simulate`: a pipeline against a modelled outage, in virtual time.

mod chart;
mod comparison;
mod options;
mod page;
mod progress;
mod scenario_file;
mod svg;
mod table;
mod terminal;
mod words;

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;

pub use options::Options;

use crate::output;
use comparison::Comparison;
use terminal::Text;

pub fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let scenario = options.scenario()?;
    let guard = options.guard(&scenario)?;
    let report = options.report()?;

    let comparison = Comparison::run(scenario, options.seed, guard)?;
    match options.json {
        true => output::print(comparison.json()?)?,
        false => output::print(Text(&comparison))?,
    }
    if let Some(path) = report {
        write_report(path, &comparison)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write_report(path: &Path, comparison: &Comparison) -> anyhow::Result<()> {
    let is_image = (path.extension()).is_some_and(|it| it.eq_ignore_ascii_case("svg"));
    let markup = match is_image {
        true => svg::image(comparison),
        false => page::render(comparison),
    };
    let shown = path.display();
    fs::write(path, markup.into_string() + "\n")
        .with_context(|| format!("cannot write {shown}"))?;
    output::note(format_args!("Wrote the report to {shown}"));
    Ok(())
}
