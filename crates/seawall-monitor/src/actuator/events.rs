//! Our events as Resilience4j's.

use jiff::Timestamp;
use seawall::{EventKind, PolicyKind};
use serde_json::{Value, json};

use super::breakers::state_name;
use super::{Module, RequestError};
use crate::Monitor;
use crate::journal::Entry;

const TRANSITION: &str = "STATE_TRANSITION";

/// The events that a path asks for.
#[derive(Clone, Debug)]
pub struct Selection {
    module: &'static Module,
    name: Option<String>,
    event_type: Option<&'static str>,
}

impl Selection {
    pub fn new(
        module: &'static Module,
        name: Option<String>,
        event_type: Option<&str>,
    ) -> Result<Self, RequestError> {
        let types = module.event_types;
        let known = |asked: &str| {
            let known = types.iter().find(|known| known.eq_ignore_ascii_case(asked));
            let unknown =
                || RequestError::Malformed(format!("the type must be one of {}", types.join(", ")));
            known.copied().ok_or_else(unknown)
        };
        let event_type = event_type.map(known).transpose()?;
        Ok(Self {
            module,
            name,
            event_type,
        })
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        self.module.kinds.contains(&entry.policy_kind)
            && self.matches_name(&entry.name)
            && type_of(entry).is_some_and(|it| self.event_type.is_none_or(|asked| asked == it))
    }

    fn matches_name(&self, name: &str) -> bool {
        self.name.as_deref().is_none_or(|asked| asked == name)
    }

    /// One server-sent event.
    pub fn frame(&self, entry: &Entry) -> String {
        let id = entry.name.replace(char::is_control, " ");
        let (event_type, data) = (type_of(entry).unwrap_or_default(), self.describe(entry));
        format!("id:{id}\nevent:{event_type}\ndata:{data}\n\n")
    }

    fn describe(&self, entry: &Entry) -> Value {
        let mut event = match entry.policy_kind {
            PolicyKind::CircuitBreaker => of_breaker(&entry.kind),
            PolicyKind::Retry => of_retry(entry),
            _ => json!({}),
        };
        let time = Timestamp::try_from(entry.time).unwrap_or_default();
        event[format!("{}Name", self.module.singular)] = json!(*entry.name);
        event["type"] = json!(type_of(entry));
        event["creationTime"] = json!(format!("{time:.6}"));
        event
    }
}

impl Monitor {
    pub(crate) fn events(&self, selection: &Selection) -> Value {
        let inventory = match &selection.name {
            Some(name) => self.inventory_including(name),
            None => self.inventory(),
        };
        let journal = &self.0.recorder.journal;
        let mut entries: Vec<_> = (selection.module.members(&inventory))
            .filter(|(_, name)| selection.matches_name(name))
            .flat_map(|(kind, name)| {
                let mut entries = journal.recent(kind, name);
                if selection.event_type == Some(TRANSITION) {
                    let oldest = entries.first().map(|entry| entry.at);
                    let earlier = journal.transitions(name).into_iter();
                    entries.extend(earlier.filter(|entry| Some(entry.at) < oldest));
                }
                entries
            })
            .filter(|entry| selection.matches(entry))
            .collect();
        entries.sort_by_key(|entry| entry.at);
        let events: Value = entries
            .iter()
            .map(|entry| selection.describe(entry))
            .collect();
        Value::from_iter([(format!("{}Events", selection.module.singular), events)])
    }
}

/// `None` for an event that Resilience4j does not have.
fn type_of(entry: &Entry) -> Option<&'static str> {
    use EventKind as Is;
    use PolicyKind::{Bulkhead, CircuitBreaker, RateLimiter, ThreadPool};
    Some(match (entry.policy_kind, &entry.kind) {
        (_, Is::Succeeded { .. } | Is::Completed { attempts: 2.., .. }) => "SUCCESS",
        (_, Is::Failed { .. } | Is::GaveUp { .. }) => "ERROR",
        (_, Is::Ignored { .. }) => "IGNORED_ERROR",
        (_, Is::StateChanged { .. }) => TRANSITION,
        (_, Is::Reset { .. }) => "RESET",
        (_, Is::FailureRateExceeded { .. }) => "FAILURE_RATE_EXCEEDED",
        (_, Is::SlowCallRateExceeded { .. }) => "SLOW_CALL_RATE_EXCEEDED",
        (_, Is::Retrying { .. }) => "RETRY",
        (_, Is::Drained { .. }) => "DRAINED",
        (_, Is::TimedOut { .. }) => "TIMEOUT",
        (CircuitBreaker, Is::Rejected { .. }) => "NOT_PERMITTED",
        (RateLimiter, Is::Admitted { .. }) => "SUCCESSFUL_ACQUIRE",
        (RateLimiter, Is::Rejected { .. }) => "FAILED_ACQUIRE",
        (Bulkhead | ThreadPool, Is::Admitted { .. }) => "CALL_PERMITTED",
        (Bulkhead | ThreadPool, Is::Rejected { .. }) => "CALL_REJECTED",
        (Bulkhead | ThreadPool, Is::Finished { .. }) => "CALL_FINISHED",
        _ => return None,
    })
}

fn of_breaker(kind: &EventKind) -> Value {
    let (error, duration) = match kind {
        EventKind::Succeeded { duration, .. } => (None, Some(duration)),
        EventKind::Failed {
            error, duration, ..
        }
        | EventKind::Ignored {
            error, duration, ..
        } => (Some(error), Some(duration)),
        _ => (None, None),
    };
    let transition = match kind {
        EventKind::StateChanged { from, to, .. } => {
            Some(format!("{}_TO_{}", state_name(*from), state_name(*to)))
        }
        _ => None,
    };
    json!({
        "errorMessage": error,
        "durationInMs": duration.map(|duration| duration.unwrap_or_default().as_millis()),
        "stateTransition": transition,
    })
}

/// Resilience4j counts the attempts that have failed.
fn of_retry(entry: &Entry) -> Value {
    let (error, attempts) = match &entry.kind {
        EventKind::Retrying { error, attempt, .. } => (Some(error), *attempt),
        EventKind::GaveUp {
            error, attempts, ..
        } => (Some(error), *attempts),
        EventKind::Completed { attempts, .. } => (None, attempts - 1),
        EventKind::Ignored { error, .. } => (Some(error), 0),
        _ => (None, 0),
    };
    json!({ "errorMessage": error, "numberOfAttempts": attempts })
}
