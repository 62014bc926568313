//! Admission without an operation, for work that does not fit in a closure.

use std::convert::Infallible;
use std::fmt;
use std::future::ready;
use std::ops::Deref;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::held;
use crate::base::Nanos;
use crate::engine::{CallDriver, CallOptions, Callbacks, Flag, StageHooks, StageList, blocking};
use crate::model::{Assessment, Ending, Error, Fault, Reason, Rejection, Verdict, View, view};
use crate::nesting::Enclosing;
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
    Policy(CallDriver<Owned<Policy>>),
    Pipeline(CallDriver<Owned<Pipeline>>),
}

/// A limit on each wait for progress.
struct Idle {
    limit: Nanos,
    /// The stages judge the call's speed by this moment.
    set_at: Nanos,
    /// Set by the first wait after any progress, so that a slow reader is not timed out.
    until: Option<Nanos>,
}

macro_rules! with_driver {
    ($held:expr, $driver:ident => $work:expr) => {
        match $held {
            Held::Policy($driver) => $work,
            Held::Pipeline($driver) => $work,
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

/// A list of stages whose calls can outlive a borrow of it.
pub trait IntoPermit: StageList {
    fn into_permit(driver: &mut CallDriver<&Self>) -> Permit;
}

impl<C: StageHooks> IntoPermit for C
where
    for<'a> Policy: From<&'a C>,
{
    fn into_permit(driver: &mut CallDriver<&Self>) -> Permit {
        Permit::new(Held::Policy(driver.hand_over(Owned(driver.stages.into()))))
    }
}

impl IntoPermit for Pipeline {
    fn into_permit(driver: &mut CallDriver<&Self>) -> Permit {
        Permit::new(Held::Pipeline(
            driver.hand_over(Owned(driver.stages.clone())),
        ))
    }
}

impl Permit {
    fn new(mut held: Held) -> Self {
        // Part of the answer may have been delivered by the time that it fails.
        with_driver!(&mut held, driver => driver.call().options = driver.call().options.with(Flag::Once));
        Self { held, idle: None }
    }

    /// Tells the stages that the answer has begun, and takes on their idle timeout.
    pub(super) fn after_answer(&mut self) {
        with_driver!(&mut self.held, driver => if !driver.is_over() {
            let limit = driver.hear_answer().finite();
            self.idle = limit.map(|limit| Idle { limit, set_at: driver.now(), until: None });
        });
    }

    /// Taking a permit is a call whose operation does nothing, and which stays inside its stages.
    pub(super) fn take_blocking<G: IntoPermit>(
        stages: &G,
        may_wait: bool,
    ) -> Result<Self, Rejection> {
        let mut options = CallOptions::ONCE;
        options.may_wait = may_wait;
        let mut driver = CallDriver::begin(stages, options);
        let mut nothing = Callbacks::plain(|| Ok(()));
        blocking::make_attempts(&mut driver, &mut nothing, None).map_err(into_rejection)?;
        Ok(G::into_permit(&mut driver))
    }

    pub(super) async fn take<G: IntoPermit>(stages: &G) -> Result<Self, Rejection> {
        let nothing = Callbacks::plain(|| ready(Ok(())));
        let held = held::run(stages, CallOptions::ONCE, nothing, |_| ()).await;
        held.map(|((), permit)| permit).map_err(into_rejection)
    }

    /// When the work has to be over. Nothing interrupts it: [enter](Deadline::enter) the deadline
    /// to pass it on to nested calls, and watch [`poll_expiry`](Self::poll_expiry).
    pub fn deadline(&self) -> Deadline {
        with_driver!(&self.held, driver => Deadline {
            inherited: driver.entered.call.inherited,
            clock: driver.clock().clone(),
            enclosing: Enclosing::default(),
        })
    }

    /// Whether a call nested in the operation failed although it was retried. A server passes that
    /// on, so that its own caller does not [multiply the retries](crate::Retry#nested-retries).
    pub fn has_spent_retries(&self) -> bool {
        with_driver!(&self.held, driver => driver.entered.call.has_spent_retries)
    }

    /// Whether the operation is known to have started a write that is [not repeatable](crate::Call::repeatable).
    pub fn has_written(&self) -> bool {
        with_driver!(&self.held, driver => driver.has_written())
    }

    /// Replaces the deadline with a limit on each wait for [progress](Self::made_progress), for work
    /// that may rightly go on for long. From here on, no time counts towards a slow call, except
    /// with a breaker that [counts hanging calls](crate::CircuitBreakerSettings::count_hanging_calls).
    pub fn set_idle_timeout(&mut self, limit: Duration) {
        let now = with_driver!(&self.held, driver => driver.clock().now());
        self.idle = Some(Idle {
            limit: limit.into(),
            set_at: self.idle.as_ref().map_or(now, |idle| idle.set_at),
            until: None,
        });
        with_driver!(&mut self.held, driver => {
            driver.call().inherited.deadline = Nanos::NEVER;
            driver.call().inherited.answer_by = Nanos::NEVER;
            driver.stop_timer();
        });
    }

    /// Starts the idle timeout afresh, if there is one.
    pub fn made_progress(&mut self) {
        if let Some(idle) = &mut self.idle {
            idle.until = None;
            with_driver!(&mut self.held, driver => driver.stop_timer());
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
        with_driver!(&mut self.held, driver => {
            if driver.is_over() {
                return Poll::Pending;
            }
            driver.call().time_passed();
            let silent_at = self.idle.as_mut().map_or(Nanos::NEVER, |idle| {
                *idle.until.get_or_insert_with(|| driver.now() + idle.limit)
            });
            if !driver.is_late() {
                let due = silent_at.min(driver.call().deadline());
                ready!(driver.poll_until(due, context));
            }
            let rejection = match &self.idle {
                Some(idle) if !driver.is_late() => {
                    driver.call().end_at(idle.set_at);
                    driver.stages.owner().rejection(Reason::TimedOut, None)
                }
                _ => driver.expiry(),
            };
            driver.stop_timer();
            Poll::Ready(rejection.after_start())
        })
    }

    pub(super) fn expire(&mut self, rejection: &Rejection) {
        let (assessment, fault) = (Assessment::of_expiry(rejection), View::Error(rejection));
        with_driver!(&mut self.held, driver => driver.end(assessment, Some(fault)));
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
    /// never as a slow one. A rate limiter gets its permits back.
    pub fn cancel(mut self) {
        self.abandon(Ending::Unused);
    }

    pub(crate) fn report(mut self, fault: Option<View<'_>>, verdict: Option<Verdict>) {
        let is_plain = fault.is_none() && verdict.is_none_or(|verdict| verdict.is_plain_success());
        if self.stop_clock() {
            with_driver!(&mut self.held, driver => {
                if is_plain {
                    return driver.succeed();
                }
                let assessment = driver.assess_return(fault, verdict);
                driver.end(assessment, fault);
            });
        }
    }

    #[cfg(feature = "stream")]
    pub(crate) fn attempts(&self) -> u32 {
        with_driver!(&self.held, driver => driver.entered.call.attempts)
    }

    /// Runs part of the work with the permit's span and deadline.
    #[cfg(feature = "stream")]
    pub(crate) fn scope<R>(&mut self, work: impl FnOnce() -> R) -> R {
        with_driver!(&mut self.held, driver => driver.scope(|_, _| work()))
    }

    fn abandon(&mut self, ending: Ending) {
        if self.stop_clock() {
            with_driver!(&mut self.held, driver => driver.cancel(ending));
        }
    }

    /// Returns `false` if the outcome has already been recorded.
    fn stop_clock(&mut self) -> bool {
        with_driver!(&mut self.held, driver => {
            match &self.idle {
                Some(idle) => driver.call().end_at(idle.set_at),
                None => driver.call().time_passed(),
            }
            !driver.is_over()
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.abandon(Ending::Dropped);
    }
}

fn into_rejection(error: Error<Infallible>) -> Rejection {
    let Err(rejection) = error.into_inner();
    rejection
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = with_driver!(&self.held, driver => &driver.stages.owner().name);
        f.debug_tuple("Permit").field(name).finish()
    }
}
