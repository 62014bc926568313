//! Events that wait to be read.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Event, Events, Subscription};

/// A bounded queue of events, oldest first. Dropping it unsubscribes.
///
/// Threads can share it, and each event then goes to one of them.
#[derive(Debug)]
#[must_use = "dropping a buffer unsubscribes it"]
pub struct EventBuffer {
    shared: Arc<Shared>,
    _subscription: Subscription,
}

#[derive(Debug, Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Queue {
    unread: VecDeque<Event>,
    dropped: u64,
    /// Notifying is a system call, which is spared while no reader waits.
    readers_waiting: usize,
    is_source_gone: bool,
}

/// The listener's end, which is dropped with the source of the events.
struct Writer {
    shared: Arc<Shared>,
    capacity: usize,
}

impl EventBuffer {
    pub(super) fn new(events: Events<'_>, capacity: usize) -> Self {
        let shared = Arc::<Shared>::default();
        let writer = Writer {
            shared: Arc::clone(&shared),
            capacity,
        };
        Self {
            shared,
            _subscription: events.subscribe(move |event| writer.offer(event)),
        }
    }

    /// The oldest unread event, if there is one.
    pub fn try_next(&self) -> Option<Event> {
        self.shared.lock().unread.pop_front()
    }

    /// Blocks for the next event, for at most `wait` of real time. Returns at once if the source
    /// of the events is gone.
    pub fn next_within(&self, wait: Duration) -> Option<Event> {
        let mut queue = self.shared.lock();
        queue.readers_waiting += 1;
        let has_nothing = |queue: &mut Queue| queue.unread.is_empty() && !queue.is_source_gone;
        let waited = (self.shared.changed).wait_timeout_while(queue, wait, has_nothing);
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.readers_waiting -= 1;
        queue.unread.pop_front()
    }

    /// Takes the unread events.
    pub fn drain(&self) -> Vec<Event> {
        let unread = mem::take(&mut self.shared.lock().unread);
        unread.into()
    }

    /// How many events have been dropped because the buffer was full.
    pub fn dropped(&self) -> u64 {
        self.shared.lock().dropped
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Writer {
    fn offer(&self, event: &Event) {
        let mut queue = self.shared.lock();
        if queue.unread.len() >= self.capacity {
            queue.dropped += 1;
            return;
        }
        queue.unread.push_back(event.clone());
        if queue.readers_waiting > 0 {
            self.shared.changed.notify_one();
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.shared.lock().is_source_gone = true;
        self.shared.changed.notify_all();
    }
}
