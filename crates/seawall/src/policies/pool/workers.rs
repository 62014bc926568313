//! A pool's threads, and the jobs that hold a slot. It lives under the scheduler's lock.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::thread::{self, Thread};

use super::job::Job;

#[derive(Default)]
pub(super) struct Workers {
    threads: u32,
    /// The last to fall idle is the first to be woken, so that a surplus can retire.
    idle: BTreeMap<u64, Thread>,
    next_idle_key: u64,
    /// The jobs that are running or ready.
    jobs: u32,
    ready: VecDeque<Box<dyn Job>>,
}

impl Workers {
    pub fn threads(&self) -> u32 {
        self.threads
    }

    /// Makes sure that a thread is awake to take one more job. Returns `false` if that takes a new
    /// thread, and `spawn` fails.
    pub fn provide_thread(&mut self, spawn: impl FnOnce() -> bool) -> bool {
        let awake = self.threads - self.idle.len() as u32;
        if awake > self.jobs {
            return true;
        }
        if let Some((_, thread)) = self.idle.pop_last() {
            thread.unpark();
            return true;
        }
        let has_spawned = spawn();
        self.threads += u32::from(has_spawned);
        has_spawned
    }

    pub fn assign(&mut self, job: Box<dyn Job>) {
        self.jobs += 1;
        self.ready.push_back(job);
    }

    pub fn take_job(&mut self) -> Option<Box<dyn Job>> {
        self.ready.pop_front()
    }

    pub fn end_job(&mut self) {
        self.jobs -= 1;
    }

    /// Marks this thread as idle, and returns the key that `mark_awake` needs.
    pub fn mark_idle(&mut self) -> u64 {
        self.next_idle_key += 1;
        self.idle.insert(self.next_idle_key, thread::current());
        self.next_idle_key
    }

    pub fn mark_awake(&mut self, idle_key: u64) {
        self.idle.remove(&idle_key);
    }

    pub fn retire(&mut self) {
        self.threads -= 1;
    }

    /// Makes each idle thread consider again whether to stay.
    pub fn wake_all(&mut self) {
        for thread in mem::take(&mut self.idle).into_values() {
            thread.unpark();
        }
    }
}
