//! What the work nested in one call's attempts has done that limits further attempts.

use std::mem;
use std::sync::Arc;

use super::JobWatch;
use crate::base::{Mutex, Nanos};

/// Keyed writes beyond this many count as plain ones, which bounds the ledger of a long attempt.
const MOST_KEYED_WRITES: usize = 64;

/// All the attempts of a call share one. Most calls never have one.
#[derive(Debug, Default)]
pub struct Ledger {
    /// The nested writes that are in flight or may have taken effect.
    writes: u32,
    /// The attempt that made them. No other may make any.
    writer: u32,
    /// An attempt that must have no hedge beside it.
    sole_attempt: Option<u32>,
    abandoned: Vec<AbandonedJob>,
    /// The nested writes that are safe to repeat for as long as they keep their idempotency keys.
    keyed_writes: Vec<KeyedWrite>,
    /// A bit for each [`Setback`].
    setbacks: u8,
    /// For how long slow dependencies with limits of their own have held up the attempt, and until when.
    delay: (Nanos, Nanos),
    is_waiting_for_input: bool,
    last_input: Nanos,
}

/// What has gone wrong for a nested call, where that matters to the calls around it.
#[derive(Clone, Copy, Debug)]
pub enum Setback {
    /// It has failed although it was retried.
    SpentRetries,
    /// Its own policies have dealt with that: a breaker has counted the failure, or one has held the call back.
    Contained,
    /// Its dependency is known to be what failed, as after a timeout or an HTTP 500.
    DependencyFailed,
    /// Its dependency was taking no work, whatever that was.
    Unavailable,
}

/// The hashes of a write's idempotency key, and of where it goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WriteKey {
    pub key: u64,
    pub target: u64,
}

#[derive(Debug)]
struct KeyedWrite {
    key: WriteKey,
    /// The latest attempt to have made it.
    attempt: u32,
    /// How many of its sendings may have taken effect.
    sendings: u32,
}

/// How an upload is going.
#[derive(Clone, Copy, Debug)]
pub enum Input {
    Awaited,
    PassedAt(Nanos),
}

#[derive(Debug)]
struct AbandonedJob {
    watch: JobWatch,
    attempt: u32,
    holds_slots: bool,
}

/// One attempt's handle to its call's ledger.
#[derive(Clone, Debug, Default)]
pub struct AttemptLink {
    ledger: Arc<Mutex<Ledger>>,
    /// Tells the attempts of a call apart. It is zero for the attempt in which the ledger was made.
    pub attempt: u32,
}

/// # For nested work
impl AttemptLink {
    pub(super) fn is_of_same_call(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.ledger, &other.ledger)
    }

    /// Returns `false` if another attempt has made a write.
    pub(super) fn try_add_write(&self) -> bool {
        let mut ledger = self.ledger.lock();
        if ledger.writes > 0 && ledger.writer != self.attempt {
            return false;
        }
        ledger.writes = ledger.writes.saturating_add(1);
        (ledger.writer, ledger.sole_attempt) = (self.attempt, Some(self.attempt));
        true
    }

    pub(super) fn remove_write(&self) {
        self.ledger.lock().writes -= 1;
    }

    pub(super) fn forbid_hedges(&self) {
        let mut ledger = self.ledger.lock();
        if ledger.writes == 0 {
            ledger.sole_attempt = Some(self.attempt);
        }
    }

    /// Returns `false` for a new key while an earlier attempt has sent the same target one that this
    /// attempt has not repeated. The operation is then making its keys afresh, and the provider would act twice.
    pub(super) fn try_add_keyed_write(&self, key: WriteKey) -> bool {
        let (mut ledger, attempt) = (self.ledger.lock(), self.attempt);
        let writes = &mut ledger.keyed_writes;
        if let Some(write) = writes.iter_mut().find(|it| it.key == key) {
            (write.attempt, write.sendings) = (attempt, write.sendings.saturating_add(1));
        } else if writes
            .iter()
            .any(|it| it.key.target == key.target && it.attempt != attempt)
        {
            return false;
        } else if writes.len() < MOST_KEYED_WRITES {
            writes.push(KeyedWrite {
                key,
                attempt,
                sendings: 1,
            });
        } else {
            drop(ledger);
            return self.try_add_write();
        }
        true
    }

    pub(super) fn remove_keyed_write(&self, key: WriteKey) {
        self.ledger.lock().keyed_writes.retain_mut(|write| {
            write.sendings -= u32::from(write.key == key);
            write.sendings > 0
        });
    }

    pub(super) fn note_setback(&self, setback: Setback) {
        self.ledger.lock().setbacks |= 1 << setback as u8;
    }

    /// Nested calls can run side by side, so only the part since the last delay ended is added.
    pub(super) fn note_delay(&self, delay: Nanos, now: Nanos) {
        let (total, until) = &mut self.ledger.lock().delay;
        *total = (*total + delay.min(now - *until)).max(delay);
        *until = now.max(*until);
    }

    pub(super) fn note_input(&self, input: Input) {
        let mut ledger = self.ledger.lock();
        ledger.is_waiting_for_input = matches!(input, Input::Awaited);
        if let Input::PassedAt(moment) = input {
            ledger.last_input = moment;
        }
    }

    pub(super) fn add_abandoned(&self, watch: &JobWatch) {
        let abandoned = &mut self.ledger.lock().abandoned;
        abandoned.retain(|job| job.watch.is_running());
        abandoned.push(AbandonedJob {
            watch: watch.clone(),
            attempt: self.attempt,
            holds_slots: false,
        });
    }
}

/// # For the call itself
impl AttemptLink {
    pub fn has_writes(&self) -> bool {
        self.ledger.lock().writes > 0
    }

    /// Refuses the writes that work which was left behind has yet to start. Returns whether any had started.
    pub fn close(&self) -> bool {
        let mut ledger = self.ledger.lock();
        // This is a write by an attempt that does not exist, and so shuts out all that do.
        (ledger.writes, ledger.writer) = (ledger.writes.saturating_add(1), u32::MAX);
        ledger.writes > 1
    }

    /// Whether nested work has reported nothing but delays, and none is left that could report more.
    pub fn is_quiet(&self) -> bool {
        let ledger = self.ledger.lock();
        Arc::strong_count(&self.ledger) == 1
            && ledger.sole_attempt.is_none()
            && ledger.keyed_writes.is_empty()
            && ledger.abandoned.is_empty()
            && ledger.setbacks == 0
            && (ledger.is_waiting_for_input, ledger.last_input) == (false, Nanos::ZERO)
    }

    /// Whether nested work has reported `setback` since this was last asked.
    pub fn take_setback(&self, setback: Setback) -> bool {
        let (setbacks, bit) = (&mut self.ledger.lock().setbacks, 1 << setback as u8);
        mem::replace(setbacks, *setbacks & !bit) & bit != 0
    }

    /// The delay that nested work has reported since this was last asked.
    pub fn take_delay(&self) -> Nanos {
        mem::take(&mut self.ledger.lock().delay.0)
    }

    pub fn delay(&self) -> Nanos {
        self.ledger.lock().delay.0
    }

    pub fn has_setback(&self, setback: Setback) -> bool {
        self.ledger.lock().setbacks & 1 << setback as u8 != 0
    }

    pub fn is_waiting_for_input(&self) -> bool {
        self.ledger.lock().is_waiting_for_input
    }

    /// When the operation last passed on some input, or zero if it never has.
    pub fn last_input(&self) -> Nanos {
        self.ledger.lock().last_input
    }

    pub fn sole_attempt(&self) -> Option<u32> {
        self.ledger.lock().sole_attempt
    }

    /// Whether a job that some attempt stopped waiting for is still running.
    pub fn has_running_job(&self) -> bool {
        let abandoned = &self.ledger.lock().abandoned;
        abandoned.iter().any(|job| job.watch.is_running())
    }

    /// The jobs that this attempt has stopped waiting for. Each is returned once.
    pub fn take_abandoned(&self) -> Vec<JobWatch> {
        let abandoned = &mut self.ledger.lock().abandoned;
        let new = abandoned
            .iter_mut()
            .filter(|job| job.attempt == self.attempt && !job.holds_slots);
        new.map(|job| {
            job.holds_slots = true;
            job.watch.clone()
        })
        .collect()
    }
}
