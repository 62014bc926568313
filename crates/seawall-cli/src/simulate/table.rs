//! The figures that the terminal and the page both show.

use std::time::Duration;

use seawall_simulate::Summary;

use super::comparison::{CLIENTS, Comparison};
use super::words::{millis, number, percent, time};

pub struct Row {
    pub label: &'static str,
    /// One for each client.
    pub cells: Vec<String>,
}

pub fn rows(comparison: &Comparison) -> Vec<Row> {
    let row = |label, cell: fn(&Summary) -> Option<String>| {
        let cells = comparison.clients().map(|(_, run)| cell(&run.summary));
        let cells = cells.map(|cell| cell.unwrap_or("-".to_owned())).collect();
        Row { label, cells }
    };
    let mut rows = vec![
        row("Calls that succeeded", |it| share(it.succeeded, it.calls)),
        Row {
            label: "The service could have answered",
            cells: vec![percent(comparison.scenario.possible_success_rate()); CLIENTS.len()],
        },
        row("Calls rejected without a request", |it| {
            share(it.rejected, it.calls)
        }),
        row("Goodput, successes a second", |it| Some(number(it.goodput))),
        row("Median latency of successes", |it| it.p50.map(latency)),
        row("p99 latency of successes", |it| it.p99.map(latency)),
        row("Requests for each call", |it| Some(ratio(it.amplification))),
    ];
    let scenario = &comparison.scenario;
    if let Some(end) = scenario.faults.iter().map(|fault| fault.until).max() {
        rows.push(row("The same during faults", |it| {
            it.fault_amplification.map(ratio)
        }));
        if end < scenario.duration {
            rows.push(row("Recovery after the last fault", |it| {
                Some(it.recovery.map_or("never".to_owned(), time))
            }));
        }
    }
    rows
}

/// Which client did best, in a sentence.
pub fn verdict(comparison: &Comparison) -> String {
    /// Success rates that are this close differ by chance.
    const TIE: f64 = 0.002;
    let rates = Vec::from_iter(
        comparison
            .clients()
            .map(|(name, run)| (name, run.summary.success_rate)),
    );
    let best = rates.iter().map(|(_, rate)| *rate).fold(0.0, f64::max);
    let winners = rates.iter().filter(|(_, rate)| best - rate <= TIE);
    let (who, whose) = match Vec::from_iter(winners.map(|(name, _)| name))[..] {
        [one] => (format!("The {one} client did best"), "its"),
        [one, other] => (format!("The {one} and {other} clients did best"), "their"),
        _ => ("All three clients did equally well".to_owned(), "their"),
    };
    format!(
        "{who}: about {:.1}% of {whose} calls succeeded.",
        best * 100.0
    )
}

/// Rounded down, so that only all of them is 100%.
fn share(some: u64, all: u64) -> Option<String> {
    let hundredths = (some * 10_000).checked_div(all)?;
    Some(format!("{}.{:02}%", hundredths / 100, hundredths % 100))
}

fn latency(duration: Duration) -> String {
    format!("{} ms", number(millis(duration)))
}

fn ratio(requests: f64) -> String {
    format!("{requests:.2}")
}
