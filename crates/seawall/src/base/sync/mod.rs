//! The building blocks of the fast paths, and the one place where loom replaces `std`.

#[cfg(not(all(test, seawall_loom)))]
mod brief;
mod counters;
mod deferred;
pub mod durations;
mod live;
mod notify;
#[cfg_attr(all(test, seawall_loom), path = "modelled.rs")]
mod primitives;
mod stripes;
mod wakers;

#[cfg(not(all(test, seawall_loom)))]
pub(crate) use brief::BriefMutex;
pub(crate) use counters::Counters;
pub(crate) use deferred::DeferredCounts;
pub(crate) use live::{Live, Version};
pub(crate) use notify::Notify;
pub(crate) use stripes::{Padded, thread_slot};
#[cfg(feature = "cache")]
pub(crate) use wakers::wake_each;
pub(crate) use wakers::{Latch, Wakers};

pub(crate) use pollster::block_on;
#[cfg(all(test, seawall_loom))]
pub(crate) use primitives::drop_thread_locals;
pub(crate) use primitives::{AtomicBool, AtomicI64, AtomicU64, OnceLock, stripe_count};
use primitives::{Mutex as RawMutex, MutexGuard};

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

#[cfg(all(test, seawall_loom))]
pub(crate) type BriefMutex<T> = Mutex<T>;

/// Runs user code whose panic must not interrupt our bookkeeping. The panic hook still reports it.
pub(crate) fn contain<T>(user_code: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(user_code)).ok()
}

/// Work that may run user code, and so has to wait until every lock is released.
pub(crate) type AfterUnlock = Box<dyn FnOnce()>;
