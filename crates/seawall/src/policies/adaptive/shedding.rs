//! Tells a burst, which a queue can absorb, from an overload, in which waiting only puts off a refusal.

use crate::base::Nanos;

/// Once every call has been served for this long, the next queue may be only a burst again.
const LAPSE: Nanos = Nanos(2 * Nanos::SECOND.0);
/// A service that is nearly full has a queue now and then, and serves all but this share of it.
const HIGH_PRESSURE: f64 = 0.12;

#[derive(Debug, Default)]
pub(super) struct Shedding {
    /// Waiting has been no use to callers who allowed about this much time. It is zero until then.
    hopeless: Nanos,
    last_unserved: Nanos,
    /// The calls of about the last second, or the last 16 calls.
    arrived: f64,
    served: f64,
    last_arrival: Nanos,
}

impl Shedding {
    pub fn has_begun(&self) -> bool {
        self.hopeless > Nanos::ZERO
    }

    /// One impatient caller must not shorten the wait of the others.
    pub fn applies_to(&self, allowed: Nanos) -> bool {
        allowed < self.hopeless || self.hopeless == Nanos::NEVER
    }

    pub fn is_under_pressure(&self) -> bool {
        self.served < self.arrived * (1.0 - HIGH_PRESSURE)
    }

    pub fn note_arrival(&mut self, now: Nanos) {
        let kept = 1.0
            - (now - self.last_arrival)
                .duration()
                .as_secs_f64()
                .min(1.0 / 16.0);
        self.served = self.served.min(self.arrived) * kept;
        (self.arrived, self.last_arrival) = (self.arrived * kept + 1.0, now);
    }

    pub fn end_if_lapsed(&mut self, now: Nanos) {
        if now > self.last_unserved + LAPSE {
            self.end();
        }
    }

    pub fn note_served(&mut self) {
        self.served += 1.0;
    }

    pub fn note_unserved(&mut self, now: Nanos) {
        self.last_unserved = now;
    }

    /// A call that was `allowed` so long has waited its turn in vain.
    pub fn begin(&mut self, allowed: Nanos, now: Nanos) {
        self.hopeless = self.hopeless.max(allowed + Nanos(allowed.0 / 2));
        self.note_unserved(now);
    }

    pub fn end(&mut self) {
        self.hopeless = Nanos::ZERO;
    }
}
