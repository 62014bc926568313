//! The link of a pacer, through which one node's pause reaches the others.

use std::time::Duration;

/// The pauses that a provider has asked of any node. A scope is known by its hash.
///
/// Both methods are called while the pacer is locked. They must return at once.
pub trait PacerLink: Send + Sync + 'static {
    /// The provider has told this node to leave `scope` alone for `wait`. Zero ends a pause.
    fn publish(&self, scope: u32, wait: Duration);

    /// How much longer `scope` is paused, as last heard. It is asked for each level of each call.
    fn paused_for(&self, scope: u32) -> Option<Duration>;
}

/// The link to a store that does not share pauses.
pub(super) struct Unshared;

impl PacerLink for Unshared {
    fn publish(&self, _: u32, _: Duration) {}

    fn paused_for(&self, _: u32) -> Option<Duration> {
        None
    }
}
