//! A rate limiter that lives through each nanosecond, and finds a wait by trying it.

use seawall::{RateLimiter, RateLimiterSettings};

use crate::support::nanos;

/// Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub limit: u32,
    pub period: u64,
    pub burst: Option<u32>,
}

impl Pace {
    pub fn settings(self, max_wait: u64) -> RateLimiterSettings {
        RateLimiter::builder()
            .limit(self.limit)
            .period(nanos(self.period))
            .smooth_burst(self.burst)
            .borrowing(true)
            .max_wait(nanos(max_wait))
    }

    fn capacity(self) -> i64 {
        self.burst.unwrap_or(self.limit).into()
    }

    /// The time in which a smooth limiter earns a permit.
    fn interval(self) -> u64 {
        self.period.div_ceil(self.limit.into())
    }
}

#[derive(Clone, Copy)]
struct Bucket {
    pace: Pace,
    balance: i64,
    /// The time until the next refill.
    left: u64,
}

impl Bucket {
    fn new(pace: Pace, balance: i64) -> Self {
        Self {
            pace,
            balance: balance.min(pace.capacity()),
            left: pace.burst.map_or(pace.period, |_| pace.interval()),
        }
    }

    fn tick(&mut self) {
        let Self { pace, balance, .. } = *self;
        if pace.burst.is_none() || balance < pace.capacity() {
            self.left -= 1;
        }
        if self.left == 0 {
            let refill = pace.burst.map_or(pace.limit, |_| 1);
            *self = Self::new(pace, balance + i64::from(refill));
        }
    }

    fn add(&mut self, permits: i64) {
        self.balance = (self.balance + permits).min(self.pace.capacity());
        if self.pace.burst.is_some() && self.balance == self.pace.capacity() {
            self.left = self.pace.interval();
        }
    }
}

struct Promise {
    id: usize,
    permits: u32,
    due: u64,
    is_cancelled: bool,
    has_seen_drain: bool,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    DueIn(u64),
    Refused { due_in: u64 },
    TooCostly,
}

pub struct Model {
    pub now: u64,
    pub max_wait: u64,
    bucket: Bucket,
    line: Vec<Promise>,
}

impl Model {
    pub fn new(pace: Pace, max_wait: u64) -> Self {
        Self {
            now: 0,
            max_wait,
            bucket: Bucket::new(pace, i64::MAX),
            line: Vec::new(),
        }
    }

    pub fn available(&self) -> i64 {
        self.bucket.balance
    }

    pub fn advance(&mut self, span: u64) {
        self.now += span;
        (0..span).for_each(|_| self.bucket.tick());
        self.line.retain(|promise| promise.due > self.now);
    }

    pub fn reserve(&mut self, id: usize, permits: u32) -> Answer {
        if self.bucket.pace.burst.is_some_and(|burst| permits > burst) {
            return Answer::TooCostly;
        }
        let mut after = self.bucket;
        after.balance -= i64::from(permits);
        let (mut future, mut wait) = (after, 0);
        while future.balance < 0 {
            future.tick();
            wait += 1;
        }
        if wait > self.max_wait {
            return Answer::Refused { due_in: wait };
        }
        self.bucket = after;
        if wait > 0 && permits > 0 {
            self.line.push(Promise {
                id,
                permits,
                due: self.now + wait,
                is_cancelled: false,
                has_seen_drain: false,
            });
        }
        Answer::DueIn(wait)
    }

    pub fn cancel(&mut self, id: usize) {
        for promise in &mut self.line {
            promise.is_cancelled |= promise.id == id;
        }
        while let Some(promise) = self.line.pop_if(|promise| promise.is_cancelled) {
            self.bucket.add(match promise.has_seen_drain {
                true => i64::from(promise.permits).min(-self.bucket.balance),
                false => promise.permits.into(),
            });
        }
    }

    pub fn drain(&mut self) {
        if self.bucket.balance >= 0 && self.bucket.pace.burst.is_some() {
            self.bucket.left = self.bucket.pace.interval();
        }
        self.bucket.balance = self.bucket.balance.min(0);
        for promise in &mut self.line {
            promise.has_seen_drain = true;
        }
    }

    pub fn change(&mut self, pace: Pace) {
        let before = self.bucket;
        if pace == before.pace {
            return;
        }
        self.line.clear();
        self.bucket = match (before.pace.burst, pace.burst) {
            (None, None) if before.balance < 0 => Bucket { pace, ..before },
            (None, None) => Bucket {
                pace,
                left: before.left.min(pace.period),
                ..before
            },
            (Some(_), Some(_)) if before.balance < pace.capacity() => {
                // The share of the next permit that is still to be earned stays the same.
                let left = (before.left * pace.interval()).div_ceil(before.pace.interval());
                Bucket {
                    pace,
                    left,
                    ..before
                }
            }
            _ => Bucket::new(pace, before.balance),
        };
    }
}
