//! The store's current period, as far as this node can tell.

use std::time::{Duration, Instant, SystemTime};

use crate::link::micros;

#[derive(Clone, Copy)]
pub(super) struct Period {
    /// The period's end on the store's clock, which also identifies it there.
    pub id: u64,
    /// The local time by which the period has certainly ended.
    pub ends: Instant,
    /// How many of the period's permits this node has used or still holds.
    pub held: u64,
}

impl Period {
    /// The period by the node's own wall clock, for use until the store's first reply.
    pub fn guessed(now: Instant, length: Duration) -> Self {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let wall = wall.as_micros() as u64;
        let id = (wall + 1).next_multiple_of(micros(length));
        Self {
            id,
            ends: now + Duration::from_micros(id - wall),
            held: 0,
        }
    }

    pub fn number(&self, length: Duration) -> u64 {
        self.id / micros(length)
    }

    /// Cuts a period that began under longer settings at the next multiple of `length`.
    pub fn shorten(&mut self, now: Instant, length: Duration) {
        let left = self.ends.saturating_duration_since(now);
        if left > 2 * length {
            let id = (self.id.saturating_sub(micros(left)) + 1).next_multiple_of(micros(length));
            self.ends -= Duration::from_micros(self.id.saturating_sub(id));
            self.id = id;
        }
    }

    /// Moves on without the store. If a new period has begun, returns how many were skipped.
    pub fn advance(&mut self, now: Instant, length: Duration) -> Option<u64> {
        let overdue = micros(now.checked_duration_since(self.ends)?);
        let id = (self.id + overdue + 1).next_multiple_of(micros(length));
        self.ends += Duration::from_micros(id - self.id);
        (self.id, self.held) = (id, 0);
        Some(overdue / micros(length))
    }
}
