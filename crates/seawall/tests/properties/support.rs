//! What the properties have in common.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;

/// Enough uses for a policy to start counting without its lock.
pub const WARM_UP: u32 = 200;

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x5EA_3A11),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn nanos(count: u64) -> Duration {
    Duration::from_nanos(count)
}

pub fn take_any<T>(items: &mut Vec<T>, which: Index) -> Option<T> {
    (!items.is_empty()).then(|| items.remove(which.index(items.len())))
}

/// Each thread counts on its own, and the counts have to meet.
pub fn on_either_thread<T: Send>(is_elsewhere: bool, work: impl FnOnce() -> T + Send) -> T {
    if is_elsewhere {
        thread::scope(|scope| scope.spawn(work).join().unwrap())
    } else {
        work()
    }
}

/// A future that is polled by hand.
pub struct Task<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
    woken: Arc<Flag>,
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl<'a, T> Task<'a, T> {
    pub fn new(future: impl Future<Output = T> + 'a) -> Self {
        Self {
            future: Box::pin(future),
            woken: Arc::default(),
        }
    }

    /// Only the waker of the latest poll counts.
    pub fn poll(&mut self) -> Poll<T> {
        self.woken = Arc::default();
        let waker = Waker::from(Arc::clone(&self.woken));
        self.future.as_mut().poll(&mut Context::from_waker(&waker))
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(Relaxed)
    }
}
