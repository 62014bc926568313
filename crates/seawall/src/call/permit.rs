//! Admission without an operation, for work that does not fit in a closure.

use std::fmt;
use std::future::poll_fn;
use std::mem;
use std::ops::Deref;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use crate::base::Nanos;
use crate::engine::{Checkpoint, Course, Exit, Guard, Terms};
use crate::model::{
    Assessment, Ending, Fault, Outcome, Reason, Rejection, Tally, Verdict, View, view,
};
use crate::pipeline::{Pipeline, Policy};
use crate::time::Deadline;

/// The right to make one attempt, from a policy or from every stage of a pipeline.
///
/// It owns what it needs, so it can move to another task or outlive the function that took it.
/// Report the result with [`finish`](Self::finish). Dropping it instead frees everything, and
/// counts as a cancelled call.
///
/// ```
/// use seawall::{Bulkhead, Verdict};
///
/// let uploads = Bulkhead::builder().max_concurrent_calls(1).build("uploads")?;
/// let permit = uploads.try_acquire()?;
/// assert!(uploads.try_acquire().is_err());
///
/// permit.finish(Verdict::success());
/// assert!(uploads.try_acquire().is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a permit frees its slots at once, as a cancelled call"]
pub struct Permit {
    held: Held,
    idle: Option<Idle>,
}

enum Held {
    Policy(Course<Owned<Policy>>),
    Pipeline(Course<Owned<Pipeline>>),
}

/// An idle timeout, in place of the deadline.
struct Idle {
    limit: Nanos,
    /// The stages judge the call's speed by this moment.
    set_at: Nanos,
    /// Set by the first wait after any progress, so that a slow reader is not timed out.
    until: Option<Nanos>,
}

macro_rules! with_course {
    ($held:expr, $course:ident => $work:expr) => {
        match $held {
            Held::Policy($course) => $work,
            Held::Pipeline($course) => $work,
        }
    };
}

struct Owned<G>(G);

impl<G> Deref for Owned<G> {
    type Target = G;

    fn deref(&self) -> &G {
        &self.0
    }
}

/// A guard whose calls can outlive a borrow of it.
pub trait Lend: Guard {
    fn lend(course: &mut Course<&Self>) -> Permit;
}

impl<C: Checkpoint> Lend for C
where
    for<'a> Policy: From<&'a C>,
{
    fn lend(course: &mut Course<&Self>) -> Permit {
        Permit::new(Held::Policy(course.hand_over(Owned(course.guard.into()))))
    }
}

impl Lend for Pipeline {
    fn lend(course: &mut Course<&Self>) -> Permit {
        Permit::new(Held::Pipeline(
            course.hand_over(Owned(course.guard.clone())),
        ))
    }
}

impl Permit {
    fn new(mut held: Held) -> Self {
        // Part of the answer may have been delivered by the time that it fails.
        with_course!(&mut held, course => course.passage.walk.terms.may_repeat = false);
        Self { held, idle: None }
    }

    pub(crate) fn take_blocking<G: Lend>(guard: &G, may_wait: bool) -> Result<Self, Rejection> {
        let mut course = Course::begin(
            guard,
            Terms {
                may_wait,
                ..Terms::ONCE
            },
        );
        loop {
            let entered = course.enter_blocking();
            if let Some(result) = admit_or_retry(&mut course, entered) {
                return result;
            }
        }
    }

    pub(crate) async fn take<G: Lend>(guard: &G) -> Result<Self, Rejection> {
        let mut course = Course::begin(guard, Terms::ONCE);
        loop {
            let entered = poll_fn(|context| course.poll_enter(context)).await;
            if let Some(result) = admit_or_retry(&mut course, entered.map(drop)) {
                return result;
            }
            // Even a backoff of zero yields, or the task that holds what it waits for might never run.
            yield_now().await;
        }
    }

    /// When the work has to be over. Nothing interrupts it: [enter](Deadline::enter) the deadline
    /// to pass it on to nested calls, and watch [`poll_expiry`](Self::poll_expiry).
    pub fn deadline(&self) -> Deadline {
        with_course!(&self.held, course => Deadline {
            ambient: course.passage.walk.ambient,
            clock: course.clock().clone(),
        })
    }

    /// Replaces the deadline with a limit on each wait for [progress](Self::made_progress), for work
    /// that may rightly go on for long. From here on, no time counts towards a slow call, except
    /// with a breaker that [counts hanging calls](crate::CircuitBreakerSettings::count_hanging_calls).
    pub fn set_idle_timeout(&mut self, limit: Duration) {
        let now = with_course!(&self.held, course => course.clock().now());
        self.idle = Some(Idle {
            limit: limit.into(),
            set_at: self.idle.as_ref().map_or(now, |idle| idle.set_at),
            until: None,
        });
        with_course!(&mut self.held, course => {
            course.passage.walk.ambient.deadline = Nanos::NEVER;
            course.stop_timer();
        });
    }

    /// Starts the idle timeout afresh, if there is one.
    pub fn made_progress(&mut self) {
        if let Some(idle) = &mut self.idle {
            idle.until = None;
            with_course!(&mut self.held, course => course.stop_timer());
        }
    }

    /// To be polled while the work is pending. It is ready when the deadline or the idle timeout has
    /// passed; the permit has then recorded that and freed its stages, and stays pending for good.
    pub fn poll_expiry(&mut self, context: &mut Context<'_>) -> Poll<Rejection> {
        let rejection = ready!(self.poll_overdue(context));
        self.expire(&rejection);
        Poll::Ready(rejection)
    }

    /// Frees nothing yet, so that the work can be dropped before its permits are handed on.
    pub(super) fn poll_overdue(&mut self, context: &mut Context<'_>) -> Poll<Rejection> {
        with_course!(&mut self.held, course => {
            if course.is_over() {
                return Poll::Pending;
            }
            let rejection = if let Some(idle) = &mut self.idle {
                let until = *idle.until.get_or_insert_with(|| course.clock().now() + idle.limit);
                ready!(course.poll_until(until, context));
                course.passage.walk.end_at(idle.set_at);
                course.guard.reporter().rejection(Reason::TimedOut, None)
            } else {
                course.passage.walk.time_passed();
                if !course.passage.walk.is_late(&course.guard.reporter().clock) {
                    ready!(course.poll_deadline(context));
                }
                course.expiry()
            };
            course.stop_timer();
            Poll::Ready(rejection)
        })
    }

    pub(super) fn expire(&mut self, rejection: &Rejection) {
        let (assessment, fault) = (Assessment::of_expiry(rejection), View::Error(rejection));
        with_course!(&mut self.held, course => conclude(course, assessment, Some(fault)));
    }

    /// Reports how the work went, and frees the permit.
    pub fn finish(self, verdict: Verdict) {
        let fault = (!verdict.is_success()).then_some(View::Opaque);
        self.report(fault, Some(verdict));
    }

    /// Like [`finish`](Self::finish), with the default verdict on `result`. Policies can match its
    /// error against their [kinds](crate::ErrorKind), and show it in events.
    pub fn finish_with<T, E: Fault<Via>, Via>(self, result: &Result<T, E>) {
        self.report(result.as_ref().err().map(view), None);
    }

    /// Frees it because no work was done. That counts as a cancelled call, as dropping it does, but
    /// never as a slow one. A rate limiter's permits stay spent.
    pub fn cancel(mut self) {
        self.abandon(Ending::Unused);
    }

    pub(crate) fn report(mut self, fault: Option<View<'_>>, verdict: Option<Verdict>) {
        let is_plain = fault.is_none() && verdict.is_none_or(|verdict| verdict.is_plain_success());
        if self.stop_clock() {
            with_course!(&mut self.held, course => {
                // The quick way takes the call's end for the present, and an idle timeout backdates it.
                if is_plain && self.idle.is_none() {
                    return course.succeed();
                }
                let assessment = course.assess(fault, verdict);
                conclude(course, assessment, fault);
            });
        }
    }

    #[cfg(feature = "stream")]
    pub(crate) fn attempts(&self) -> u32 {
        with_course!(&self.held, course => course.passage.walk.attempts)
    }

    /// Runs part of the work with the permit's span and deadline.
    #[cfg(feature = "stream")]
    pub(crate) fn scope<R>(&self, work: impl FnOnce() -> R) -> R {
        with_course!(&self.held, course => course.scope(|_, _| work()))
    }

    fn abandon(&mut self, ending: Ending) {
        if self.stop_clock() {
            with_course!(&mut self.held, course => course.cancel(ending));
        }
    }

    /// Returns `false` if the outcome has already been recorded.
    fn stop_clock(&mut self) -> bool {
        with_course!(&mut self.held, course => {
            match &self.idle {
                Some(idle) => course.passage.walk.end_at(idle.set_at),
                None => course.passage.walk.time_passed(),
            }
            !course.is_over()
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.abandon(Ending::Dropped);
    }
}

async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

fn conclude<G: Guard>(
    course: &mut Course<Owned<G>>,
    assessment: Assessment,
    fault: Option<View<'_>>,
) {
    let attempts = course.passage.walk.attempts;
    let outcome = Outcome::new(assessment, fault, attempts);
    course.end_attempt(&outcome);
    course.leave(&mut Exit::new(outcome));
    let tally = if outcome.is_good() {
        Tally::Succeeded
    } else {
        Tally::Failed
    };
    course.finish(tally, &outcome);
}

/// Returns `None` after a refusal that a retry wants to wait out.
fn admit_or_retry<G: Lend>(
    course: &mut Course<&G>,
    entered: Result<(), Rejection>,
) -> Option<Result<Permit, Rejection>> {
    let Err(rejection) = entered else {
        course.start_attempt();
        return Some(Ok(G::lend(course)));
    };
    let (rejection, assessment) = course.assess_refusal(rejection);
    let outcome = Outcome::new(
        assessment,
        Some(View::Error(&rejection)),
        course.passage.walk.attempts,
    );
    course.end_attempt(&outcome);
    course.leave(&mut Exit::new(outcome)).then_some(())?;
    let tally = match outcome.attempts {
        0 => Tally::Rejected,
        _ => Tally::Failed,
    };
    course.finish(tally, &outcome);
    Some(Err(rejection))
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = with_course!(&self.held, course => &course.guard.reporter().name);
        f.debug_tuple("Permit").field(name).finish()
    }
}
