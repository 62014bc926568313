//! The slots of a pool, and the one queue in which jobs and calls wait for them.
//!
//! A slot that is given back passes to the oldest entry, and so does one that a full queue adds. So
//! nobody overtakes. A call that is no longer in the queue has been handed a slot.
//!
//! Only an arrival can be refused. While a job is queued the pool keeps at least one thread, so a
//! job that gets its slot when no thread can be spawned waits for one of those that there are.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use super::job::Job;
use super::workers::Workers;
use super::{ThreadPoolMetrics, ThreadPoolSettings, worker};
use crate::base::{AfterUnlock, Counters, Mutex, OneLine, contain};
use crate::model::{Reason, Rejection};
use crate::observe::{EventKind, Identity, Level};

pub(super) struct Scheduler {
    pub identity: Identity,
    pub state: Mutex<State>,
    counters: Counters<5>,
}

pub(super) struct State {
    pub settings: ThreadPoolSettings,
    pub workers: Workers,
    pub queue: BTreeMap<u64, Entry>,
    /// The last handle has been dropped.
    pub is_closed: bool,
    /// The slots in use.
    running: u32,
    arrivals: u64,
}

pub(super) enum Entry {
    Job(Box<dyn Job>),
    Call(Option<Waker>),
}

pub(super) struct Arrival {
    pub place: u64,
    pub has_slot: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Count {
    Admitted,
    Completed,
    Rejected,
    Cancelled,
    Panicked,
}

impl Entry {
    fn is_job(&self) -> bool {
        matches!(self, Self::Job(_))
    }
}

impl State {
    /// How many slots can be had without a full queue. Threads that it has grown count while they last.
    fn open_slots(&self) -> u32 {
        let max = self.settings.get_max_threads();
        if self.settings.grow_first {
            return max;
        }
        (self.settings.get_core_threads()).max(self.workers.threads().min(max))
    }

    fn is_below_max(&self) -> bool {
        self.running < self.settings.get_max_threads()
    }
}

impl Scheduler {
    pub fn new(identity: Identity, settings: ThreadPoolSettings) -> Arc<Self> {
        let state = State {
            settings,
            workers: Workers::default(),
            queue: BTreeMap::new(),
            is_closed: false,
            running: 0,
            arrivals: 0,
        };
        Arc::new(Self {
            identity,
            state: Mutex::new(state),
            counters: Counters::default(),
        })
    }

    /// Gives `entry` a slot or a place in the queue, or hands it back.
    pub fn arrive(
        self: &Arc<Self>,
        entry: Entry,
        may_wait: bool,
    ) -> Result<Arrival, (Reason, Entry)> {
        let mut state = self.state.lock();
        let has_slot = state.queue.is_empty() && state.running < state.open_slots();
        let has_place = may_wait && state.queue.len() < state.settings.queue_capacity as usize;
        let must_grow = !has_slot && !has_place;
        let can_grow = state.is_below_max() && (may_wait || state.queue.is_empty());
        if must_grow && !can_grow {
            return Err((Reason::BulkheadFull, entry));
        }
        let starts_one = has_slot || must_grow;
        let oldest = state.queue.values().next().unwrap_or(&entry);
        let needs_thread =
            (starts_one && oldest.is_job()) || (entry.is_job() && state.workers.threads() == 0);
        if needs_thread && !self.provide_thread(&mut state) {
            return Err((Reason::SpawnFailed, entry));
        }
        state.arrivals += 1;
        let place = state.arrivals;
        state.queue.insert(place, entry);
        let granted = starts_one.then(|| self.start_oldest(&mut state)).flatten();
        let has_slot = state.queue.is_empty();
        drop(state);
        wake(granted);
        Ok(Arrival { place, has_slot })
    }

    /// Returns the waker of a call that now has a slot.
    fn start_oldest(self: &Arc<Self>, state: &mut State) -> Option<Waker> {
        let (_, entry) = state.queue.pop_first()?;
        state.running += 1;
        match entry {
            Entry::Call(waker) => waker,
            Entry::Job(job) => {
                self.provide_thread(state);
                state.workers.assign(job);
                None
            }
        }
    }

    fn provide_thread(self: &Arc<Self>, state: &mut State) -> bool {
        state.workers.provide_thread(|| {
            // A thread's name cannot hold a null character.
            let mut thread = thread::Builder::new().name(OneLine(&self.identity.name).to_string());
            if let Some(bytes) = state.settings.stack_size {
                thread = thread.stack_size(bytes);
            }
            let scheduler = Arc::clone(self);
            thread.spawn(move || worker::serve(&scheduler)).is_ok()
        })
    }

    /// Gives back the slot of a call, or of a job whose thread is then free for the next.
    pub fn release(self: &Arc<Self>, was_job: bool) {
        let mut state = self.state.lock();
        if was_job {
            state.workers.end_job();
        }
        state.running -= 1;
        let granted = (state.is_below_max()).then(|| self.start_oldest(&mut state));
        drop(state);
        wake(granted.flatten());
    }

    /// Ready once the call has been handed a slot.
    pub fn poll_call(&self, place: u64, waker: &Waker) -> Poll<()> {
        let mut waker = Some(waker.clone());
        match self.state.lock().queue.get_mut(&place) {
            Some(Entry::Call(stored)) => mem::swap(stored, &mut waker),
            _ => return Poll::Ready(()),
        }
        Poll::Pending
    }

    /// Takes an entry out of the queue. `None` means that it has been handed a slot.
    pub fn withdraw(&self, place: u64) -> Option<Entry> {
        self.state.lock().queue.remove(&place)
    }

    pub fn reconfigure(self: &Arc<Self>, settings: ThreadPoolSettings) -> AfterUnlock {
        let mut state = self.state.lock();
        let replaced = mem::replace(&mut state.settings, settings);
        let mut granted = Vec::new();
        while !state.queue.is_empty() {
            let overflows = state.queue.len() > state.settings.queue_capacity as usize;
            if state.running >= state.open_slots() && !(overflows && state.is_below_max()) {
                break;
            }
            granted.extend(self.start_oldest(&mut state));
        }
        state.workers.wake_all();
        Box::new(move || {
            wake(granted);
            drop(replaced);
        })
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.workers.wake_all();
    }

    pub fn metrics(&self) -> ThreadPoolMetrics {
        let count = |count| self.counters.get(count as usize);
        let state = self.state.lock();
        let (max_threads, waiting) = (state.settings.get_max_threads(), state.queue.len());
        let queue_capacity = state.settings.queue_capacity;
        ThreadPoolMetrics {
            core_threads: state.settings.get_core_threads(),
            max_threads,
            threads: state.workers.threads(),
            running: state.running,
            available: max_threads.saturating_sub(state.running),
            queue_capacity,
            waiting: waiting as u32,
            queue_remaining: queue_capacity.saturating_sub(waiting as u32),
            admitted: count(Count::Admitted),
            completed: count(Count::Completed),
            rejected: count(Count::Rejected),
            cancelled: count(Count::Cancelled),
            panicked: count(Count::Panicked),
        }
    }

    pub fn count(&self, count: Count) {
        self.counters.add(count as usize);
    }

    pub fn admit(&self, wait: Duration) {
        self.count(Count::Admitted);
        (self.identity).emit(Level::Routine, move || EventKind::Admitted { wait });
    }

    pub fn complete(&self) {
        self.count(Count::Completed);
        self.identity.emit(Level::Routine, || EventKind::Finished);
    }

    pub fn refuse(&self, reason: Reason) -> Rejection {
        self.count(Count::Rejected);
        self.identity.refuse(reason, None)
    }
}

/// A waker is the user's code, so this has to be outside the lock.
fn wake(granted: impl IntoIterator<Item = Waker>) {
    for waker in granted {
        contain(|| waker.wake());
    }
}
