//! Crowds of threads, and a limit on how long they may take.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// How long a test waits in real time for something that should take a moment.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// More threads than a policy has stripes.
pub fn crowd_size() -> u64 {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    (cores * 2).clamp(8, 256).next_power_of_two() as u64 + 4
}

/// Runs `work` on a crowd of new threads, of which none exits before all are done.
pub fn in_a_crowd(work: impl Fn(u64) + Sync) {
    let barrier = Barrier::new(crowd_size() as usize);
    let member = |number| {
        barrier.wait();
        let _last = OnDrop(|| _ = barrier.wait());
        work(number);
    };
    thread::scope(|scope| {
        let spawn = |number| scope.spawn(move || member(number));
        let threads: Vec<_> = (0..crowd_size()).map(spawn).collect();
        // Unlike the end of the scope, this waits for their thread-locals to be dropped.
        threads.into_iter().for_each(|each| each.join().unwrap());
    });
}

/// Repeats `meddle` on another thread for as long as `work` takes.
pub fn while_meddling(mut meddle: impl FnMut() + Send, work: impl FnOnce()) {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                meddle();
            }
        });
        let _last = OnDrop(|| is_done.store(true, Relaxed));
        work();
    });
}

/// Turns a deadlock or a lost wake-up into a failure.
pub fn without_hanging(test: fn()) {
    let (running, stopped) = mpsc::channel::<()>();
    let test = thread::spawn(move || {
        let _running = running;
        test();
    });
    let waited = stopped.recv_timeout(PATIENCE);
    assert_eq!(waited, Err(RecvTimeoutError::Disconnected), "it hangs");
    test.join().unwrap_or_else(|panic| resume_unwind(panic));
}

pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
