//! A pool's threads, and the jobs that hold a slot. It lives under the engine's lock.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::thread::{self, Thread};

use super::job::Job;

#[derive(Default)]
pub(super) struct Crew {
    threads: u32,
    /// The last to fall idle is the first to be woken, so that a surplus can retire.
    idle: BTreeMap<u64, Thread>,
    seats_so_far: u64,
    /// The jobs that are running or ready.
    jobs: u32,
    ready: VecDeque<Box<dyn Job>>,
}

impl Crew {
    pub fn threads(&self) -> u32 {
        self.threads
    }

    /// Sees to it that a thread is on its way to one more job. Returns `false` if that takes a new
    /// thread, and `spawn` fails.
    pub fn hire(&mut self, spawn: impl FnOnce() -> bool) -> bool {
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

    /// Marks this thread as idle, and returns its seat.
    pub fn sit_down(&mut self) -> u64 {
        self.seats_so_far += 1;
        self.idle.insert(self.seats_so_far, thread::current());
        self.seats_so_far
    }

    pub fn stand_up(&mut self, seat: u64) {
        self.idle.remove(&seat);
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
