//! Checks the simulator against reality. It plays a scenario over loopback HTTP, in real time, and
//! prints the figures beside the simulated ones.
//!
//! ```sh
//! cargo run --release --example loopback -- [partial-failure | shared-overload]
//! ```
//!
//! It wants an idle machine. It shares only the scenario and the pipelines with the simulator: the
//! arrivals, the service and the counting are its own.

mod client;
mod service;

use std::env;
use std::time::{Duration, Instant};

use anyhow::Context;
use seawall::PipelineSettings;
use seawall_simulate::{Baseline, Fault, Scenario, Simulation, Summary};

use client::Figures;

/// They are small, as a small machine cannot open connections as fast as an overload abandons them.
fn scenario(name: &str) -> Option<Scenario> {
    let mut scenario = Scenario::default();
    let mut fault = Fault::during(Duration::from_secs(5)..Duration::from_secs(25));
    (scenario.duration, scenario.timeout) = (Duration::from_secs(30), Duration::from_millis(500));
    (
        scenario.usual.rate,
        scenario.usual.latency,
        scenario.usual.workers,
    ) = (60.0, Duration::from_millis(50), 6);
    match name {
        "partial-failure" => fault.failure_rate = Some(60.0),
        "shared-overload" => (fault.rate, scenario.clients) = (Some(240.0), 10),
        _ => return None,
    }
    scenario.faults.push(fault);
    Some(scenario)
}

/// The simulated and the real figures of the bare client, and then those of the guarded one.
async fn compare(scenario: &Scenario) -> anyhow::Result<Vec<(&'static str, [Figures; 2])>> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let (start, mut plays) = (Instant::now(), Vec::new());
    for (name, settings) in [
        ("bare", Baseline::Bare.settings()),
        ("guarded", PipelineSettings::standard()),
    ] {
        let address = service::start(scenario, start).await?;
        let play = client::play(scenario.clone(), settings.clone(), address, start);
        plays.push((name, settings, tokio::spawn(play)));
    }
    let mut figures = Vec::new();
    for (name, settings, play) in plays {
        let real = play.await??;
        figures.push((
            name,
            [
                Simulation::new(scenario).run(&settings)?.summary.into(),
                real,
            ],
        ));
    }
    Ok(figures)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let name = env::args().nth(1).unwrap_or("shared-overload".to_owned());
    let scenario = scenario(&name).context("choose partial-failure or shared-overload")?;
    eprintln!("Playing {name} for {:?}.", scenario.duration);
    let figures = compare(&scenario).await?;
    println!(
        "| Client | Run | Success rate | Goodput | p99, ms | Amplification | In the fault | Recovery, s |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    for (client, [simulated, real]) in figures {
        print_row(client, "simulated", simulated);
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The two runs draw different arrivals and failures, which alone moves a rate by about 0.02.
    async fn assert_agreement(name: &str) {
        let figures = compare(&scenario(name).unwrap()).await.unwrap();
        for (client, [simulated, real]) in &figures {
            let [success, load] = [
                simulated.success_rate - real.success_rate,
                simulated.amplification - real.amplification,
            ];
            assert!(
                success.abs() <= 0.07 && load.abs() <= 0.1,
                "{client}: {success}, {load}"
            );
        }
        let [bare, guarded] = [0, 1].map(|client| figures[client].1[1].success_rate);
        assert!(guarded > bare, "{guarded} and {bare}");
    }

    #[tokio::test]
    #[ignore = "runs an HTTP server on loopback for 30 seconds"]
    async fn a_partial_failure_goes_as_simulated() {
        assert_agreement("partial-failure").await;
    }

    #[tokio::test]
    #[ignore = "runs an HTTP server on loopback for 30 seconds"]
    async fn an_overload_from_ten_clients_goes_as_simulated() {
        assert_agreement("shared-overload").await;
    }
}
