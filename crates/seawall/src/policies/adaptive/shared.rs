//! The admission behind its lock, and the counters that let calls avoid that lock while there is no limit.
//!
//! Each thread counts the slots that it takes and gives back, so that the calls running are known
//! from the moment that a limit is needed. Until then, only failures and an answer now and then
//! take the lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::AdaptiveLimitSettings;
use super::admission::{Admission, Load};
use crate::base::{AtomicBool, AtomicNanos, Counters, Mutex, Nanos};
use crate::model::PolicyKind;
use crate::observe::{EventKind, Identity, Level};
use crate::policies::Granted;
use crate::time::{Alarm, Clock};

pub(super) const TAKEN: usize = 0;
pub(super) const GIVEN_BACK: usize = 1;
pub(super) const STREAMS_BEGUN: usize = 2;
pub(super) const STREAMS_ENDED: usize = 3;

pub(super) struct Shared {
    pub identity: Identity,
    /// There is no limit, so a call only has to be counted.
    pub is_free: AtomicBool,
    /// While it is free, answers before this are not looked at.
    pub next_sample: AtomicNanos,
    pub counters: Counters<4>,
    /// Boxed, so that writing to it does not take the cache line that every call reads.
    pub locked: Box<Mutex<Locked>>,
    this: Weak<Self>,
}

#[derive(Default)]
pub(super) struct Locked {
    pub admission: Admission,
    pub rejected: u64,
    /// The slots that were taken for something other than an admitted call.
    pub not_admitted: u64,
    /// How many calls had been answered or had ended at the last sample.
    pub sampled: u64,
    /// Serves a waiter once the pause between calls is over.
    alarm: Option<Box<Alarm>>,
}

/// What has to wait until the lock is released.
#[must_use]
pub(super) struct Aftermath {
    _granted: Granted,
    limits: (u32, u32),
}

impl Shared {
    pub fn new(name: &str, clock: &Clock, settings: AdaptiveLimitSettings) -> Arc<Self> {
        let shared = Arc::new_cyclic(|this| Self {
            identity: Identity::new(PolicyKind::AdaptiveLimit, name, clock),
            is_free: AtomicBool::new(false),
            next_sample: AtomicNanos::default(),
            counters: Counters::default(),
            locked: Box::default(),
            this: this.clone(),
        });
        drop(shared.update(clock.now(), |locked| {
            locked.admission.search.reconfigure(settings)
        }));
        shared
    }

    /// The ends are read first, so that a call which passes meanwhile errs towards more load.
    pub fn load(&self) -> Load {
        let count = |counter| self.counters.get(counter);
        let (given_back, streams_begun) = (count(GIVEN_BACK), count(STREAMS_BEGUN));
        let in_u32 = |calls| u32::try_from(calls).unwrap_or(u32::MAX);
        Load {
            streaming: in_u32(streams_begun.saturating_sub(count(STREAMS_ENDED))),
            running: in_u32(count(TAKEN).saturating_sub(given_back)),
        }
    }

    /// Applies `change`, serves the waiters that it has made room for, and announces a new limit.
    pub fn with_lock<R>(&self, now: Nanos, change: impl FnOnce(&mut Locked) -> R) -> R {
        let (result, aftermath) = self.update(now, change);
        self.announce(aftermath);
        result
    }

    pub fn update<R>(&self, now: Nanos, change: impl FnOnce(&mut Locked) -> R) -> (R, Aftermath) {
        let mut granted = Granted::default();
        let locked = &mut *self.locked.lock();
        let before = locked.admission.limit();
        let result = change(locked);
        let admission = &mut locked.admission;
        admission.follow_search();
        if !admission.queue.is_empty() {
            let served = admission.serve(self.load(), now, &mut granted);
            (0..served).for_each(|_| self.counters.add(TAKEN));
        }
        let limits = (before, admission.limit());
        if self.is_free.load(Relaxed) != (limits.1 == u32::MAX) {
            self.is_free.store(limits.1 == u32::MAX, Relaxed);
        }
        self.set_alarm(locked, now);
        (
            result,
            Aftermath {
                _granted: granted,
                limits,
            },
        )
    }

    pub fn announce(&self, aftermath: Aftermath) {
        let (from, to) = aftermath.limits;
        drop(aftermath);
        if from != to {
            self.identity
                .emit(Level::Notable, || EventKind::LimitChanged { from, to });
        }
    }

    fn set_alarm(
        &self,
        Locked {
            admission, alarm, ..
        }: &mut Locked,
        now: Nanos,
    ) {
        let at = admission.next_start;
        if admission.queue.is_empty() || at <= now {
            *alarm = None;
        } else if alarm.as_ref().is_none_or(|alarm| alarm.at != at) {
            let this = self.this.clone();
            *alarm = Some(Box::new(Alarm::set(&self.identity.clock, at, move || {
                if let Some(this) = this.upgrade() {
                    this.with_lock(this.identity.clock.now().max(at), |_| ());
                }
            })));
        }
    }
}
