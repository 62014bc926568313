//! The settings of a monitor.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt;
use std::sync::Arc;

use seawall::{PolicyKind, Registry};

use crate::Monitor;
use crate::files::ConfigFiles;
use crate::meters::{OWN_LABELS, is_free_label};

/// The settings of a [`Monitor`].
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built"]
pub struct MonitorSettings {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) success_events: bool,
    pub(crate) error_messages: bool,
    pub(crate) keys_shown: usize,
    pub(crate) files: Option<Arc<dyn ConfigFiles>>,
    pub(crate) events_kept: usize,
    health: BTreeMap<String, HealthRole>,
}

/// What a pipeline's breakers and rate limiters mean to the health check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HealthRole {
    /// They are left out.
    Hidden,
    /// They are listed in its details, and never fail it.
    #[default]
    Listed,
    /// It fails while a breaker is open, or a rate limiter's queue is full.
    Critical,
}

impl Default for MonitorSettings {
    fn default() -> Self {
        Self {
            labels: BTreeMap::new(),
            success_events: false,
            error_messages: false,
            keys_shown: 20,
            files: None,
            events_kept: 100,
            health: BTreeMap::new(),
        }
    }
}

impl MonitorSettings {
    /// Adds a label to every series. The value of `application` is also the dashboard's title.
    pub fn label(mut self, name: &str, value: &str) -> Self {
        self.labels.insert(name.to_owned(), value.to_owned());
        self
    }

    /// The role of the pipeline, or the shared policy, with this name. By default each is
    /// [listed](HealthRole::Listed).
    pub fn health(mut self, name: &str, role: HealthRole) -> Self {
        self.health.insert(name.to_owned(), role);
        self
    }

    /// How many recent events to keep for each policy. The default is 100.
    pub fn events_kept(mut self, count: usize) -> Self {
        self.events_kept = count;
        self
    }

    /// Also keeps the events of calls that go well. Each then costs a lock and an allocation, so
    /// the default is not to.
    pub fn success_events(mut self, keep: bool) -> Self {
        self.success_events = keep;
        self
    }

    /// Publishes each error's own message, up to 500 bytes, in the events and on the dashboard.
    ///
    /// A message is the application's and may hold a password, a token or a whole URL, so by
    /// default the routes show only [what Seawall itself knows](seawall::Event::redacted) of a
    /// failure. Turn this on only where everyone who can reach them may read your logs.
    pub fn error_messages(mut self, publish: bool) -> Self {
        self.error_messages = publish;
        self
    }

    /// How many keys of each set of keyed pipelines get series and a card of their own. Those whose
    /// breakers are not closed come first. The default is 20.
    pub fn keys_shown(mut self, count: usize) -> Self {
        self.keys_shown = count;
        self
    }

    /// Starts to watch `registry`.
    ///
    /// # Errors
    ///
    /// If Prometheus would refuse a label's name, or our own series use it.
    pub fn build(self, registry: &Registry) -> Result<Monitor, MonitorError> {
        match self.labels.keys().find(|name| !is_free_label(name)) {
            Some(name) => Err(MonitorError {
                label: name.clone(),
            }),
            None => Ok(Monitor::start(self, registry)),
        }
    }

    pub(crate) fn health_of(&self, kind: PolicyKind, policy: &str, pipeline: &str) -> HealthRole {
        let from_files = || self.files.as_ref()?.health(pipeline, kind);
        (self.role_from_code(policy, pipeline).or_else(from_files)).unwrap_or_default()
    }

    pub(crate) fn role_from_code(&self, policy: &str, pipeline: &str) -> Option<HealthRole> {
        self.health
            .get(policy)
            .or(self.health.get(pipeline))
            .copied()
    }
}

/// Why a [`Monitor`] cannot be built from its settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MonitorError {
    label: String,
}

impl fmt::Display for MonitorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:?} cannot name a label: use ASCII letters, digits and `_`, start with neither a \
             digit nor `__`, and avoid {}",
            self.label,
            OWN_LABELS.join(", ")
        )
    }
}

impl Error for MonitorError {}
