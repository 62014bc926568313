//! How busy, how quick and how reliable one endpoint is. It is handed the time.

use std::mem;

use crate::base::Nanos;

/// The least that one answer counts for in an average. It counts for more after a gap, so that an
/// endpoint which is seldom asked is not judged by old news.
pub(super) const SAMPLE_WEIGHT: f32 = 0.1;
/// After a gap of this length, an answer counts for half.
const LATENCY_MEMORY: f32 = 0.3e9;
const FAILURE_MEMORY: f32 = 1e9;
/// One answer counts as at most this many times the estimate.
const LARGEST_STEP: f32 = 4.0;
/// Latencies that differ by less than this differ by chance.
const NOISE: f32 = 0.25e6;
/// Shorter silences come from garbage collectors and schedulers.
const SHORTEST_HANG: f32 = 0.25e9;
/// An endpoint that takes this many times as long as another is not just behind with its queue.
const OUTLIER: f32 = 3.0;
/// An endpoint that fails a tenth of its requests is chosen a fifth as often.
const FAILURE_COST: f32 = 5.0;

/// How long a request took, and how many others the endpoint had when it was sent.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub latency: Nanos,
    pub in_flight: u16,
}

/// Latencies are in nanoseconds.
#[derive(Debug, Default)]
pub(super) struct Load {
    pub in_flight: u32,
    /// Zero until it has answered.
    pub latency: f32,
    pub failure_rate: f32,
    /// How many requests it had in flight as those were sent that the estimate rests on.
    timed_in_flight: f32,
    last_sample: f32,
    timed_at: Nanos,
    judged_at: Nanos,
    answered_at: Nanos,
    /// The requests that it has been sent since its last answer, up to three, and when the last went.
    unanswered: u8,
    silent_since: Nanos,
}

impl Load {
    /// How long a request would take. One that has never answered is taken to be `usual`.
    #[inline]
    pub fn expected_latency(&self, usual: f32, now: Nanos) -> f32 {
        let latency = if self.latency > 0.0 {
            self.latency
        } else {
            usual
        };
        let silence = if self.is_silent() {
            now - self.silent_since
        } else {
            Nanos::ZERO
        };
        // If it has worked off a queue since, it will be quicker than it was.
        let relief = (self.in_flight as f32 + 2.0) / (self.timed_in_flight + 2.0);
        (latency * relief.min(1.0)).max(silence.0 as f32) + NOISE
    }

    /// How many times less often it is to be chosen than the quickest endpoint, if that were idle. It
    /// takes `slowness` times as long as that. `busyness` is about 1 if it has its share of the calls
    /// in flight.
    #[inline]
    pub fn penalty(&self, slowness: f32, busyness: f32) -> f64 {
        // Latency is old news by the time that it is known. A strong answer to small differences would
        // send the load swinging from one queue to the next, so only an outlier gets one.
        let outlying = f64::from(slowness / OUTLIER).max(1.0);
        let trouble = (1.0 + busyness) * (1.0 + FAILURE_COST * self.failure_rate);
        f64::from(slowness) * outlying.powi(6) * f64::from(trouble).powi(4)
    }

    /// Its latency, or zero if it has answered nothing since `moment`.
    pub fn latency_since(&self, moment: Nanos) -> f32 {
        if self.answered_at > moment {
            self.latency
        } else {
            0.0
        }
    }

    /// A request or two that take long may be costly ones. Three in a row suggest a hang.
    pub fn is_silent(&self) -> bool {
        self.unanswered >= 3
    }

    /// Whether it has been silent for far longer than it ever takes.
    #[inline]
    pub fn seems_hung(&self, now: Nanos) -> bool {
        self.is_silent()
            && self.latency > 0.0
            && (now - self.silent_since).0 as f32 > SHORTEST_HANG.max(20.0 * self.latency)
    }

    pub fn note_sent(&mut self, now: Nanos) {
        self.in_flight += 1;
        if !self.is_silent() {
            (self.unanswered, self.silent_since) = (self.unanswered + 1, now);
        }
    }

    pub fn note_ended(&mut self) {
        self.in_flight -= 1;
        if self.in_flight == 0 {
            self.unanswered = 0;
        }
    }

    pub fn note_success(&mut self, now: Nanos) {
        let weight = weight(now - self.judged_at, FAILURE_MEMORY);
        // Rounding it down to nothing keeps it clear of subnormal numbers, which are slow.
        self.failure_rate = (self.failure_rate * (1.0 - weight) - 1e-6).max(0.0);
        (self.judged_at, self.answered_at, self.unanswered) = (now, now, 0);
    }

    pub fn note_failure(&mut self, weight: f32, now: Nanos) {
        self.failure_rate += (1.0 - self.failure_rate) * weight;
        self.judged_at = now;
    }

    /// An endpoint that has never answered starts from what is `usual`.
    pub fn note_latency(&mut self, Timing { latency, in_flight }: Timing, usual: f32, now: Nanos) {
        let (latency, weight) = (
            latency.0.max(1) as f32,
            weight(now - self.timed_at, LATENCY_MEMORY),
        );
        let before = [self.latency, usual]
            .into_iter()
            .find(|it| *it > 0.0)
            .unwrap_or(latency);
        // It takes two slow answers in a row to raise it, as one may be that of a costly request.
        let confirmed = mem::replace(&mut self.last_sample, latency).max(before);
        let sample = latency.min(confirmed).min((before + NOISE) * LARGEST_STEP);
        self.timed_in_flight += (f32::from(in_flight) - self.timed_in_flight) * weight;
        (self.latency, self.timed_at) = (before + (sample - before) * weight, now);
    }

    /// A request has had no good answer in this time. That can only raise the estimate.
    pub fn note_wait(&mut self, waited: Timing, usual: f32, now: Nanos) {
        if usual > 0.0 && waited.latency.0 as f32 > self.latency.max(usual) {
            self.note_latency(waited, usual, now);
        }
    }

    /// Forgets its failures and its latency, for an endpoint that returns.
    pub fn start_afresh(&mut self) {
        *self = Self {
            in_flight: self.in_flight,
            ..Self::default()
        };
    }
}

fn weight(gap: Nanos, memory: f32) -> f32 {
    let gap = gap.0 as f32;
    (gap / (gap + memory)).clamp(SAMPLE_WEIGHT, 0.9)
}
