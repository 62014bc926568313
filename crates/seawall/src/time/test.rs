//! Clocks that move only when a test lets them.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use fastrand::Rng;
use smallvec::SmallVec;

use super::{AtomicNanos, Clock, Nanos, Source};
use crate::base::Mutex;
use crate::time::Inherited;

/// A [`Clock`] for tests, with virtual time that starts at zero and seeded randomness.
///
/// Pass `&clock` wherever a `&Clock` is wanted. Clones share their time.
///
/// ```
/// use std::time::Duration;
/// use seawall::{Retry, TestClock};
///
/// let clock = TestClock::sleepless();
/// let retry = Retry::builder()
///     .max_attempts(3)
///     .wait(Duration::from_secs(60))
///     .build_with_clock("reports", &clock)?;
///
/// let error = retry.call(|| Err::<(), _>("not ready")).unwrap_err();
/// assert_eq!(error.attempts(), 3);
/// assert_eq!(clock.elapsed(), Duration::from_secs(120));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
#[derive(Clone, Debug)]
pub struct TestClock {
    clock: Clock,
    time: Arc<TestTime>,
}

#[derive(Debug)]
pub(super) struct TestTime {
    /// Written under the `timers` lock, so no timer is armed in the past.
    now: AtomicNanos,
    timers: Mutex<Pending>,
    is_sleepless: bool,
    pub random: Mutex<Rng>,
}

#[derive(Debug, Default)]
struct Pending {
    wakers: BTreeMap<(Nanos, u64), Waker>,
    armed_so_far: u64,
}

impl TestClock {
    /// A clock that moves only when told to. A blocking call that waits on it needs another thread
    /// to [`advance`](Self::advance) it.
    pub fn manual() -> Self {
        Self::new(false)
    }

    /// A clock on which every wait is over at once, because it moves time to the wait's end.
    ///
    /// An async operation that [sleeps](Clock::sleep) past its deadline times out at that deadline.
    /// One that waits for anything else does not move time: use [`block_on`](Self::block_on).
    pub fn sleepless() -> Self {
        Self::new(true)
    }

    fn new(is_sleepless: bool) -> Self {
        let time = Arc::new(TestTime {
            now: AtomicNanos::default(),
            timers: Mutex::default(),
            is_sleepless,
            random: Mutex::new(Rng::with_seed(0)),
        });
        let clock = Clock(Source::Test(Arc::clone(&time)));
        Self { clock, time }
    }

    /// Restarts the random numbers from `seed`, which is 0 by default.
    #[must_use]
    pub fn seeded(self, seed: u64) -> Self {
        self.time.random.lock().seed(seed);
        self
    }

    /// Moves time forward, wakes the waits that are over, and makes the breaker transitions that
    /// have come due.
    pub fn advance(&self, duration: Duration) {
        self.time.move_time(|now| now + duration.into());
    }

    /// How far off the next timer is, if anything is waiting for one.
    pub fn next_timer(&self) -> Option<Duration> {
        let timers = self.time.timers.lock();
        let (&(deadline, _), _) = timers.wakers.first_key_value()?;
        Some((deadline - self.time.now()).duration())
    }

    /// Runs a future on this thread, and jumps to the next timer whenever it has nothing to do.
    pub fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        let signal = Arc::new(Signal {
            is_woken: AtomicBool::new(false),
            thread: thread::current(),
        });
        let waker = Waker::from(Arc::clone(&signal));
        let mut future = pin!(future.into_future());
        loop {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
            while !signal.is_woken.swap(false, Ordering::Acquire) {
                match self.next_timer() {
                    Some(distance) => self.advance(distance),
                    None => thread::park(),
                }
            }
        }
    }
}

impl Deref for TestClock {
    type Target = Clock;

    fn deref(&self) -> &Clock {
        &self.clock
    }
}

struct Signal {
    is_woken: AtomicBool,
    thread: Thread,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

impl TestTime {
    pub fn now(&self) -> Nanos {
        self.now.load(Ordering::Acquire)
    }

    /// A wait stops once at the current deadline, which gives its call the chance to time out.
    pub fn skip_wait(&self, clock: &Clock, until: Nanos, is_first_poll: bool, waker: &Waker) {
        if !self.is_sleepless {
            return;
        }
        let deadline = Inherited::inherit(clock).earliest();
        if is_first_poll && deadline < until {
            self.move_time(|now| now.max(deadline));
            waker.wake_by_ref();
        } else {
            self.move_time(|now| now.max(until));
        }
    }

    fn move_time(&self, step: impl FnOnce(Nanos) -> Nanos) {
        let mut timers = self.timers.lock();
        let now = step(self.now()).min(Nanos::NEVER - Nanos(1));
        self.now.store(now, Ordering::Release);
        let mut due = SmallVec::<[Waker; 4]>::new();
        while let Some(first) = timers.wakers.first_entry().filter(|it| it.key().0 <= now) {
            due.push(first.remove());
        }
        drop(timers);
        due.into_iter().for_each(Waker::wake);
    }
}

#[derive(Debug)]
pub(super) struct TestTimer {
    time: Arc<TestTime>,
    key: (Nanos, u64),
}

impl TestTimer {
    pub fn new(time: &Arc<TestTime>, deadline: Nanos) -> Self {
        let mut timers = time.timers.lock();
        timers.armed_so_far += 1;
        Self {
            time: Arc::clone(time),
            key: (deadline, timers.armed_so_far),
        }
    }

    pub fn poll(&self, waker: &Waker) -> Poll<()> {
        let waker = waker.clone();
        let mut timers = self.time.timers.lock();
        if self.key.0 <= self.time.now() {
            return Poll::Ready(());
        }
        let _replaced = timers.wakers.insert(self.key, waker);
        drop(timers);
        Poll::Pending
    }
}

impl Drop for TestTimer {
    fn drop(&mut self) {
        let _waker = self.time.timers.lock().wakers.remove(&self.key);
    }
}
