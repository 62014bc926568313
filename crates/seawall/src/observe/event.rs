//! One thing that a policy did.

use std::fmt;
use std::time::Duration;

use super::{Draft, EventKind, failure, redacted_name};
use crate::base::{Nanos, OneLine};
use crate::model::{Name, PolicyKind, Titled};
use crate::observe::Identity;

/// Something that a policy did. It prints as one readable line.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    policy: Name,
    policy_kind: PolicyKind,
    at: Nanos,
    kind: EventKind,
    facts: Option<String>,
}

impl Event {
    pub(crate) fn new(policy: &Identity, at: Nanos, Draft { kind, facts }: Draft) -> Self {
        Self {
            policy: policy.name.clone(),
            policy_kind: policy.kind,
            at,
            kind,
            facts,
        }
    }

    /// A copy that is safe to publish. An error's message is the application's and may hold a
    /// secret, so each `error` is replaced by what Seawall itself knows: a policy's reason, the kind
    /// of an I/O error, the verdict's kind and status, and the call's [host](crate::Call::host).
    /// The policy's name is [redacted](crate::redacted_name) too.
    ///
    /// ```
    /// use std::io;
    /// use seawall::Retry;
    ///
    /// let retry = Retry::builder().max_attempts(1).build("login")?;
    /// let _log = retry.events().notable().subscribe(|event| {
    ///     // retry "login" gave up after 1 attempt, as no attempts were left: permission denied
    ///     eprintln!("{}", event.redacted());
    /// });
    /// let denied = || io::Error::new(io::ErrorKind::PermissionDenied, "password=hunter2");
    /// assert!(retry.call(|| Err::<(), _>(denied())).is_err());
    /// # Ok::<(), seawall::SettingsError>(())
    /// ```
    #[must_use]
    pub fn redacted(&self) -> Self {
        let mut event = self.clone();
        event.policy = redacted_name(&self.policy).into();
        if let Some(error) = event.kind.error_mut() {
            *error = self.facts.as_deref().unwrap_or(failure::UNKNOWN).to_owned();
        }
        event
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
        write!(f, "{} ", Titled(self.policy_kind, &self.policy))?;
        // Several policies have these events, and the usual words would mislead for these two.
        match (self.policy_kind, &self.kind) {
            (PolicyKind::Retry, EventKind::Ignored { attempt, error, .. }) => {
                write!(f, "does not repeat attempt {attempt}: {}", OneLine(error))
            }
            (PolicyKind::Timeout, EventKind::Failed { error, .. }) => {
                write!(f, "passed on a failure: {}", OneLine(error))
            }
            (_, kind) => kind.fmt(f),
        }
    }
}
