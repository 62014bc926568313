//! A report from the series that a JVM service exports, or a Seawall one with no dashboard.

use std::collections::{BTreeMap, BTreeSet};

use seawall::redacted_name;

use super::exposition::Sample;
use super::report::{Limit, MAX_PIPELINES, PipelineReport, ReportBody, TOO_MANY, severity_rank};
use super::totals::{Counts, Totals, rebucket};
use super::{Report, ReportError};
use crate::meters::STATES;
use crate::shorten;

const PREFIX: &str = "resilience4j_";
const KEYED_CALLS: &str = "seawall_keyed_calls_total";
const RUNNING: &str = "seawall_running_calls";
const STREAMING: &str = "seawall_streaming_calls";
const START_TIMES: [&str; 2] = ["process_start_time_seconds", "seawall_start_time_seconds"];
const FLEET_NODES: &str = "seawall_fleet_nodes";
/// The most policy names to read. It is above the limit on pipelines, since each labelled stage has
/// its own.
const MAX_NAMES: usize = 8 * MAX_PIPELINES;
const OWN_PREFIX: &str = "seawall_call";

/// The policies that share a name. Series that differ in other labels are added up.
#[derive(Default)]
struct PolicyGroup {
    state: Option<&'static str>,
    breaker: Option<Counts>,
    retry: Option<Counts>,
    time_limiter: Option<Counts>,
    rejected: f64,
    running: f64,
    streaming: f64,
    attempts: Timer,
    /// Only Seawall has series of whole pipelines.
    pipeline: Option<Counts>,
    is_keyed: bool,
    calls: Timer,
    limits: BTreeMap<&'static str, Limit>,
}

#[derive(Default)]
struct Timer {
    count: f64,
    seconds: f64,
    buckets: Vec<(f64, f64)>,
}

impl Report {
    /// Reads the `resilience4j_*` series in the body of a `/actuator/prometheus`. The policies that
    /// share a name are taken to be one pipeline.
    ///
    /// # Errors
    ///
    /// If it has no such series, or more than 5000 names.
    pub fn from_prometheus(body: &str) -> Result<Self, ReportError> {
        let mut report = ReportBody::default();
        let mut all = BTreeMap::<String, PolicyGroup>::new();
        let lines = body.lines().map(str::trim_start);
        for sample in lines
            .filter(|line| {
                [
                    PREFIX,
                    OWN_PREFIX,
                    KEYED_CALLS,
                    FLEET_NODES,
                    RUNNING,
                    STREAMING,
                ]
                .iter()
                .chain(&START_TIMES)
                .any(|it| line.starts_with(it))
            })
            .filter_map(Sample::parse)
        {
            if START_TIMES.contains(&sample.name) {
                report.started.get_or_insert(sample.value);
            } else if let Some(name) = sample.label("name").filter(|_| all.len() <= MAX_NAMES) {
                all.entry(shorten(&redacted_name(name)))
                    .or_default()
                    .add(&sample);
            }
            if report.application.is_none() {
                report.application = sample.label("application").map(str::to_owned);
            }
        }
        if all.is_empty() {
            return Err(ReportError("it has no resilience4j_* series"));
        }
        if all.len() > MAX_NAMES {
            return Err(TOO_MANY);
        }
        // If there are series of whole pipelines, those already count the calls of a policy that
        // has a name of its own.
        let has_pipelines = all.values().any(|it| it.pipeline.is_some());
        let keyed = all.iter().filter(|(_, it)| it.is_keyed);
        let keyed: BTreeSet<_> = keyed.map(|(name, _)| name.clone()).collect();
        let cards = all.into_iter().filter_map(|(name, it)| {
            let is_lone_policy = has_pipelines && it.pipeline.is_none();
            let is_counted_elsewhere = is_lone_policy || is_key(&name, &keyed);
            let has_more_to_show = it.state.is_some() || !it.limits.is_empty();
            (!is_lone_policy || has_more_to_show).then(|| {
                (
                    name,
                    PipelineReport {
                        is_counted_elsewhere,
                        ..it.finish()
                    },
                )
            })
        });
        report.pipelines = cards.collect();
        Self::checked(report)
    }
}

fn is_key(name: &str, keyed: &BTreeSet<String>) -> bool {
    let before_keys = name.match_indices('[').map(|(end, _)| &name[..end]);
    (before_keys.chain(name.strip_suffix(":overflow"))).any(|family| keyed.contains(family))
}

impl PolicyGroup {
    fn add(&mut self, sample: &Sample<'_>) {
        let (kind, value) = (sample.label("kind").unwrap_or_default(), sample.value);
        if let Some(part) = sample.name.strip_prefix("seawall_call_duration_seconds_") {
            return self.calls.add(part, sample);
        }
        let name = sample.name.strip_prefix(PREFIX).unwrap_or(sample.name);
        if let Some(part) = name.strip_prefix("circuitbreaker_calls_seconds_") {
            self.attempts.add(part, sample);
        }
        self.is_keyed |= name == KEYED_CALLS;
        match name {
            "seawall_calls_total" | KEYED_CALLS => count(
                &mut self.pipeline,
                sample.label("outcome").unwrap_or_default(),
                value,
            ),
            RUNNING => self.running += value,
            STREAMING => self.streaming += value,
            FLEET_NODES => match sample.label("policy") {
                Some("rate_limiter") => self.limit("rate limiter").is_shared = true,
                Some("bulkhead") => self.limit("bulkhead").is_shared = true,
                _ => {}
            },
            "circuitbreaker_state" if value > 0.0 => {
                let mut states = STATES.into_iter().map(|(_, label)| label);
                let state = states.find(|label| sample.label("state") == Some(label));
                self.state = self
                    .state
                    .into_iter()
                    .chain(state)
                    .min_by_key(|it| severity_rank(it));
            }
            "circuitbreaker_calls_seconds_count" => count(&mut self.breaker, kind, value),
            "circuitbreaker_not_permitted_calls_total" => self.rejected += value,
            "retry_calls_total" => count(&mut self.retry, kind, value),
            "timelimiter_calls_total" => count(&mut self.time_limiter, kind, value),
            "ratelimiter_available_permissions" => {
                self.limit("rate limiter").free += value.max(0.0)
            }
            "ratelimiter_waiting_threads" => self.limit("rate limiter").waiting += value,
            "bulkhead_available_concurrent_calls" => self.limit("bulkhead").free += value,
            "bulkhead_max_allowed_concurrent_calls" => *self.capacity("bulkhead") += value,
            "bulkhead_available_thread_count" => self.limit("thread pool").free += value,
            "bulkhead_max_thread_pool_size" => *self.capacity("thread pool") += value,
            "bulkhead_queue_depth" => self.limit("thread pool").waiting += value,
            _ => {}
        }
    }

    fn limit(&mut self, label: &'static str) -> &mut Limit {
        self.limits.entry(label).or_insert_with(|| Limit {
            label: label.to_owned(),
            ..Limit::default()
        })
    }

    fn capacity(&mut self, label: &'static str) -> &mut f64 {
        self.limit(label).capacity.get_or_insert(0.0)
    }

    fn finish(self) -> PipelineReport {
        // Each of these sees the same calls, so only one may count them.
        let mut counts = (self.breaker.or(self.retry).or(self.time_limiter)).unwrap_or_default();
        counts.rejected += self.rejected;
        counts.timeouts = self.time_limiter.map_or(0.0, |it| it.timeouts);

        let totals = match self.pipeline {
            Some(counts) => self.calls.finish(counts),
            None => self.attempts.finish(counts),
        };
        PipelineReport {
            totals,
            running: self.running,
            streaming: self.streaming,
            breaker: self.state.map(str::to_owned),
            limits: self.limits.into_values().collect(),
            ..PipelineReport::default()
        }
    }
}

impl Timer {
    fn add(&mut self, part: &str, sample: &Sample<'_>) {
        let bound = sample.label("le").and_then(|bound| bound.parse().ok());
        match (part, bound) {
            ("count", _) => self.count += sample.value,
            ("sum", _) => self.seconds += sample.value,
            ("bucket", Some(bound)) if bound > 0.0 => self.buckets.push((bound, sample.value)),
            _ => {}
        }
    }

    fn finish(mut self, counts: Counts) -> Totals {
        self.buckets.sort_by(|one, other| one.0.total_cmp(&other.0));
        let of_all_kinds = self.buckets.chunk_by(|one, other| one.0 == other.0);
        let buckets: Vec<_> = of_all_kinds
            .map(|same| (same[0].0, same.iter().map(|(_, calls)| calls).sum()))
            .collect();
        Totals {
            counts,
            timed: self.count,
            seconds: self.seconds,
            buckets: rebucket(&buckets),
        }
    }
}

fn count(counts: &mut Option<Counts>, kind: &str, value: f64) {
    let counts = counts.get_or_insert_default();
    match kind {
        "succeeded" | "successful" | "successful_without_retry" | "successful_with_retry" => {
            counts.succeeded += value
        }
        "failed" | "failed_without_retry" | "failed_with_retry" => counts.failed += value,
        "timeout" => {
            counts.failed += value;
            counts.timeouts += value;
        }
        "rejected" | "not_permitted" => counts.rejected += value,
        _ => counts.other += value,
    }
}
