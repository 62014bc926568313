//! What a pacer can be told.

use std::time::Duration;

use crate::model::SettingsError;
use crate::policies::fleet::Store;
use crate::policies::getters;
use crate::time::Clock;

/// The settings of a [`Pacer`](crate::Pacer). Each setter states its default.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct PacerSettings {
    pub(super) max_wait: Duration,
    pub(super) shared: Option<Store>,
}

impl Default for PacerSettings {
    fn default() -> Self {
        Self {
            max_wait: Duration::from_secs(60),
            shared: None,
        }
    }
}

impl PacerSettings {
    /// How long a call may wait for the provider, if that leaves it a tenth of its time. One that
    /// would wait longer is refused at once. The default is 60 seconds.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.max_wait = wait;
        self
    }

    /// Tells its pauses to a whole [fleet](crate::fleet): to all the pacers with this name on `store`.
    /// By default it uses the store of its pipeline's rate limiter, if that is shared.
    pub fn shared<'a>(mut self, store: impl Into<Option<&'a Store>>) -> Self {
        self.shared = store.into().cloned();
        self
    }

    /// Any wait will do.
    pub(crate) fn check(&self, _: &str, _: &Clock) -> Result<(), SettingsError> {
        Ok(())
    }
}

getters!(listed PacerSettings {
    get_max_wait => max_wait: Duration,
    get_shared => shared: Option<Store>,
});
