//! One short stretch of calls to one subject, on one or more threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Context;
use std::time::{Duration, Instant};
use std::{fs, hint, panic, thread};

use crate::cases::Case;
use crate::runtime;
use crate::subject::Subject;

/// Short enough that many stretches escape interrupts and other processes.
const LENGTH: Duration = Duration::from_millis(5);

/// What all threads did in a stretch, summed.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub calls: u64,
    pub allocations: u64,
    elapsed: Duration,
    waited_for_cpu: Duration,
}

impl Sample {
    /// The mean time that a thread spent on a call.
    pub fn ns(&self) -> f64 {
        self.elapsed.as_nanos() as f64 / self.calls as f64
    }

    /// Whether every thread had a CPU for practically the whole stretch.
    pub fn undisturbed(&self) -> bool {
        self.waited_for_cpu < LENGTH / 10
    }

    /// Sums two samples.
    pub fn merge(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            allocations: self.allocations + other.allocations,
            elapsed: self.elapsed + other.elapsed,
            waited_for_cpu: self.waited_for_cpu + other.waited_for_cpu,
        }
    }
}

/// How to run a stretch.
pub struct Stretch {
    pub case: &'static Case,
    pub subject: Subject,
    pub threads: usize,
    /// Calls between two readings of the clock.
    pub batch: u64,
    /// Counting slows every allocation, so a stretch that counts is no good for timing.
    pub count_allocations: bool,
}

impl Stretch {
    /// Runs the stretch.
    ///
    /// # Panics
    ///
    /// If the calls do not end as the case expects.
    pub fn run(&self) -> Sample {
        let barrier = SpinBarrier(AtomicUsize::new(self.threads));
        let work = || runtime::in_task(|cx| self.run_thread(&barrier, cx));
        thread::scope(|scope| {
            let others: Vec<_> = (1..self.threads).map(|_| scope.spawn(work)).collect();
            let own = work();
            others
                .into_iter()
                .map(|other| other.join().unwrap_or_else(|e| panic::resume_unwind(e)))
                .fold(own, Sample::merge)
        })
    }

    fn run_thread(&self, barrier: &SpinBarrier, cx: &mut Context<'_>) -> Sample {
        let arrival = Arrival(barrier);
        let mut caller = self.subject.caller();
        let mut run_batch = |first: u64| {
            let inputs = first..first + self.batch;
            let tally = caller(inputs.clone(), cx);
            assert!(
                self.case.expect.holds(&inputs, tally),
                "{} in {}: expected {:?} for inputs {inputs:?}, got {tally:?}",
                self.subject.name,
                self.case.name,
                self.case.expect,
            );
        };
        // Fills the caches and whatever a library sets up on a thread's first call.
        run_batch(0);

        let mut sample = Sample::default();
        // Stopping at a time, not after a count, keeps an unfair lock's loser from finishing alone.
        let mut timed = || {
            let start = Instant::now();
            while sample.elapsed < LENGTH {
                run_batch(sample.calls);
                sample.calls += self.batch;
                sample.elapsed = start.elapsed();
            }
        };
        let waited_before = waited_for_cpu();
        drop(arrival);
        barrier.wait();
        if self.count_allocations {
            sample.allocations = allocation_counter::measure(&mut timed).count_total;
        } else {
            allocation_counter::opt_out(&mut timed);
        }
        sample.waited_for_cpu = waited_for_cpu().saturating_sub(waited_before);
        sample
    }
}

/// Counts the threads yet to arrive. A sleeping barrier would give the last one a head start.
struct SpinBarrier(AtomicUsize);

impl SpinBarrier {
    fn wait(&self) {
        while self.0.load(Ordering::Acquire) > 0 {
            hint::spin_loop();
        }
    }
}

/// Arrives at the barrier when dropped, so that a thread that panics leaves no other spinning.
struct Arrival<'a>(&'a SpinBarrier);

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Release);
    }
}

/// How long this thread has been runnable without a CPU. Zero where the system does not say.
fn waited_for_cpu() -> Duration {
    fs::read_to_string("/proc/thread-self/schedstat")
        .ok()
        .and_then(|fields| fields.split_whitespace().nth(1)?.parse().ok())
        .map_or(Duration::ZERO, Duration::from_nanos)
}
