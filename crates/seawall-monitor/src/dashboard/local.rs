//! This process's own report, and the thread that takes it each second.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use seawall::{BreakerState, EventKind, Policy, PolicyKind, redacted_name};

use super::event_lines::event_lines;
use super::report::{
    Detail, Endpoint, Limit, MAX_PIPELINES, PipelineReport, ReportBody, Transition, VERSION,
    finite_bounds, severity_rank,
};
use super::totals::{Counts, Totals, trimmed};
use super::{Fleet, Report, stages};
use crate::Monitor;
use crate::inventory::{Inventory, Named, PipelineView, budget_of};
use crate::meters::state_label;
use crate::monitor::Shared;

pub const TRANSITIONS_SHOWN: usize = 4;
const BUDGET: &str = "retry budget";
const DEGRADED: &str = "degraded: no shared store";

impl Monitor {
    pub(crate) fn dashboard(&self) -> &Fleet {
        self.0.recorder.dashboard.get_or_init(|| {
            let (dashboard, monitor) = (Fleet::of_this_process(), Arc::downgrade(&self.0));
            let (sampled, thread) = (dashboard.clone(), thread::Builder::new());
            (thread.name("seawall-monitor".to_owned()))
                .spawn(move || sample(&monitor, &sampled))
                .expect("the operating system gives the dashboard a thread");
            dashboard
        })
    }

    /// What the page shows, as JSON.
    pub(crate) fn view(&self, opened: Option<&str>, is_pausing: bool) -> String {
        let mut names = Vec::from_iter(opened.map(str::to_owned));
        if is_pausing {
            names.extend(self.dashboard().kept_at_a_pause());
        }
        let inventory = LazyCell::new(|| self.inventory());
        let details = names
            .into_iter()
            .filter_map(|name| Some((name.clone(), self.detail(&inventory, &name)?)));
        self.dashboard().view(opened, is_pausing, details.collect())
    }

    pub(crate) fn report(&self, opened: &[&str]) -> ReportBody {
        let (inventory, settings) = (self.inventory(), &self.0.settings);
        let uptime = self.0.recorder.started.elapsed().as_secs_f64();
        let summaries =
            (inventory.pipelines.iter()).map(|it| (it.name.to_string(), self.summary(it)));
        let mut pipelines: BTreeMap<_, _> = summaries.collect();
        for cache in &inventory.caches {
            let now = cache.item.metrics();
            let counts = &mut pipelines
                .entry(cache.name.to_string())
                .or_default()
                .totals
                .counts;
            (counts.hits, counts.misses, counts.stale) =
                (now.hits as f64, now.misses as f64, now.stale as f64);
        }
        while pipelines.len() > MAX_PIPELINES {
            pipelines.pop_last();
        }
        let detail = |name: &&str| Some((name.to_string(), self.detail(&inventory, name)?));
        ReportBody {
            seawall: VERSION,
            application: settings.labels.get("application").cloned(),
            uptime: Some(uptime),
            started: None,
            reloads: settings.files.as_ref().and_then(|files| files.reloads()),
            bounds: Some(finite_bounds()),
            details: opened.iter().filter_map(detail).collect(),
            pipelines,
        }
    }

    fn summary(&self, pipeline: &PipelineView) -> PipelineReport {
        let mut report = PipelineReport {
            totals: totals(pipeline),
            running: pipeline.running() as f64,
            streaming: pipeline.streaming() as f64,
            is_counted_elsewhere: pipeline.is_key,
            ..PipelineReport::default()
        };
        let (mut states, mut transitions) = (Vec::new(), Vec::new());
        for stage in &pipeline.stages {
            add_stage(&mut report, stage, &pipeline.name);
            if let Policy::CircuitBreaker(breaker) = &stage.item {
                states.push(breaker.state());
                transitions.extend(self.0.recorder.journal.transitions(&stage.name));
            }
        }
        if let Some(keyed) = &pipeline.keyed {
            // The stages of a keyed pipeline are a template for its keys, and have nothing to show
            // if no call uses them.
            if pipeline.latency.calls() == 0 {
                report.limits.clear();
                states.retain(|state| *state != BreakerState::Closed);
            }
            report
                .limits
                .push(limit("keys", keyed.keys.into(), keyed.max_keys.into(), 0));
        }
        let states = states.into_iter().map(state_label);
        report.breaker = states
            .min_by_key(|state| severity_rank(state))
            .map(str::to_owned);
        transitions.sort_by_key(|entry| entry.at);
        let latest = transitions
            .iter()
            .rev()
            .filter_map(|entry| match entry.kind {
                EventKind::StateChanged { to, .. } => Some(Transition {
                    age: entry.at.elapsed().as_secs_f64(),
                    to: state_label(to).to_owned(),
                }),
                _ => None,
            });
        report.transitions = Some(latest.take(TRANSITIONS_SHOWN).collect());
        report
    }

    fn detail(&self, inventory: &Inventory, name: &str) -> Option<Detail> {
        let cache = inventory.caches.iter().find(|it| *it.name == *name);
        let pipeline = inventory.pipelines.iter().find(|it| *it.name == *name);
        let policies = pipeline
            .map(|it| &it.stages[..])
            .or(cache.map(|_| &[][..]))?;
        let own = [
            PolicyKind::Pipeline,
            PolicyKind::KeyedPipelines,
            PolicyKind::Cache,
        ];
        let mut sources = Vec::from(own.map(|kind| (kind, name)));
        sources.extend(policies.iter().map(|it| (it.item.kind(), &*it.name)));
        let stages = cache.map(stages::describe_cache).into_iter();
        Some(Detail {
            stages: stages
                .chain(policies.iter().map(stages::describe))
                .collect(),
            events: event_lines(&self.0.recorder.journal, &sources),
        })
    }
}

fn sample(monitor: &Weak<Shared>, dashboard: &Fleet) {
    while let Some(shared) = monitor.upgrade() {
        let now = Instant::now();
        dashboard.record(0, Report(Monitor(shared).report(&[])), now);
        dashboard.tick(now);
        thread::sleep(Duration::from_secs(1).saturating_sub(now.elapsed()));
    }
}

fn totals(pipeline: &PipelineView) -> Totals {
    let mut counts = Counts::default();
    for calls in [&pipeline.metrics]
        .into_iter()
        .chain(pipeline.keyed.as_ref().map(|keyed| &keyed.calls))
    {
        counts.succeeded += calls.succeeded as f64;
        counts.failed += calls.failed as f64;
        counts.rejected += calls.rejected as f64;
        counts.other += calls.cancelled as f64;
        counts.fallbacks += calls.fallbacks as f64;
    }
    let latency = &pipeline.latency;
    Totals {
        counts,
        timed: latency.calls() as f64,
        seconds: latency.total().as_secs_f64(),
        buckets: trimmed(
            latency
                .fine_buckets()
                .map(|(_, count)| count as f64)
                .collect(),
        ),
    }
}

fn add_stage(report: &mut PipelineReport, stage: &Named<Policy>, pipeline: &str) {
    let label = match stage.name.strip_prefix(pipeline) {
        Some("") => stage.item.kind().to_string(),
        own => format!(
            "{} {}",
            stage.item.kind(),
            own.and_then(|it| it.strip_prefix('/'))
                .unwrap_or(&stage.name)
        ),
    };
    let status = stage.item.status();
    report
        .limits
        .extend(status.occupancy.map(|(used, capacity)| Limit {
            is_shared: status.fleet.is_some(),
            ..limit(&label, used, capacity.into(), status.waiting.unwrap_or(0))
        }));
    report
        .endpoints
        .extend(status.endpoints.iter().map(|it| Endpoint {
            label: redacted_name(&it.endpoint.to_string()).into_owned(),
            state: it.state.name().to_owned(),
            latency: it.latency.map(|it| it.as_secs_f64()),
            attempts: it.attempts as f64,
            failures: it.failures as f64,
        }));
    report.notes.extend(status.notice.map(str::to_owned));
    // These three have columns of their own.
    let counts = &mut report.totals.counts;
    match &stage.item {
        Policy::Retry(retry) => counts.retries += retry.metrics().retries as f64,
        Policy::Hedge(hedge) => counts.hedges += hedge.metrics().hedges as f64,
        Policy::Timeout(timeout) => counts.timeouts += timeout.metrics().timed_out as f64,
        _ => {}
    }
    let is_degraded = status.fleet.is_some_and(|fleet| fleet.is_degraded);
    if is_degraded && !report.notes.iter().any(|note| note == DEGRADED) {
        report.notes.push(DEGRADED.to_owned());
    }
    let is_listed = report.limits.iter().any(|limit| limit.label == BUDGET);
    if let Some(budget) = budget_of(&stage.item).filter(|_| !is_listed) {
        let now = budget.metrics();
        let (used, free) = (now.window_retries as f64, now.available as f64);
        report.limits.push(limit(BUDGET, used, used + free, 0));
    }
}

fn limit(label: &str, used: f64, capacity: f64, waiting: u32) -> Limit {
    Limit {
        label: label.to_owned(),
        free: (capacity - used).max(0.0),
        capacity: Some(capacity),
        waiting: waiting.into(),
        is_shared: false,
    }
}
