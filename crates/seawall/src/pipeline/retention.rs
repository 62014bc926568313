//! Whether a pipeline could be replaced by a new one without anyone noticing.

use std::sync::atomic::{Ordering::Acquire, fence};
use std::sync::{Arc, Weak};

use super::{Pipeline, Shared};
use crate::base::Nanos;
use crate::model::Name;

/// A handle that does not count as one.
pub(crate) struct Watched {
    pub name: Name,
    shared: Weak<Shared>,
}

impl Pipeline {
    /// Until when it has state worth keeping, which is for good while it has another handle.
    pub(crate) fn kept_until(&self, now: Nanos) -> Nanos {
        if Arc::strong_count(&self.0) > 1 {
            return Nanos::NEVER;
        }
        // Shows what the holder of the last other handle did to the stages.
        fence(Acquire);
        self.0.layout.lock().kept_until(now)
    }

    pub(crate) fn watch(&self) -> Watched {
        Watched {
            name: self.0.identity.name.clone(),
            shared: Arc::downgrade(&self.0),
        }
    }
}

impl Watched {
    pub fn pipeline(&self) -> Option<Pipeline> {
        self.shared.upgrade().map(Pipeline)
    }
}
