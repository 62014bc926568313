//! A call with options of its own.

use std::fmt;
use std::time::Duration;

use super::permit::IntoPermit;
use super::{Permit, held};
use crate::base::{Rare, stable_hash};
use crate::engine::{
    Blocking, CallFuture, CallOptions, Callbacks, Classifier, Extras, Flag, Operation, StageList,
    Stop, StopListener, Unset, Usage, Waits,
};
use crate::model::{Error, Fault, Priority, Scope, Verdict, view};

/// An operation that is ready to go through a policy or a pipeline `P`.
///
/// It comes from `prepare`, takes options, and ends in [`call`](Self::call) if the operation
/// blocks or in [`run`](Self::run) if it is async. Each of those has forms with a fallback. One that
/// comes from [`offload`](crate::Pipeline::offload) can end in either.
///
/// ```
/// use std::time::Duration;
/// use seawall::{Pipeline, Verdict};
///
/// # fn get(_: &str, _: Option<Duration>) -> std::io::Result<u16> { Ok(404) }
/// let status = Pipeline::standard("catalogue")
///     .prepare(|attempt| get("/items/7", attempt.remaining()))
///     .classify(|result| match result {
///         Ok(429) => Some(Verdict::try_again()),
///         Ok(500..) => Some(Verdict::failure()),
///         _ => None,
///     })
///     .repeatable(true)
///     .within(Duration::from_secs(2))
///     .call()?;
/// assert_eq!(status, 404);
/// # Ok::<(), seawall::Error<std::io::Error>>(())
/// ```
#[must_use = "a prepared call does nothing until `call` or `run`"]
pub struct Call<'a, P, O, C = Unset, W = Unset> {
    pub(super) stages: &'a P,
    pub(super) options: CallOptions,
    pub(super) operation: O,
    pub(super) classifier: C,
    pub(super) waits: W,
    pub(super) host: Option<&'a str>,
    pub(super) extras: Rare<Extras>,
}

/// What an operation returns: a `Result`, or a future of one. `When` is always inferred.
#[diagnostic::on_unimplemented(
    message = "a guarded operation returns a `Result` or a future of one, not `{Self}`"
)]
pub trait Yields<T, E, When> {}

#[derive(Debug)]
pub enum Now {}
#[derive(Debug)]
pub enum Later {}

impl<T, E> Yields<T, E, Now> for Result<T, E> {}
impl<T, E, F: Future<Output = Result<T, E>>> Yields<T, E, Later> for F {}

impl<'a, P, O> Call<'a, P, O> {
    #[inline(always)]
    pub(crate) fn new(stages: &'a P, options: CallOptions, operation: O) -> Self {
        Self {
            stages,
            options,
            operation,
            classifier: Unset,
            waits: Unset,
            host: None,
            extras: Rare::NONE,
        }
    }

    #[cfg(feature = "stream")]
    pub(super) fn map_operation<New>(self, wrap: impl FnOnce(O) -> New) -> Call<'a, P, New> {
        Call {
            host: self.host,
            extras: self.extras,
            ..Call::new(self.stages, self.options, wrap(self.operation))
        }
    }
}

impl<'a, P, O, C, W> Call<'a, P, O, C, W> {
    #[inline(always)]
    pub(super) fn map_classifier<New>(self, wrap: impl FnOnce(C) -> New) -> Call<'a, P, O, New, W> {
        Call {
            stages: self.stages,
            options: self.options,
            operation: self.operation,
            classifier: wrap(self.classifier),
            waits: self.waits,
            host: self.host,
            extras: self.extras,
        }
    }
}

impl<'a, P: StageList, O, C, W> Call<'a, P, O, C, W> {
    /// Judges each result. `None` keeps the default, by which every `Ok` is a success and every
    /// `Err` is a failure that is worth retrying.
    ///
    /// An attempt that is dropped at its timeout has no result to judge, and may have taken effect.
    /// So a call with a classifier does not retry timeouts and is not hedged, unless it says that it
    /// is [`repeatable`](Self::repeatable).
    ///
    /// A classifier that panics takes the call with it, and every permit is released.
    #[inline(always)]
    pub fn classify<F, R, T, E, When>(mut self, classifier: F) -> Call<'a, P, O, F, W>
    where
        O: Operation<R>,
        R: Yields<T, E, When>,
        F: FnMut(&Result<T, E>) -> Option<Verdict>,
    {
        self = self.with(Flag::Classified);
        if P::IS_HEDGE {
            self = self.hedged(true);
        }
        self.map_classifier(|_| classifier)
    }

    /// Chooses the wait before each retry, from the number of the attempt that failed and its
    /// result. After a timeout there is no result, and the retry's own backoff applies. No wait is
    /// shorter than the callee's [hint](Verdict::with_retry_after).
    #[inline(always)]
    pub fn wait_with<F, R, T, E, When>(self, waits: F) -> Call<'a, P, O, C, F>
    where
        O: Operation<R>,
        R: Yields<T, E, When>,
        F: Fn(u32, &Result<T, E>) -> Duration,
    {
        Call {
            stages: self.stages,
            options: self.options,
            operation: self.operation,
            classifier: self.classifier,
            waits,
            host: self.host,
            extras: self.extras,
        }
    }

    /// Gives the whole call a deadline, counted from its start. An earlier one still wins.
    ///
    /// It is the caller's limit and not the dependency's fault, so its expiry counts as a
    /// cancellation: one impatient caller cannot shut out the others.
    #[inline(always)]
    pub fn within(mut self, limit: Duration) -> Self {
        self.options.limit = self.options.limit.min(limit.into());
        self
    }

    /// Ends the call's waits and starts no further attempt, once `stop` is requested. It then fails with
    /// its last error, or with [`Reason::Stopped`](crate::Reason::Stopped) if it has none.
    pub fn until(mut self, stop: &Stop) -> Self {
        self.extras.edit().stop = Some(StopListener::new(stop));
        self.with(Flag::HasExtras)
    }

    /// How many permits the call takes from each limit of a rate limiter that has no
    /// [unit](crate::Limit::unit) of its own. The default is 1.
    #[inline(always)]
    pub fn cost(mut self, permits: u32) -> Self {
        self.options.cost = permits;
        self
    }

    /// How much the call takes from the limits that have a [unit](crate::Limit::unit), such as tokens.
    /// By default it takes nothing from those, and only waits while they are in debt.
    pub fn usage(mut self, usage: &Usage) -> Self {
        self.extras.edit().usage = Some(usage.clone());
        self.with(Flag::HasExtras)
    }

    /// Whose quota the call draws on, so that a [`Pacer`](crate::Pacer) holds back only the calls
    /// that the provider would refuse.
    pub fn scope(mut self, scope: Scope) -> Self {
        self.extras.edit().scope = Some(scope);
        self.with(Flag::HasExtras)
    }

    /// Has a [`Balancer`](crate::Balancer) send the calls with this key to one endpoint, for as long as
    /// that works and is not much busier than the rest. Every process chooses the same one.
    pub fn affinity(mut self, key: impl AsRef<[u8]>) -> Self {
        self.extras.edit().affinity = Some(stable_hash(&[key.as_ref()]));
        self.with(Flag::HasExtras)
    }

    /// Says that the operation is a write which the dependency makes only once for this key. The call
    /// is then [repeatable](Self::repeatable), and is not hedged.
    ///
    /// A guarded call around it may run it again only with the same key. If that call's operation makes
    /// a new key each time, the repeat is refused with [`Reason::NotRepeatable`](crate::Reason::NotRepeatable).
    /// Writes are compared if they have the same pipeline and the same [scope](Self::scope).
    pub fn idempotency_key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.extras.edit().idempotency_key = Some(stable_hash(&[key.as_ref()]));
        self.with(Flag::HasExtras)
            .with(Flag::Repeatable)
            .with(Flag::NotHedged)
    }

    /// Takes the call past a [`Balancer`](crate::Balancer), because it goes to none of its endpoints.
    #[inline(always)]
    pub fn unbalanced(self) -> Self {
        self.with(Flag::Unbalanced)
    }

    /// How much the call matters to a policy that sheds load. The default is normal.
    #[inline(always)]
    pub fn priority(mut self, priority: Priority) -> Self {
        self.options.priority = priority;
        self
    }

    /// Names the host that the call goes to. [Redacted](crate::Event::redacted) events show it, so
    /// it must hold no secret.
    #[inline(always)]
    pub fn host(mut self, host: &'a str) -> Self {
        self.host = Some(host);
        self
    }

    /// Says whether the whole operation is safe to repeat. A `false` is final.
    ///
    /// | | This call | The calls around it |
    /// |---|---|---|
    /// | `false` | starts it once at most | make no other attempt once it has started, whatever became of its result |
    /// | not said | repeats it, unless it has made a nested call that was not repeatable | the same |
    /// | `true` | repeats it, whatever it has called, and although it has a classifier | are not held back by anything in it |
    ///
    /// ```
    /// use seawall::{Pipeline, StopReason};
    ///
    /// let (checkout, payments) = (Pipeline::standard("checkout"), Pipeline::standard("payments"));
    /// let mut charges = 0;
    /// let error = checkout.call(|| {
    ///     let charge = payments.prepare(|_| Ok::<_, String>(charges += 1));
    ///     charge.repeatable(false).call()?;
    ///     Err::<(), _>(anyhow::anyhow!("could not save the receipt"))
    /// });
    /// assert_eq!((charges, error.unwrap_err().stop_reason()), (1, Some(StopReason::NotRepeatable)));
    /// ```
    ///
    /// For work that you move to another task or thread, carry the [`Deadline`](crate::Deadline) over.
    #[inline(always)]
    pub fn repeatable(self, is_safe: bool) -> Self {
        self.with(if is_safe {
            Flag::Repeatable
        } else {
            Flag::NotRepeatable
        })
    }

    /// Makes one attempt at most, as `prepare_once` does. A call around it may still repeat it.
    #[inline(always)]
    pub fn once(self) -> Self {
        self.with(Flag::Once)
    }

    /// Whether an attempt that a [`Timeout`](crate::Timeout) cut short may be retried, here or by a
    /// call around this one. Such an attempt may have taken effect.
    ///
    /// By default it may, unless the call has a [classifier](Self::classify) and the retry does not
    /// [list](crate::RetrySettings::retry_on) timeouts. If the attempt ended with an error of its own
    /// as its time ran out, a classifier's verdict on that error has the last word.
    #[inline(always)]
    pub fn retry_timeouts(self, is_safe: bool) -> Self {
        self.with(if is_safe {
            Flag::TimeoutsRetried
        } else {
            Flag::TimeoutsNotRetried
        })
    }

    /// Whether a [`Hedge`](crate::Hedge), here or around this call, may run attempts side by side. By
    /// default it may if [timeouts may be retried](Self::retry_timeouts).
    #[inline(always)]
    pub fn hedged(self, is_allowed: bool) -> Self {
        self.with(if is_allowed {
            Flag::Hedged
        } else {
            Flag::NotHedged
        })
    }

    /// Whether a retry may start while an earlier attempt's [offloaded](crate::Pipeline::offload) job
    /// is still running. By default it may not, and the call ends with that attempt's error.
    #[inline(always)]
    pub fn overlapping(self, is_allowed: bool) -> Self {
        self.with(if is_allowed {
            Flag::Overlapping
        } else {
            Flag::NotOverlapping
        })
    }

    /// Makes the call on this thread, which blocks during any wait.
    ///
    /// A deadline cannot interrupt the operation. It bounds waits and retries, and shows in
    /// [`Attempt::remaining`](crate::Attempt::remaining); a success that comes late is still
    /// returned. To be freed on time, [offload](crate::Pipeline::offload) the operation.
    ///
    /// # Errors
    ///
    /// The operation's last error, or the rejection of a policy.
    #[inline(always)]
    pub fn call<T, E, Via>(self) -> Result<T, Error<E>>
    where
        O: Blocking<T, E>,
        C: Classifier<T, E>,
        W: Waits<T, E>,
        E: Fault<Via>,
    {
        let (stages, options, callbacks) = self.into_parts();
        O::call(stages, options, callbacks)
    }

    /// Makes the call when it is awaited, on any executor. The future is `Send` if its parts are.
    ///
    /// # Errors
    ///
    /// The operation's last error, or the rejection of a policy.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future drops the operation, leaves any queue and releases every permit.
    #[inline(always)]
    pub fn run<F, T, E, Via>(self) -> impl Future<Output = Result<T, Error<E>>>
    where
        O: Operation<F>,
        F: Future<Output = Result<T, E>>,
        C: Classifier<T, E>,
        W: Waits<T, E>,
        E: Fault<Via>,
    {
        let (stages, options, callbacks) = self.into_parts();
        CallFuture::new(stages, options, callbacks)
    }

    /// Like [`run`](Self::run), for an answer that goes on arriving, such as a response's body.
    ///
    /// A success keeps its stages and its deadline in the [`Permit`], which records the outcome
    /// when it is finished. No retry follows that. A value that the classifier held something
    /// against has been recorded already, and its permit holds nothing.
    ///
    /// A preset's deadline ends with the answer, and the permit has an
    /// [idle timeout](crate::TimeoutSettings::idle_timeout) instead.
    ///
    /// # Errors
    ///
    /// The operation's last error, or the rejection of a policy.
    pub fn run_held<F, T, E, Via>(self) -> impl Future<Output = Result<(T, Permit), Error<E>>>
    where
        P: IntoPermit,
        O: Operation<F>,
        F: Future<Output = Result<T, E>>,
        C: Classifier<T, E>,
        W: Waits<T, E>,
        E: Fault<Via>,
    {
        let (stages, options, callbacks) = self.into_parts();
        held::run(stages, options, callbacks, Permit::after_answer)
    }

    #[inline(always)]
    fn with(mut self, flag: Flag) -> Self {
        self.options = self.options.with(flag);
        self
    }

    #[inline(always)]
    fn into_parts<E: Fault<Via>, Via>(self) -> (&'a P, CallOptions, Callbacks<'a, O, C, W, E>) {
        let callbacks = Callbacks {
            operation: self.operation,
            classifier: self.classifier,
            waits: self.waits,
            host: self.host,
            extras: self.extras,
            viewer: view::<E, Via>,
        };
        (self.stages, self.options, callbacks)
    }
}

impl<P: fmt::Debug, O, C, W> fmt::Debug for Call<'_, P, O, C, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut call = f.debug_struct("Call");
        call.field("through", self.stages).finish_non_exhaustive()
    }
}
