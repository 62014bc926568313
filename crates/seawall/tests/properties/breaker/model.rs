//! A circuit breaker that keeps every call, and counts them again whenever it is asked.

use seawall::BreakerState::{self, Closed, Disabled, ForcedOpen, HalfOpen, MetricsOnly, Open};
use seawall::{Backoff, CircuitBreaker, CircuitBreakerMetrics, CircuitBreakerSettings, Window};

use crate::support::{SECOND, nanos};

/// Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub window: Window,
    pub minimum: u32,
    pub failure_rate: u32,
    /// Replaces the rate.
    pub failures: Option<u32>,
    pub slow_after: Option<u64>,
    pub slow_rate: u32,
    pub counts_hanging: bool,
    pub wait: u64,
    pub growth: u32,
    pub is_automatic: bool,
    pub probes: u32,
    pub successes: Option<u32>,
    pub half_open_limit: Option<u64>,
}

const LONGEST_WAIT: u64 = 4 * SECOND;
const FAILURES_OUT_OF: u32 = 20;

impl Rules {
    pub fn settings(&self) -> CircuitBreakerSettings {
        let mut settings = CircuitBreaker::builder()
            .minimum_calls(self.minimum)
            .failure_rate(self.failure_rate.into())
            .slow_call_duration(self.slow_after.map(nanos))
            .slow_call_rate(self.slow_rate.into())
            .count_hanging_calls(self.counts_hanging)
            .open_wait(nanos(self.wait))
            .open_backoff(Backoff::exponential(self.growth.into()).max(nanos(LONGEST_WAIT)))
            .automatic_half_open(self.is_automatic)
            .probes(self.probes)
            .half_open_limit(self.half_open_limit.map(nanos));
        if let Some(failures) = self.failures {
            settings = settings.failure_threshold(failures, FAILURES_OUT_OF);
        }
        if let Some(successes) = self.successes {
            settings = settings.success_threshold(successes, self.probes);
        }
        settings.window(self.window)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Success,
    Failure,
    Ignored,
    Released,
    Dropped,
}

/// What the model and the breaker are compared by.
#[derive(Debug, PartialEq)]
pub struct Snapshot {
    state: BreakerState,
    /// Calls, failures and slow calls.
    window: [u64; 3],
    rates: [Option<f64>; 2],
    recently_rejected: u64,
    /// Succeeded, failed, ignored, cancelled and rejected.
    totals: [u64; 5],
}

impl From<CircuitBreakerMetrics> for Snapshot {
    fn from(it: CircuitBreakerMetrics) -> Self {
        Self {
            state: it.state,
            window: [it.window_calls, it.window_failed, it.window_slow],
            rates: [it.failure_rate, it.slow_call_rate],
            recently_rejected: it.recently_rejected,
            totals: [
                it.succeeded,
                it.failed,
                it.ignored,
                it.cancelled,
                it.rejected,
            ],
        }
    }
}

struct Record {
    /// The start of the bucket that it is in.
    at: u64,
    is_failed: bool,
    is_slow: bool,
}

struct Flight {
    started: u64,
    is_recorded: bool,
    /// It is of the present state, and has not been counted yet.
    is_awaited: bool,
}

pub struct Model {
    rules: Rules,
    now: u64,
    state: BreakerState,
    entered_at: u64,
    openings: u32,
    wait: u64,
    probes_taken: u32,
    window: Window,
    minimum: u32,
    records: Vec<Record>,
    flights: Vec<Flight>,
    recently_rejected: u64,
    totals: [u64; 5],
    /// When, and to what.
    pub transitions: Vec<(u64, BreakerState)>,
}

fn bucket_width(span: u64) -> u64 {
    if span.is_multiple_of(SECOND) {
        SECOND
    } else {
        span / 10
    }
}

impl Model {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            now: 0,
            state: Closed,
            entered_at: 0,
            openings: 0,
            wait: 0,
            probes_taken: 0,
            window: rules.window,
            minimum: rules.minimum,
            records: Vec::new(),
            flights: Vec::new(),
            recently_rejected: 0,
            totals: [0; 5],
            transitions: Vec::new(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let window @ [calls, failed, slow] = self.counts();
        let rate = |count| (self.has_minimum()).then(|| count as f64 * 100.0 / calls as f64);
        Snapshot {
            state: self.state,
            window,
            rates: [rate(failed), rate(slow)],
            recently_rejected: self.recently_rejected,
            totals: self.totals,
        }
    }

    pub fn advance(&mut self, span: u64) {
        let end = self.now + span;
        loop {
            let (hang, transition) = (self.next_hang(), self.next_transition());
            let due = hang.map(|(at, _)| at).into_iter().chain(transition).min();
            self.now = due.map_or(end, |due| due.min(end));
            self.forget();
            match hang {
                Some((at, flight)) if at == self.now => {
                    self.flights[flight].is_awaited = false;
                    self.record(false, true);
                }
                _ if transition != Some(self.now) => return,
                _ if self.state == Open => self.enter(HalfOpen),
                _ => self.enter(Open),
            }
        }
    }

    fn next_hang(&self) -> Option<(u64, usize)> {
        let slow_after = (self.rules.slow_after).filter(|_| self.rules.counts_hanging)?;
        let oldest = self.flights.iter().position(|flight| flight.is_awaited)?;
        Some((self.flights[oldest].started + slow_after + 1, oldest))
    }

    fn next_transition(&self) -> Option<u64> {
        match self.state {
            Open if self.rules.is_automatic => Some(self.entered_at + self.wait),
            HalfOpen => Some(self.entered_at + self.rules.half_open_limit?),
            _ => None,
        }
    }

    /// Returns the number of the call among those in flight, which is the last.
    pub fn acquire(&mut self) -> Option<usize> {
        if self.state == Open && self.now > self.entered_at + self.wait {
            self.enter(HalfOpen);
        }
        let has_no_probe = self.state == HalfOpen && self.probes_taken >= self.rules.probes;
        if matches!(self.state, Open | ForcedOpen) || has_no_probe {
            self.recently_rejected += 1;
            self.totals[4] += 1;
            return None;
        }
        self.probes_taken += 1;
        self.flights.push(Flight {
            started: self.now,
            is_recorded: self.state != Disabled,
            is_awaited: self.state != Disabled,
        });
        Some(self.flights.len() - 1)
    }

    pub fn finish(&mut self, flight: usize, end: End) {
        let flight = self.flights.remove(flight);
        self.totals[(end as usize).min(3)] += u64::from(flight.is_recorded);
        let took = self.now - flight.started;
        let is_slow = self.rules.slow_after.is_some_and(|limit| took > limit);
        match end {
            _ if !flight.is_awaited => {}
            End::Success | End::Failure => self.record(end == End::Failure, is_slow),
            End::Dropped if is_slow => self.record(false, true),
            End::Ignored | End::Released | End::Dropped => self.probes_taken -= 1,
        }
    }

    pub fn transition_to(&mut self, state: BreakerState) {
        if state != self.state {
            self.enter(state);
        }
    }

    pub fn reset(&mut self) {
        self.enter(Closed);
    }

    /// To a window of the same kind.
    pub fn resize(&mut self, window: Window, minimum: u32) {
        (self.rules.window, self.rules.minimum) = (window, minimum);
        if self.state != Open {
            self.fit_window();
        }
        if self.state == HalfOpen {
            self.judge_probes();
        }
    }

    fn fit_window(&mut self) {
        self.minimum = self.rules.minimum;
        self.window = match self.state {
            HalfOpen => Window::Calls(self.rules.probes),
            _ => self.rules.window,
        };
        if let Window::Time(span) = self.window {
            for record in &mut self.records {
                record.at -= record.at % bucket_width(span.as_nanos() as u64);
            }
        }
        self.forget();
    }

    fn forget(&mut self) {
        match self.window {
            Window::Calls(size) => {
                let excess = self.records.len().saturating_sub(size as usize);
                self.records.drain(..excess);
            }
            Window::Time(span) => {
                (self.records).retain(|record| nanos(self.now - record.at) < span)
            }
            other => unreachable!("{other:?} is never generated"),
        }
    }

    fn counts(&self) -> [u64; 3] {
        let failed = self.records.iter().filter(|record| record.is_failed);
        let slow = self.records.iter().filter(|record| record.is_slow);
        [self.records.len(), failed.count(), slow.count()].map(|count| count as u64)
    }

    fn has_minimum(&self) -> bool {
        let calls = self.records.len() as u32;
        calls >= self.minimum || self.window == Window::Calls(calls)
    }

    fn record(&mut self, is_failed: bool, is_slow: bool) {
        let at = match self.window {
            Window::Time(span) => self.now - self.now % bucket_width(span.as_nanos() as u64),
            _ => self.now,
        };
        self.records.push(Record {
            at,
            is_failed,
            is_slow,
        });
        self.forget();
        match self.state {
            HalfOpen => self.judge_probes(),
            Closed if self.has_to_open() => self.enter(Open),
            _ => {}
        }
    }

    /// Whether the rates of failures, and of slow calls, are too high.
    fn rates_reached(&self) -> (bool, bool) {
        let [calls, failed, slow] = self.counts();
        let (part, whole) = match self.rules.failures {
            Some(failures) => (failures, FAILURES_OUT_OF),
            None => (self.rules.failure_rate, 100),
        };
        (
            failed * u64::from(whole) >= calls * u64::from(part),
            slow * 100 >= calls * u64::from(self.rules.slow_rate),
        )
    }

    fn has_to_open(&self) -> bool {
        let (is_failing, is_slow) = self.rates_reached();
        let is_failing = match self.rules.failures {
            Some(failures) => self.counts()[1] >= failures.into(),
            None => is_failing && self.has_minimum(),
        };
        is_failing || (is_slow && self.has_minimum())
    }

    fn judge_probes(&mut self) {
        let [calls, failed, _] = self.counts().map(|count| count as u32);
        let (is_failing, is_slow) = self.rates_reached();
        let is_bad = match self.rules.successes {
            Some(needed) if self.rules.probes - failed < needed => true,
            Some(needed) if calls - failed >= needed => is_slow,
            None if self.has_minimum() => is_failing || is_slow,
            _ => return,
        };
        self.enter(if is_bad { Open } else { Closed });
    }

    fn enter(&mut self, state: BreakerState) {
        if state != self.state {
            self.transitions.push((self.now, state));
        }
        (self.state, self.entered_at, self.probes_taken) = (state, self.now, 0);
        for flight in &mut self.flights {
            flight.is_awaited = false;
        }
        if state == Open {
            let growth = u64::from(self.rules.growth).saturating_pow(self.openings);
            self.wait = self.rules.wait.saturating_mul(growth).min(LONGEST_WAIT);
            self.openings += 1;
            return;
        }
        if matches!(state, Closed | ForcedOpen | Disabled | MetricsOnly) {
            self.openings = 0;
        }
        self.records.clear();
        self.recently_rejected = 0;
        self.fit_window();
    }
}
