//! The latency without load, and how far above it calls may be.
//!
//! A baseline that followed recent latency would creep upwards under overload. This one falls with
//! any quicker reading, and rises only when a probe has shown that the delay is not of our making.
//!
//! It may be of other clients' making, though. If each then took the whole tolerance on top, they
//! would drive one another up without end. So such a baseline is *in doubt*, and leaves little room.
//! Every dip in the shared queue then lowers every client's target, which makes the next dip deeper,
//! until the queue has drained. A service that really is slower shows no such dips.

use super::round::Reading;

/// So many rounds in a row with a slot for every call confirm a baseline.
const CALM_ROUNDS: u32 = 16;
/// A client that has crowded the others out enjoys a calm too, but not for this long.
const CALM_ROUNDS_IN_DOUBT: u32 = 256;
/// Takes the place of the tolerance.
const ROOM_IN_DOUBT: f64 = 1.25;

#[derive(Debug, Default)]
pub(super) struct Baseline {
    /// In nanoseconds.
    latency: Option<f64>,
    /// What it was when there last was a calm, or any quicker reading since.
    confirmed: Option<f64>,
    is_in_doubt: bool,
    calm_rounds: u32,
}

impl Baseline {
    pub fn latency(&self) -> Option<f64> {
        self.latency
    }

    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    /// The latency to stay within.
    pub fn target(&self, tolerance: f64) -> Option<f64> {
        let room = if self.is_in_doubt {
            ROOM_IN_DOUBT.min(tolerance)
        } else {
            tolerance
        };
        Some((self.latency? * room).max(self.confirmed.unwrap_or(0.0) * tolerance))
    }

    /// The factor by which a reading may be off. With little room, chance needs more allowance.
    pub fn margin(&self, reading: Reading) -> f64 {
        reading.error.powi(if self.is_in_doubt { 2 } else { 1 })
    }

    pub fn observe(&mut self, reading: Reading) {
        if reading.is_mostly_failures() {
            return;
        }
        let latency = self.lower_to(reading.latency * self.margin(reading));
        self.calm_rounds = match reading.crowded_share > 0.0 {
            true => 0,
            false => self.calm_rounds.saturating_add(1),
        };
        let needed = if self.is_in_doubt {
            CALM_ROUNDS_IN_DOUBT
        } else {
            CALM_ROUNDS
        };
        if self.calm_rounds >= needed || self.confirmed.is_some_and(|it| latency <= it) {
            (self.confirmed, self.is_in_doubt) = (Some(latency), false);
        }
    }

    /// A probe has left this much latency, and is no reason to raise the baseline.
    pub fn probed(&mut self, found: f64) {
        let latency = self.lower_to(found);
        // Without a calm to go by, it may have been measured in the same queue that the probe met.
        self.is_in_doubt |= self.confirmed.is_none() && found > latency * ROOM_IN_DOUBT;
    }

    pub fn raise_to(&mut self, found: f64) {
        (self.latency, self.is_in_doubt) = (Some(found), true);
    }

    fn lower_to(&mut self, seen: f64) -> f64 {
        *self
            .latency
            .insert(self.latency.map_or(seen, |known| known.min(seen)))
    }
}
