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
pub(crate) struct Bell {
    has_rung: Mutex<bool>,
    ringing: Condvar,
}

impl Bell {
    #[cold]
    pub fn ring(&self) {
        let had_rung = mem::replace(&mut *self.has_rung.lock(), true);
        if !had_rung {
            self.ringing.notify_one();
        }
    }

    /// Returns at once if it has rung since the last wait. It may also return early for no reason.
    pub fn wait(&self, limit: Option<Duration>) {
        let mut has_rung = self.has_rung.lock();
        if !*has_rung {
            let limit = limit.unwrap_or(Duration::MAX);
            let woken = self.ringing.wait_timeout(has_rung, limit);
            (has_rung, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }
        *has_rung = false;
    }
}
