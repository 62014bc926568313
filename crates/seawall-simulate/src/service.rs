//! The modelled service.
//!
//! Its queue is first come, first served and its future is known, so each request's fate is settled as
//! it arrives. The queue itself is never stored, however long it gets.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use fastrand::Rng;

use crate::Conditions;
use crate::timeline::Timeline;

#[derive(Debug)]
pub(crate) struct Service<'a> {
    timeline: &'a Timeline,
    random: Rng,
    /// When work starts on the latest request.
    last_start: Duration,
    /// When each request that is being worked on at that time will be done.
    in_hand: BinaryHeap<Reverse<Duration>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Answer {
    pub at: Duration,
    pub is_success: bool,
}

impl<'a> Service<'a> {
    pub fn new(timeline: &'a Timeline, random: Rng) -> Self {
        Self {
            timeline,
            random,
            last_start: Duration::ZERO,
            in_hand: BinaryHeap::new(),
        }
    }

    /// Returns `None` if no worker will ever take the request.
    pub fn request(&mut self, now: Duration) -> Option<Answer> {
        let conditions = self.wait_for_worker(now)?;
        let mut happens = |percent| self.random.f64() * 100.0 < percent;
        let (fails, is_slow) = (
            happens(conditions.failure_rate),
            happens(conditions.slow_rate),
        );
        let work = if is_slow {
            conditions.slow_latency
        } else {
            let variation = (self.random.f64() * 2.0 - 1.0) * conditions.jitter / 100.0;
            conditions.latency.mul_f64(1.0 + variation)
        };
        let at = self.last_start.saturating_add(work);
        self.in_hand.push(Reverse(at));
        Some(Answer {
            at,
            is_success: !fails,
        })
    }

    /// Moves `last_start` to the first moment with a worker free, and returns how things are then.
    fn wait_for_worker(&mut self, now: Duration) -> Option<&'a Conditions> {
        self.last_start = self.last_start.max(now);
        while self.last_start < Duration::MAX {
            let next_done = self.in_hand.peek().map_or(Duration::MAX, |done| done.0);
            if next_done <= self.last_start {
                self.in_hand.pop();
                continue;
            }
            let stretch = self.timeline.at(self.last_start);
            if self.in_hand.len() < stretch.conditions.workers as usize {
                return Some(&stretch.conditions);
            }
            self.last_start = next_done.min(stretch.until);
        }
        None
    }
}
