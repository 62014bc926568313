//! How an attempt ended, with its value and error types erased.

use std::error::Error;
use std::fmt;

use super::{Health, Reason, Rejection, Verdict, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The operation returned a value, wanted or not.
    Returned,
    /// The operation returned an error.
    Failed,
    /// The operation was not started.
    Refused(Reason),
    /// One of the stages' timeouts expired.
    TimedOut,
    /// The caller's own deadline expired.
    Expired,
    /// The call was dropped, or panicked.
    Dropped,
    /// A permit was handed back without being used.
    Unused,
}

/// The part of an [`Outcome`] that borrows nothing, and so can be kept across a wait.
#[derive(Clone, Copy, Debug)]
pub struct Assessment {
    pub ending: Ending,
    pub verdict: Verdict,
    /// The verdict is a classifier's, and not a default.
    pub is_classified: bool,
    /// The verdict's hint was given to another lane, so it may lengthen a backoff but not replace it.
    pub has_borrowed_hint: bool,
    /// It was dropped at its deadline, so the call's classifier could not say if a repeat is safe.
    pub is_unjudged: bool,
    /// It says nothing about the dependency as a whole: it ran out of time for reasons of our own, or
    /// only its endpoint is failing.
    pub is_excused: bool,
}

impl Assessment {
    /// The ending with its default verdict.
    pub fn of(ending: Ending) -> Self {
        let verdict = match ending {
            Ending::Returned => Verdict::success(),
            Ending::Failed | Ending::TimedOut => Verdict::failure(),
            _ => Verdict::ignore(),
        };
        Self {
            ending,
            verdict,
            is_classified: false,
            has_borrowed_hint: false,
            is_unjudged: false,
            is_excused: false,
        }
    }

    pub fn of_expiry(rejection: &Rejection) -> Self {
        Self::of(match rejection.reason() {
            Reason::TimedOut => Ending::TimedOut,
            _ => Ending::Expired,
        })
    }

    pub fn classified(mut self, verdict: Option<Verdict>) -> Self {
        self.is_classified = verdict.is_some();
        self.verdict = verdict.unwrap_or(self.verdict);
        self
    }

    /// Whether the wait for an answer was given up, by a timeout or by the caller.
    pub fn is_unanswered(&self) -> bool {
        matches!(
            self.ending,
            Ending::TimedOut | Ending::Expired | Ending::Dropped
        ) || (self.ending == Ending::Failed && self.verdict.kind() == Some("timeout"))
    }

    /// Keeps an unanswered attempt from counting against the dependency.
    pub fn excuse(&mut self) {
        if self.is_unanswered() {
            self.is_excused = true;
            self.verdict.health = Health::Neither;
            self.verdict.health_yields = false;
        }
    }

    /// Whether the operation was started, and yet the dependency cannot have seen it. An answer that
    /// says that nothing was done has still been seen.
    pub fn was_never_sent(&self) -> bool {
        let found_no_connection =
            !self.verdict.may_have_taken_effect() && self.verdict.kind() == Some("io");
        self.ending == Ending::Unused || found_no_connection
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self.ending, Ending::Refused(_))
    }
}

/// How an attempt ended, as a [`Gate`](crate::Gate) or a custom [`Backoff`](crate::Backoff) sees it.
///
/// It prints as the error's message, with those of its sources.
#[derive(Clone, Copy, Debug)]
pub struct Outcome<'a> {
    pub(crate) assessment: Assessment,
    pub(crate) fault: Option<View<'a>>,
    /// How many times the operation has been started.
    pub(crate) attempts: u32,
    pub(crate) host: Option<&'a str>,
}

impl<'a> Outcome<'a> {
    /// What the call's classifier made of it, or else the default.
    pub fn verdict(&self) -> Verdict {
        self.assessment.verdict
    }

    /// The operation's error or a policy's [`Rejection`], if it is a standard error.
    pub fn error(&self) -> Option<&'a (dyn Error + 'static)> {
        self.fault?.error()
    }

    /// Why a policy ended the attempt, if one did.
    pub fn reason(&self) -> Option<Reason> {
        match self.ending() {
            Ending::Refused(reason) => Some(reason),
            Ending::TimedOut => Some(Reason::TimedOut),
            Ending::Expired => Some(Reason::DeadlineExceeded),
            _ => None,
        }
    }

    /// Whether the caller stopped waiting: it dropped the call, panicked, or ran out of its own
    /// time.
    pub fn is_cancelled(&self) -> bool {
        use Ending::{Dropped, Expired, Unused};
        matches!(self.ending(), Expired | Dropped | Unused)
    }

    pub(crate) fn new(assessment: Assessment, fault: Option<View<'a>>, attempts: u32) -> Self {
        Self {
            assessment,
            fault,
            attempts,
            host: None,
        }
    }

    pub(crate) fn of_success(attempts: u32) -> Self {
        Self::new(Assessment::of(Ending::Returned), None, attempts)
    }

    pub(crate) fn ending(&self) -> Ending {
        self.assessment.ending
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.assessment.is_refusal()
    }

    /// Whether a policy ended it before the operation could give an error of its own.
    pub(crate) fn is_rejection(&self) -> bool {
        self.error().is_some_and(<dyn Error>::is::<Rejection>)
    }

    /// Whether a fault injector made it up, here or in a nested call.
    pub(crate) fn is_injected(&self) -> bool {
        self.fault.and_then(View::reason) == Some(Reason::InjectedFault)
    }

    /// Whether it went wrong for a reason that has nothing to do with what was asked.
    pub(crate) fn says_unavailable(&self) -> bool {
        self.verdict().is_unavailable
            || self.assessment.was_never_sent()
            || self.fault.is_some_and(View::says_unavailable)
    }

    /// Whether the dependency is known to be what failed. An error that no classifier has seen may be the operation's own.
    pub(crate) fn blames_dependency(&self) -> bool {
        let is_known = self.assessment.is_classified || self.ending() == Ending::TimedOut;
        is_known && self.verdict().is_failure()
    }

    /// Whether the caller gets a value that nothing was held against.
    pub(crate) fn is_good(&self) -> bool {
        self.ending() == Ending::Returned && !self.verdict().is_failure()
    }
}

impl fmt::Display for Outcome<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fault {
            Some(fault) => write!(f, "{fault}"),
            None if self.is_cancelled() => f.write_str("a cancelled call"),
            None if self.verdict().is_plain_success() => f.write_str("a value"),
            None => write!(f, "an unwanted value{}", self.verdict().labels()),
        }
    }
}

/// Which of its pipeline's totals a call is counted in.
#[derive(Clone, Copy, Debug)]
pub enum CallResultKind {
    Succeeded,
    Failed,
    Rejected,
    Cancelled,
    FellBack,
}
