//! `seawall simulate`: a pipeline against a modelled outage, in virtual time.

mod chart;
mod comparison;
mod options;
mod page;
mod progress;
mod report_file;
mod scenario_file;
mod svg;
mod sweep;
mod table;
mod terminal;
mod words;

use std::sync::Arc;

pub use options::Options;

use crate::exit::Exit;
use crate::{output, runtime};
use comparison::{CLIENTS, Comparison};
use progress::Progress;
use report_file::ReportFile;
use terminal::Text;

pub fn run(options: &Options) -> anyhow::Result<Exit> {
    if let Some(count) = options.sweep {
        return sweep::run(options, count);
    }
    let scenario = options.scenario()?;
    let guard = options.guard_for(&scenario)?;
    let report = (options.report.as_deref()).map(|path| ReportFile::new(path, options.inputs()));
    let report = report.transpose()?;

    runtime::block_on(async {
        let progress = Arc::new(Progress::new(
            scenario.duration.as_secs() * CLIENTS.len() as u64,
        ));
        let (seed, counter) = (options.seed, Arc::clone(&progress));
        let simulate = move || Comparison::run(scenario, seed, guard, &counter);
        let comparison = runtime::block_unless_interrupted(simulate).await;
        progress.clear();
        let Some(comparison) = comparison.transpose()? else {
            return Ok(Exit::Interrupted);
        };
        match options.json {
            true => output::print(comparison.json()?)?,
            false => output::print(Text(&comparison))?,
        }
        match report {
            Some(report) => report.write(&comparison).await,
            None => Ok(Exit::Success),
        }
    })
}
