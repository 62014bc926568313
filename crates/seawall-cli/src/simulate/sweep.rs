//! `seawall simulate --sweep`: many drawn scenarios, to find those in which a pipeline does harm.

use std::fmt::{self, Display, Formatter};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{fs, iter, panic, thread};

use anyhow::Context;
use seawall::{PipelineSettings, Preset};
use seawall_simulate::{Baseline, Scenario, Simulation};
use serde::Serialize;

use super::progress::Progress;
use super::words::percent;
use super::{Options, scenario_file};
use crate::exit::Exit;
use crate::{output, runtime};

#[derive(Serialize)]
struct Sweep {
    #[serde(skip)]
    guard: String,
    seed: u64,
    scenarios: u32,
    /// The worst first.
    harmed: Vec<Harmed>,
}

/// The three figures are success rates.
#[derive(Serialize)]
struct Harmed {
    #[serde(skip)]
    scenario: Scenario,
    file: PathBuf,
    guarded: f64,
    bare: f64,
    possible: f64,
}

pub fn run(options: &Options, scenarios: u32) -> anyhow::Result<Exit> {
    let (guard, seed) = (options.guard(Preset::Standard)?, options.seed);
    let folder = options.keep.clone().unwrap_or_else(|| "sweep".into());
    runtime::block_on(async {
        let seconds = Scenario::default().duration.as_secs() * 2 * u64::from(scenarios);
        let progress = Arc::new(Progress::new(seconds));
        let (counter, target) = (Arc::clone(&progress), folder.clone());
        let search = move || find_harm(&guard.settings, seed, scenarios, &target, &counter);
        let harmed = runtime::block_unless_interrupted(search).await;
        progress.clear();
        let Some(harmed) = harmed.transpose()? else {
            return Ok(Exit::Interrupted);
        };
        for Harmed { scenario, file, .. } in &harmed {
            let text = format!("{:#}\n", scenario_file::to_json(scenario));
            let written = fs::create_dir_all(&folder).and_then(|()| fs::write(file, text));
            written.with_context(|| format!("cannot write {file:?}"))?;
        }
        let sweep = Sweep {
            guard: guard.title,
            seed,
            scenarios,
            harmed,
        };
        match options.json {
            true => output::print(serde_json::to_string(&sweep)?)?,
            false => output::print(&sweep)?,
        }
        Ok(Exit::Success)
    })
}

/// Each scenario is played with the default seed, so that its file alone replays it.
fn find_harm(
    settings: &PipelineSettings,
    seed: u64,
    scenarios: u32,
    folder: &Path,
    progress: &Progress,
) -> anyhow::Result<Vec<Harmed>> {
    let play = |number| {
        let (scenario, count_second) = (Scenario::drawn(seed, number), || progress.count_second());
        let simulation = Simulation::new(&scenario).on_second(&count_second);
        let run = |settings| {
            simulation
                .run(settings)
                .with_context(|| format!("cannot simulate {}", scenario.name))
        };
        let (guarded, bare) = (
            run(settings)?.summary,
            run(&Baseline::Bare.settings())?.summary,
        );
        anyhow::Ok(guarded.harm(&bare).map(|_| Harmed {
            file: folder.join(format!("{}.json", scenario.name)),
            guarded: guarded.success_rate,
            bare: bare.success_rate,
            possible: scenario.possible_success_rate(),
            scenario: scenario.clone(),
        }))
    };
    let next = AtomicU32::new(0);
    let work = || {
        let numbers =
            iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|it| *it < scenarios);
        numbers.map(play).collect::<anyhow::Result<Vec<_>>>()
    };
    let found = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        let joined = threads
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|it| panic::resume_unwind(it)));
        joined.collect::<anyhow::Result<Vec<_>>>()
    })?;
    let mut harmed = Vec::from_iter(found.into_iter().flatten().flatten());
    harmed.sort_by(|a, b| {
        (a.guarded - a.bare)
            .total_cmp(&(b.guarded - b.bare))
            .then(a.file.cmp(&b.file))
    });
    Ok(harmed)
}

impl Display for Sweep {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (harmed, all, seed, guard) =
            (self.harmed.len(), self.scenarios, self.seed, &self.guard);
        write!(
            f,
            "With seed {seed}, {guard} serves fewer calls than a bare client in {harmed} of {all} scenarios."
        )?;
        if self.harmed.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n\n{:>9}{:>9}{:>10}", "guarded", "bare", "possible")?;
        for it in &self.harmed {
            let [guarded, bare, possible] = [it.guarded, it.bare, it.possible].map(percent);
            writeln!(
                f,
                "{guarded:>9}{bare:>9}{possible:>10}  {}  {}",
                it.file.display(),
                it.scenario.description
            )?;
        }
        write!(
            f,
            "\nTo replay one, give its file to --scenario in place of --sweep and --seed."
        )
    }
}
