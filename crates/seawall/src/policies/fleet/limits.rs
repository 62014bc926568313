//! The links of rate limiters and bulkheads, which decide on every call.

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use smallvec::SmallVec;

use crate::base::{Nanos, block_on};
use crate::policies::{BulkheadSettings, RateLimiterSettings};

/// A shared rate limiter's permits.
pub trait LimiterLink: Send + Sync + 'static {
    /// Takes the call's permits from every limit or from none, if they are due within its patience.
    fn take(&self, claim: &Claim) -> Answer;

    /// Corrects what an earlier grant took. By default nothing is corrected.
    fn correct(&self, _correction: &Correction) {}

    /// Gives up the permits that the fleet could take now.
    fn drain(&self);

    /// How many permits it could take now from the first limit, as far as it knows.
    fn available(&self) -> u32;

    /// For the limit with this index: how many permits it could take now, and when the limit is
    /// whole again, as far as it knows. By default it does not know.
    fn balance(&self, _limit: usize) -> Option<(u32, Duration)> {
        None
    }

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
    pub(crate) amounts: Amounts,
    pub(crate) patience: Nanos,
    pub(crate) wants_promise: bool,
}

/// So many permits for each of a limiter's limits, in their order.
pub(crate) type Amounts = SmallVec<[u32; 4]>;

/// A change to what a call has taken from one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Correction {
    /// The limit's index.
    pub limit: usize,
    /// How many more permits the call has used. It is negative for a refund.
    pub permits: i64,
    /// How long ago the call took its permits.
    pub age: Duration,
    /// The request never went out, so nothing that its permits have earned back meanwhile is owed to it.
    pub is_unsent: bool,
}

impl Claim {
    /// How many permits it needs from the first limit. From a bulkhead it needs one.
    pub fn permits(&self) -> u32 {
        self.amounts[0]
    }

    /// How many it needs from each [limit](RateLimiterSettings::limits). None is more than its limit
    /// can hold, unless the limiter [borrows](RateLimiterSettings::borrowing).
    pub fn amounts(&self) -> &[u32] {
        &self.amounts
    }

    /// Whether it needs a [promise](Ruling::Promised) if its permits are not there yet, because it
    /// reserves or borrows. Any other call is better kept waiting, as it may leave.
    pub fn wants_promise(&self) -> bool {
        self.wants_promise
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
