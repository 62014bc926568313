//! Many processes on one page.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{fmt, mem};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use seawall::redacted_name;

use super::Report;
use super::card::{CardSum, Figures, History, Traffic};
use super::event_lines::EVENTS_SHOWN;
use super::instance::{Instance, Status};
use super::report::{Detail, MAX_PIPELINES};
use crate::{lock, shorten};

pub const MAX_OPENED: usize = 8;
/// For how many ticks a pipeline counts as opened after a page has asked for it.
const OPENED_FOR: u64 = 5;
/// A page that is paused gets the details of as many cards as these allow, the most troubled first.
const PAUSED_CARDS: usize = 500;
const PAUSED_ROWS: usize = 10_000;
const PLAIN_DATA: &str = "plain data with text for keys is always JSON";

/// Merges the [`Report`]s of many processes for one dashboard, as `seawall dashboard` does.
///
/// It fetches nothing itself: hand it each instance's report about once a second, and
/// [`tick`](Self::tick) it once a second. Clones share their figures.
#[derive(Clone)]
pub struct Fleet(Arc<Mutex<FleetState>>);

#[derive(Default)]
struct FleetState {
    instances: Vec<Instance>,
    is_local: bool,
    histories: BTreeMap<String, History>,
    /// The time of the last tick, and the JSON of the cards that it made.
    rendered: Option<(Instant, Box<RawValue>)>,
    /// The names of the first of those cards.
    foremost: Vec<String>,
    ticks: u64,
    opened: VecDeque<(String, u64)>,
}

#[derive(Serialize)]
struct Card<'a> {
    name: &'a str,
    #[serde(flatten)]
    figures: Figures,
    traffic: &'a Traffic,
}

#[derive(Serialize)]
struct View<'a> {
    tick: u64,
    is_fleet: bool,
    instances: Vec<Value>,
    cards: Option<&'a RawValue>,
    opened: Option<Value>,
    /// What each card would show if it were opened now.
    #[serde(skip_serializing_if = "Option::is_none")]
    paused: Option<Vec<Value>>,
}

impl Fleet {
    /// A fleet of instances with these names, which are numbered from 0.
    pub fn new(instances: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let instances = instances
            .into_iter()
            .map(|name| Instance::new(redacted_name(&name.into()).into_owned()));
        Self(Arc::new(Mutex::new(FleetState {
            instances: instances.collect(),
            ..FleetState::default()
        })))
    }

    /// Takes the report that an instance gave at `now`.
    ///
    /// # Panics
    ///
    /// If there is no instance with this number.
    pub fn record(&self, instance: usize, report: Report, now: Instant) {
        lock(&self.0).instances[instance].record(report.0, now);
    }

    /// Notes why an instance gave no report. After two of these in a row, or ten seconds without a
    /// report, it is marked gone and leaves the sums. The page shows `problem` as it is, so it must
    /// hold no secret.
    ///
    /// # Panics
    ///
    /// If there is no instance with this number.
    pub fn record_failure(&self, instance: usize, problem: &str) {
        lock(&self.0).instances[instance].fail(shorten(problem));
    }

    /// Brings the cards up to date, and moves their charts on by one point.
    pub fn tick(&self, now: Instant) {
        lock(&self.0).tick(now);
    }

    /// The pipelines whose cards are open on some page. A report has their stages and events if it
    /// is asked for with a query parameter `open` for each.
    pub fn opened(&self) -> Vec<String> {
        (lock(&self.0).opened.iter().map(|(name, _)| name.clone())).collect()
    }

    pub(super) fn of_this_process() -> Self {
        let fleet = Self::new([""]);
        lock(&fleet.0).is_local = true;
        fleet
    }

    pub(super) fn kept_at_a_pause(&self) -> Vec<String> {
        lock(&self.0).foremost.clone()
    }

    /// What the page shows, as JSON. A monitor passes its own `details`, so that an opened card need
    /// not wait for the next report.
    pub(crate) fn view(
        &self,
        opened: Option<&str>,
        is_pausing: bool,
        details: BTreeMap<String, Detail>,
    ) -> String {
        let state = &mut *lock(&self.0);
        let now = state
            .rendered
            .as_ref()
            .map_or_else(Instant::now, |(at, _)| *at);
        opened.inspect(|name| state.open(name));
        let describe = |name: &str| state.describe(name, details.get(name), now);
        let opened = opened.and_then(describe);
        let paused = is_pausing.then(|| {
            state
                .foremost
                .iter()
                .filter_map(|name| describe(name))
                .collect()
        });
        let instances = state.instances.iter().map(|instance| {
            json!({
                "name": instance.name,
                "status": instance.status(now),
                "silence": instance.report_age(now),
                "problem": instance.problem,
                "is_seawall": instance.report.seawall > 0,
                "restarts": instance.restarts,
                "application": instance.report.application,
                "reloads": instance.report.reloads,
            })
        });
        let view = View {
            tick: state.ticks,
            is_fleet: !state.is_local,
            instances: instances.collect(),
            cards: state.rendered.as_ref().map(|(_, cards)| &**cards),
            opened,
            paused,
        };
        serde_json::to_string(&view).expect(PLAIN_DATA)
    }
}

impl FleetState {
    fn tick(&mut self, now: Instant) {
        self.ticks += 1;
        self.opened
            .retain(|(_, asked)| self.ticks - asked <= OPENED_FOR);
        let room = PAUSED_CARDS.min(PAUSED_ROWS / self.instances.len().max(1));
        let mut sums = BTreeMap::<&str, CardSum>::new();
        for (number, instance) in self.instances.iter_mut().enumerate() {
            let status = instance.status(now);
            let report_age = instance.report_age(now).unwrap_or_default();
            for (name, readings) in &mut instance.pipelines {
                if sums.len() >= MAX_PIPELINES && !sums.contains_key(&**name) {
                    continue;
                }
                let sum = sums.entry(name).or_default();
                if status == Status::Gone {
                    sum.gone += 1;
                } else {
                    sum.fresh_rates.add(&readings.take_fresh_rates());
                    sum.add(readings, number, report_age);
                }
            }
        }
        let mut earlier = mem::take(&mut self.histories);
        for (&name, sum) in &sums {
            let (name, mut history) = (earlier.remove_entry(name))
                .unwrap_or_else(|| (name.to_owned(), History::default()));
            history.add(&sum.fresh_rates);
            self.histories.insert(name, history);
        }
        let mut cards: Vec<_> = (sums.into_iter().zip(self.histories.values()))
            .map(|((name, sum), history)| Card {
                name,
                figures: sum.finish(),
                traffic: &history.traffic,
            })
            .collect();
        // Within a condition they stay in the order of their names, so that they do not jump about.
        cards.sort_by_key(|card| card.figures.condition);
        self.foremost = cards
            .iter()
            .take(room)
            .map(|card| card.name.to_owned())
            .collect();
        self.rendered = Some((now, to_raw_value(&cards).expect(PLAIN_DATA)));
    }

    fn open(&mut self, name: &str) {
        if self.histories.contains_key(name) {
            self.opened.retain(|(opened, _)| opened != name);
            self.opened.push_front((name.to_owned(), self.ticks));
            self.opened.truncate(MAX_OPENED);
        }
    }

    fn describe(&self, name: &str, own: Option<&Detail>, now: Instant) -> Option<Value> {
        let history = self.histories.get(name)?;
        let (mut rows, mut details) = (Vec::new(), Vec::new());
        for (number, instance) in self.instances.iter().enumerate() {
            let Some(readings) = instance.pipelines.get(name) else {
                continue;
            };
            let mut sum = CardSum::default();
            let report_age = instance.report_age(now).unwrap_or_default();
            if instance.status(now) != Status::Gone {
                sum.add(readings, number, report_age);
            }
            let figures = sum.finish();
            if let Some(detail) = own.or(instance.report.details.get(name)) {
                details.push((figures.condition, number, report_age, detail));
            }
            rows.push(json!({ "instance": number, "figures": figures }));
        }
        let mut events: Vec<_> = (details.iter())
            .flat_map(|(_, number, report_age, detail)| {
                (detail.events.iter()).map(move |event| (event.age + report_age, number, event))
            })
            .collect();
        events.sort_by(|one, other| one.0.total_cmp(&other.0));
        events.truncate(2 * EVENTS_SHOWN);
        // The stages of an instance that does not answer are not current.
        let is_live = |number: usize| self.instances[number].status(now) == Status::Live;
        let current = details.iter().filter(|(_, number, ..)| is_live(*number));
        let most_troubled = current.min_by_key(|(condition, ..)| condition);
        Some(json!({
            "name": name,
            "latency": history.latency,
            "rows": rows,
            "stages": most_troubled.map(|(_, number, _, detail)| (number, &detail.stages)),
            "events": events,
        }))
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").finish_non_exhaustive()
    }
}
