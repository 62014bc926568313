//! The recent reports of one process.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::endpoints;
use super::local::TRANSITIONS_SHOWN;
use super::report::{PipelineReport, ReportBody, Transition};
use super::totals::Totals;

/// Rates, error rates and percentiles are over about this many seconds.
const WINDOW: f64 = 10.0;
/// The window is measured on the instance's clock, so this bounds it if that clock is wrong.
const MAX_READINGS: usize = 32;
const LATE_AFTER: Duration = Duration::from_secs(3);
const GONE_AFTER: Duration = Duration::from_secs(10);
const GONE_AFTER_FAILURES: u32 = 2;
/// Calls hang once they have run for this many seconds, and for twice as long as calls there have taken.
const HANGS_AFTER: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Connecting,
    Live,
    /// Its report is overdue, and its last figures are used meanwhile.
    Late,
    /// It is left out of the sums until it answers again.
    Gone,
}

#[derive(Debug, Default)]
pub struct Instance {
    pub name: String,
    /// The last report, less its pipelines.
    pub report: ReportBody,
    pub pipelines: BTreeMap<String, PipelineReadings>,
    pub problem: Option<String>,
    pub restarts: u32,
    reported_at: Option<Instant>,
    /// The time of the last report, in seconds of the instance's uptime if it gives one.
    time: f64,
    failures: u32,
}

/// One pipeline of one process.
#[derive(Debug, Default)]
pub struct PipelineReadings {
    pub latest: PipelineReport,
    pub endpoints: endpoints::Readings,
    readings: VecDeque<(f64, Totals)>,
    /// The time of the last reading that the chart has taken in.
    charted: f64,
    /// A time, and how many calls had begun by then. It moves on once as many have been answered.
    backlog: (f64, f64),
}

impl Instance {
    pub fn new(name: String) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    pub fn status(&self, now: Instant) -> Status {
        match self.reported_at.map(|at| now.duration_since(at)) {
            _ if self.failures >= GONE_AFTER_FAILURES => Status::Gone,
            None => Status::Connecting,
            Some(age) if age > GONE_AFTER => Status::Gone,
            Some(age) if age > LATE_AFTER || self.failures > 0 => Status::Late,
            Some(_) => Status::Live,
        }
    }

    /// The seconds since its last report.
    pub fn report_age(&self, now: Instant) -> Option<f64> {
        Some(now.duration_since(self.reported_at?).as_secs_f64())
    }

    pub fn fail(&mut self, problem: String) {
        self.failures = self.failures.saturating_add(1);
        self.problem = Some(problem);
    }

    pub fn record(&mut self, mut report: ReportBody, now: Instant) {
        let (before, report_age) = (self.time, self.report_age(now).unwrap_or_default());
        self.time = report.uptime.unwrap_or(before + report_age);
        let has_restarted =
            self.time < before || report.uptime.is_none() && self.has_restarted(&report);
        let was_counted = matches!(self.status(now), Status::Live | Status::Late);
        let is_unbroken = was_counted && !has_restarted && report.seawall == self.report.seawall;

        let mut earlier_pipelines = mem::take(&mut self.pipelines);
        for (name, mut latest) in mem::take(&mut report.pipelines) {
            let mut pipeline = earlier_pipelines.remove(&name).unwrap_or_else(|| {
                // A new pipeline's totals count from zero at the last report. A key's do not, as it
                // may be old and only now among those shown.
                let start = (!latest.is_counted_elsewhere).then(|| (before, Totals::default()));
                PipelineReadings {
                    readings: start.into_iter().collect(),
                    ..PipelineReadings::default()
                }
            });
            if !is_unbroken {
                pipeline.readings.clear();
            }
            pipeline.read(
                self.time,
                mem::take(&mut latest.totals),
                (latest.running, latest.streaming),
            );
            pipeline
                .endpoints
                .add(self.time, mem::take(&mut latest.endpoints), is_unbroken);
            if latest.transitions.is_none() {
                latest.transitions = Some(pipeline.infer_transitions(&latest, report_age));
            }
            pipeline.latest = latest;
            self.pipelines.insert(name, pipeline);
        }
        self.restarts += u32::from(has_restarted);
        (self.report, self.reported_at, self.failures, self.problem) = (report, Some(now), 0, None);
    }

    /// For series, which have no uptime. Without a time of start either, all their totals must have fallen.
    fn has_restarted(&self, next: &ReportBody) -> bool {
        if let Some((then, now)) = self.report.started.zip(next.started) {
            return then != now;
        }
        let fell = next
            .pipelines
            .iter()
            .filter(|(_, it)| !it.is_counted_elsewhere)
            .filter_map(|(name, it)| {
                let (_, earlier) = self.pipelines.get(name)?.readings.back()?;
                (earlier.counts.calls() > 0.0).then(|| !it.totals.continues(earlier))
            });
        fell.reduce(|all, each| all && each) == Some(true)
    }
}

impl PipelineReadings {
    /// For how many seconds at least some calls have waited for an answer, if that is unusually long.
    pub fn hang(&self) -> Option<f64> {
        let (time, totals) = self.readings.back()?;
        let usual = totals.quantile(0.99).unwrap_or_default();
        Some(time - self.backlog.0).filter(|age| *age >= HANGS_AFTER.max(2.0 * usual))
    }

    fn read(&mut self, time: f64, totals: Totals, (running, streaming): (f64, f64)) {
        let continues = |(then, earlier): &(f64, Totals)| *then < time && totals.continues(earlier);
        if !self.readings.back().is_some_and(continues) {
            self.readings.clear();
            self.charted = time;
        }
        let finished = totals.counts.calls();
        if self.readings.is_empty()
            || running <= streaming
            || finished + streaming >= self.backlog.1
        {
            self.backlog = (time, finished + running);
        }
        self.readings.push_back((time, totals));
        while self.readings.len() > MAX_READINGS
            || self.readings.len() > 2 && self.readings[0].0 < time - WINDOW - 0.5
        {
            self.readings.pop_front();
        }
    }

    fn infer_transitions(&mut self, next: &PipelineReport, elapsed: f64) -> Vec<Transition> {
        let mut transitions = self.latest.transitions.take().unwrap_or_default();
        transitions.iter_mut().for_each(|it| it.age += elapsed);
        if let (Some(from), Some(to)) = (&self.latest.breaker, &next.breaker)
            && from != to
        {
            transitions.insert(
                0,
                Transition {
                    age: 0.0,
                    to: to.clone(),
                },
            );
            transitions.truncate(TRANSITIONS_SHOWN);
        }
        transitions
    }

    /// Its rates over the window.
    pub fn rates(&self) -> Totals {
        self.rates_from(0)
    }

    /// Its rates since the last call of this, or between its last two reports if none has come
    /// since.
    pub fn take_fresh_rates(&mut self) -> Totals {
        let seen = self
            .readings
            .partition_point(|(time, _)| *time <= self.charted);
        self.charted = self.readings.back().map_or(0.0, |(time, _)| *time);
        self.rates_from(
            seen.min(self.readings.len().saturating_sub(1))
                .saturating_sub(1),
        )
    }

    fn rates_from(&self, index: usize) -> Totals {
        match (self.readings.get(index), self.readings.back()) {
            (Some((then, earlier)), Some((now, totals))) if then < now => {
                totals.per_second_since(earlier, now - then)
            }
            _ => Totals::default(),
        }
    }
}
