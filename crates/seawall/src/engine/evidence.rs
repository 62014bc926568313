//! What an attempt says about the dependency, for the policies that learn from it.

use super::CallContext;
use crate::base::Nanos;
use crate::model::Outcome;

/// A caller who leaves sooner than this, or than an answer usually takes, is just impatient.
const SHORTEST_TELLING_WAIT: Nanos = Nanos(250 * Nanos::MILLISECOND.0);
/// If answers are quicker, it is enough to have waited this many times as long as they take.
const TELLING_FACTOR: u64 = 3;
/// Any call may be held up for this long by our own machine.
const SCHEDULING_DELAY: Nanos = Nanos(20 * Nanos::MILLISECOND.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    Answered,
    /// It failed, or was told to come back later.
    Failed,
    TimedOut,
    /// The caller left before any answer. It had `allowed` the dependency this long.
    Abandoned {
        allowed: Nanos,
    },
    None,
}

impl Evidence {
    /// For an attempt that the dependency has had since `sent_at`.
    pub fn of(outcome: &Outcome<'_>, call: &CallContext, sent_at: Nanos) -> Self {
        let (assessment, verdict) = (outcome.assessment, outcome.verdict());
        match assessment.is_unanswered() {
            _ if assessment.is_excused || assessment.is_refusal() => Self::None,
            true if verdict.is_failure() => Self::TimedOut,
            true if outcome.attempts > 0 && !verdict.is_success() => Self::Abandoned {
                allowed: call.time_allowed(sent_at),
            },
            _ if verdict.is_success() => Self::Answered,
            _ if verdict.is_failure() || verdict.is_retryable() => Self::Failed,
            _ => Self::None,
        }
    }

    /// Discounts a caller who left before an answer could be expected.
    pub fn unless_impatient(self, waited: Nanos, usual: Option<Nanos>) -> Self {
        let telling = usual.map_or(SHORTEST_TELLING_WAIT, |usual| {
            SHORTEST_TELLING_WAIT.clamp(usual, (usual * TELLING_FACTOR).max(SCHEDULING_DELAY))
        });
        match self {
            Self::Abandoned { .. } if waited <= telling => Self::None,
            _ => self,
        }
    }

    /// If it is bad news, the callers that it holds for: those who allow no more time than this.
    /// One who would wait clearly longer than any so far may yet be answered.
    pub fn holds_for(self) -> Nanos {
        match self {
            Self::Abandoned { allowed } => allowed + Nanos(allowed.0 / 2),
            Self::Failed | Self::TimedOut => Nanos::NEVER,
            Self::Answered | Self::None => Nanos::ZERO,
        }
    }
}
