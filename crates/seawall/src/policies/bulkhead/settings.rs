//! What a bulkhead can be told.

use std::time::Duration;

use crate::model::{Checker, PolicyKind, SettingsError};
use crate::policies::fleet::Store;
use crate::policies::getters;
use crate::time::Clock;

/// The settings of a [`Bulkhead`](crate::Bulkhead). Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct BulkheadSettings {
    pub(super) max_concurrent_calls: u32,
    pub(super) max_wait: Duration,
    pub(super) max_waiting: u32,
    pub(super) shared: Option<Store>,
}

impl Default for BulkheadSettings {
    fn default() -> Self {
        Self {
            max_concurrent_calls: 25,
            max_wait: Duration::ZERO,
            max_waiting: 1000,
            shared: None,
        }
    }
}

impl BulkheadSettings {
    /// How many calls may run at once. The default is 25, and zero admits none. If it is lowered,
    /// running calls finish and no new one starts until there is room.
    pub fn max_concurrent_calls(mut self, calls: u32) -> Self {
        self.max_concurrent_calls = calls;
        self
    }

    /// How long a call may wait for a slot, if its deadline allows. By default it does not wait.
    #[doc(alias = "max-wait-duration")]
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.max_wait = wait;
        self
    }

    /// How many calls may wait at once. Further ones are refused. The default is 1000.
    pub fn max_waiting(mut self, calls: u32) -> Self {
        self.max_waiting = calls;
        self
    }

    /// Makes the slots those of a whole [fleet](crate::fleet): of all the bulkheads with this name
    /// on `store`. Each node keeps its own queue. By default it is not shared.
    pub fn shared<'a>(mut self, store: impl Into<Option<&'a Store>>) -> Self {
        self.shared = store.into().cloned();
        self
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::Bulkhead, name);
        checker.room_to_wait(self.max_wait, self.max_waiting);
        checker.finish()
    }
}

getters!(listed BulkheadSettings {
    get_max_concurrent_calls => max_concurrent_calls: u32,
    get_max_wait => max_wait: Duration,
    get_max_waiting => max_waiting: u32,
    get_shared => shared: Option<Store>,
});
