//! Finds a function's pipeline by its name.

use std::borrow::Cow;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::engine::StageList;
use crate::model::{PolicyKind, Reason, Rejection};
use crate::observe::{EventKind, Identity};
use crate::pipeline::Pipeline;
use crate::registry::Registry;
use crate::time::Clock;

/// One guarded function. It borrows the first pipeline that it found for as long as the registry
/// has that, so that its calls take no lock and write to no shared counter.
#[derive(Default)]
pub struct Site {
    first: OnceLock<Pipeline>,
    /// The registry's count of removals when `first` was last seen there.
    confirmed_at: AtomicU64,
}

impl Site {
    pub const fn new() -> Self {
        Self {
            first: OnceLock::new(),
            confirmed_at: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn find(&self, name: &str) -> Result<Cow<'_, Pipeline>, Rejection> {
        if let (Some(first), Some(registry)) = (self.first.get(), Registry::installed())
            && self.confirmed_at.load(Relaxed) == registry.removals()
            && first.name() == name
        {
            return Ok(Cow::Borrowed(first));
        }
        self.look_up(name).map(Cow::Owned)
    }

    #[cold]
    fn look_up(&self, name: &str) -> Result<Pipeline, Rejection> {
        let Some(registry) = Registry::installed() else {
            let nobody = Identity::new(PolicyKind::Pipeline, name, &Clock::system());
            let reason = Reason::NoRegistry;
            nobody.report(|| EventKind::Rejected { reason });
            return Err(nobody.rejection(reason, None));
        };
        let removals = registry.removals();
        let pipeline = (registry.pipeline(name)).map_err(|_| registry.refuse_undeclared(name))?;
        let first = self.first.get_or_init(|| pipeline.clone());
        if ptr::eq(first.owner(), pipeline.owner()) {
            self.confirmed_at.store(removals, Relaxed);
        }
        Ok(pipeline)
    }
}
