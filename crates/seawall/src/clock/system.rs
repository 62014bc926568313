//! Real time, and the thread that serves its timers.

use std::sync::{LazyLock, OnceLock};
use std::task::{Poll, Waker};
use std::thread::{self, Thread};

use super::Nanos;
use super::timers::{Key, Timers};
use crate::sync::{stripe_count, thread_slot};

#[derive(Debug)]
pub(super) struct SystemTime {
    counter: quanta::Clock,
    origin: u64,
}

impl SystemTime {
    pub fn get() -> &'static Self {
        static TIME: LazyLock<SystemTime> = LazyLock::new(|| {
            let counter = quanta::Clock::new();
            let origin = counter.raw();
            SystemTime { counter, origin }
        });
        &TIME
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        Nanos(self.counter.delta_as_nanos(self.origin, self.counter.raw()))
    }
}

static TIMERS: LazyLock<Timers> = LazyLock::new(|| Timers::new(stripe_count()));

/// A timer on the system clock, which is cancelled when dropped.
#[derive(Debug)]
pub(super) struct SystemTimer(Key);

impl SystemTimer {
    #[inline]
    pub fn arm(deadline: Nanos, waker: &Waker) -> Self {
        let armed = TIMERS.arm(thread_slot(), deadline, waker.clone());
        if armed.is_earliest {
            timer_thread().unpark();
        }
        Self(armed.key)
    }

    pub fn poll(&self, waker: &Waker) -> Poll<()> {
        TIMERS.poll(self.0, waker)
    }
}

impl Drop for SystemTimer {
    #[inline]
    fn drop(&mut self) {
        TIMERS.cancel(self.0);
    }
}

#[cold]
fn timer_thread() -> &'static Thread {
    static THREAD: OnceLock<Thread> = OnceLock::new();
    THREAD.get_or_init(|| spawn("seawall-timer", serve_timers))
}

fn serve_timers() {
    let time = SystemTime::get();
    loop {
        match TIMERS.fire(time.now()).finite() {
            Some(next) => thread::park_timeout((next - time.now()).duration()),
            None => thread::park(),
        }
    }
}

pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Thread {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    let handle = spawned.expect("the operating system should allow one more thread");
    handle.thread().clone()
}
