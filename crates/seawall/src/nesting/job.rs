//! A job on a thread pool, which runs on after its caller has stopped waiting.

use std::fmt;
use std::sync::Arc;

use crate::base::Mutex;

/// Gives back a slot.
pub type Release = Box<dyn FnOnce() + Send>;

/// Tells whether a job has ended. It holds `None` from then on.
#[derive(Clone)]
pub struct JobWatch(Arc<Mutex<Option<Vec<Release>>>>);

/// The job's own half. Dropping it says that the job has ended.
#[derive(Debug)]
pub struct JobEnd(JobWatch);

impl JobWatch {
    pub fn new() -> (Self, JobEnd) {
        let watch = Self(Arc::new(Mutex::new(Some(Vec::new()))));
        (watch.clone(), JobEnd(watch))
    }

    pub fn is_running(&self) -> bool {
        self.0.lock().is_some()
    }

    /// Runs `release` when the job ends, or now if it has.
    pub fn then(&self, release: Release) {
        if let Some(releases) = &mut *self.0.lock() {
            return releases.push(release);
        }
        release();
    }
}

impl Drop for JobEnd {
    fn drop(&mut self) {
        let releases = self.0.0.lock().take();
        releases.into_iter().flatten().for_each(|release| release());
    }
}

impl fmt::Debug for JobWatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobWatch").finish_non_exhaustive()
    }
}
