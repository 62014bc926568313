//! What an attempt's result means to the policies.

use std::time::Duration;

use crate::base::Nanos;

/// A classifier's judgement of one attempt.
///
/// It answers two independent questions: is the attempt worth repeating, and what does it say about
/// the dependency's health? It is reached once per attempt, and every stage reads the same one.
///
/// | Verdict | Retried | A breaker counts it as | Typical of |
/// |---|---|---|---|
/// | [`success`](Self::success) | no | a success | any `Ok`, by default; a 404 |
/// | [`failure`](Self::failure) | yes | a failure | any `Err` or timeout, by default; a 503 |
/// | [`fatal`](Self::fatal) | no | a failure | a failed write that may have taken effect |
/// | [`try_again`](Self::try_again) | yes | neither | a 429; "not ready yet" |
/// | [`conflict`](Self::conflict) | yes, quickly | a success | a transaction that lost a race |
/// | [`ignore`](Self::ignore) | no | neither | a rejection, by default; the caller's own mistake |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Verdict {
    pub(crate) health: Health,
    is_retryable: bool,
    /// Whether a policy's list of kinds can overrule each of the two answers.
    pub(crate) health_yields: bool,
    pub(crate) retry_yields: bool,
    pub(crate) effect: Effect,
    pub(crate) is_already_retried: bool,
    pub(crate) is_resent: bool,
    pub(crate) is_conflict: bool,
    pub(crate) is_hint_private: bool,
    pub(crate) is_unavailable: bool,
    pub(crate) retry_after: Nanos,
    kind: Option<&'static str>,
    subkind: Option<&'static str>,
    status: Option<u16>,
}

// Every call copies it through every stage.
const _: () = assert!(size_of::<Option<Verdict>>() <= 56);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Success,
    Failure,
    Neither,
}

/// What an attempt has changed on the other side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    None,
    Possible,
    /// It may have changed something, and a repeat would do so again.
    NotRepeatable,
    /// One of those two, depending on whether the call is declared safe to repeat.
    InDoubt,
}

impl Verdict {
    const fn new(health: Health, is_retryable: bool) -> Self {
        Self {
            health,
            is_retryable,
            health_yields: false,
            retry_yields: false,
            effect: Effect::Possible,
            is_already_retried: false,
            is_resent: false,
            is_conflict: false,
            is_hint_private: false,
            is_unavailable: false,
            retry_after: Nanos::ZERO,
            kind: None,
            subkind: None,
            status: None,
        }
    }

    /// Counts as a success, and is not retried.
    pub const fn success() -> Self {
        Self::new(Health::Success, false)
    }

    /// Counts as a failure, and is retried.
    pub const fn failure() -> Self {
        Self::new(Health::Failure, true)
    }

    /// Counts as a failure, and is not retried.
    pub const fn fatal() -> Self {
        Self::new(Health::Failure, false)
    }

    /// Does not count, and is retried.
    pub const fn try_again() -> Self {
        Self::new(Health::Neither, true)
    }

    /// The attempt lost a race with another caller and changed nothing, as in a serialization failure
    /// or a deadlock. The dependency did its job, so this counts as a success.
    ///
    /// A retry tries again within 2 ms. That doubles with each conflict, up to its first wait. The retry
    /// is not drawn from a budget. Unless you have set [`max_attempts`](crate::RetrySettings::max_attempts),
    /// a call may have 100 conflicts besides its other attempts.
    pub const fn conflict() -> Self {
        let mut verdict = Self::new(Health::Success, true).without_effect();
        verdict.is_conflict = true;
        verdict
    }

    /// Does not count, and is not retried.
    pub const fn ignore() -> Self {
        Self::new(Health::Neither, false)
    }

    /// Changes whether the attempt is retried, and not how it counts.
    pub const fn with_retry(mut self, is_retryable: bool) -> Self {
        self.is_retryable = is_retryable;
        self.retry_yields = false;
        self
    }

    /// Makes it only a default: a policy that lists its [kind](Self::with_kind) retries or records
    /// the outcome whatever the verdict says. A later [`with_retry`](Self::with_retry) is final.
    pub const fn unless_listed(mut self) -> Self {
        self.health_yields = true;
        self.retry_yields = true;
        self
    }

    /// Says that the attempt changed nothing, as when no connection was made. If that is so for every
    /// attempt, the call's error [says it](crate::Error::may_have_taken_effect).
    pub const fn without_effect(mut self) -> Self {
        self.effect = Effect::None;
        self
    }

    /// Says that the attempt may have taken effect, and must not be made again. No retry or hedge
    /// repeats it then, in this call or in [any around it](crate::Call::repeatable).
    pub const fn not_repeatable(mut self) -> Self {
        self.effect = Effect::NotRepeatable;
        self
    }

    /// Says that the attempt may have been a write that took effect, as when its connection was lost. It is
    /// [not repeatable](Self::not_repeatable), unless the call [says that it is](crate::Call::repeatable).
    pub const fn in_doubt(mut self) -> Self {
        self.effect = Effect::InDoubt;
        self
    }

    /// Says that the dependency is taking no work at the moment, whatever that is, as with a 503 or a
    /// 429. The call counts as failed, and [`Redeliveries`](crate::Redeliveries) holds nothing against the message.
    pub const fn unavailable(mut self) -> Self {
        self.is_unavailable = true;
        self
    }

    /// Says that the callee has made its own retries. This call makes no more, and
    /// [nor do those around it](crate::Retry#nested-retries).
    pub const fn already_retried(mut self) -> Self {
        self.is_already_retried = true;
        self.with_retry(false)
    }

    /// Says that the request never reached the dependency, and can be sent again at once, as when
    /// an HTTP/2 connection has no stream free. The operation is then started again with no retry,
    /// and no policy sees the attempt. After three such restarts, the rest of the verdict applies.
    pub const fn resend(mut self) -> Self {
        self.is_resent = true;
        self.without_effect()
    }

    /// Passes on the callee's hint of when to come back. It replaces a retry's backoff, but does
    /// not make the attempt retryable. Zero is no hint.
    ///
    /// If the attempt counts as neither a success nor a failure, a [`Pacer`](crate::Pacer) takes it
    /// that a quota is spent, and holds back other calls too.
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = wait.into();
        self
    }

    /// Says that its [hint](Self::with_retry_after) is no word on other calls, as when a job is not
    /// ready yet.
    pub const fn for_this_call_only(mut self) -> Self {
        self.is_hint_private = true;
        self
    }

    /// Marks the outcome as being of the [`ErrorKind`](crate::ErrorKind) with this name.
    pub const fn with_kind(mut self, name: &'static str) -> Self {
        self.kind = Some(name);
        self
    }

    /// Marks the outcome as also being of a narrower kind, such as `connect` within `io`.
    pub const fn with_subkind(mut self, name: &'static str) -> Self {
        self.subkind = Some(name);
        self
    }

    /// Gives the callee's number for the outcome, such as an HTTP status or a gRPC code. Events and
    /// logs show it for an unwanted value, and no policy acts on it.
    pub const fn with_status(mut self, status: u16) -> Self {
        self.status = Some(status);
        self
    }

    /// Whether the attempt counts as a success.
    pub fn is_success(&self) -> bool {
        self.health == Health::Success
    }

    /// Whether the attempt counts as a failure.
    pub fn is_failure(&self) -> bool {
        self.health == Health::Failure
    }

    /// Whether the attempt is worth repeating.
    pub fn is_retryable(&self) -> bool {
        self.is_retryable
    }

    /// It is `true` unless the verdict is [`without_effect`](Self::without_effect).
    pub fn may_have_taken_effect(&self) -> bool {
        self.effect != Effect::None
    }

    /// The callee's hint of when to come back.
    pub fn retry_after(&self) -> Option<Duration> {
        (self.retry_after != Nanos::ZERO).then(|| self.retry_after.duration())
    }

    /// The name given to [`with_kind`](Self::with_kind).
    pub fn kind(&self) -> Option<&'static str> {
        self.kind
    }

    /// The name given to [`with_subkind`](Self::with_subkind).
    pub fn subkind(&self) -> Option<&'static str> {
        self.subkind
    }

    /// The number given to [`with_status`](Self::with_status).
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// Its kinds and status as they follow a message, such as ` (http-5xx, status 503)`.
    pub(crate) fn labels(&self) -> String {
        let kinds = self.kind.into_iter().chain(self.subkind).map(str::to_owned);
        let labels = Vec::from_iter(kinds.chain(self.status.map(|it| format!("status {it}"))));
        if labels.is_empty() {
            return String::new();
        }
        format!(" ({})", labels.join(", "))
    }

    #[inline]
    pub(crate) fn may_forbid_repeats(&self) -> bool {
        matches!(self.effect, Effect::NotRepeatable | Effect::InDoubt)
    }

    /// A success that no stage has anything to decide about.
    #[inline]
    pub(crate) fn is_plain_success(&self) -> bool {
        self.is_success() && !self.is_retryable && self.kind.is_none() && !self.is_unavailable
    }
}
