//! Runs blocking work on a bounded set of threads.

mod describe;
mod job;
mod scheduler;
mod settings;
mod stage;
mod task;
mod worker;
mod workers;

use std::ops::Deref;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub use job::RejectedJob;
pub use settings::ThreadPoolSettings;
pub use task::SubmittedJob;

use crate::base::AfterUnlock;
use crate::model::{PolicyKind, Reason, Rejection};
use crate::observe::Identity;
use crate::policies::handle;
use crate::time::{Clock, Deadline};
use scheduler::Scheduler;

/// A bulkhead with threads of its own, so that blocking work can be given up on, and one stuck
/// dependency cannot take every thread of a service.
///
/// Jobs start in order of arrival. Up to `core_threads` run at once, and further ones queue. When
/// the queue is full the pool grows to `max_threads`, and after that it refuses with
/// [`Reason::BulkheadFull`]. Work gets there in three ways, which share the slots and the queue:
///
/// | Way | Where the work runs |
/// |---|---|
/// | [`submit`](Self::submit) | on the pool, once |
/// | [`offload`](Self::offload), also on a [pipeline](crate::Pipeline::offload) | each attempt on the pool, while a timeout can free the caller |
/// | `call`, `run` and permits | with the caller, as they may borrow. The pool only limits how many run at once |
///
/// ```
/// use std::{thread, time::Duration};
/// use seawall::{Pipeline, Reason, ThreadPool};
///
/// let pool = ThreadPool::builder().max_threads(4).queue_capacity(20).build("ledger")?;
/// assert_eq!(pool.submit(|| 6 * 7)?.wait()?, 42);
///
/// let ledger = Pipeline::builder().timeout(Duration::from_millis(20)).stage(&pool).build("ledger")?;
/// let stuck = ledger.offload(|_| {
///     thread::sleep(Duration::from_secs(3600));
///     Ok::<_, String>("the balance")
/// });
/// assert_eq!(stuck.call().unwrap_err().reason(), Some(Reason::TimedOut));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Threads carry the pool's name. They start when there is work, retire when they have had none for
/// the keep-alive, and never keep the process from exiting. If the system cannot start one, the job
/// is refused with [`Reason::SpawnFailed`]. A job that panics costs no thread. A job that waits for
/// another on the same pool may wait for ever, unless it has a deadline.
///
/// # Defaults
///
/// 10 threads, which retire after 10 seconds, and a queue of 100. See [`ThreadPoolSettings`].
///
/// # Cancellation
///
/// A queued job or call leaves the queue when its caller goes or its deadline passes, and never
/// starts. A running job cannot be interrupted, and keeps its slot until it ends. When the last clone
/// of the pool is dropped, its threads finish the work that it has accepted, and go.
#[derive(Clone)]
pub struct ThreadPool(Arc<Owner>);

/// What the handles share. Threads and tasks hold only the scheduler, and so do not keep it open.
struct Owner(Arc<Scheduler>);

impl Deref for Owner {
    type Target = Arc<Scheduler>;

    #[inline(always)]
    fn deref(&self) -> &Arc<Scheduler> {
        &self.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// A snapshot of a [`ThreadPool`]. Jobs, and calls that run with their callers, count alike.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ThreadPoolMetrics {
    /// How many jobs run at once before any has to queue.
    pub core_threads: u32,
    /// How many jobs may run at once.
    pub max_threads: u32,
    /// The threads that it has, busy or idle.
    pub threads: u32,
    /// The jobs that hold a slot, including those whose callers have given up.
    pub running: u32,
    /// The slots that are free, of `max_threads`.
    pub available: u32,
    /// How many jobs may wait.
    pub queue_capacity: u32,
    /// The jobs in the queue.
    pub waiting: u32,
    /// The places in the queue that are free.
    pub queue_remaining: u32,
    /// All the jobs that it ever started.
    pub admitted: u64,
    /// How many of those have ended, in any way.
    pub completed: u64,
    /// All the jobs that it ever refused, even if a rejection handler then ran them.
    pub rejected: u64,
    /// The jobs that it accepted and never started, because their callers or their time had gone.
    pub cancelled: u64,
    /// The jobs that panicked on its threads.
    pub panicked: u64,
}

handle!(ThreadPool, ThreadPoolSettings);

impl ThreadPool {
    /// The pool of every [pipeline](crate::Pipeline::offload) that has none among its stages.
    ///
    /// It is named `global`, and has up to 256 threads and a queue of 1024 until it is
    /// [reconfigured](Self::reconfigure). As all those pipelines share it, it isolates none of them.
    pub fn global() -> &'static Self {
        static GLOBAL: LazyLock<ThreadPool> = LazyLock::new(|| {
            let settings = ThreadPool::builder().max_threads(256).queue_capacity(1024);
            ThreadPool::create("global", &Clock::system(), settings)
        });
        &GLOBAL
    }

    /// Hands `job` to the pool, and returns at once. The current [`Deadline`] follows it, and so
    /// does the current span with the feature `tracing`.
    ///
    /// # Errors
    ///
    /// The pool is full or cannot start a thread, and no
    /// [handler](ThreadPoolSettings::rejection_handler) ran the job; or the deadline has passed.
    pub fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<SubmittedJob<T>, Rejection> {
        let deadline = Deadline::current();
        if deadline.remaining() == Some(Duration::ZERO) {
            return Err(self.0.identity.rejection(Reason::DeadlineExceeded, None));
        }
        self.submit_by(deadline, job)
    }

    /// Its current settings.
    pub fn settings(&self) -> ThreadPoolSettings {
        self.0.state.lock().settings.clone()
    }

    /// Its sizes, how full it is, and its totals.
    pub fn metrics(&self) -> ThreadPoolMetrics {
        self.0.metrics()
    }

    pub(crate) fn submit_by<T: Send + 'static>(
        &self,
        deadline: Deadline,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<SubmittedJob<T>, Rejection> {
        SubmittedJob::submit(&self.0, deadline, job)
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: ThreadPoolSettings) -> Self {
        let identity = Identity::new(PolicyKind::ThreadPool, name, clock);
        Self(Arc::new(Owner(Scheduler::new(identity, settings))))
    }

    fn apply(&self, settings: ThreadPoolSettings) -> AfterUnlock {
        Scheduler::reconfigure(&self.0, settings)
    }
}
