//! What an adaptive timeout knows of how long answers take.
//!
//! These are estimates, so threads update them with no lock, and may now and then lose an update.
//! Nearly every call only reads them.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use crate::base::{AtomicNanos, Nanos};

/// It gives up on nothing until it has seen this many answers.
const FEWEST_ANSWERS: u8 = 20;
const SAMPLE_GAP: Nanos = Nanos(100 * Nanos::MILLISECOND.0);
/// What is left of the longest latency after each sample. It halves in 14 seconds at the quickest.
const DECAY: f64 = 0.995;
/// An attempt may be stuck once it has taken this many times the longest latency.
const HEADROOM: u64 = 3;
/// Shorter delays come from garbage collectors and schedulers.
const SHORTEST_LIMIT: Nanos = Nanos(250 * Nanos::MILLISECOND.0);
/// Stands for the deadline of a call that has none.
const USUAL_DEADLINE: Nanos = Nanos(30 * Nanos::SECOND.0);
const MOST_CREDIT: u8 = 8;

#[derive(Debug, Default)]
pub(super) struct Usual {
    /// The longest that an answer has taken of late.
    longest: AtomicNanos,
    next_sample: AtomicNanos,
    /// When the newest request that has been answered was sent.
    newest_answered: AtomicNanos,
    answers: AtomicU8,
    /// How many more retries have been answered than have run out of time.
    credit: AtomicU8,
    has_given_up_since_answer: AtomicBool,
}

impl Usual {
    #[inline(always)]
    pub fn note_answer(&self, sent_at: Nanos, now: Nanos, is_retry: bool) {
        if is_retry
            || now >= self.next_sample.load(Relaxed)
            || now - sent_at > self.longest.load(Relaxed)
        {
            self.sample(sent_at, now, is_retry);
        }
    }

    #[cold]
    fn sample(&self, sent_at: Nanos, now: Nanos, is_retry: bool) {
        let mut longest = self.longest.load(Relaxed);
        if self.answers.load(Relaxed) < FEWEST_ANSWERS {
            self.answers.fetch_add(1, Relaxed);
        } else if now >= self.next_sample.load(Relaxed) {
            self.next_sample.store(now + SAMPLE_GAP, Relaxed);
            longest = longest.scale(DECAY);
        }
        self.longest.store(longest.max(now - sent_at), Relaxed);
        (self.newest_answered).store(sent_at.max(self.newest_answered.load(Relaxed)), Relaxed);
        self.has_given_up_since_answer.store(false, Relaxed);
        let credit = self.credit.load(Relaxed) + u8::from(is_retry);
        self.credit.store(credit.min(MOST_CREDIT), Relaxed);
    }

    /// If retries time out too, the first attempts may have been slow and not stuck. Their answers
    /// can only be seen by waiting for them.
    pub fn note_retry_timed_out(&self, waited: Nanos) {
        match self.credit.load(Relaxed).checked_sub(1) {
            Some(credit) => self.credit.store(credit, Relaxed),
            None => (self.longest).store(waited.max(self.longest.load(Relaxed)), Relaxed),
        }
    }

    /// How long to wait for an attempt that is `allowed` so long. The retry must get most of that.
    pub fn limit(&self, allowed: Nanos) -> Nanos {
        let least = Nanos(allowed.finite().unwrap_or(USUAL_DEADLINE).0 / 10).max(SHORTEST_LIMIT);
        let limit = least.max(self.longest.load(Relaxed) * HEADROOM);
        match self.answers.load(Relaxed) >= FEWEST_ANSWERS && limit * 3 <= allowed {
            true => limit,
            false => Nanos::NEVER,
        }
    }

    /// A request is stuck if a later one has been answered. If none has, the whole dependency may
    /// have paused and retries would add to its backlog, so only one is given up.
    pub fn gives_up(&self, sent_at: Nanos) -> bool {
        self.newest_answered.load(Relaxed) > sent_at
            || !self.has_given_up_since_answer.swap(true, Relaxed)
    }
}
