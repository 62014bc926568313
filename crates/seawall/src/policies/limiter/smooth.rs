//! Permits that arrive one at a time: the generic cell rate algorithm.
//!
//! The whole state is the moment at which every spent permit will have been earned back. Only
//! `try_take` may be called without the limiter's lock.
//!
//! That moment means nothing without the pace that goes with it. So a taker reads the word first
//! and the pace second, and each change of pace moves the word to a new range of values. A taker
//! that saw any of the old pace then fails its compare-and-swap.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::Limit;
use crate::base::{AtomicNanos, AtomicU64, Nanos, Padded};

/// How far a change of pace moves the word: over two years.
const RANGE: u64 = 1 << 56;

#[derive(Debug, Default)]
pub(super) struct Smooth {
    /// When every spent permit will have been earned back (the "moment of rest"), plus `offset`.
    word: Padded<AtomicU64>,
    offset: AtomicU64,
    /// The time that earns one permit. Zero in the other mode, and while the pace changes.
    interval: AtomicNanos,
    burst: AtomicU64,
    /// The moment of rest just after the latest promise.
    last_promise: AtomicNanos,
}

impl Smooth {
    #[inline]
    pub fn try_take(&self, now: Nanos, permits: u32) -> bool {
        self.take(now, permits, Nanos::ZERO).is_ok()
    }

    #[inline]
    fn take(&self, now: Nanos, permits: u32, patience: Nanos) -> Result<Nanos, Nanos> {
        let mut wait = Nanos::NEVER;
        let taken = self.word.0.fetch_update(AcqRel, Acquire, |word| {
            let interval = self.interval.load(Acquire);
            let after = self.rested_at(word).max(now) + interval * permits.into();
            wait = after - (now + interval * self.burst.load(Relaxed));
            let is_allowed = interval != Nanos::ZERO && after != Nanos::NEVER && wait <= patience;
            is_allowed.then(|| self.word_for(after))
        });
        taken.map(|_| wait).map_err(|_| wait)
    }

    #[inline]
    fn rested_at(&self, word: u64) -> Nanos {
        Nanos(word.wrapping_sub(self.offset.load(Relaxed)))
    }

    #[inline]
    fn word_for(&self, rested_at: Nanos) -> u64 {
        rested_at.0.wrapping_add(self.offset.load(Relaxed))
    }

    /// Takes the permits if they are due within `patience`. Either way, says when they are due.
    pub fn reserve(&self, now: Nanos, permits: u32, patience: Nanos) -> Result<Nanos, Nanos> {
        let wait = self.take(now, permits, patience)?;
        if wait != Nanos::ZERO {
            self.last_promise
                .store(now + wait + self.capacity(), Relaxed);
        }
        Ok(wait)
    }

    pub fn start(&self, limit: &Limit, burst: u32, now: Nanos, balance: i64) {
        self.resume(limit.interval(), burst, now, balance, Nanos::ZERO);
    }

    /// Keeps the balance, and the share of the next permit that has been earned.
    pub fn change_pace(&self, limit: &Limit, burst: u32, now: Nanos) {
        let ((rested_at, before), interval) = (self.pause(), limit.interval());
        let balance = self.balance_at(rested_at, before, now);
        let earned = (before.0 - (rested_at - now).0 % before.0) % before.0;
        let earned = u128::from(earned) * u128::from(interval.0) / u128::from(before.0);
        self.resume(interval, burst, now, balance, Nanos(earned as u64));
    }

    /// Returns the last balance.
    pub fn stop(&self, now: Nanos) -> i64 {
        let (rested_at, interval) = self.pause();
        self.balance_at(rested_at, interval, now)
    }

    /// Shuts out takers, even those part-way through. Returns the last moment of rest and interval.
    fn pause(&self) -> (Nanos, Nanos) {
        let interval = self.interval.load(Relaxed);
        self.interval.store(Nanos::ZERO, Relaxed);
        let rested_at = self.rested_at(self.word.0.fetch_add(RANGE, AcqRel));
        self.offset.fetch_add(RANGE, Relaxed);
        (rested_at, interval)
    }

    fn resume(&self, interval: Nanos, burst: u32, now: Nanos, balance: i64, earned: Nanos) {
        let spent = u64::try_from(i64::from(burst).saturating_sub(balance)).unwrap_or(0);
        let rested_at = now + (interval * spent - earned);
        self.word.0.store(self.word_for(rested_at), Release);
        self.burst.store(burst.into(), Relaxed);
        self.interval.store(interval, Release);
    }

    pub fn balance(&self, now: Nanos) -> i64 {
        self.balance_at(self.full_at(), self.interval.load(Relaxed), now)
    }

    pub fn full_at(&self) -> Nanos {
        self.rested_at(self.word.0.load(Relaxed))
    }

    pub fn wait_for(&self, now: Nanos, permits: u64) -> Nanos {
        self.full_at().max(now) + self.interval.load(Relaxed) * permits - (now + self.capacity())
    }

    /// Takes the permits whether they are there or not.
    pub fn owe(&self, now: Nanos, permits: u32) {
        let _wait = self.take(now, permits, Nanos::NEVER);
    }

    /// Gives back permits, less what they have earned back in the time `unused`.
    pub fn credit(&self, permits: u32, unused: Nanos) {
        let span = self.interval.load(Relaxed) * permits.into() - unused;
        self.change(|rested_at| rested_at - span);
    }

    pub fn delay_rest_to(&self, moment: Nanos) {
        self.change(|rested_at| rested_at.max(moment));
    }

    fn change(&self, to: impl Fn(Nanos) -> Nanos) {
        let always = |word| Some(self.word_for(to(self.rested_at(word))));
        let _previous = self.word.0.fetch_update(Relaxed, Relaxed, always);
    }

    fn balance_at(&self, rested_at: Nanos, interval: Nanos, now: Nanos) -> i64 {
        let spent = (rested_at - now).0.div_ceil(interval.0);
        (self.burst.load(Relaxed) as i64).saturating_sub_unsigned(spent)
    }

    /// Takes back the latest promises, unless a later permit has been taken since.
    pub fn refund(&self, permits: u64) {
        let promised = self.last_promise.load(Relaxed);
        let earlier = promised - self.interval.load(Relaxed) * permits;
        let (from, to) = (self.word_for(promised), self.word_for(earlier));
        let refunded = self.word.0.compare_exchange(from, to, Relaxed, Relaxed);
        if refunded.is_ok() {
            self.last_promise.store(earlier, Relaxed);
        }
    }

    pub fn drain(&self, now: Nanos) {
        self.delay_rest_to(now + self.capacity());
    }

    fn capacity(&self) -> Nanos {
        self.interval.load(Relaxed) * self.burst.load(Relaxed)
    }
}
