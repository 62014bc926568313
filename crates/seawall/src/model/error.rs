//! The one error that a guarded call returns, and what goes into it.

use std::fmt;

use super::{Name, PolicyKind, Reason, Rejection, StopReason, Titled, View, Viewer};
use crate::base::Attempts;

/// Why a guarded call failed: the operation's own error `E`, or a policy's [`Rejection`].
///
/// It is the same flat type however many stages the call went through. Its message says what
/// happened and names the policy, and its [`source`](std::error::Error::source) is the cause, so
/// `?` keeps the whole chain. `{:#}` prints that chain on one line.
///
/// ```
/// use seawall::{Pipeline, Rejection};
///
/// #[derive(Debug, thiserror::Error)]
/// enum LoadError {
///     #[error("no such user")]
///     Missing,
///     #[error(transparent)]
///     Unavailable(#[from] Rejection),
/// }
///
/// fn load(users: &Pipeline) -> Result<String, LoadError> {
///     users.call_once(|| Err(LoadError::Missing)).map_err(seawall::Error::flatten)
/// }
///
/// assert!(matches!(load(&Pipeline::standard("users")), Err(LoadError::Missing)));
/// ```
pub struct Error<E> {
    pub(crate) cause: Cause<E>,
    /// The retry that gave up, or else the policy that was called. A lone rejection names its own.
    pub(crate) reporter: Option<(PolicyKind, Name)>,
    pub(crate) attempts: u32,
    pub(crate) may_have_taken_effect: bool,
    pub(crate) has_written: bool,
    pub(crate) stop_reason: Option<StopReason>,
    pub(crate) fallback_error: Option<Box<E>>,
    pub(crate) viewer: Viewer<E>,
}

/// A whole word for the tag, which a `Result` around it then shares, makes both cheaper to move.
#[derive(Clone, Debug)]
#[repr(u64)]
pub enum Cause<E> {
    Failed(E),
    Rejected(Rejection),
}

impl<E> Cause<E> {
    pub fn view(&self, viewer: Viewer<E>) -> View<'_> {
        match self {
            Self::Failed(error) => viewer(error),
            Self::Rejected(rejection) => View::Error(rejection),
        }
    }
}

impl<E> Error<E> {
    /// The rejection of a call that made no attempt.
    #[inline(always)]
    pub(crate) fn lone(rejection: Rejection, viewer: Viewer<E>) -> Self {
        Self {
            cause: Cause::Rejected(rejection),
            reporter: None,
            attempts: 0,
            may_have_taken_effect: false,
            has_written: false,
            stop_reason: None,
            fallback_error: None,
            viewer,
        }
    }

    /// The error of an operation that went through no stage, for the policy that started it.
    pub(crate) fn unguarded(error: E, kind: PolicyKind, name: &Name, viewer: Viewer<E>) -> Self {
        Self {
            cause: Cause::Failed(error),
            reporter: Some((kind, name.clone())),
            attempts: 1,
            may_have_taken_effect: true,
            has_written: false,
            stop_reason: None,
            fallback_error: None,
            viewer,
        }
    }

    /// Whether the call, or one nested in it, is known to have started a write that is
    /// [not repeatable](crate::Call::repeatable).
    pub fn has_written(&self) -> bool {
        self.has_written
    }

    /// The operation's own error, unless a policy ended the call.
    pub fn inner(&self) -> Option<&E> {
        match &self.cause {
            Cause::Failed(error) => Some(error),
            Cause::Rejected(_) => None,
        }
    }

    /// The rejection, if a policy ended the call.
    pub fn rejection(&self) -> Option<&Rejection> {
        match &self.cause {
            Cause::Failed(_) => None,
            Cause::Rejected(rejection) => Some(rejection),
        }
    }

    /// The reason for the rejection, if a policy ended the call.
    pub fn reason(&self) -> Option<Reason> {
        self.rejection().map(Rejection::reason)
    }

    /// Whether a policy ended the call, by refusing it or by timing it out. The operation
    /// [may still have taken effect](Self::may_have_taken_effect).
    pub fn is_rejection(&self) -> bool {
        self.rejection().is_some()
    }

    /// Whether any attempt, or the fallback, may have changed something. If not, it is safe to do the
    /// same work elsewhere.
    ///
    /// It is `false` only if no attempt was started, or the classifier said of each that it was
    /// [without effect](crate::Verdict::without_effect).
    pub fn may_have_taken_effect(&self) -> bool {
        self.may_have_taken_effect || self.fallback_error.is_some()
    }

    /// How many times the operation was started.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Why a retry gave up on a failure that it would otherwise have tried again.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.stop_reason
    }

    /// The fallback's error, if one ran and failed too.
    pub fn fallback_error(&self) -> Option<&E> {
        self.fallback_error.as_deref()
    }

    /// Takes out the operation's own error.
    ///
    /// # Errors
    ///
    /// The rejection, if a policy ended the call.
    pub fn into_inner(self) -> Result<E, Rejection> {
        match self.cause {
            Cause::Failed(error) => Ok(error),
            Cause::Rejected(rejection) => Err(rejection),
        }
    }

    /// The operation's own error, or the rejection converted into that type.
    pub fn flatten(self) -> E
    where
        E: From<Rejection>,
    {
        self.into_inner().unwrap_or_else(E::from)
    }

    /// The error or rejection, and everything that caused it.
    pub(crate) fn view(&self) -> View<'_> {
        self.cause.view(self.viewer)
    }

    /// Whether there is nothing to say beyond what the rejection says.
    fn lone_rejection(&self) -> Option<&Rejection> {
        self.rejection().filter(|_| self.reporter.is_none())
    }

    fn write_headline(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((kind, name)) = &self.reporter else {
            return self.rejection().map_or(Ok(()), |lone| write!(f, "{lone}"));
        };
        let (reporter, attempts) = (Titled(*kind, name), Attempts(self.attempts));
        match self.stop_reason {
            Some(StopReason::MaxAttempts) => write!(f, "{reporter} gave up after {attempts}"),
            Some(why) => write!(f, "{reporter} gave up after {attempts}, as {why}"),
            None if self.attempts > 1 => {
                write!(f, "a call through {reporter} failed after {attempts}")
            }
            None => write!(f, "a call through {reporter} failed"),
        }
    }

    fn cause_as_source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self.lone_rejection() {
            Some(rejection) => std::error::Error::source(rejection),
            None => self.view().error(),
        }
    }
}

impl<E> fmt::Display for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_headline(f)?;
        if let Some(error) = self.fallback_error() {
            write!(f, " (and its fallback failed: {})", (self.viewer)(error))?;
        }
        match (self.cause_as_source(), self.view()) {
            (Some(source), _) if f.alternate() => write!(f, ": {}", View::Error(source)),
            // A message is not a source, so this is the only place where it can be seen.
            (_, View::Message(message)) => write!(f, ": {message}"),
            _ => Ok(()),
        }
    }
}

impl<E: fmt::Debug> fmt::Debug for Error<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("cause", &self.cause)
            .field("attempts", &self.attempts)
            .field("stop_reason", &self.stop_reason)
            .field("fallback_error", &self.fallback_error)
            .finish_non_exhaustive()
    }
}

impl<E: fmt::Debug> std::error::Error for Error<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause_as_source()
    }
}

impl<E: Clone> Clone for Error<E> {
    fn clone(&self) -> Self {
        Self {
            cause: self.cause.clone(),
            reporter: self.reporter.clone(),
            fallback_error: self.fallback_error.clone(),
            ..*self
        }
    }
}
