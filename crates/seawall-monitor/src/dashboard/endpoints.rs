//! The rows of a balancer's endpoints: their rates in one process, and their sums over many.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use super::report::Endpoint;

const MOST_ROWS: usize = 50;
/// A report comes each second, so this is about the window of the other rates.
const READINGS: usize = 11;

/// One process's latest reports, each with its time.
#[derive(Debug, Default)]
pub struct Readings(VecDeque<(f64, Vec<Endpoint>)>);

/// One endpoint as all the instances see it.
#[derive(Debug, Default, Serialize)]
pub struct Row {
    label: String,
    /// How many instances have it in each state.
    states: BTreeMap<String, usize>,
    /// The longest that any of them expects.
    latency: Option<f64>,
    attempts: f64,
    failures: f64,
}

#[derive(Debug, Default)]
pub struct Rows(BTreeMap<String, Row>);

impl Readings {
    pub fn add(&mut self, time: f64, mut endpoints: Vec<Endpoint>, is_unbroken: bool) {
        if !is_unbroken || endpoints.is_empty() {
            self.0.clear();
        }
        endpoints.truncate(MOST_ROWS);
        self.0
            .extend((!endpoints.is_empty()).then_some((time, endpoints)));
        self.0.drain(..self.0.len().saturating_sub(READINGS));
    }

    fn rates(&self) -> impl Iterator<Item = Endpoint> {
        let latest = self
            .0
            .back()
            .into_iter()
            .flat_map(|(now, all)| all.iter().map(move |it| (now, it)));
        latest.map(|(now, latest)| {
            let is_earlier =
                |it: &&Endpoint| it.label == latest.label && it.attempts <= latest.attempts;
            let earliest = self
                .0
                .iter()
                .find_map(|(then, all)| Some((then, all.iter().find(is_earlier)?)));
            let (then, earliest) = earliest.unwrap_or((now, latest));
            let rate = |growth: f64| {
                if then < now {
                    growth.max(0.0) / (now - then)
                } else {
                    0.0
                }
            };
            Endpoint {
                attempts: rate(latest.attempts - earliest.attempts),
                failures: rate(latest.failures - earliest.failures),
                ..latest.clone()
            }
        })
    }
}

impl Rows {
    pub fn add(&mut self, readings: &Readings) {
        for endpoint in readings.rates() {
            if self.0.len() >= MOST_ROWS && !self.0.contains_key(&endpoint.label) {
                continue;
            }
            let row = self.0.entry(endpoint.label.clone()).or_default();
            row.label = endpoint.label;
            *row.states.entry(endpoint.state).or_default() += 1;
            row.latency = row
                .latency
                .into_iter()
                .chain(endpoint.latency)
                .reduce(f64::max);
            row.attempts += endpoint.attempts;
            row.failures += endpoint.failures;
        }
    }

    pub fn finish(self) -> Vec<Row> {
        self.0.into_values().collect()
    }
}
