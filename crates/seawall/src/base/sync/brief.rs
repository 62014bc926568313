//! A lock for a few instructions' work that other threads seldom want.

use std::thread;
use std::time::Duration;

use spin::mutex::{SpinMutex, SpinMutexGuard};

/// It keeps no list of waiters, so unlocking is a plain store where a mutex needs a second atomic swap.
#[derive(Debug)]
pub(crate) struct BriefMutex<T>(SpinMutex<T>);

const YIELDS_BEFORE_SLEEPING: usize = 16;
const NAP: Duration = Duration::from_micros(50);

impl<T> BriefMutex<T> {
    pub fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline(always)]
    pub fn lock(&self) -> SpinMutexGuard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.wait())
    }

    /// It ends up sleeping, as a yield never makes way for a holder of lower priority.
    #[cold]
    fn wait(&self) -> SpinMutexGuard<'_, T> {
        let mut yields = 0..YIELDS_BEFORE_SLEEPING;
        loop {
            match yields.next() {
                Some(_) => thread::yield_now(),
                None => thread::sleep(NAP),
            }
            if let Some(guard) = self.0.try_lock() {
                return guard;
            }
        }
    }
}
