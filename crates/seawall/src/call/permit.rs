//! Admission without an operation, for work that does not fit in a closure.

use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;

use super::course::Course;
use super::outcome::Assessment;
use super::{Ending, Exit, Guard, Outcome, Tally, Walk};
use crate::deadline::Deadline;
use crate::error::{Fault, Rejection, View, view};
use crate::pipeline::{Pipeline, Policy};
use crate::verdict::Verdict;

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
#[must_use = "dropping a permit gives it back at once"]
pub struct Permit(Held);

enum Held {
    Policy(Course<Owned<Policy>>),
    Pipeline(Course<Owned<Pipeline>>),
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

impl Permit {
    pub(crate) fn of_policy(policy: impl Into<Policy>) -> Self {
        Self(Held::Policy(Course::new(
            Owned(policy.into()),
            Walk::once(),
        )))
    }

    pub(crate) fn of_pipeline(pipeline: &Pipeline) -> Self {
        let pipeline = Owned(pipeline.clone());
        Self(Held::Pipeline(Course::new(pipeline, Walk::once())))
    }

    pub(crate) fn take_blocking(mut self, may_wait: bool) -> Result<Self, Rejection> {
        with_course!(&mut self.0, course => {
            course.walk.may_wait = may_wait;
            loop {
                let entered = course.enter_blocking();
                if admit_or_retry(course, entered)? {
                    break;
                }
            }
        });
        Ok(self)
    }

    pub(crate) async fn take(mut self) -> Result<Self, Rejection> {
        with_course!(&mut self.0, course => loop {
            let entered = poll_fn(|context| course.poll_enter(context)).await;
            if admit_or_retry(course, entered)? {
                break;
            }
        });
        Ok(self)
    }

    /// When the work has to be over. Nothing interrupts it: [enter](Deadline::enter) the deadline
    /// to pass it on to nested calls.
    pub fn deadline(&self) -> Deadline {
        with_course!(&self.0, course => Deadline {
            ambient: course.walk.ambient,
            clock: course.clock().clone(),
        })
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

    /// Hands the permit back because no work was done. Nothing is recorded.
    pub fn release(mut self) {
        with_course!(&mut self.0, course => course.cancel(Ending::Unused));
    }

    fn report(mut self, fault: Option<View<'_>>, verdict: Option<Verdict>) {
        with_course!(&mut self.0, course => {
            let outcome = Outcome {
                assessment: course.assess(fault, verdict),
                fault,
                attempts: 1,
            };
            course.leave(&mut Exit::new(outcome));
            course.finish(if outcome.is_good() { Tally::Succeeded } else { Tally::Failed });
        });
    }
}

/// Returns `false` after a refusal that a retry wants to wait out.
fn admit_or_retry<G: Guard>(
    course: &mut Course<Owned<G>>,
    entered: Result<(), Rejection>,
) -> Result<bool, Rejection> {
    let Err(rejection) = entered else {
        course.start_attempt();
        return Ok(true);
    };
    let is_out = course.leave(&mut Exit::new(Outcome {
        assessment: Assessment::of_refusal(&rejection),
        fault: Some(View::Error(&rejection)),
        attempts: 0,
    }));
    if is_out {
        course.finish(Tally::Rejected);
        return Err(rejection);
    }
    Ok(false)
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = with_course!(&self.0, course => &course.guard.reporter().name);
        f.debug_tuple("Permit").field(name).finish()
    }
}

macro_rules! permit_verbs {
    ($guard:ty, $request:path) => {
        /// # Taking permits
        impl $guard {
            /// Takes a [`Permit`](crate::Permit) if that needs no wait.
            ///
            /// # Errors
            ///
            /// The rejection of the policy that refused.
            pub fn try_acquire(&self) -> Result<$crate::Permit, $crate::Rejection> {
                $request(self).take_blocking(false)
            }

            /// Takes a [`Permit`](crate::Permit), waiting as long as the settings and the current
            /// deadline allow. Dropping the future gives up its place.
            ///
            /// # Errors
            ///
            /// The rejection of the policy that refused.
            pub async fn acquire(&self) -> Result<$crate::Permit, $crate::Rejection> {
                $request(self).take().await
            }

            /// Like [`acquire`](Self::acquire), and blocks this thread.
            ///
            /// # Errors
            ///
            /// The rejection of the policy that refused.
            pub fn acquire_blocking(&self) -> Result<$crate::Permit, $crate::Rejection> {
                $request(self).take_blocking(true)
            }
        }
    };
}

pub(crate) use permit_verbs;
