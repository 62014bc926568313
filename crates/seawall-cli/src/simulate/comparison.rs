//! One scenario played against the three clients.

use std::collections::BTreeMap;
use std::{panic, thread};

use anyhow::Context;
use seawall::PipelineSettings;
use seawall_simulate::{Baseline, Run, Scenario, Simulation, Summary};
use serde::Serialize;

use super::progress::Progress;
use super::words::millis;

/// The guarded client's pipeline.
pub struct Guard {
    /// As in "the standard preset".
    pub title: String,
    pub settings: PipelineSettings,
}

pub struct Comparison {
    pub scenario: Scenario,
    pub seed: u64,
    pub guard: Guard,
    /// In the order of [`CLIENTS`].
    runs: Vec<Run>,
}

pub const CLIENTS: [&str; 3] = ["bare", "retrying", "guarded"];

#[derive(Serialize)]
struct Json {
    clients: BTreeMap<&'static str, JsonClient>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct JsonClient {
    success_rate: f64,
    possible_success_rate: f64,
    goodput: f64,
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
    amplification: f64,
    fault_amplification: Option<f64>,
    recovery_s: Option<f64>,
    calls: u64,
    succeeded: u64,
    failed: u64,
    rejected: u64,
    requests: u64,
}

impl Comparison {
    /// Each client has a thread, and shares nothing with the others.
    pub fn run(
        scenario: Scenario,
        seed: u64,
        guard: Guard,
        progress: &Progress,
    ) -> anyhow::Result<Self> {
        let count_second = || progress.count_second();
        let simulation = Simulation::new(&scenario).seed(seed);
        let simulation = simulation.on_second(&count_second);
        let pipelines = [
            Baseline::Bare.settings(),
            Baseline::Retrying.settings(),
            guard.settings.clone(),
        ];
        let results = thread::scope(|scope| {
            let threads = pipelines.map(|settings| scope.spawn(move || simulation.run(&settings)));
            threads.map(|thread| thread.join().unwrap_or_else(|it| panic::resume_unwind(it)))
        });
        let runs = CLIENTS.iter().zip(results).map(|(name, result)| {
            result.with_context(|| format!("cannot simulate the {name} client"))
        });
        Ok(Self {
            runs: runs.collect::<anyhow::Result<_>>()?,
            scenario,
            seed,
            guard,
        })
    }

    pub fn clients(&self) -> impl Iterator<Item = (&'static str, &Run)> {
        CLIENTS.into_iter().zip(&self.runs)
    }

    pub fn guarded(&self) -> &Run {
        &self.runs[CLIENTS.len() - 1]
    }

    pub fn json(&self) -> serde_json::Result<String> {
        let clients = self
            .clients()
            .map(|(name, run)| (name, JsonClient::new(&run.summary, &self.scenario)));
        let clients = clients.collect();
        serde_json::to_string(&Json { clients })
    }
}

impl JsonClient {
    fn new(summary: &Summary, scenario: &Scenario) -> Self {
        Self {
            success_rate: summary.success_rate,
            possible_success_rate: scenario.possible_success_rate(),
            goodput: summary.goodput,
            p50_ms: summary.p50.map(millis),
            p99_ms: summary.p99.map(millis),
            amplification: summary.amplification,
            fault_amplification: summary.fault_amplification,
            recovery_s: summary.recovery.map(|time| time.as_secs_f64()),
            calls: summary.calls,
            succeeded: summary.succeeded,
            failed: summary.calls - summary.succeeded - summary.rejected,
            rejected: summary.rejected,
            requests: summary.requests,
        }
    }
}
