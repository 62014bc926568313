//! The report that one process gives of its pipelines, and its JSON format.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::totals::{Totals, bounds, rebucket};
use crate::files::Reloads;
use crate::meters;

/// The format's version, which changes only if a member changes its meaning. Readers skip unknown
/// members.
pub const VERSION: u32 = 1;
pub const MAX_PIPELINES: usize = 5000;
const MAX_BOUNDS: usize = 1000;
pub const TOO_MANY: ReportError = ReportError("it has more than 5000 pipelines");

/// The totals and states of one process's pipelines at one moment, for a [`Fleet`](super::Fleet).
#[derive(Debug)]
pub struct Report(pub(super) ReportBody);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportBody {
    pub seawall: u32,
    pub application: Option<String>,
    /// Seconds on the process's own clock, which unlike the time of arrival has no jitter.
    pub uptime: Option<f64>,
    /// When the process began, if its series tell. Only a change in it means anything.
    #[serde(skip)]
    pub started: Option<f64>,
    pub reloads: Option<Reloads>,
    /// The upper bound of every bucket but the last, in seconds. Versions may differ in these.
    pub bounds: Option<Vec<f64>>,
    pub pipelines: BTreeMap<String, PipelineReport>,
    /// The stages and events of the pipelines whose cards are open on some page.
    pub details: BTreeMap<String, Detail>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PipelineReport {
    pub totals: Totals,
    /// The calls in flight.
    pub running: f64,
    /// Those of them that have been answered.
    pub streaming: f64,
    /// The state of its most troubled breaker.
    pub breaker: Option<String>,
    pub limits: Vec<Limit>,
    /// Those of its balancer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub endpoints: Vec<Endpoint>,
    /// `None` if the process does not tell, so that they have to be inferred.
    pub transitions: Option<Vec<Transition>>,
    /// Conditions that deserve a look.
    pub notes: Vec<String>,
    /// Its calls are also on another card, as a key's are.
    pub is_counted_elsewhere: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Limit {
    pub label: String,
    pub free: f64,
    pub capacity: Option<f64>,
    pub waiting: f64,
    /// `free` and `capacity` are those of the whole fleet, as this process sees them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Endpoint {
    pub label: String,
    /// The name of its `EndpointState`.
    pub state: String,
    /// In seconds.
    pub latency: Option<f64>,
    /// Totals in a report, and rates on a card.
    pub attempts: f64,
    pub failures: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transition {
    /// In seconds. Ages need no agreement between machines' clocks.
    pub age: f64,
    pub to: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Detail {
    pub stages: Vec<Stage>,
    pub events: Vec<EventLine>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    pub kind: String,
    pub name: String,
    pub now: String,
    pub settings: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventLine {
    pub age: f64,
    pub policy: String,
    pub text: String,
    /// How many times in a row.
    pub times: u32,
}

impl Report {
    /// Reads the body of a Seawall service's `/actuator/dashboard/report`.
    ///
    /// # Errors
    ///
    /// If it is not a report in the format of this version, or has more than 5000 pipelines.
    pub fn from_json(body: &str) -> Result<Self, ReportError> {
        let report = serde_json::from_str::<ReportBody>(body).ok();
        let report =
            (report.filter(|it| it.seawall == VERSION)).and_then(ReportBody::in_our_buckets);
        Self::checked(report.ok_or(ReportError("it is not a report that this version reads"))?)
    }

    pub(super) fn checked(report: ReportBody) -> Result<Self, ReportError> {
        match report.pipelines.len() <= MAX_PIPELINES {
            true => Ok(Self(report)),
            false => Err(TOO_MANY),
        }
    }
}

impl ReportBody {
    /// Converts its histograms to this version's buckets, or gives `None` if they do not fit its
    /// bounds.
    fn in_our_buckets(mut self) -> Option<Self> {
        let mut theirs = (self.bounds.take())
            .unwrap_or_else(|| meters::bounds().filter(|it| it.is_finite()).collect());
        let is_ours = theirs == finite_bounds();
        let rises = theirs.is_sorted_by(|one, next| one < next) && theirs.first() > Some(&0.0);
        if !rises || theirs.len() > MAX_BOUNDS {
            return None;
        }
        theirs.push(f64::INFINITY);
        for pipeline in self.pipelines.values_mut() {
            let buckets = &mut pipeline.totals.buckets;
            if buckets.len() > theirs.len() {
                return None;
            } else if !is_ours {
                let so_far = buckets.iter().scan(0.0, |so_far, calls| {
                    *so_far += calls;
                    Some(*so_far)
                });
                *buckets = rebucket(&Vec::from_iter(theirs.iter().copied().zip(so_far)));
            }
        }
        Some(self)
    }
}

pub fn finite_bounds() -> Vec<f64> {
    bounds().filter(|bound| bound.is_finite()).collect()
}

/// Why a body is not a [`Report`]. It never quotes the body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReportError(pub(super) &'static str);

impl fmt::Display for ReportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl Error for ReportError {}

/// Orders the states of breakers, the most troubled first.
pub fn severity_rank(state: &str) -> usize {
    let order = [
        "open",
        "forced_open",
        "half_open",
        "disabled",
        "metrics_only",
    ];
    (order.iter().position(|each| *each == state)).unwrap_or(order.len())
}
