//! The drill's result, as a table or as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use console::style;
use seawall::EndpointMetrics;
use serde::Serialize;

use super::Drill;
use super::figures::{Figures, Tally};
use super::traffic::Ending;
use crate::exit::Exit;

const COLUMN_WIDTH: usize = 11;

pub struct Report {
    clients: Vec<(String, Figures)>,
    /// Whether it is known when the service was slow or down.
    knows_outage: bool,
    ending: Ending,
    /// The replicas, if there are several.
    endpoints: Vec<EndpointMetrics>,
}

#[derive(Serialize)]
struct Json<'a> {
    clients: BTreeMap<&'a str, JsonClient>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    endpoints: Vec<JsonEndpoint>,
}

#[derive(Serialize)]
struct JsonEndpoint {
    endpoint: String,
    share: f64,
    attempts: u64,
    failures: u64,
    state: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct JsonClient {
    calls: u64,
    succeeded: u64,
    failed: u64,
    rejected: u64,
    requests: u64,
    p99_ms: u128,
}

struct Row {
    label: String,
    cells: Vec<String>,
}

impl Report {
    pub(super) fn new(drill: &Drill, ending: Ending) -> Self {
        let clients = drill.clients.iter();
        let clients = clients.map(|client| (client.name().to_owned(), client.figures().clone()));
        Self {
            clients: clients.collect(),
            knows_outage: drill.outage.is_some(),
            ending,
            endpoints: (drill.clients.iter())
                .filter_map(|it| it.pipeline.balancer())
                .flat_map(|it| it.metrics().endpoints)
                .collect(),
        }
    }

    pub fn json(&self) -> serde_json::Result<String> {
        let clients = self.clients.iter().map(|(name, figures)| {
            let p99 = figures.waits.p99().unwrap_or_default();
            let client = JsonClient {
                calls: figures.calls(),
                succeeded: figures.succeeded,
                failed: figures.failed,
                rejected: figures.rejected,
                requests: figures.requests,
                p99_ms: p99.as_micros().div_ceil(1000),
            };
            (name.as_str(), client)
        });
        let clients = clients.collect();
        let endpoints = self.endpoints.iter().map(|it| JsonEndpoint {
            endpoint: it.endpoint.to_string(),
            share: self.share_of(it),
            attempts: it.attempts,
            failures: it.failures,
            state: it.state.name(),
        });
        serde_json::to_string(&Json {
            clients,
            endpoints: endpoints.collect(),
        })
    }

    pub fn table(&self) -> String {
        let names = Row {
            label: String::new(),
            cells: self.clients.iter().map(|(name, _)| name.clone()).collect(),
        };
        let mut rows = vec![names];
        rows.extend(self.call_rows());
        rows.extend(self.request_rows());
        rows.extend(self.endpoint_rows());
        if self.knows_outage {
            rows.extend(self.outage_rows());
        }
        let widths = rows.iter().map(|row| row.label.chars().count());
        let width = widths.max().unwrap_or_default();
        let lines: Vec<_> = rows.iter().map(|row| row.line(width)).collect();
        lines.join("\n")
    }

    /// What a reader has to know before trusting the figures.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.ending.was_interrupted {
            let waiting: u64 = self.figures().map(|figures| figures.waiting).sum();
            caveats.push(format!(
                "Interrupted. Unfinished calls ({waiting}) are left out, but their requests count."
            ));
        }
        if !self.ending.slippage.is_zero() {
            caveats.push(format!(
                "This machine fell {:.1} s behind, so the rate was lower than asked.",
                self.ending.slippage.as_secs_f64()
            ));
        }
        caveats
    }

    pub fn exit(&self) -> Exit {
        match self.ending.was_interrupted {
            true => Exit::Interrupted,
            false => Exit::Success,
        }
    }

    fn call_rows(&self) -> [Row; 6] {
        [
            self.row("Calls", Figures::calls),
            self.row("  succeeded", |figures| figures.succeeded),
            self.row("  failed", |figures| figures.failed),
            self.row("  rejected without a request", |figures| figures.rejected),
            self.row("  mean wait", |figures| time(figures.waits.mean())),
            self.row("  p99 wait", |figures| time(figures.waits.p99())),
        ]
    }

    fn request_rows(&self) -> Vec<Row> {
        let mut rows = vec![self.row("Requests sent", |figures| figures.requests)];
        rows.extend(self.tally_rows(|figures| &figures.answers));
        if self.figures().any(|figures| figures.unanswered() > 0) {
            rows.push(self.row("  given up waiting", Figures::unanswered));
        }
        if self.figures().any(|figures| figures.unsent.total() > 0) {
            rows.push(self.row("Could not connect", |figures| figures.unsent.total()));
            rows.extend(self.tally_rows(|figures| &figures.unsent));
        }
        rows
    }

    fn share_of(&self, endpoint: &EndpointMetrics) -> f64 {
        endpoint.attempts as f64
            / self
                .endpoints
                .iter()
                .map(|it| it.attempts)
                .sum::<u64>()
                .max(1) as f64
    }

    fn endpoint_rows(&self) -> impl Iterator<Item = Row> {
        let heading = ["attempts", "share", "failed", "state"]
            .map(String::from)
            .into();
        let heading = (!self.endpoints.is_empty()).then(|| Row {
            label: "Replicas".to_owned(),
            cells: heading,
        });
        heading
            .into_iter()
            .chain(self.endpoints.iter().map(|it| Row {
                label: format!("  {}", it.endpoint),
                cells: vec![
                    it.attempts.to_string(),
                    format!("{:.1}%", 100.0 * self.share_of(it)),
                    it.failures.to_string(),
                    it.state.name().replace('_', " "),
                ],
            }))
    }

    fn tally_rows(&self, tally: fn(&Figures) -> &Tally) -> impl Iterator<Item = Row> {
        let labels: BTreeSet<_> = self.figures().map(tally).flat_map(Tally::labels).collect();
        (labels.into_iter())
            .map(move |label| self.row(&format!("  {label}"), |figures| tally(figures).of(label)))
    }

    fn outage_rows(&self) -> [Row; 6] {
        let mean_wait = |figures: &Figures| time(figures.waits_in_outage.mean());
        [
            self.row("While the service was slow or down", |_| ""),
            self.row("  requests sent to it", |figures| {
                figures.requests_in_outage
            }),
            self.row("  mean wait", mean_wait),
            self.row("  most calls waiting at once", |figures| {
                figures.most_waiting
            }),
            self.row("Once it was well again", |_| ""),
            self.row("  first success after", |figures| time(figures.recovery)),
        ]
    }

    fn row<T: ToString>(&self, label: &str, cell: impl Fn(&Figures) -> T) -> Row {
        let cells = self.figures().map(|figures| cell(figures).to_string());
        Row {
            label: label.to_owned(),
            cells: cells.collect(),
        }
    }

    fn figures(&self) -> impl Iterator<Item = &Figures> {
        self.clients.iter().map(|(_, figures)| figures)
    }
}

impl Row {
    fn line(&self, label_width: usize) -> String {
        let cells = self.cells.iter();
        let cells: String = cells.map(|cell| format!("{cell:>COLUMN_WIDTH$}")).collect();
        let line = format!("{:label_width$}{cells}", self.label);
        let line = style(line.trim_end());
        let is_heading = !self.label.starts_with(' ');
        if is_heading { line.bold() } else { line }.to_string()
    }
}

/// Always in milliseconds, so that a row can be compared at a glance.
fn time(duration: Option<Duration>) -> String {
    match duration.map(|duration| duration.as_secs_f64() * 1000.0) {
        None => "-".to_owned(),
        Some(millis @ ..10.0) => format!("{millis:.1} ms"),
        Some(millis) => format!("{millis:.0} ms"),
    }
}
