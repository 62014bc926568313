//! News for a policy. It reaches the application's listeners, which may block or make calls of their
//! own, and so must not run on the thread that talks to the store.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use seawall::ThreadPool;

pub(crate) struct Errand {
    topic: Topic,
    work: Box<dyn FnOnce() + Send>,
}

/// The latest errand on a topic leaves the policy right, whether or not the earlier ones ran.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Topic {
    /// The link is degraded, or has healed.
    Health,
    /// An operator has moved the fleet's breaker.
    Order,
    /// The fleet's breaker has opened or closed.
    Opening,
}

impl Errand {
    pub fn new(topic: Topic, work: impl FnOnce() + Send + 'static) -> Self {
        let work = Box::new(work);
        Self { topic, work }
    }
}

/// If a listener is stuck for this many of a link's errands, each new one displaces the oldest on
/// its topic.
const MOST_WAITING: usize = 16;

/// One link's errands. They run in order, and take up at most one of the pool's threads.
#[derive(Clone, Default)]
pub(super) struct Errands(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Errand>,
    has_runner: bool,
}

impl Queue {
    fn push(&mut self, errand: Errand) {
        if self.waiting.len() >= MOST_WAITING {
            let outdated = self.waiting.iter().position(|it| it.topic == errand.topic);
            if let Some(place) = outdated {
                self.waiting.remove(place);
            }
        }
        self.waiting.push_back(errand);
    }
}

impl Errands {
    /// If the pool cannot start a thread, they wait for the next time.
    pub fn run(&self, errands: Vec<Errand>, pool: &ThreadPool) {
        let mut queue = self.lock();
        errands.into_iter().for_each(|errand| queue.push(errand));
        if !queue.has_runner && !queue.waiting.is_empty() {
            let this = self.clone();
            let runner =
                pool.submit(move || std::iter::from_fn(|| this.next()).for_each(|it| (it.work)()));
            queue.has_runner = runner.map(|runner| runner.detach()).is_ok();
        }
    }

    fn next(&self) -> Option<Errand> {
        let mut queue = self.lock();
        queue.has_runner = !queue.waiting.is_empty();
        queue.waiting.pop_front()
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::Topic::{Health, Opening, Order};
    use super::*;

    #[test]
    fn a_full_queue_stays_bounded_and_keeps_the_latest_on_each_topic_in_order() {
        let (mut queue, (tell, told)) = (Queue::default(), std::sync::mpsc::channel());
        let topics = [[Order; 100], [Opening; 100], [Health; 100]].concat();
        for (number, topic) in topics.into_iter().enumerate() {
            let tell = tell.clone();
            queue.push(Errand::new(topic, move || tell.send(number).unwrap()));
        }
        queue.waiting.into_iter().for_each(|it| (it.work)());
        let expected = (100 - MOST_WAITING..100).chain([199, 299]);
        assert_eq!(Vec::from_iter(told.try_iter()), Vec::from_iter(expected));
    }
}
