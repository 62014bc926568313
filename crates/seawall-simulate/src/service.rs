//! One replica of the modelled service.
//!
//! Its queue is first come, first served and its future is known, so each request's fate is settled as
//! it arrives. A queue with no bound is never stored, however long it gets.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::f64::consts::TAU;
use std::time::Duration;

use fastrand::Rng;

use crate::Conditions;
use crate::timeline::Timeline;

#[derive(Debug)]
pub(crate) struct Service<'a> {
    timeline: &'a Timeline,
    replica: usize,
    /// When it next goes down, as of its latest request.
    down_at: Option<Duration>,
    random: Rng,
    /// When work starts on the latest request.
    last_start: Duration,
    /// When each request that is being worked on at that time will be done.
    in_hand: BinaryHeap<Reverse<Duration>>,
    /// When work will start on each request in a queue that has a bound.
    queued: VecDeque<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Answer {
    pub at: Duration,
    pub is_success: bool,
    /// How long the stream that follows it lasts.
    pub stream: Duration,
}

impl<'a> Service<'a> {
    pub fn new(timeline: &'a Timeline, replica: usize, random: Rng) -> Self {
        Self {
            timeline,
            replica,
            down_at: timeline.next_down(replica, Duration::ZERO),
            random,
            last_start: Duration::ZERO,
            in_hand: BinaryHeap::new(),
            queued: VecDeque::new(),
        }
    }

    /// Whether a connection can be made. A replica that has been down starts with an empty queue.
    pub fn connect(&mut self, now: Duration) -> bool {
        if self.down_at.is_some_and(|at| at <= now) {
            (self.down_at, self.last_start) = (self.timeline.next_down(self.replica, now), now);
            self.in_hand.clear();
            self.queued.clear();
        }
        self.down_at != Some(now)
    }

    /// Returns `None` if the request will never be answered.
    pub fn request(&mut self, now: Duration) -> Option<Answer> {
        let answer = self.serve(now);
        let Some(at) = self
            .down_at
            .filter(|at| answer.is_none_or(|it| it.at > *at))
        else {
            return answer;
        };
        Some(Answer {
            at,
            is_success: false,
            stream: Duration::ZERO,
        })
    }

    fn serve(&mut self, now: Duration) -> Option<Answer> {
        let on_arrival = &self.timeline.at(now).conditions[self.replica];
        if on_arrival.hang_rate > 0.0 && self.happens(on_arrival.hang_rate) {
            return None;
        }
        if self.is_full(on_arrival, now) {
            return Some(self.refuse(on_arrival.refusal_cost, now));
        }
        let conditions = self.wait_for_worker(now);
        if on_arrival.max_queue < u32::MAX {
            self.queued.push_back(self.last_start);
        }
        let conditions = conditions?;
        let (fails, is_slow) = (
            self.happens(conditions.failure_rate),
            self.happens(conditions.slow_rate),
        );
        let work = if fails && !conditions.failure_latency.is_zero() {
            conditions.failure_latency
        } else if is_slow {
            conditions.slow_latency
        } else {
            self.usual_work(conditions)
        };
        let at = self.last_start.saturating_add(work);
        self.in_hand.push(Reverse(at));
        let is_stream = conditions.stream_rate > 0.0 && self.happens(conditions.stream_rate);
        Some(Answer {
            at,
            is_success: !fails,
            stream: conditions.stream_duration * u32::from(is_stream),
        })
    }

    fn happens(&mut self, percent: f64) -> bool {
        self.random.f64() * 100.0 < percent
    }

    fn usual_work(&mut self, conditions: &Conditions) -> Duration {
        let draw = self.random.f64();
        conditions.latency.mul_f64(match conditions.sigma() {
            // The Box-Muller transform makes a normal number of two even ones.
            Some(sigma) => {
                let normal = (-2.0 * (1.0 - draw).ln()).sqrt() * (TAU * self.random.f64()).cos();
                (sigma * normal.min(4.0)).exp()
            }
            None => 1.0 + (draw * 2.0 - 1.0) * conditions.jitter / 100.0,
        })
    }

    fn is_full(&mut self, conditions: &Conditions, now: Duration) -> bool {
        while self.queued.pop_front_if(|start| *start <= now).is_some() {}
        while self.in_hand.peek().is_some_and(|done| done.0 <= now) {
            self.in_hand.pop();
        }
        let has_to_wait =
            self.last_start > now || self.in_hand.len() >= conditions.workers as usize;
        has_to_wait && self.queued.len() >= conditions.max_queue as usize
    }

    /// The refusal does not queue, but its cost holds up the requests that come after it.
    fn refuse(&mut self, cost: Duration, now: Duration) -> Answer {
        if let Some(Reverse(done)) = self.in_hand.pop() {
            self.in_hand.push(Reverse(done.saturating_add(cost)));
        }
        Answer {
            at: now + cost,
            is_success: false,
            stream: Duration::ZERO,
        }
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
            if self.in_hand.len() < stretch.conditions[self.replica].workers as usize {
                return Some(&stretch.conditions[self.replica]);
            }
            self.last_start = next_done.min(stretch.until);
        }
        None
    }
}
