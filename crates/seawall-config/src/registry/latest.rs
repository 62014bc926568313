//! The configuration that a watch has applied last.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, PoisonError};

use super::CheckReport;

/// Follows a [`Config`](crate::Config) through its reloads, as an HTTP client does. Clones are cheap, and do not
/// keep the watch going.
#[derive(Clone)]
pub struct Latest(Arc<Shared>);

struct Shared {
    version: AtomicU64,
    report: Mutex<Arc<CheckReport>>,
}

impl Latest {
    pub(super) fn new(report: Arc<CheckReport>) -> Self {
        Self(Arc::new(Shared {
            version: AtomicU64::new(0),
            report: Mutex::new(report),
        }))
    }

    /// How many reloads have been applied. It is cheap enough to read for every call.
    pub fn version(&self) -> u64 {
        self.0.version.load(Acquire)
    }

    pub(super) fn report(&self) -> Arc<CheckReport> {
        Arc::clone(&self.0.report.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn set(&self, mut report: Arc<CheckReport>) {
        std::mem::swap(
            &mut *self.0.report.lock().unwrap_or_else(PoisonError::into_inner),
            &mut report,
        );
        self.0.version.fetch_add(1, Release);
    }
}

impl fmt::Debug for Latest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Latest").field(&self.version()).finish()
    }
}
