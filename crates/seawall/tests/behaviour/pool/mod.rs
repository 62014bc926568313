//! The thread-pool bulkhead.

mod abandoning;
mod limiting;
mod offloading;
mod sizing;
mod tasks;
mod threads;

use std::sync::{Arc, Condvar, Mutex};

use seawall::{SubmittedJob, ThreadPool, ThreadPoolSettings};

use crate::support::*;

/// Its threads stay for as long as any test takes.
fn sized(core: u32, max: u32, queue: u32) -> ThreadPoolSettings {
    ThreadPool::builder()
        .core_threads(core)
        .max_threads(max)
        .queue_capacity(queue)
        .keep_alive(PATIENCE * 10)
}

fn pool(core: u32, max: u32, queue: u32) -> ThreadPool {
    sized(core, max, queue).build("p").unwrap()
}

/// How many slots are in use, and how many entries wait.
fn load(pool: &ThreadPool) -> (u32, u32) {
    let metrics = pool.metrics();
    (metrics.running, metrics.waiting)
}

/// Keeps jobs waiting until it is opened, and notes the order in which they came.
#[derive(Clone, Default)]
struct Latch(Arc<(Mutex<Passers>, Condvar)>);

#[derive(Default)]
struct Passers {
    arrived: Vec<u32>,
    is_open: bool,
}

impl Latch {
    fn pass(&self, id: u32) -> u32 {
        let (passers, opened) = &*self.0;
        let mut passers = passers.lock().unwrap();
        passers.arrived.push(id);
        let waited = opened.wait_timeout_while(passers, PATIENCE, |it| !it.is_open);
        assert!(!waited.unwrap().1.timed_out(), "nobody opened the latch");
        id
    }

    #[track_caller]
    fn submit(&self, pool: &ThreadPool, id: u32) -> SubmittedJob<u32> {
        let latch = self.clone();
        pool.submit(move || latch.pass(id)).unwrap()
    }

    fn arrived(&self) -> Vec<u32> {
        self.0.0.lock().unwrap().arrived.clone()
    }

    #[track_caller]
    fn await_arrivals(&self, count: usize) {
        wait_until(|| self.arrived().len() >= count);
    }

    fn open(&self) {
        self.0.0.lock().unwrap().is_open = true;
        self.0.1.notify_all();
    }
}

/// Its one thread is held at the latch by job 0.
fn stuck(pool: &ThreadPool) -> Latch {
    let latch = Latch::default();
    latch.submit(pool, 0).detach();
    latch.await_arrivals(1);
    latch
}

fn results(tasks: impl IntoIterator<Item = SubmittedJob<u32>>) -> Vec<u32> {
    tasks.into_iter().map(|task| task.wait().unwrap()).collect()
}
