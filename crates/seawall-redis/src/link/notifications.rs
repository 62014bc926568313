//! Changes that a link passes on to its policy. They run the application's listeners, which may
//! block or make calls of their own, so they run on a pool and not on the store's thread.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use seawall::ThreadPool;

use crate::lock;

pub(super) struct Notification {
    pub topic: Topic,
    pub work: Box<dyn FnOnce() + Send>,
}

/// A notification supersedes the earlier ones on its topic, which can therefore be dropped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Topic {
    /// The link is degraded, or has healed.
    Health,
    /// An operator has moved the fleet's breaker.
    Command,
    /// The fleet's breaker has opened or closed.
    Opening,
    /// The store may evict keys, or no longer does.
    Eviction,
}

/// Once a blocked listener has let this many pile up, each new notification replaces the oldest on
/// its topic.
const MAX_WAITING: usize = 16;

/// Runs one link's notifications in order, on at most one of the pool's threads.
#[derive(Clone, Default)]
pub(super) struct Notifier(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Notification>,
    has_runner: bool,
}

impl Queue {
    fn push(&mut self, new: Notification) {
        if self.waiting.len() >= MAX_WAITING {
            let outdated = self.waiting.iter().position(|it| it.topic == new.topic);
            if let Some(index) = outdated {
                self.waiting.remove(index);
            }
        }
        self.waiting.push_back(new);
    }
}

impl Notifier {
    /// If the pool cannot start a thread, the notifications stay queued until the next `run`.
    pub fn run(&self, notifications: Vec<Notification>, pool: &ThreadPool) {
        let mut queue = lock(&self.0);
        notifications.into_iter().for_each(|it| queue.push(it));
        if !queue.has_runner && !queue.waiting.is_empty() {
            let this = self.clone();
            let runner =
                pool.submit(move || std::iter::from_fn(|| this.next()).for_each(|it| (it.work)()));
            queue.has_runner = runner.map(|runner| runner.detach()).is_ok();
        }
    }

    fn next(&self) -> Option<Notification> {
        let mut queue = lock(&self.0);
        queue.has_runner = !queue.waiting.is_empty();
        queue.waiting.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::Topic::{Command, Health, Opening};
    use super::*;

    #[test]
    fn a_full_queue_stays_bounded_and_keeps_the_latest_on_each_topic_in_order() {
        let (mut queue, (tell, told)) = (Queue::default(), std::sync::mpsc::channel());
        let topics = [[Command; 100], [Opening; 100], [Health; 100]].concat();
        for (number, topic) in topics.into_iter().enumerate() {
            let tell = tell.clone();
            let work = Box::new(move || tell.send(number).unwrap());
            queue.push(Notification { topic, work });
        }
        queue.waiting.into_iter().for_each(|it| (it.work)());
        let expected = (100 - MAX_WAITING..100).chain([199, 299]);
        assert_eq!(Vec::from_iter(told.try_iter()), Vec::from_iter(expected));
    }
}
