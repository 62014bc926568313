//! Why a retry makes no more attempts.

use std::fmt;

use crate::model::Reason;

/// Why a [`Retry`](crate::Retry) gave up on a failure that it would otherwise have tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// It had made all its attempts.
    MaxAttempts,
    /// The next attempt would have started after its maximum duration.
    MaxDuration,
    /// The deadline had passed, or would have during the wait.
    Deadline,
    /// Its budget had nothing left.
    BudgetSpent,
    /// The callee asked for a longer wait than it accepts.
    RetryAfterTooLong,
    /// A stage inside it refused the next attempt.
    Refused(Reason),
    /// The operation may have taken effect, and is not known to be safe to repeat. That is also the
    /// reason if a call nested in it was [not repeatable](crate::Call::repeatable).
    NotRepeatable,
    /// A call nested in the operation [has made its own retries](crate::Retry#nested-retries).
    AlreadyRetried,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MaxAttempts => f.write_str("no attempts were left"),
            Self::MaxDuration => f.write_str("its time for retrying was up"),
            Self::Deadline => f.write_str("the deadline left no time for another"),
            Self::BudgetSpent => f.write_str("its budget was spent"),
            Self::RetryAfterTooLong => f.write_str("it was asked to wait too long"),
            Self::Refused(reason) => write!(f, "the next was refused ({reason})"),
            Self::AlreadyRetried => f.write_str("a nested call had already been retried"),
            Self::NotRepeatable => f.write_str("it may have taken effect and is not repeatable"),
        }
    }
}
