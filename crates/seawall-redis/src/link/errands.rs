//! News for a policy. It reaches the application's listeners, which may block or make calls of their
//! own, and so must not run on the thread that talks to the store.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use seawall::ThreadPool;

pub(crate) type Errand = Box<dyn FnOnce() + Send>;

/// If a listener is stuck for this many of a link's errands, the oldest are dropped.
const MOST_WAITING: usize = 16;

/// One link's errands. They run in order, and take up at most one of the pool's threads.
#[derive(Clone, Default)]
pub(super) struct Errands(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Errand>,
    has_runner: bool,
}

impl Errands {
    /// If the pool cannot start a thread, they wait for the next time.
    pub fn run(&self, errands: Vec<Errand>, pool: &ThreadPool) {
        let mut queue = self.lock();
        queue.waiting.extend(errands);
        let excess = queue.waiting.len().saturating_sub(MOST_WAITING);
        queue.waiting.drain(..excess);
        if !queue.has_runner && !queue.waiting.is_empty() {
            let this = self.clone();
            let runner =
                pool.submit(move || std::iter::from_fn(|| this.next()).for_each(|errand| errand()));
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
