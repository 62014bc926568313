//! A piece of work on its way to a thread, and its result on the way back.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{fmt, mem, thread};

use crate::base::{Mutex, Nanos};
use crate::model::Rejection;
use crate::nesting::{JobEnd, JobWatch};
use crate::observe::Origin;
use crate::time::Deadline;

/// A job with its types erased. Dropping it runs the user's code.
pub(super) trait Job: Send {
    fn submitted_at(&self) -> Nanos;

    /// Returns `false`, and the job must not run, if it has no caller or no time left.
    fn try_start(&self) -> bool;

    /// Does the work, and keeps the result. Returns `false` if it panicked.
    fn run(&mut self) -> bool;

    /// Passes on the result, if there is one.
    fn deliver(self: Box<Self>);
}

struct Submitted<F, T> {
    work: Option<(F, Origin)>,
    at: Nanos,
    deadline: Deadline,
    result: Option<thread::Result<T>>,
    result_slot: Arc<ResultSlot<T>>,
    end: JobEnd,
}

/// Takes along this thread's span.
pub(super) fn new_job<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
    now: Nanos,
    deadline: Deadline,
) -> (Box<dyn Job>, Arc<ResultSlot<T>>) {
    let (watch, end) = JobWatch::new();
    let result_slot = Arc::new(ResultSlot {
        watch,
        is_decided: AtomicBool::new(false),
        contents: Mutex::new((None, None)),
    });
    let job = Submitted {
        work: Some((work, Origin::current())),
        at: now,
        deadline,
        result: None,
        result_slot: Arc::clone(&result_slot),
        end,
    };
    (Box::new(job), result_slot)
}

impl<F: FnOnce() -> T + Send, T: Send> Job for Submitted<F, T> {
    fn submitted_at(&self) -> Nanos {
        self.at
    }

    fn try_start(&self) -> bool {
        self.deadline.remaining() != Some(Duration::ZERO) && self.result_slot.take_turn()
    }

    fn run(&mut self) -> bool {
        let Some((work, origin)) = self.work.take() else {
            return true;
        };
        let work = || origin.enter(|| self.deadline.enter(work));
        let result = catch_unwind(AssertUnwindSafe(work));
        let has_returned = result.is_ok();
        // Dropping a result that nobody waits for may block too, so it happens within the slot.
        self.result = (Arc::strong_count(&self.result_slot) > 1).then_some(result);
        has_returned
    }

    fn deliver(self: Box<Self>) {
        // First, so that whoever has the result can count on the job's slots being free.
        drop(self.end);
        let Some(result) = self.result else { return };
        let (_, waker) = mem::replace(&mut *self.result_slot.contents.lock(), (Some(result), None));
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

pub(super) struct ResultSlot<T> {
    pub watch: JobWatch,
    /// The job has started, or its caller has kept it from starting.
    is_decided: AtomicBool,
    contents: Mutex<(Option<thread::Result<T>>, Option<Waker>)>,
}

impl<T> ResultSlot<T> {
    /// Resumes the job's panic, if that is how it ended.
    pub fn poll(&self, waker: &Waker) -> Poll<T> {
        let waiting = (None, Some(waker.clone()));
        let (result, _replaced) = mem::replace(&mut *self.contents.lock(), waiting);
        match result {
            Some(result) => Poll::Ready(result.unwrap_or_else(|panic| resume_unwind(panic))),
            None => Poll::Pending,
        }
    }

    /// Both the job's start and its cancellation ask, and only the first to do so gets `true`.
    pub fn take_turn(&self) -> bool {
        !self.is_decided.swap(true, SeqCst)
    }
}

/// A job that a pool has no room for, as its
/// [rejection handler](crate::ThreadPoolSettings::rejection_handler) sees it.
pub struct RejectedJob<'a> {
    pub(super) job: &'a mut dyn Job,
    pub(super) rejection: &'a Rejection,
    pub(super) has_run: bool,
}

impl RejectedJob<'_> {
    /// What the submitter gets unless the job is run.
    pub fn rejection(&self) -> &Rejection {
        self.rejection
    }

    /// Runs the job here and now, outside the pool's limits. Its result, or its panic, reaches the
    /// submitter as if a thread of the pool had run it. A second call does nothing.
    ///
    /// No timeout can free the submitter meanwhile, and an async one blocks its executor.
    pub fn run(&mut self) {
        self.has_run = true;
        if self.job.try_start() {
            self.job.run();
        }
    }
}

impl fmt::Debug for RejectedJob<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RejectedJob").field(self.rejection).finish()
    }
}
