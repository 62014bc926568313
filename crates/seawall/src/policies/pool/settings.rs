//! What a thread pool can be told.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::RejectedJob;
use crate::model::{Checker, PolicyKind, SettingsError};
use crate::policies::getters;
use crate::time::Clock;

const DEFAULT_THREADS: u32 = 10;
const LEAST_STACK: usize = 64 * 1024;

/// The settings of a [`ThreadPool`](crate::ThreadPool). Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct ThreadPoolSettings {
    core_threads: Option<u32>,
    max_threads: Option<u32>,
    pub(super) keep_alive: Duration,
    pub(super) queue_capacity: u32,
    pub(super) grow_first: bool,
    pub(super) stack_size: Option<usize>,
    pub(super) rejection_handler: Option<RejectionHandler>,
}

#[derive(Clone)]
pub(super) struct RejectionHandler(pub Arc<dyn Fn(&mut RejectedJob<'_>) + Send + Sync>);

impl fmt::Debug for RejectionHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RejectionHandler").finish_non_exhaustive()
    }
}

impl Default for ThreadPoolSettings {
    fn default() -> Self {
        Self {
            core_threads: None,
            max_threads: None,
            keep_alive: Duration::from_secs(10),
            queue_capacity: 100,
            grow_first: false,
            stack_size: None,
            rejection_handler: None,
        }
    }
}

impl ThreadPoolSettings {
    /// How many jobs run at once before any has to queue. The default is
    /// [`max_threads`](Self::max_threads). It may be zero only with [`grow_first`](Self::grow_first).
    #[doc(alias = "core-thread-pool-size")]
    pub fn core_threads(mut self, threads: u32) -> Self {
        self.core_threads = Some(threads);
        self
    }

    /// How many jobs may run at once when the queue is full. The default is 10, or
    /// [`core_threads`](Self::core_threads) if that is more. If it is lowered, running jobs finish
    /// and no new one starts until there is room.
    #[doc(alias = "max-thread-pool-size")]
    pub fn max_threads(mut self, threads: u32) -> Self {
        self.max_threads = Some(threads);
        self
    }

    /// How long a thread, core or not, stays without work before it retires. It is real time on any
    /// clock. The default is 10 seconds.
    #[doc(alias = "keep-alive-duration")]
    pub fn keep_alive(mut self, idle: Duration) -> Self {
        self.keep_alive = idle;
        self
    }

    /// How many jobs may wait for a thread. With zero, each is handed straight to a thread or
    /// refused. The default is 100. If it is lowered, those that wait keep their places.
    pub fn queue_capacity(mut self, jobs: u32) -> Self {
        self.queue_capacity = jobs;
        self
    }

    /// Whether to grow to [`max_threads`](Self::max_threads) before any job has to queue. By default
    /// the pool grows past its core only when the queue is full.
    pub fn grow_first(mut self, grows_first: bool) -> Self {
        self.grow_first = grows_first;
        self
    }

    /// The stack of each new thread, in bytes, from 64 KiB. The default is that of [`std::thread`].
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Shows each refused job to `handler`, on the submitter's thread. The job stays refused unless
    /// the handler [runs](RejectedJob::run) it. By default there is no handler.
    ///
    /// ```
    /// use seawall::ThreadPool;
    ///
    /// // When the pool is full, the submitter does the work, which slows it down.
    /// let pool = ThreadPool::builder().rejection_handler(|job| job.run()).build("imports")?;
    /// assert_eq!(pool.submit(|| 6 * 7)?.wait()?, 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn rejection_handler(
        mut self,
        handler: impl Fn(&mut RejectedJob<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.rejection_handler = Some(RejectionHandler(Arc::new(handler)));
        self
    }

    /// The value of [`core_threads`](Self::core_threads).
    pub fn get_core_threads(&self) -> u32 {
        self.core_threads.unwrap_or(self.get_max_threads())
    }

    /// The value of [`max_threads`](Self::max_threads).
    pub fn get_max_threads(&self) -> u32 {
        let core = self.core_threads.unwrap_or_default();
        self.max_threads.unwrap_or(core.max(DEFAULT_THREADS))
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::ThreadPool, name);
        let max = self.get_max_threads();
        checker.at_least_one("max_threads", max);
        if let Some(core) = self.core_threads {
            if !self.grow_first {
                checker.at_least_one("core_threads", core);
            }
            let allowed = format!("at most `max_threads`, which is {max}");
            checker.require(core <= max || max == 0, "core_threads", core, &allowed);
        }
        if let Some(bytes) = self.stack_size {
            let most = isize::MAX.unsigned_abs();
            let fits = (LEAST_STACK..=most).contains(&bytes);
            let allowed = format!("from {LEAST_STACK} to {most} bytes");
            checker.require(fits, "stack_size", bytes, &allowed);
        }
        checker.finish()
    }
}

getters!(listed ThreadPoolSettings {
    get_keep_alive => keep_alive: Duration,
    get_queue_capacity => queue_capacity: u32,
    get_grow_first => grow_first: bool,
    get_stack_size => stack_size: Option<usize>,
});
