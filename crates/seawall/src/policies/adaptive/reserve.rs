//! The room that a call has to leave for more important ones.

use crate::base::Nanos;
use crate::model::Priority;

/// Each priority above a call's own keeps one part in this many from it.
const PARTS: u32 = 6;
/// How long room is kept for a priority after its last call.
const MEMORY: Nanos = Nanos(10 * Nanos::SECOND.0);

/// Room is kept for the priorities above normal only while they are in use, so that calls without
/// a priority can fill the limit.
#[derive(Debug, Default)]
pub(super) struct Reserve {
    high_until: Nanos,
    critical_until: Nanos,
}

impl Reserve {
    /// Notes a call, and returns how many of `size` places it must leave free. It can always have one.
    pub fn kept_from(&mut self, priority: Priority, size: u32, now: Nanos) -> u32 {
        let mut above = Priority::Normal.rank().saturating_sub(priority.rank()) as u32;
        for (other, until) in [
            (Priority::High, &mut self.high_until),
            (Priority::Critical, &mut self.critical_until),
        ] {
            if other == priority {
                *until = now + MEMORY + Nanos(1);
            }
            above += u32::from(other > priority && now < *until);
        }
        (above * size.div_ceil(PARTS)).min(size.saturating_sub(1))
    }
}
