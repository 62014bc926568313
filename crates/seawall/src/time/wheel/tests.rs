//! The timing wheel, against a sorted list of deadlines.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::{KEPT_CAPACITY, Nanos, STEPS_PER_ADVANCE, TICK_BITS, Wheel};

const TICK: u64 = 1 << TICK_BITS;

#[derive(Clone, Debug)]
enum Step {
    Insert(u64),
    InsertOverdue(u64),
    /// So many at once that one `advance` cannot move them all.
    InsertCrowd(u64),
    Remove(Index),
    /// Calls `advance` once, even if it has more to do.
    Advance(u64),
    /// Sleeps as the timer thread does: until the time that the wheel names.
    AdvanceAsTold,
}

/// Every level is as likely as any other, and so are the edges of its buckets.
fn spans(highest_bit: u32) -> impl Strategy<Value = u64> {
    (0..=highest_bit, any::<u64>(), 0..4).prop_map(|(bit, random, edge)| match edge {
        0 => 1 << bit,
        1 => (1 << bit) - 1,
        _ => random >> (63 - bit),
    })
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        30 => prop_oneof![spans(36), spans(63)].prop_map(Step::Insert),
        3 => spans(40).prop_map(Step::InsertOverdue),
        1 => spans(40).prop_map(Step::InsertCrowd),
        15 => any::<Index>().prop_map(Step::Remove),
        30 => prop_oneof![9 => spans(36), 1 => spans(56)].prop_map(Step::Advance),
        10 => Just(Step::AdvanceAsTold),
    ]
}

/// A deadline, and a number that tells timers apart.
type Timer = (u64, usize);

struct Pair {
    wheel: Wheel<Timer>,
    pending: BTreeSet<Timer>,
    keys: Vec<(u32, Timer)>,
    inserted: usize,
    now: u64,
}

impl Pair {
    fn new() -> Self {
        Self {
            wheel: Wheel::new(),
            pending: BTreeSet::new(),
            keys: Vec::new(),
            inserted: 0,
            now: 0,
        }
    }

    fn insert(&mut self, deadline: u64) {
        // No clock reaches the end of the last tick.
        let deadline = deadline.min(u64::MAX - TICK);
        self.inserted += 1;
        let timer = (deadline, self.inserted);
        let key = self.wheel.insert(Nanos(deadline), timer);
        self.keys.push((key, timer));
        self.pending.insert(timer);
    }

    fn remove(&mut self, index: usize) {
        let (key, timer) = self.keys.swap_remove(index);
        let expected = self.pending.take(&timer);
        assert_eq!(self.wheel.pending(key).copied(), expected);
        assert_eq!(self.wheel.remove(key), expected);
    }

    /// Returns when the wheel wants to be advanced again.
    fn advance_to(&mut self, now: u64) -> u64 {
        self.now = self.now.max(now);
        let mut due = Vec::new();
        let Nanos(next) = self.wheel.advance(Nanos(self.now), &mut due);
        for timer in due {
            assert!(timer.0 <= self.now, "{timer:?} fired at {}", self.now);
            assert!(self.pending.remove(&timer), "{timer:?} was not pending");
        }
        match self.pending.first() {
            Some((earliest, _)) => {
                let latest_visit = earliest.next_multiple_of(TICK).max(self.now);
                assert!(next <= latest_visit, "sleeps until {next}, past {earliest}");
            }
            None => assert_eq!(next, u64::MAX),
        }
        next
    }

    fn fire_all(&mut self) {
        // A timer moves down through each level at most once.
        let (mut next, mut visits_left) = (self.now, 10 * self.pending.len() + 1);
        while !self.pending.is_empty() {
            visits_left = visits_left.checked_sub(1).expect("the wheel moves on");
            next = self.advance_to(next);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(0x5EA_3A11),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_timer_fires_early_or_late_or_is_lost(start in spans(62), steps in vec(steps(), 0..200)) {
        let mut pair = Pair::new();
        let mut next = pair.advance_to(start);
        for step in steps {
            let now = pair.now;
            match step {
                Step::Insert(span) => pair.insert(now.saturating_add(span)),
                Step::InsertOverdue(span) => pair.insert(now.saturating_sub(span)),
                Step::InsertCrowd(span) => {
                    for offset in 0..STEPS_PER_ADVANCE as u64 + 50 {
                        pair.insert(now.saturating_add(span + offset * (span >> 10)));
                    }
                }
                Step::Remove(_) if pair.keys.is_empty() => {}
                Step::Remove(which) => pair.remove(which.index(pair.keys.len())),
                Step::Advance(span) => next = pair.advance_to(now.saturating_add(span)),
                Step::AdvanceAsTold if next == u64::MAX => {}
                Step::AdvanceAsTold => next = pair.advance_to(next),
            }
        }
        pair.fire_all();
    }
}

#[test]
fn a_wheel_that_has_given_back_its_memory_still_works() {
    let mut pair = Pair::new();
    (0..=KEPT_CAPACITY as u64).for_each(|tick| pair.insert(tick * TICK));
    pair.advance_to(100 * TICK);
    (0..=KEPT_CAPACITY).for_each(|_| pair.remove(0));
    assert_eq!(pair.wheel.entries.capacity(), 0);

    pair.insert(5000 * TICK);
    pair.fire_all();
}
