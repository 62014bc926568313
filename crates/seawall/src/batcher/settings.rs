//! What a batcher can be told.

use std::time::Duration;

use crate::model::{Checker, PolicyKind, SettingsError};
use crate::policies::getters;

/// The settings of a [`Batcher`](crate::Batcher). Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built"]
pub struct BatcherSettings {
    pub(super) max_size: u32,
    pub(super) max_delay: Duration,
    pub(super) max_waiting: u32,
}

impl Default for BatcherSettings {
    fn default() -> Self {
        Self {
            max_size: 100,
            max_delay: Duration::from_millis(1),
            max_waiting: 10_000,
        }
    }
}

impl BatcherSettings {
    /// The most keys in a batch. One that is full goes at once. The default is 100.
    pub fn max_size(mut self, keys: u32) -> Self {
        self.max_size = keys;
        self
    }

    /// How long a batch's first key waits for others. The default is 1 ms. With zero, a batch has the
    /// keys that come before its task first runs.
    pub fn max_delay(mut self, delay: Duration) -> Self {
        self.max_delay = delay;
        self
    }

    /// The most keys that may be without an answer, sent or not. A call that would add another is refused
    /// with [`Reason::BulkheadFull`](crate::Reason::BulkheadFull). The default is 10,000.
    pub fn max_waiting(mut self, keys: u32) -> Self {
        self.max_waiting = keys;
        self
    }

    pub(super) fn check(&self, name: &str) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::Batcher, name);
        checker.at_least_one("max_size", self.max_size);
        checker.at_least_one("max_waiting", self.max_waiting);
        checker.finish()
    }
}

getters!(BatcherSettings {
    get_max_size => max_size: u32,
    get_max_delay => max_delay: Duration,
    get_max_waiting => max_waiting: u32,
});
