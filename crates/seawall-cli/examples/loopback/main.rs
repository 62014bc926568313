//! Checks the simulator against reality. It plays a built-in scenario over loopback HTTP, in real
//! time, and prints the figures beside the simulated ones.
//!
//! ```sh
//! cargo run --release --example loopback -- [SCENARIO] [SCALE]
//! ```
//!
//! It takes two minutes, and wants an idle machine. It shares only the scenario and the pipelines with
//! the simulator: the arrivals, the service and the counting are its own.

mod client;
mod service;

use std::env;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use seawall_simulate::{Baseline, Scenario, Simulation, Summary};

use client::Figures;

/// At the full scale, a small machine cannot open connections as fast as a retry storm abandons them.
const DEFAULT_SCALE: f64 = 0.2;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let name = env::args().nth(1).unwrap_or("retry-storm".to_owned());
    let scale = env::args()
        .nth(2)
        .map_or(Ok(DEFAULT_SCALE), |it| it.parse());
    let scale = scale.context("the scale is not a number")?;
    ensure!((0.05..=1.0).contains(&scale), "the scale is from 0.05 to 1");
    let scenario = Scenario::built_in(&name).map(|it| it.scaled(scale));
    let scenario = scenario.with_context(|| format!("choose one of {:?}", Scenario::BUILT_IN))?;
    rlimit::increase_nofile_limit(u64::MAX)?;

    let pipelines = [
        ("bare", Baseline::Bare.settings()),
        ("retrying", Baseline::Retrying.settings()),
        ("guarded", scenario.preset.settings()),
    ];
    eprintln!(
        "Playing {name} at {scale} times the scale, for {:?}.",
        scenario.duration
    );
    let start = Instant::now();
    let mut plays = Vec::new();
    for (client, settings) in &pipelines {
        let address = service::start(&scenario, start).await?;
        let pipeline = settings.clone().build(client)?;
        plays.push(tokio::spawn(client::play(
            scenario.clone(),
            pipeline,
            address,
            start,
        )));
    }
    let mut played = Vec::new();
    for play in plays {
        played.push(play.await??);
    }

    println!(
        "| Client | Run | Success rate | Goodput | p99, ms | Amplification | In the fault | Recovery, s |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    for ((client, settings), real) in pipelines.iter().zip(played) {
        let simulated = Simulation::new(&scenario).run(settings)?.summary;
        print_row(client, "simulated", simulated.into());
        print_row(client, "loopback", real);
    }
    Ok(())
}

fn print_row(client: &str, run: &str, figures: Figures) {
    let p99 = figures.p99.unwrap_or_default().as_secs_f64() * 1000.0;
    let recovery = figures.recovery.as_ref().map(Duration::as_secs);
    println!(
        "| {client} | {run} | {:.3} | {:.0} | {p99:.0} | {:.2} | {:.2} | {} |",
        figures.success_rate,
        figures.goodput,
        figures.amplification,
        figures.fault_amplification,
        recovery.map_or("none".to_owned(), |seconds| seconds.to_string()),
    );
}

impl From<Summary> for Figures {
    fn from(summary: Summary) -> Self {
        Self {
            success_rate: summary.success_rate,
            goodput: summary.goodput,
            p99: summary.p99,
            amplification: summary.amplification,
            fault_amplification: summary.fault_amplification.unwrap_or_default(),
            recovery: summary.recovery,
        }
    }
}
