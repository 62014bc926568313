//! The source of all time and randomness.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use super::Timer;
use super::system::SystemTime;
use super::test::TestTime;
#[cfg(feature = "tokio")]
use super::tokio;
use crate::base::{Nanos, block_on, unless};

/// Where a policy gets its time, its timers and its random numbers.
///
/// The default is [`Clock::system`]. Tests pass a [`TestClock`](crate::TestClock) instead, and then every wait and
/// every jitter is under their control. All the policies of a pipeline share one clock.
#[derive(Clone)]
pub struct Clock(pub(super) Source);

#[derive(Clone)]
pub(super) enum Source {
    System(&'static SystemTime),
    Test(Arc<TestTime>),
    #[cfg(feature = "tokio")]
    Tokio(Arc<tokio::TokioTime>),
}

impl Clock {
    /// Real, monotonic time, which needs no async runtime and ignores changes to the wall clock.
    ///
    /// It reads the processor's counter, which the first use calibrates in about a millisecond
    /// (200 ms at worst). Time goes on if that counter jumps back. Timers run on one thread, which
    /// starts when the first is armed.
    ///
    /// Pausing tokio's clock does not affect it. A test that does so needs `Clock::tokio`.
    pub fn system() -> Self {
        Self(Source::System(SystemTime::get()))
    }

    /// The time since this clock's origin.
    pub fn elapsed(&self) -> Duration {
        self.now().duration()
    }

    /// Waits for `duration`, counted from the first poll.
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + Send + use<> {
        let clock = self.clone();
        async move { clock.sleep_until(clock.now() + duration.into()).await }
    }

    /// Blocks this thread for `duration`.
    pub fn sleep_blocking(&self, duration: Duration) {
        self.block_until(self.now() + duration.into());
    }

    pub(crate) async fn sleep_until(&self, until: Nanos) {
        let mut timer = Timer::default();
        poll_fn(|context| timer.poll_wait(self, until, false, context)).await;
    }

    /// Gives `None` if `deadline` comes first. Unlike a sleep, it does not move a sleepless clock.
    pub(crate) async fn timeout_at<T>(
        &self,
        deadline: Nanos,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let mut timer = Timer::default();
        unless(
            poll_fn(|context| timer.poll_deadline(self, deadline, context)),
            work,
        )
        .await
    }

    pub(crate) fn block_until(&self, until: Nanos) {
        let mut timer = Timer::default();
        block_on(poll_fn(|context| {
            timer.poll_wait(self, until, true, context)
        }));
    }

    /// Blocks this thread for a future whose timers are on this clock.
    pub(crate) fn block_for<F: Future>(&self, future: F) -> F::Output {
        #[cfg(feature = "tokio")]
        let _blocked = matches!(self.0, Source::Tokio(_)).then(tokio::Blocked::enter);
        block_on(future)
    }

    #[inline(always)]
    pub(crate) fn now(&self) -> Nanos {
        match &self.0 {
            Source::System(time) => time.now(),
            _ => self.now_on_any(),
        }
    }

    #[cold]
    fn now_on_any(&self) -> Nanos {
        match &self.0 {
            Source::System(time) => time.now(),
            Source::Test(time) => time.now(),
            #[cfg(feature = "tokio")]
            Source::Tokio(time) => time.now(),
        }
    }

    /// A uniform number in `0.0..1.0`.
    pub(crate) fn random(&self) -> f64 {
        match &self.0 {
            Source::System(_) => fastrand::f64(),
            Source::Test(time) => time.random.lock().f64(),
            #[cfg(feature = "tokio")]
            Source::Tokio(time) => time.random.lock().f64(),
        }
    }

    /// A generator of its own, for code that is handed its time and its randomness.
    pub(crate) fn fork_random(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.random().to_bits())
    }

    #[inline]
    pub(crate) fn is_system(&self) -> bool {
        matches!(self.0, Source::System(_))
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::system()
    }
}

/// Clocks are equal when they are the same source of time.
impl PartialEq for Clock {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Source::System(_), Source::System(_)) => true,
            (Source::Test(one), Source::Test(other)) => Arc::ptr_eq(one, other),
            #[cfg(feature = "tokio")]
            (Source::Tokio(one), Source::Tokio(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }
}

impl Eq for Clock {}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Source::System(_) => "the system clock",
            Source::Test(_) => "a test clock",
            #[cfg(feature = "tokio")]
            Source::Tokio(_) => "a tokio clock",
        })
    }
}
