//! The two ways in which an event describes a failure: in the application's words, and in ours.

use std::error::Error;
use std::io;

use super::EventKind;
use crate::model::{Outcome, Reason, View};

/// What a redacted event says when nothing is known about its failure.
pub(super) const UNKNOWN: &str = "an error";

/// An event that has not been given its policy and its time yet.
#[derive(Debug)]
pub struct Draft {
    pub kind: EventKind,
    /// What Seawall itself knows of the failure in `kind`.
    pub(super) facts: Option<String>,
}

impl From<EventKind> for Draft {
    fn from(kind: EventKind) -> Self {
        Self { kind, facts: None }
    }
}

/// A failure as text. Only `message` can hold anything that the application wrote.
#[derive(Clone)]
pub struct Described {
    message: String,
    facts: String,
}

impl Described {
    /// For a text that holds nothing of the application's.
    pub fn public(text: String) -> Self {
        let (message, facts) = (text.clone(), text);
        Self { message, facts }
    }

    pub fn error(message: String, error: View<'_>) -> Self {
        let facts = known_cause(error);
        Self { message, facts }
    }

    pub fn call<E>(error: &crate::model::Error<E>) -> Self {
        Self::error(format!("{error:#}"), error.view())
    }

    pub fn outcome(outcome: &Outcome<'_>) -> Self {
        let message = outcome.to_string();
        let mut facts = match outcome.fault {
            Some(fault) => known_cause(fault) + &outcome.verdict().labels(),
            None => message.clone(),
        };
        if let Some(host) = outcome.host.filter(|_| !outcome.is_refusal()) {
            facts = format!("{facts} at {host}");
        }
        Self { message, facts }
    }

    /// `kind` is given the message.
    pub fn in_event(self, kind: impl FnOnce(String) -> EventKind) -> Draft {
        Draft {
            kind: kind(self.message),
            facts: Some(self.facts),
        }
    }
}

/// Goes by the types of the error's causes, and never reads a message.
fn known_cause(error: View<'_>) -> String {
    let reason = error.causes().find_map(<dyn Error>::downcast_ref::<Reason>);
    let io_kinds = error.causes().filter_map(<dyn Error>::downcast_ref);
    let io_kind = (io_kinds.map(io::Error::kind)).find(|kind| *kind != io::ErrorKind::Other);
    match (reason, io_kind) {
        (Some(reason), _) => reason.to_string(),
        (None, Some(kind)) => kind.to_string(),
        (None, None) => UNKNOWN.to_owned(),
    }
}
