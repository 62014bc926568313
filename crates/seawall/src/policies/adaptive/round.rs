//! One measurement of the service.
//!
//! A round holds only calls that were sent after it began, so it shows the effect of the limit that
//! was in force. Its signal is its *least* latency: a standing queue delays every call, while a slow
//! class of calls leaves the least alone.

use crate::base::Nanos;

#[derive(Debug, Default)]
pub(super) struct Round {
    /// Calls that were sent before this belong to an earlier round.
    pub from: Nanos,
    /// When the latest of its calls was sent.
    pub last_sent: Nanos,
    /// When the first of them was answered.
    pub first_answered: Nanos,
    pub answers: u32,
    pub timeouts: u32,
    /// Some call has had to wait, or has been refused.
    pub is_crowded: bool,
    /// The service has turned some call away.
    pub has_refusals: bool,
    least: f64,
    sum: f64,
    log_sum: f64,
}

/// What a round's answers show. Like all the latencies of the search, these are in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    pub least: f64,
    /// The geometric mean, which a few very slow calls hardly move.
    pub typical: f64,
    pub mean: f64,
}

impl Round {
    pub fn starting_at(from: Nanos) -> Self {
        Self {
            from,
            ..Self::default()
        }
    }

    /// Returns what the round shows so far.
    pub fn add_answer(&mut self, sent_at: Nanos, latency: f64) -> Reading {
        if self.answers == 0 {
            (self.least, self.first_answered) = (latency, sent_at + Nanos(latency as u64));
        }
        self.least = self.least.min(latency);
        self.last_sent = self.last_sent.max(sent_at);
        self.answers += 1;
        self.sum += latency;
        self.log_sum += latency.ln();
        let answers = f64::from(self.answers);
        Reading {
            least: self.least,
            typical: (self.log_sum / answers).exp(),
            mean: self.sum / answers,
        }
    }
}

/// The recent rate of calls.
#[derive(Debug, Default)]
pub(super) struct Throughput {
    calls: f64,
    time: f64,
    last: Option<Nanos>,
}

impl Throughput {
    /// It remembers ten calls, or those of twice the `latency` if they are more.
    pub fn add(&mut self, calls: u32, now: Nanos, latency: f64) {
        if let Some(last) = self.last.replace(now) {
            let elapsed = (now - last).0 as f64;
            let kept = 1.0 - (elapsed / latency / 2.0).min(0.1);
            self.calls = self.calls * kept + f64::from(calls);
            self.time = self.time * kept + elapsed;
        }
    }

    /// By Little's law, how many calls are running at this throughput if each takes `latency`.
    pub fn calls_at(&self, latency: f64) -> f64 {
        self.calls * latency / self.time.max(latency)
    }
}
