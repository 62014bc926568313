//! The same functions as with the feature, doing nothing.

use crate::model::{CallResultKind, Outcome};
use crate::observe::{EventKind, Identity};
use crate::time::Clock;

#[inline(always)]
pub fn has_spans() -> bool {
    false
}

#[cfg(feature = "macros")]
pub fn has_log() -> bool {
    false
}

#[inline(always)]
pub fn log(_: &Identity, _: impl FnOnce() -> EventKind) {}

#[derive(Default)]
pub struct Spans(());

impl Spans {
    #[inline(always)]
    pub fn open(_: &Identity) -> Self {
        Self(())
    }

    pub fn fork(&self) -> Self {
        Self(())
    }

    #[inline(always)]
    pub fn in_call<R>(&self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    pub fn in_attempt<R>(&self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    pub fn start_attempt(&mut self, _: u32, _: &Clock) {}

    pub fn end_attempt(&mut self, _: &Outcome<'_>, _: &Clock) {}

    pub fn end_call(&mut self, _: CallResultKind, _: &Outcome<'_>) {}

    #[inline(always)]
    pub fn succeed(&mut self, _: u32, _: &Clock) {}
}

pub struct Origin(());

impl Origin {
    pub fn current() -> Self {
        Self(())
    }

    pub fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}
