//! What policies report as it happens.

mod buffer;
mod emitter;
mod kind;
mod lazy;
mod subscription;

use std::fmt;
use std::time::Duration;

pub use buffer::EventBuffer;
pub(crate) use emitter::Level;
pub use kind::EventKind;
pub(crate) use lazy::LazyEmitter;
pub use subscription::{Events, Subscription};

use crate::clock::Nanos;
use crate::identity::{Identity, Name, PolicyKind};
use crate::text::Titled;

/// Something that a policy did. It prints as one readable line.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    policy: Name,
    policy_kind: PolicyKind,
    at: Nanos,
    kind: EventKind,
}

impl Event {
    pub(crate) fn new(policy: &Identity, at: Nanos, kind: EventKind) -> Self {
        Self {
            policy: policy.name.clone(),
            policy_kind: policy.kind,
            at,
            kind,
        }
    }

    /// What happened.
    pub fn kind(&self) -> &EventKind {
        &self.kind
    }

    /// The name of the policy that it happened to.
    pub fn policy(&self) -> &str {
        &self.policy
    }

    /// What sort of policy that is.
    pub fn policy_kind(&self) -> PolicyKind {
        self.policy_kind
    }

    /// When it happened, as [`Clock::elapsed`](crate::Clock::elapsed) on the policy's clock.
    pub fn at(&self) -> Duration {
        self.at.duration()
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            Titled(self.policy_kind, &self.policy),
            self.kind
        )
    }
}
