//! The least and the most that a retry can wait in all.

use std::time::Duration;

use super::RetrySettings;

/// # Waits in all
impl RetrySettings {
    /// The least that the first `count` waits between attempts add up to.
    pub fn shortest_waits(&self, count: u32) -> Duration {
        let total = self
            .get_backoff()
            .total(self.get_wait().into(), count, false);
        total.finite().map_or(Duration::MAX, |it| it.duration())
    }

    /// The most that they add up to, if the callee asks for no longer ones. It is `None` if that is
    /// unknown, as for a custom backoff with no cap, or is more than 500 years.
    pub fn longest_waits(&self, count: u32) -> Option<Duration> {
        let total = self
            .get_backoff()
            .total(self.get_wait().into(), count, true);
        total.finite().map(|it| it.duration())
    }
}
