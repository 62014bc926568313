//! What one client has seen, in a fixed amount of memory.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

/// A cause can hold a time or an address, so there is no end of different ones.
const MAX_LABELS: usize = 24;
const SIGNIFICANT_DIGITS: u8 = 3;

#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Succeeded,
    Failed,
    /// The pipeline let the call make no attempt.
    Rejected,
}

#[derive(Clone, Debug, Default)]
pub struct Figures {
    pub succeeded: u64,
    pub failed: u64,
    pub rejected: u64,
    /// Calls that have started and not finished.
    pub waiting: u64,
    pub most_waiting: u64,
    pub waits: Waits,
    /// Of the calls that began while the service was slow or down.
    pub waits_in_outage: Waits,
    /// From the end of the outage to the first success of a call that began after it.
    pub recovery: Option<Duration>,
    /// Attempts, less those that could not connect.
    pub requests: u64,
    pub requests_in_outage: u64,
    /// How many requests ended with each status or transport error.
    pub answers: Tally,
    /// How many attempts could not connect, by cause.
    pub unsent: Tally,
}

impl Figures {
    /// The calls that have finished.
    pub fn calls(&self) -> u64 {
        self.succeeded + self.failed + self.rejected
    }

    /// The requests that were given up, or are still running.
    pub fn unanswered(&self) -> u64 {
        self.requests - self.answers.total()
    }

    pub fn start_call(&mut self) {
        self.waiting += 1;
        self.most_waiting = self.most_waiting.max(self.waiting);
    }

    pub fn finish_call(&mut self, fate: Fate, wait: Duration, began_in_outage: bool) {
        self.waiting -= 1;
        match fate {
            Fate::Succeeded => self.succeeded += 1,
            Fate::Failed => self.failed += 1,
            Fate::Rejected => self.rejected += 1,
        }
        self.waits.record(wait);
        if began_in_outage {
            self.waits_in_outage.record(wait);
        }
    }

    pub fn start_request(&mut self, is_in_outage: bool) {
        self.requests += 1;
        self.requests_in_outage += u64::from(is_in_outage);
    }

    /// Takes back a request that turned out to have no connection to go on.
    pub fn withdraw_request(&mut self, was_in_outage: bool, cause: String) {
        self.requests -= 1;
        self.requests_in_outage -= u64::from(was_in_outage);
        self.unsent.count(cause);
    }
}

/// How often each of a few things happened.
#[derive(Clone, Debug, Default)]
pub struct Tally(BTreeMap<String, u64>);

impl Tally {
    pub fn count(&mut self, mut label: String) {
        if self.0.len() >= MAX_LABELS && !self.0.contains_key(&label) {
            label = "something else".to_owned();
        }
        *self.0.entry(label).or_default() += 1;
    }

    pub fn labels(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn of(&self, label: &str) -> u64 {
        self.0.get(label).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

/// How long callers waited, in microseconds.
#[derive(Clone, Debug)]
pub struct Waits(Histogram<u64>);

impl Default for Waits {
    fn default() -> Self {
        let histogram = Histogram::new_with_max(u32::MAX.into(), SIGNIFICANT_DIGITS);
        Self(histogram.expect("the range and the precision are valid"))
    }
}

impl Waits {
    fn record(&mut self, wait: Duration) {
        self.0.saturating_record(wait.as_micros() as u64);
    }

    pub fn mean(&self) -> Option<Duration> {
        self.unless_empty(self.0.mean() as u64)
    }

    pub fn p99(&self) -> Option<Duration> {
        self.unless_empty(self.0.value_at_quantile(0.99))
    }

    fn unless_empty(&self, micros: u64) -> Option<Duration> {
        (!self.0.is_empty()).then(|| Duration::from_micros(micros))
    }
}
