//! One pipeline's figures, merged over the instances that have it.

use std::collections::{BTreeMap, VecDeque};

use serde::{Serialize, Serializer};

use super::endpoints::{Row, Rows};
use super::instance::PipelineReadings;
use super::local::TRANSITIONS_SHOWN;
use super::report::{Limit, Transition};
use super::totals::{Counts, Totals};

/// The seconds that a chart covers.
pub const CHART_LENGTH: usize = 60;
const FAILING_FROM: f64 = 0.25;
const STRAINED_FROM: f64 = 0.02;

/// A card's health. The page sorts cards in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Failing,
    Strained,
    Gone,
    Healthy,
    Idle,
}

#[derive(Debug, Default)]
pub struct CardSum {
    rates: Totals,
    pub fresh_rates: Totals,
    pub instances: usize,
    pub gone: usize,
    running: f64,
    hang: Option<f64>,
    breakers: BTreeMap<String, usize>,
    notes: BTreeMap<String, usize>,
    /// By label, and by whether they are shared.
    limits: BTreeMap<(String, bool), Limit>,
    endpoints: Rows,
    transitions: Vec<(Transition, usize)>,
    is_counted_elsewhere: bool,
}

#[derive(Debug, Serialize)]
pub struct Figures {
    pub condition: Condition,
    rates: Counts,
    error_rate: Option<f64>,
    mean: Option<f32>,
    p50: Option<f32>,
    p90: Option<f32>,
    p99: Option<f32>,
    running: f64,
    /// The seconds for which some calls have had no answer, if that is unusually long.
    hang: Option<f64>,
    instances: usize,
    gone: usize,
    breakers: BTreeMap<String, usize>,
    notes: BTreeMap<String, usize>,
    limits: Vec<Limit>,
    endpoints: Vec<Row>,
    /// Each with the number of its instance.
    transitions: Vec<(Transition, usize)>,
    is_counted_elsewhere: bool,
}

/// A point for each second, oldest first.
#[derive(Debug, Default, Serialize)]
pub struct History {
    pub traffic: Traffic,
    pub latency: Latency,
}

#[derive(Debug, Default, Serialize)]
pub struct Traffic {
    succeeded: Line,
    failed: Line,
    rejected: Line,
}

#[derive(Debug, Default, Serialize)]
pub struct Latency {
    p50: Line,
    p99: Line,
}

#[derive(Debug, Default)]
struct Line(VecDeque<f32>);

impl CardSum {
    /// Adds one instance's figures. `report_age` is in seconds.
    pub fn add(&mut self, readings: &PipelineReadings, instance: usize, report_age: f64) {
        let report = &readings.latest;
        self.rates.add(&readings.rates());
        self.endpoints.add(&readings.endpoints);
        self.instances += 1;
        self.running += report.running;
        self.hang = self
            .hang
            .into_iter()
            .chain(readings.hang())
            .reduce(f64::max);
        self.is_counted_elsewhere = report.is_counted_elsewhere;
        if let Some(state) = &report.breaker {
            *self.breakers.entry(state.clone()).or_default() += 1;
        }
        for note in &report.notes {
            *self.notes.entry(note.clone()).or_default() += 1;
        }
        for limit in &report.limits {
            let key = (limit.label.clone(), limit.is_shared);
            (self.limits.entry(key).and_modify(|sum| merge(sum, limit)))
                .or_insert_with(|| limit.clone());
        }
        for Transition { age, to } in report.transitions.iter().flatten() {
            let (age, to) = ((age + report_age).round(), to.clone());
            self.transitions.push((Transition { age, to }, instance));
        }
    }

    pub fn finish(mut self) -> Figures {
        self.transitions
            .sort_by(|one, other| one.0.age.total_cmp(&other.0.age));
        self.transitions.truncate(TRANSITIONS_SHOWN);
        if self.rates.counts.stale > 0.0 {
            self.notes
                .insert("serving stale answers".to_owned(), self.instances);
        }
        let quantile = |share| self.rates.quantile(share).map(|seconds| seconds as f32);
        Figures {
            condition: self.condition(),
            rates: self.rates.counts,
            error_rate: self.rates.counts.error_rate(),
            mean: self.rates.mean().map(|seconds| seconds as f32),
            p50: quantile(0.5),
            p90: quantile(0.9),
            p99: quantile(0.99),
            running: self.running,
            hang: self.hang.map(f64::floor),
            instances: self.instances,
            gone: self.gone,
            breakers: self.breakers,
            notes: self.notes,
            limits: self.limits.into_values().collect(),
            endpoints: self.endpoints.finish(),
            transitions: self.transitions,
            is_counted_elsewhere: self.is_counted_elsewhere,
        }
    }

    fn condition(&self) -> Condition {
        let has = |state| self.breakers.contains_key(state);
        let errors = self.rates.counts.error_rate().unwrap_or_default();
        let has_queue = self.limits.values().any(|limit| limit.waiting > 0.0);
        if self.instances == 0 {
            Condition::Gone
        } else if has("open") || has("forced_open") || errors >= FAILING_FROM {
            Condition::Failing
        } else if has("half_open")
            || errors >= STRAINED_FROM
            || has_queue
            || self.hang.is_some()
            || !self.notes.is_empty()
        {
            Condition::Strained
        } else if self.running
            + self.rates.counts.calls()
            + self.rates.counts.hits
            + self.rates.counts.misses
            > 0.0
        {
            Condition::Healthy
        } else {
            Condition::Idle
        }
    }
}

/// Limits are added up, except that every instance reports the whole of a shared one. For that, the
/// instance with the least to spare counts.
fn merge(sum: &mut Limit, limit: &Limit) {
    let capacities = sum.capacity.zip(limit.capacity);
    (sum.free, sum.capacity) = match limit.is_shared {
        true => (
            sum.free.min(limit.free),
            capacities.map(|(one, other)| one.min(other)),
        ),
        false => (
            sum.free + limit.free,
            capacities.map(|(one, other)| one + other),
        ),
    };
    sum.waiting += limit.waiting;
}

impl History {
    pub fn add(&mut self, rates: &Totals) {
        let tenths = |rate: f64| (rate * 10.0).round() / 10.0;
        self.traffic.succeeded.add(tenths(rates.counts.succeeded));
        self.traffic.failed.add(tenths(rates.counts.failed));
        self.traffic.rejected.add(tenths(rates.counts.rejected));
        self.latency
            .p50
            .add(rates.quantile(0.5).unwrap_or(f64::NAN));
        self.latency
            .p99
            .add(rates.quantile(0.99).unwrap_or(f64::NAN));
    }
}

impl Line {
    fn add(&mut self, point: f64) {
        if self.0.len() == CHART_LENGTH {
            self.0.pop_front();
        }
        self.0.push_back(point as f32);
    }
}

/// Most lines are all zero, so the zeros that one starts with are left out.
impl Serialize for Line {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().skip_while(|point| **point == 0.0))
    }
}
