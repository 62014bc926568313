//! The life of one of a pool's threads.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::job::Job;
use super::scheduler::{Count, Scheduler};
use crate::base::contain;

/// The last thread stays past its keep-alive while jobs are queued, and checks this often.
const RETIREMENT_CHECK: Duration = Duration::from_secs(1);

pub(super) fn serve(scheduler: &Arc<Scheduler>) {
    while let Some(mut job) = next_job(scheduler) {
        if job.try_start() {
            scheduler.admit((scheduler.identity.clock.now() - job.submitted_at()).duration());
            if contain(|| job.run()) != Some(true) {
                scheduler.count(Count::Panicked);
            }
            scheduler.complete();
        } else {
            scheduler.count(Count::Cancelled);
        }
        // In this order, so that whoever has the result can count on the slot being free.
        scheduler.release(true);
        contain(|| job.deliver());
    }
}

/// Returns `None` when the thread has retired.
fn next_job(scheduler: &Scheduler) -> Option<Box<dyn Job>> {
    let idle_since = Instant::now();
    let mut state = scheduler.state.lock();
    loop {
        if let Some(job) = state.workers.take_job() {
            return Some(job);
        }
        let threads = state.workers.threads();
        let mut stay = (state.settings.keep_alive).saturating_sub(idle_since.elapsed());
        if stay.is_zero() || state.is_closed || threads > state.settings.get_max_threads() {
            if threads > 1 || state.queue.is_empty() {
                state.workers.retire();
                return None;
            }
            stay = RETIREMENT_CHECK;
        }
        let idle_key = state.workers.mark_idle();
        drop(state);
        thread::park_timeout(stay);
        state = scheduler.state.lock();
        state.workers.mark_awake(idle_key);
    }
}
