//! The caller's part of a call: the operation, and how its results are read.

use std::pin::Pin;
use std::time::Duration;

use super::{Attempt, CallContext, CallOptions, Extras, Flag, StageList, blocking};
use crate::base::Rare;
use crate::model::{Error, Fault, Rejection, Verdict, Viewer, view};
use crate::time::Clock;

/// A closure that takes an [`Attempt`], or an offloaded one. Starting it gives `R`.
pub trait Operation<R> {
    const MAY_BE_REFUSED: bool = false;

    fn start(&mut self, call: &CallContext, clock: &Clock) -> R;

    /// Why an async attempt was not started after all.
    fn refusal(_started: &R) -> Option<Rejection> {
        None
    }

    /// Keeps an async attempt from starting, if it is still in a queue. Returns whether it was.
    fn withdraw(_started: Pin<&mut R>) -> bool {
        false
    }
}

impl<R, F: FnMut(Attempt) -> R> Operation<R> for F {
    #[inline(always)]
    fn start(&mut self, call: &CallContext, clock: &Clock) -> R {
        self(Attempt::new(call, clock))
    }
}

/// An operation whose caller can block until it has its result.
pub trait Blocking<T, E>: Sized {
    fn call<G: StageList, C: Classifier<T, E>, W: Waits<T, E>>(
        stages: &G,
        options: CallOptions,
        callbacks: Callbacks<'_, Self, C, W, E>,
    ) -> Result<T, Error<E>>;
}

impl<T, E, F: FnMut(Attempt) -> Result<T, E>> Blocking<T, E> for F {
    #[inline(always)]
    fn call<G: StageList, C: Classifier<T, E>, W: Waits<T, E>>(
        stages: &G,
        options: CallOptions,
        callbacks: Callbacks<'_, Self, C, W, E>,
    ) -> Result<T, Error<E>> {
        blocking::call(stages, options.with(Flag::Sequential), callbacks)
    }
}

/// An operation that takes no [`Attempt`], and so does not pay for one.
#[derive(Debug)]
pub struct Plain<F>(F);

impl<R, F: FnMut() -> R> Operation<R> for Plain<F> {
    #[inline(always)]
    fn start(&mut self, _: &CallContext, _: &Clock) -> R {
        self.0()
    }
}

/// Stands for a classifier or a choice of waits that the call does not have.
#[derive(Debug)]
pub struct Unset;

pub trait Classifier<T, E> {
    fn classify(&mut self, result: &Result<T, E>) -> Option<Verdict>;
}

impl<T, E> Classifier<T, E> for Unset {
    #[inline(always)]
    fn classify(&mut self, _: &Result<T, E>) -> Option<Verdict> {
        None
    }
}

impl<T, E, F: FnMut(&Result<T, E>) -> Option<Verdict>> Classifier<T, E> for F {
    #[inline(always)]
    fn classify(&mut self, result: &Result<T, E>) -> Option<Verdict> {
        self(result)
    }
}

/// Whether a value with this verdict leaves the stages nothing to decide.
#[inline(always)]
pub fn is_plain(verdict: Option<Verdict>) -> bool {
    verdict.is_none_or(|verdict| verdict.is_plain_success())
}

/// The call's own choice of wait before a retry.
pub trait Waits<T, E> {
    fn after(&self, attempt: u32, result: &Result<T, E>) -> Option<Duration>;
}

impl<T, E> Waits<T, E> for Unset {
    fn after(&self, _: u32, _: &Result<T, E>) -> Option<Duration> {
        None
    }
}

impl<T, E, F: Fn(u32, &Result<T, E>) -> Duration> Waits<T, E> for F {
    fn after(&self, attempt: u32, result: &Result<T, E>) -> Option<Duration> {
        Some(self(attempt, result))
    }
}

/// All the code that the caller supplies.
#[derive(Debug)]
pub struct Callbacks<'a, O, C, W, E> {
    pub operation: O,
    pub classifier: C,
    pub waits: W,
    pub viewer: Viewer<E>,
    pub host: Option<&'a str>,
    /// The call takes these over as it begins.
    pub extras: Rare<Extras>,
}

impl<F, E> Callbacks<'_, Plain<F>, Unset, Unset, E> {
    #[inline(always)]
    pub fn plain<Via>(operation: F) -> Self
    where
        E: Fault<Via>,
    {
        Self {
            operation: Plain(operation),
            classifier: Unset,
            waits: Unset,
            viewer: view::<E, Via>,
            host: None,
            extras: Rare::NONE,
        }
    }
}
