//! Wakes one sleeping thread, or keeps it from its next sleep.
//!
//! `Thread::unpark` would do, but for a thread that runs other people's code: anything that parks
//! there, such as a waker that sends on a full channel, would use up the signal.

use std::mem;
use std::sync::PoisonError;
use std::time::Duration;

use super::Mutex;
use super::primitives::Condvar;

#[derive(Debug, Default)]
pub(crate) struct Notify {
    is_notified: Mutex<bool>,
    condvar: Condvar,
}

impl Notify {
    #[cold]
    pub fn notify(&self) {
        let was_notified = mem::replace(&mut *self.is_notified.lock(), true);
        if !was_notified {
            self.condvar.notify_one();
        }
    }

    /// Returns at once if it was notified since the last wait. It may also return early for no reason.
    pub fn wait(&self, limit: Option<Duration>) {
        let mut is_notified = self.is_notified.lock();
        if !*is_notified {
            let limit = limit.unwrap_or(Duration::MAX);
            let woken = self.condvar.wait_timeout(is_notified, limit);
            (is_notified, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }
        *is_notified = false;
    }
}
