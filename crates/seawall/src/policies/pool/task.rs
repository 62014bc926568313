//! The submitter's end of a job.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::job::{Job, RejectedJob, ResultSlot, new_job};
use super::scheduler::{Count, Entry, Scheduler};
use crate::base::contain;
use crate::model::{Reason, Rejection};
use crate::time::{Deadline, Timer};

/// A job that a [`ThreadPool`](crate::ThreadPool) has accepted. Await it, or [`wait`](Self::wait).
///
/// It gives what the job returned, or [`Reason::DeadlineExceeded`] if the submitter's [`Deadline`]
/// passes first. If the job panics, so does whoever waits for it, with the same payload.
///
/// # Cancellation
///
/// If it is dropped or its deadline passes, a job that is still queued never starts. One that is
/// running cannot be interrupted, and keeps its slot until it ends.
#[must_use = "dropping it cancels the job; `detach` it to let the job run"]
pub struct SubmittedJob<T> {
    scheduler: Arc<Scheduler>,
    result_slot: Arc<ResultSlot<T>>,
    /// Its place in the queue, for as long as dropping it should cancel the job.
    place: Option<u64>,
    deadline: Deadline,
    timer: Timer,
}

impl<T: Send + 'static> SubmittedJob<T> {
    pub(super) fn submit(
        scheduler: &Arc<Scheduler>,
        deadline: Deadline,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Self, Rejection> {
        let (job, result_slot) = new_job(work, scheduler.identity.clock.now(), deadline.clone());
        let place = match scheduler.arrive(Entry::Job(job), true) {
            Ok(arrival) => Some(arrival.place),
            Err((reason, Entry::Job(job))) => {
                handle_refusal(scheduler, reason, job).map(|()| None)?
            }
            Err((_, Entry::Call(_))) => unreachable!("a refusal hands back what arrived"),
        };
        Ok(Self {
            scheduler: Arc::clone(scheduler),
            result_slot,
            place,
            deadline,
            timer: Timer::default(),
        })
    }
}

/// Succeeds if the pool's handler has run the job.
fn handle_refusal(
    scheduler: &Scheduler,
    reason: Reason,
    mut job: Box<dyn Job>,
) -> Result<(), Rejection> {
    let rejection = scheduler.refuse(reason);
    let handler = scheduler.state.lock().settings.rejection_handler.clone();
    let mut refused = RejectedJob {
        job: &mut *job,
        rejection: &rejection,
        has_run: false,
    };
    if let Some(handler) = handler {
        contain(|| handler.0(&mut refused));
    }
    if !refused.has_run {
        return Err(rejection);
    }
    job.deliver();
    Ok(())
}

impl<T> SubmittedJob<T> {
    /// Blocks this thread until the job has ended.
    ///
    /// # Errors
    ///
    /// The submitter's deadline passed first.
    ///
    /// # Panics
    ///
    /// If the job panicked.
    pub fn wait(self) -> Result<T, Rejection> {
        self.deadline.clock.clone().block_for(self)
    }

    /// Lets the job run with nobody waiting for it. It still has to start before the deadline.
    pub fn detach(mut self) {
        self.place = None;
    }

    /// For a caller that watches the deadline itself. A job that missed it stays pending.
    pub(crate) fn poll_result(&mut self, context: &mut Context<'_>) -> Poll<T> {
        let result = ready!(self.result_slot.poll(context.waker()));
        self.place = None;
        Poll::Ready(result)
    }

    /// Keeps a job that is still queued from starting. Returns whether it was one.
    pub(crate) fn withdraw(&mut self) -> bool {
        let Some(place) = self.place.take_if(|_| self.result_slot.take_turn()) else {
            return false;
        };
        if let Some(_job) = self.scheduler.withdraw(place) {
            self.scheduler.count(Count::Cancelled);
        }
        true
    }

    /// Returns whether the job had started.
    fn cancel(&mut self) -> bool {
        let has_started = !self.withdraw();
        if self.place.take().is_some() {
            self.deadline.enclosing.abandon(&self.result_slot.watch);
        }
        has_started
    }
}

impl<T> Future for SubmittedJob<T> {
    type Output = Result<T, Rejection>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if let Poll::Ready(result) = this.poll_result(context) {
            this.timer.reset();
            return Poll::Ready(Ok(result));
        }
        if this.deadline.remaining() != Some(Duration::ZERO) {
            let Deadline {
                inherited, clock, ..
            } = &this.deadline;
            ready!(
                this.timer
                    .poll_deadline(clock, inherited.earliest(), context)
            );
        }
        let mut rejection = (this.scheduler.identity).rejection(Reason::DeadlineExceeded, None);
        rejection.may_have_taken_effect = this.cancel();
        Poll::Ready(Err(rejection))
    }
}

impl<T> Drop for SubmittedJob<T> {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl<T> fmt::Debug for SubmittedJob<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pool = &self.scheduler.identity.name;
        f.debug_tuple("SubmittedJob").field(pool).finish()
    }
}
