//! The building blocks of the fast paths, and the one place where loom replaces `std`.

mod counters;
mod lanes;
mod live;
mod stripes;

pub(crate) use counters::Counters;
pub(crate) use lanes::Lanes;
pub(crate) use live::{Live, Version};
pub(crate) use stripes::{Padded, stripe_count, thread_slot};

pub(crate) use pollster::block_on;
pub(crate) use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Mutex as RawMutex, MutexGuard};

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::PoisonError;

/// A mutex without poisoning: no user code runs under our locks, so none is left half-updated.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(RawMutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(RawMutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs user code whose panic must not interrupt our bookkeeping. The panic hook still reports it.
pub(crate) fn contain<T>(user_code: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(user_code)).ok()
}
