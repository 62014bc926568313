//! What one process says about itself.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::totals::Totals;
use crate::meters::bounds;

/// It changes with the meaning of any member, such as the bounds of the buckets.
pub const VERSION: u32 = 1;
pub const MAX_PIPELINES: usize = 5000;
pub const TOO_MANY: ReportError = ReportError("it has more than 5000 pipelines");

/// The totals and states of one process's pipelines at one moment, for a [`Fleet`](super::Fleet).
#[derive(Debug)]
pub struct Report(pub(super) Contents);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    pub seawall: u32,
    pub application: Option<String>,
    /// Seconds on the process's own clock, which unlike the time of arrival has no jitter.
    pub uptime: Option<f64>,
    pub reloads: Option<Reloads>,
    pub pipelines: BTreeMap<String, PipelineReport>,
    /// Only of the pipelines that somebody has opened.
    pub details: BTreeMap<String, Detail>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Reloads {
    pub applied: u64,
    pub failed: u64,
    pub is_failing: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PipelineReport {
    pub totals: Totals,
    /// The state of its most troubled breaker.
    pub breaker: Option<String>,
    pub limits: Vec<Limit>,
    /// `None` if the process does not tell, so that they have to be inferred.
    pub transitions: Option<Vec<Transition>>,
    /// Conditions that deserve a look.
    pub notes: Vec<String>,
    /// Its calls are also on another card, as a key's are.
    pub is_counted_elsewhere: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limit {
    pub label: String,
    pub free: f64,
    pub capacity: Option<f64>,
    pub waiting: f64,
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
    pub events: Vec<Happening>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    pub kind: String,
    pub name: String,
    pub now: String,
    pub settings: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Happening {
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
        let contents = serde_json::from_str::<Contents>(body).ok();
        let has_our_buckets = |it: &PipelineReport| it.totals.buckets.len() <= bounds().count();
        let contents = contents
            .filter(|it| it.seawall == VERSION && it.pipelines.values().all(has_our_buckets));
        Self::checked(contents.ok_or(ReportError("it is not a report that this version reads"))?)
    }

    pub(super) fn checked(contents: Contents) -> Result<Self, ReportError> {
        match contents.pipelines.len() <= MAX_PIPELINES {
            true => Ok(Self(contents)),
            false => Err(TOO_MANY),
        }
    }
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
pub fn urgency(state: &str) -> usize {
    let order = [
        "open",
        "forced_open",
        "half_open",
        "disabled",
        "metrics_only",
    ];
    (order.iter().position(|each| *each == state)).unwrap_or(order.len())
}
