//! A clock that follows tokio's.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;

use fastrand::Rng;
use tokio::runtime::Handle;
use tokio::task::{Unconstrained, unconstrained};
use tokio::time::{Instant, Sleep, sleep_until};

use super::{Clock, Nanos, Source};
use crate::base::Mutex;

#[derive(Debug)]
pub(super) struct TokioTime {
    origin: Instant,
    pub random: Mutex<Rng>,
}

/// Unconstrained, or an operation that spends its task's whole budget would never time out.
pub(super) struct TokioTimer(Pin<Box<Unconstrained<Sleep>>>);

impl Clock {
    /// A clock that follows [`tokio::time`], and so stands still under `tokio::time::pause`.
    /// Its random numbers come from `seed`.
    ///
    /// It is meant for tests: [`Clock::system`] works under tokio too, and is faster. Blocking
    /// calls, and calls outside a runtime, wait in real time.
    ///
    /// # Panics
    ///
    /// A wait panics inside a runtime that was built without timers, as tokio's own do.
    pub fn tokio(seed: u64) -> Self {
        Self(Source::Tokio(Arc::new(TokioTime {
            origin: Instant::now(),
            random: Mutex::new(Rng::with_seed(seed)),
        })))
    }
}

impl TokioTime {
    pub fn now(&self) -> Nanos {
        self.origin.elapsed().into()
    }

    /// `None` where tokio cannot keep the timer.
    pub fn timer(&self, deadline: Nanos) -> Option<TokioTimer> {
        Handle::try_current().ok().filter(|_| !IS_BLOCKED.get())?;
        let deadline = self.origin.checked_add(deadline.duration())?;
        Some(TokioTimer(Box::pin(unconstrained(sleep_until(deadline)))))
    }
}

thread_local! {
    static IS_BLOCKED: Cell<bool> = const { Cell::new(false) };
}

/// Keeps this thread's timers away from the runtime, as it may be the thread that drives them.
pub(super) struct Blocked {
    was_blocked: bool,
}

impl Blocked {
    pub fn enter() -> Self {
        let was_blocked = IS_BLOCKED.replace(true);
        Self { was_blocked }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        IS_BLOCKED.set(self.was_blocked);
    }
}

impl TokioTimer {
    pub fn as_mut(&mut self) -> Pin<&mut impl Future<Output = ()>> {
        self.0.as_mut()
    }
}

impl std::fmt::Debug for TokioTimer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("TokioTimer")
    }
}
