//! Real time, and the thread that serves its timers.

use std::sync::{LazyLock, OnceLock};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Instant;

use super::Nanos;
use super::monotonic::Monotonic;
use super::timers::{Key, Timers};
use crate::base::{stripe_count, thread_slot};

#[derive(Debug)]
pub(super) struct SystemTime {
    counter: quanta::Clock,
    monotonic: Monotonic,
    origin: Instant,
}

impl SystemTime {
    pub fn get() -> &'static Self {
        static TIME: LazyLock<SystemTime> = LazyLock::new(|| {
            let counter = quanta::Clock::new();
            SystemTime {
                monotonic: Monotonic::starting_at(counter.delta_as_nanos(0, counter.raw())),
                origin: Instant::now(),
                counter,
            }
        });
        &TIME
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        self.monotonic.read(
            || self.counter.delta_as_nanos(0, self.counter.raw()),
            || self.origin.elapsed().into(),
        )
    }
}

static TIMERS: OnceLock<Timers> = OnceLock::new();

/// The first use starts the thread that serves them.
#[inline]
fn timers() -> &'static Timers {
    TIMERS.get_or_init(|| {
        spawn("seawall-timer", || {
            let (timers, time) = (TIMERS.wait(), SystemTime::get());
            loop {
                timers.serve(|| time.now());
            }
        });
        Timers::new(stripe_count())
    })
}

/// A timer on the system clock, which is cancelled when dropped.
#[derive(Debug)]
pub(super) struct SystemTimer(Key);

impl SystemTimer {
    pub fn arm(deadline: Nanos, waker: &Waker) -> Self {
        Self(timers().arm(thread_slot(), deadline, waker.clone()))
    }

    pub fn poll(&self, waker: &Waker) -> Poll<()> {
        timers().poll(self.0, waker)
    }
}

impl Drop for SystemTimer {
    fn drop(&mut self) {
        timers().cancel(self.0);
    }
}

pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    spawned.expect("the operating system should allow one more thread");
}
