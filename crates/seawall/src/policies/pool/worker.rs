//! The life of one of a pool's threads.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::engine::{Count, Engine};
use super::job::Job;
use crate::base::contain;

/// How often the last thread, which the queue keeps past its time, looks whether it may go.
const OVERTIME: Duration = Duration::from_secs(1);

pub(super) fn serve(engine: &Arc<Engine>) {
    while let Some(mut job) = next_job(engine) {
        if job.is_wanted() {
            engine.admit((engine.identity.clock.now() - job.submitted_at()).duration());
            if contain(|| job.run()) != Some(true) {
                engine.count(Count::Panicked);
            }
            engine.complete();
        } else {
            engine.count(Count::Cancelled);
        }
        // In this order, so that whoever has the result can count on the slot being free.
        engine.release(true);
        contain(|| job.deliver());
    }
}

/// Returns `None` when the thread has retired.
fn next_job(engine: &Engine) -> Option<Box<dyn Job>> {
    let idle_since = Instant::now();
    let mut state = engine.state.lock();
    loop {
        if let Some(job) = state.crew.take_job() {
            return Some(job);
        }
        let threads = state.crew.threads();
        let mut stay = (state.settings.keep_alive).saturating_sub(idle_since.elapsed());
        if stay.is_zero() || state.is_closed || threads > state.settings.get_max_threads() {
            if threads > 1 || state.queue.is_empty() {
                state.crew.retire();
                return None;
            }
            stay = OVERTIME;
        }
        let seat = state.crew.sit_down();
        drop(state);
        thread::park_timeout(stay);
        state = engine.state.lock();
        state.crew.stand_up(seat);
    }
}
