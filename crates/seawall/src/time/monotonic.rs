//! Keeps time going when the processor's counter jumps back, as it does after some suspends.
//!
//! The counter is cheap to read and the operating system's clock is not. So the counter is believed
//! for a short span, and is then checked against that clock. A jump back leaves the span too.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::Nanos;

/// How long the counter is believed for, and so the furthest that time can step back.
const SPAN: u64 = 10 * Nanos::MILLISECOND.0;

#[derive(Debug)]
pub(super) struct Monotonic {
    /// What is added to the counter, with wrapping, to give the time.
    offset: AtomicU64,
    /// The time at the last check.
    checked_at: AtomicU64,
    /// What the operating system's clock read then.
    reference: Mutex<Nanos>,
}

impl Monotonic {
    /// Time is zero at this reading of the counter, as is the reference.
    pub fn starting_at(counter: u64) -> Self {
        Self {
            offset: AtomicU64::new(counter.wrapping_neg()),
            checked_at: AtomicU64::new(0),
            reference: Mutex::new(Nanos::ZERO),
        }
    }

    #[inline(always)]
    pub fn read(&self, counter: impl Fn() -> u64, reference: impl FnOnce() -> Nanos) -> Nanos {
        let now = counter().wrapping_add(self.offset.load(Relaxed));
        match now.wrapping_sub(self.checked_at.load(Relaxed)) {
            ..SPAN => Nanos(now),
            _ => self.check(counter, reference),
        }
    }

    #[cold]
    #[inline(never)]
    fn check(&self, counter: impl Fn() -> u64, reference: impl FnOnce() -> Nanos) -> Nanos {
        let mut last_reference = (self.reference.lock()).unwrap_or_else(PoisonError::into_inner);
        let (reference, counter) = (reference(), counter());
        let checked_at = self.checked_at.load(Relaxed);
        let since_check = counter
            .wrapping_add(self.offset.load(Relaxed))
            .wrapping_sub(checked_at);
        let by_counter = u64::try_from(since_check.cast_signed()).unwrap_or(0);
        let by_reference = (reference - *last_reference).0;
        // The two differ a little anyway, and following the faster each time would add that up.
        let has_jumped = by_counter == 0 || by_counter + SPAN < by_reference;
        let now = checked_at + if has_jumped { by_reference } else { by_counter };
        self.offset.store(now.wrapping_sub(counter), Relaxed);
        self.checked_at.store(now, Relaxed);
        *last_reference = reference;
        Nanos(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: u64 = 3600 * Nanos::SECOND.0;

    #[test]
    fn time_goes_on_however_far_the_counter_jumps_back() {
        for step in [Nanos::MILLISECOND.0, Nanos::SECOND.0, 2 * HOUR] {
            for jump in [1500 * Nanos::MILLISECOND.0, HOUR, 100 * HOUR] {
                let time = Monotonic::starting_at(100 * HOUR);
                for real in (1..200).map(|steps| steps * step) {
                    let counter = 100 * HOUR + real - if real > 50 * step { jump } else { 0 };
                    let now = time.read(|| counter, || Nanos(real));
                    assert_eq!(now, Nanos(real), "steps of {step}, a jump of {jump}");
                }
            }
        }
    }

    #[test]
    fn a_steady_counter_is_seldom_checked() {
        let (time, mut checks) = (Monotonic::starting_at(HOUR), 0);
        for real in (0..1000).map(|steps| steps * Nanos::MILLISECOND.0) {
            time.read(
                || HOUR + real,
                || {
                    checks += 1;
                    Nanos(real)
                },
            );
        }
        assert_eq!(checks, 99);
    }
}
