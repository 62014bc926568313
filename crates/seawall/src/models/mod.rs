//! Loom's models, which run the real policies through the ways in which threads can interleave and
//! loads can be stale. The timers' models are beside the timers. `.ci/models` runs them.
//!
//! Each names a change to the code that makes it fail. Loom's threads share one real thread, so a
//! model must not block, use the system clock, or run an operation under a deadline or a budget.
//!
//! Loom never lets a read-modify-write take effect before an earlier store to another atomic. So no
//! model fails if `Periodic` publishes a period with relaxed ordering, although that would be wrong.

mod balancer;
mod breaker;
mod bulkhead;
mod counters;
mod limiter;
mod pipeline;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};
use std::time::Duration;

use loom::thread::{Builder, JoinHandle};

use crate::base::drop_thread_locals;

const SECOND: Duration = Duration::from_secs(1);
/// How often one run may interrupt a thread, unless `LOOM_MAX_PREEMPTIONS` says otherwise.
const PREEMPTIONS: usize = 2;
/// In words. Loom's default is too small for a call in a debug build.
const STACK_SIZE: usize = 1 << 15;

pub(crate) fn check(model: fn()) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(PREEMPTIONS);
    checker.max_branches = 10_000;
    checker.check(move || spawn(model).join());
}

#[must_use]
pub(crate) struct Thread<T>(JoinHandle<T>);

impl<T> Thread<T> {
    pub fn join(self) -> T {
        self.0.join().expect("a panic ends the whole model")
    }
}

pub(crate) fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Thread<T> {
    let spawned = Builder::new().stack_size(STACK_SIZE).spawn(|| {
        let result = work();
        drop_thread_locals();
        result
    });
    Thread(spawned.expect("loom always spawns"))
}

/// Starts a thread that works on a clone of `shared`.
pub(crate) fn spawn_with<S: Clone + Send + 'static, T: Send + 'static>(
    shared: &S,
    work: impl FnOnce(&S) -> T + Send + 'static,
) -> Thread<T> {
    let shared = shared.clone();
    spawn(move || work(&shared))
}

/// Notes a wake-up where loom does not see it, so that it puts no order between threads.
#[derive(Default)]
pub(crate) struct Woken(AtomicBool);

impl Woken {
    pub fn with_waker() -> (Arc<Self>, Waker) {
        let woken = Arc::<Self>::default();
        (Arc::clone(&woken), woken.into())
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

fn succeed() -> Result<(), &'static str> {
    Ok(())
}

fn fail() -> Result<(), &'static str> {
    Err("down")
}
