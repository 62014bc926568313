//! A policy's own reason for ending a call.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use crate::base::Nanos;
use crate::model::{Name, PolicyKind, Titled};

/// A policy ended the call: it refused to start it, or stopped waiting for it.
///
/// Its [`source`](Error::source) is its [`Reason`], so that a rejection can still be recognised
/// after it has been wrapped in other errors.
#[derive(Clone, PartialEq, Eq)]
pub struct Rejection {
    policy: Name,
    policy_kind: PolicyKind,
    reason: Reason,
    retry_after: Nanos,
    pub(crate) may_have_taken_effect: bool,
}

/// Why a policy ended a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// A circuit breaker is open, or is half-open with all its probes taken.
    BreakerOpen,
    /// A rate limiter had no permit within the allowed wait, or a pacer knows that the provider has none.
    RateLimited,
    /// The call costs more than a rate limiter's whole limit or burst, so it can never be admitted.
    CostTooHigh,
    /// A bulkhead or a thread pool had no free slot within the allowed wait, or a batcher's queue is full.
    BulkheadFull,
    /// An adaptive limit had no slot for a call of this priority within the allowed wait.
    Overloaded,
    /// An adaptive throttle held the call back, as too many have failed of late.
    Throttled,
    /// A [`FaultInjector`](crate::FaultInjector) failed the attempt in the dependency's stead.
    InjectedFault,
    /// A thread pool needed another thread, and the operating system refused it.
    SpawnFailed,
    /// One of the pipeline's own timeouts expired. The operation may still have taken effect.
    TimedOut,
    /// A deadline that the caller set or inherited expired. The operation may still have taken
    /// effect.
    DeadlineExceeded,
    /// Every attempt returned an unwanted value, and the retry was asked to fail in that case.
    UnwantedValue,
    /// A [`Gate`](crate::Gate) refused the call for a reason of its own.
    Refused,
    /// [`KeyedPipelines`](crate::KeyedPipelines) had no room for a new key.
    TooManyKeys,
    /// `#[resilient]` named a pipeline that the installed registry has no valid settings for.
    Undeclared,
    /// `#[resilient]` named a pipeline before any registry was installed.
    NoRegistry,
    /// Another attempt, of this call or of one around it, has made a write that is
    /// [not repeatable](crate::Call::repeatable).
    NotRepeatable,
    /// An earlier attempt's job is still running on its thread pool, and attempts may not
    /// [overlap](crate::Call::overlapping).
    StillRunning,
    /// The operation [needs an endpoint](crate::Pipeline::run_on), and its pipeline has no balancer.
    NoEndpoint,
    /// The call's [`Stop`](crate::Stop) was requested before an attempt could start.
    Stopped,
    /// The [`Task`](crate::Task) that was to answer the call was dropped, or panicked.
    Abandoned,
}

impl Rejection {
    #[inline(always)]
    pub(crate) fn new(
        policy_kind: PolicyKind,
        policy: &Name,
        reason: Reason,
        retry_after: Option<Nanos>,
    ) -> Self {
        Self {
            policy: policy.clone(),
            policy_kind,
            reason,
            retry_after: retry_after.unwrap_or(Nanos::NEVER),
            may_have_taken_effect: false,
        }
    }

    /// Why the call was ended.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// The name of the policy that ended it.
    pub fn policy(&self) -> &str {
        &self.policy
    }

    /// What sort of policy that is.
    pub fn policy_kind(&self) -> PolicyKind {
        self.policy_kind
    }

    /// Whether the call that it ended [may have taken effect](crate::Error::may_have_taken_effect),
    /// in this attempt or in an earlier one.
    pub fn may_have_taken_effect(&self) -> bool {
        self.may_have_taken_effect
    }

    /// For a rejection of work that had started.
    pub(crate) fn after_start(mut self) -> Self {
        self.may_have_taken_effect = true;
        self
    }

    /// How long until the policy expects to admit such a call, if it knows.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after.finite().map(Nanos::duration)
    }
}

impl Reason {
    /// A word for labels and logs, such as `breaker_open`, which never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::BreakerOpen => "breaker_open",
            Self::RateLimited => "rate_limited",
            Self::CostTooHigh => "cost_too_high",
            Self::BulkheadFull => "bulkhead_full",
            Self::Overloaded => "overloaded",
            Self::Throttled => "throttled",
            Self::InjectedFault => "injected_fault",
            Self::SpawnFailed => "spawn_failed",
            Self::TimedOut => "timed_out",
            Self::DeadlineExceeded => "deadline_exceeded",
            Self::UnwantedValue => "unwanted_value",
            Self::Refused => "refused",
            Self::TooManyKeys => "too_many_keys",
            Self::Undeclared => "undeclared",
            Self::NoRegistry => "no_registry",
            Self::NotRepeatable => "not_repeatable",
            Self::StillRunning => "still_running",
            Self::NoEndpoint => "no_endpoint",
            Self::Stopped => "stopped",
            Self::Abandoned => "abandoned",
        }
    }

    /// Whether time ran out, as opposed to a call being turned away.
    pub fn is_timeout(self) -> bool {
        matches!(self, Self::TimedOut | Self::DeadlineExceeded)
    }

    /// Whether the same call may well be admitted later.
    pub(crate) fn is_temporary(self) -> bool {
        use Reason::*;
        matches!(
            self,
            BreakerOpen
                | RateLimited
                | BulkheadFull
                | Overloaded
                | Throttled
                | SpawnFailed
                | TooManyKeys
                | StillRunning
                | DeadlineExceeded
        )
    }
}

impl fmt::Debug for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejection")
            .field("policy", &self.policy)
            .field("policy_kind", &self.policy_kind)
            .field("reason", &self.reason)
            .field("retry_after", &self.retry_after())
            .field("may_have_taken_effect", &self.may_have_taken_effect)
            .finish()
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let happened = match self.reason {
            Reason::BreakerOpen => "is open",
            Reason::RateLimited if self.policy_kind == PolicyKind::Pacer => {
                "waits for the provider's quota"
            }
            Reason::RateLimited => "is out of permits",
            Reason::CostTooHigh => "can never admit this call",
            Reason::BulkheadFull => "is full",
            Reason::Overloaded => "is shedding load",
            Reason::Throttled => "held the call back",
            Reason::InjectedFault => "failed the call",
            Reason::SpawnFailed => "could not grow",
            Reason::TimedOut if self.policy_kind == PolicyKind::Timeout => "expired",
            Reason::TimedOut => "timed out",
            Reason::DeadlineExceeded => "ran past its caller's deadline",
            Reason::UnwantedValue => "got only unwanted values",
            Reason::Refused => "refused the call",
            Reason::TooManyKeys => "has no room for another key",
            Reason::Undeclared | Reason::NoRegistry => "does not exist",
            Reason::NoEndpoint => "has no balancer",
            Reason::NotRepeatable | Reason::StillRunning | Reason::Stopped => {
                "did not start the attempt"
            }
            Reason::Abandoned => "lost its task",
        };
        write!(f, "{} {happened}", Titled(self.policy_kind, &self.policy))?;
        match self.retry_after() {
            Some(wait) => write!(f, "; try again in {wait:.1?}"),
            None => Ok(()),
        }
    }
}

impl Error for Rejection {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.reason)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BreakerOpen => "calls are paused while the dependency recovers",
            Self::RateLimited => "no permit was due in time",
            Self::CostTooHigh => "the call costs more than the limit allows at once",
            Self::BulkheadFull => "no slot became free in time",
            Self::Overloaded => "the service has as many calls as it can take",
            Self::Throttled => "too many recent calls have failed",
            Self::InjectedFault => "the failure was injected on purpose",
            Self::SpawnFailed => "the operating system refused another thread",
            Self::TimedOut => "no answer came in time",
            Self::DeadlineExceeded => "the caller had no time left",
            Self::UnwantedValue => "no attempt gave an acceptable value",
            Self::Refused => "the call was not admitted",
            Self::TooManyKeys => "every key has state that must be kept",
            Self::Undeclared => "the registry has no valid settings for that name",
            Self::NoRegistry => "no registry has been installed",
            Self::NotRepeatable => "another attempt may already have taken effect",
            Self::StillRunning => "an earlier attempt is still running",
            Self::NoEndpoint => "the operation needs an endpoint",
            Self::Stopped => "a stop was requested",
            Self::Abandoned => "the task was dropped or panicked",
        })
    }
}

impl Error for Reason {}
