//! What a call gives instead of an error.

use std::fmt;
use std::future::ready;

use super::Call;
use super::prepared::Yields;
use super::then::then;
use crate::engine::{Blocking, Classifier, Operation, StageList, Unset, Waits};
use crate::model::{CallResultKind, Error, Fault};
use crate::observe::{Described, EventKind};

/// # Fallbacks
///
/// A fallback runs after every stage has seen the failure, so metrics and breakers still count it.
///
/// ```
/// use seawall::{BreakerState, CircuitBreaker, Error};
///
/// let breaker = CircuitBreaker::builder().build("prices")?;
/// let price = || breaker.prepare(|_| Err::<u32, _>("no such item"));
///
/// assert_eq!(price().call_or(0), 0);
/// assert!(price().fallback_if(Error::is_rejection).call_or(99).is_err());
///
/// breaker.transition_to(BreakerState::ForcedOpen);
/// assert_eq!(price().fallback_if(Error::is_rejection).call_or(99)?, 99);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl<'a, P: StageList, O, C, W> Call<'a, P, O, C, W> {
    /// Like [`call`](Self::call), with `value` in place of any error.
    pub fn call_or<T, E, Via>(self, value: T) -> T
    where
        O: Blocking<T, E>,
        C: Classifier<T, E>,
        W: Waits<T, E>,
        E: Fault<Via>,
    {
        let stages = self.stages;
        or_value(stages, self.call(), value)
    }

    /// Like [`run`](Self::run), with `value` in place of any error.
    pub fn run_or<F, T, E, Via>(self, value: T) -> impl Future<Output = T>
    where
        O: Operation<F>,
        F: Future<Output = Result<T, E>>,
        C: Classifier<T, E>,
        W: Waits<T, E>,
        E: Fault<Via>,
    {
        let stages = self.stages;
        then(self.run(), move |result| {
            ready(or_value(stages, result, value))
        })
    }

    /// Like [`call`](Self::call), and calls `fallback` after any error.
    ///
    /// # Errors
    ///
    /// If the fallback fails too, the call's error with a [`fallback_error`](Error::fallback_error).
    pub fn call_or_else<T, E, Via>(
        self,
        fallback: impl FnOnce(&Error<E>) -> Result<T, E>,
    ) -> Result<T, Error<E>>
    where
        O: Blocking<T, E>,
        C: Classifier<T, E>,
        W: Waits<T, E>,
        E: Fault<Via>,
    {
        FallbackIf::new(self, any_error).call_or_else(fallback)
    }

    /// Like [`run`](Self::run), and awaits `fallback` after any error.
    ///
    /// # Errors
    ///
    /// If the fallback fails too, the call's error with a [`fallback_error`](Error::fallback_error).
    pub fn run_or_else<F, T, E, Via>(
        self,
        fallback: impl AsyncFnOnce(&Error<E>) -> Result<T, E>,
    ) -> impl Future<Output = Result<T, Error<E>>>
    where
        O: Operation<F>,
        F: Future<Output = Result<T, E>>,
        C: Classifier<T, E>,
        W: Waits<T, E>,
        E: Fault<Via>,
    {
        FallbackIf::new(self, any_error).run_or_else(fallback)
    }

    /// Limits the fallback to the errors that `is_chosen` accepts. Others reach the caller.
    pub fn fallback_if<I, R, T, E, When>(self, is_chosen: I) -> FallbackIf<'a, P, O, I, C, W>
    where
        O: Operation<R>,
        R: Yields<T, E, When>,
        I: FnOnce(&Error<E>) -> bool,
    {
        FallbackIf::new(self, is_chosen)
    }
}

/// A [`Call`] whose fallback covers only chosen errors.
#[must_use = "a prepared call does nothing until it is given its fallback"]
pub struct FallbackIf<'a, P, O, I, C = Unset, W = Unset> {
    call: Call<'a, P, O, C, W>,
    is_chosen: I,
}

impl<'a, P: StageList, O, I, C, W> FallbackIf<'a, P, O, I, C, W> {
    fn new(call: Call<'a, P, O, C, W>, is_chosen: I) -> Self {
        Self { call, is_chosen }
    }

    /// Like [`Call::call`], with `value` in place of a chosen error.
    ///
    /// # Errors
    ///
    /// An error that was not chosen.
    pub fn call_or<T, E, Via>(self, value: T) -> Result<T, Error<E>>
    where
        O: Blocking<T, E>,
        I: FnOnce(&Error<E>) -> bool,
        C: Classifier<T, E>,
        W: Waits<T, E>,
        E: Fault<Via>,
    {
        self.call_or_else(|_| Ok(value))
    }

    /// Like [`Call::run`], with `value` in place of a chosen error.
    ///
    /// # Errors
    ///
    /// An error that was not chosen.
    pub fn run_or<F, T, E, Via>(self, value: T) -> impl Future<Output = Result<T, Error<E>>>
    where
        O: Operation<F>,
        F: Future<Output = Result<T, E>>,
        I: FnOnce(&Error<E>) -> bool,
        C: Classifier<T, E>,
        W: Waits<T, E>,
        E: Fault<Via>,
    {
        let (stages, is_chosen) = (self.call.stages, self.is_chosen);
        then(self.call.run(), move |result| {
            ready(match result {
                Err(error) if is_chosen(&error) => fell_back(stages, error, Ok(value)),
                result => result,
            })
        })
    }

    /// Like [`Call::call`], and calls `fallback` after a chosen error.
    ///
    /// # Errors
    ///
    /// An error that was not chosen, or one whose fallback failed too.
    pub fn call_or_else<T, E, Via>(
        self,
        fallback: impl FnOnce(&Error<E>) -> Result<T, E>,
    ) -> Result<T, Error<E>>
    where
        O: Blocking<T, E>,
        I: FnOnce(&Error<E>) -> bool,
        C: Classifier<T, E>,
        W: Waits<T, E>,
        E: Fault<Via>,
    {
        let stages = self.call.stages;
        match self.call.call() {
            Err(error) if (self.is_chosen)(&error) => {
                let substitute = fallback(&error);
                fell_back(stages, error, substitute)
            }
            result => result,
        }
    }

    /// Like [`Call::run`], and awaits `fallback` after a chosen error.
    ///
    /// # Errors
    ///
    /// An error that was not chosen, or one whose fallback failed too.
    pub fn run_or_else<F, T, E, Via>(
        self,
        fallback: impl AsyncFnOnce(&Error<E>) -> Result<T, E>,
    ) -> impl Future<Output = Result<T, Error<E>>>
    where
        O: Operation<F>,
        F: Future<Output = Result<T, E>>,
        I: FnOnce(&Error<E>) -> bool,
        C: Classifier<T, E>,
        W: Waits<T, E>,
        E: Fault<Via>,
    {
        let (stages, is_chosen) = (self.call.stages, self.is_chosen);
        then(self.call.run(), move |result| async move {
            let error = match result {
                Err(error) if is_chosen(&error) => error,
                result => return result,
            };
            let substitute = fallback(&error).await;
            fell_back(stages, error, substitute)
        })
    }
}

impl<P: fmt::Debug, O, I, C, W> fmt::Debug for FallbackIf<'_, P, O, I, C, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FallbackIf").field(&self.call).finish()
    }
}

fn any_error<E>(_: &Error<E>) -> bool {
    true
}

pub(super) fn or_value<T, E>(stages: &impl StageList, result: Result<T, Error<E>>, value: T) -> T {
    let result = result.inspect_err(|error| report(stages, error, true));
    result.unwrap_or(value)
}

fn fell_back<T, E>(
    stages: &impl StageList,
    mut error: Error<E>,
    substitute: Result<T, E>,
) -> Result<T, Error<E>> {
    match substitute {
        Ok(value) => {
            report(stages, &error, true);
            Ok(value)
        }
        Err(second) => {
            error.fallback_error = Some(Box::new(second));
            report(stages, &error, false);
            Err(error)
        }
    }
}

fn report<E>(stages: &impl StageList, error: &Error<E>, succeeded: bool) {
    stages.count_call(CallResultKind::FellBack);
    stages.owner().report(|| {
        Described::call(error).in_event(|error| EventKind::FellBack { error, succeeded })
    });
}
