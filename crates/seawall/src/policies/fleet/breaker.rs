//! The link of a circuit breaker, which no call waits for.

use std::fmt;
use std::sync::Weak;
use std::time::Duration;

use super::Member;
use crate::model::BreakerState;
use crate::policies::CircuitBreakerSettings;

/// A shared breaker's voice in its fleet. No method may block.
pub trait BreakerLink: Send + Sync + 'static {
    /// The breaker has changed state by itself, or an operator has told it which state to be in.
    /// It does not report the moves that its link made.
    fn hear(&self, change: &Change);

    /// Whether a call may probe, as the breaker would let it. If not, the call is refused.
    fn may_probe(&self) -> bool;

    /// The breaker has new settings.
    fn reconfigure(&self, settings: &CircuitBreakerSettings);
}

/// What a [`BreakerLink`] hears.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// Higher for a later change, since threads may report theirs out of order.
    pub serial: u64,
    /// Why it happened.
    pub cause: Cause,
    /// The state that the breaker left. For an operator's command it can equal `to`.
    pub from: BreakerState,
    /// The state that it entered.
    pub to: BreakerState,
    /// How long it stays open, if it has opened.
    pub wait: Option<Duration>,
}

/// Why a breaker changed state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The results of its calls, or the passing of time.
    Calls,
    /// [`transition_to`](crate::CircuitBreaker::transition_to) or
    /// [`reset`](crate::CircuitBreaker::reset).
    Operator,
}

/// A shared breaker, as its link moves it. It does not keep the breaker alive.
#[derive(Clone)]
pub struct BreakerMember {
    pub(crate) member: Member,
    pub(crate) breaker: Weak<dyn Movable>,
}

pub(crate) trait Movable: Send + Sync {
    fn follow(&self, to: BreakerState, from: &[BreakerState]);
}

impl BreakerMember {
    /// What it has in common with other policies.
    pub fn member(&self) -> &Member {
        &self.member
    }

    /// Moves the breaker, if it is in one of the states `from`. This runs the application's
    /// listeners.
    pub fn move_to(&self, to: BreakerState, from: &[BreakerState]) {
        if let Some(breaker) = self.breaker.upgrade() {
            breaker.follow(to, from);
        }
    }
}

impl fmt::Debug for BreakerMember {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.member.fmt(f)
    }
}
