//! The links of rate limiters and bulkheads, which decide on every call.

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use crate::base::{Nanos, block_on};
use crate::policies::{BulkheadSettings, RateLimiterSettings};

/// A shared rate limiter's permits.
pub trait LimiterLink: Send + Sync + 'static {
    /// Takes the call's permits, if they are due within its patience.
    fn take(&self, claim: &Claim) -> Answer;

    /// Gives up the permits that the fleet could take now.
    fn drain(&self);

    /// How many permits it could take now, as far as it knows.
    fn available(&self) -> u32;

    /// The limiter has new settings.
    fn reconfigure(&self, settings: &RateLimiterSettings);
}

/// A shared bulkhead's slots.
pub trait BulkheadLink: Send + Sync + 'static {
    /// Takes a slot, if one becomes free within the call's patience. A grant is used at once.
    fn take(&self, claim: &Claim) -> Answer;

    /// Called exactly once for each grant.
    fn give_back(&self);

    /// How many slots it could take now, as far as it knows.
    fn available(&self) -> u32;

    /// The bulkhead has new settings.
    fn reconfigure(&self, settings: &BulkheadSettings);
}

/// What a call asks of a link.
#[derive(Clone, Debug)]
pub struct Claim {
    pub(crate) permits: u32,
    pub(crate) patience: Nanos,
}

impl Claim {
    /// How many permits it needs: at least one, and no more than a smooth limiter's burst. From a
    /// bulkhead it needs one.
    pub fn permits(&self) -> u32 {
        self.permits
    }

    /// How long it may wait, by the policy's `max_wait` and its own deadline.
    pub fn patience(&self) -> Duration {
        self.patience.duration()
    }
}

/// A link's decision on a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ruling {
    /// It may go on.
    Granted,
    /// Its permits are taken, and it may go on after this long. Only a rate limiter promises.
    Promised(Duration),
    /// It is refused, and told when to come back if that is known.
    Refused(Option<Duration>),
}

/// A [`Ruling`], now or later.
#[must_use]
pub struct Answer(pub(super) AnswerState);

pub(super) type Pending = Pin<Box<dyn Future<Output = Ruling> + Send>>;

pub(super) enum AnswerState {
    Ready(Ruling),
    Pending(Pending),
}

impl Answer {
    /// The call waits for `ruling`, which has to come in bounded time even if the store never
    /// answers. A call with no patience waits too, so it needs no runtime.
    ///
    /// If the caller leaves first, `ruling` is dropped, and has to give back what it holds.
    pub fn pending(ruling: impl Future<Output = Ruling> + Send + 'static) -> Self {
        Self(AnswerState::Pending(Box::pin(ruling)))
    }

    pub(crate) fn block(self) -> Ruling {
        match self.0 {
            AnswerState::Ready(ruling) => ruling,
            AnswerState::Pending(ruling) => block_on(ruling),
        }
    }
}

impl From<Ruling> for Answer {
    fn from(ruling: Ruling) -> Self {
        Self(AnswerState::Ready(ruling))
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            AnswerState::Ready(ruling) => ruling.fmt(f),
            AnswerState::Pending(_) => f.write_str("Pending"),
        }
    }
}
