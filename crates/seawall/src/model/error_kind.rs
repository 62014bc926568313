//! Named classes of failure that policies can single out.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use super::{Reason, View};
use crate::base::contain;
use crate::model::{Name, Outcome};

/// A named class of failure, for a policy's list of what to retry, record or ignore.
///
/// An outcome is of a kind if the kind's test accepts the error or any of its sources, or if the
/// call's classifier gave it a [`Verdict`](crate::Verdict) with the kind's name as its kind or subkind.
///
/// ```
/// use std::io;
/// use seawall::{ErrorKind, Reason, Retry};
///
/// let reset = ErrorKind::matching("reset", |error: &io::Error| {
///     error.kind() == io::ErrorKind::ConnectionReset
/// });
/// let retry = Retry::builder().retry_on(reset).retry_on(Reason::TimedOut).build("feed")?;
///
/// let error = retry.call(|| Err::<(), _>(io::Error::other("bad request"))).unwrap_err();
/// assert_eq!(error.attempts(), 1);
/// # Ok::<(), seawall::SettingsError>(())
/// ```
#[derive(Clone)]
pub struct ErrorKind {
    name: Name,
    test: Test,
}

type Predicate = dyn Fn(&(dyn Error + 'static)) -> bool + Send + Sync;

#[derive(Clone)]
enum Test {
    NameOnly,
    AnyError,
    Cause(Arc<Predicate>),
    AnyOf(Arc<[ErrorKind]>),
    Except(Arc<[ErrorKind; 2]>),
}

impl ErrorKind {
    /// Every error of type `E`.
    pub fn of<E: Error + 'static>(name: &str) -> Self {
        Self::matching(name, |_: &E| true)
    }

    /// The errors of type `E` that `test` accepts. A test that panics accepts nothing.
    pub fn matching<E: Error + 'static>(
        name: &str,
        test: impl Fn(&E) -> bool + Send + Sync + 'static,
    ) -> Self {
        let test = move |error: &(dyn Error + 'static)| error.downcast_ref().is_some_and(&test);
        Self::new(name, Test::Cause(Arc::new(test)))
    }

    /// Only the outcomes that a classifier marks with [`Verdict::with_kind`](crate::Verdict::with_kind).
    pub fn named(name: &str) -> Self {
        Self::new(name, Test::NameOnly)
    }

    /// Every error, rejections included, and every value that has a kind and is not a success.
    pub fn any() -> Self {
        Self::new("any", Test::AnyError)
    }

    /// The outcomes that are of any of these kinds, under one name.
    pub fn any_of(name: &str, kinds: impl IntoIterator<Item = Self>) -> Self {
        Self::new(name, Test::AnyOf(kinds.into_iter().collect()))
    }

    /// The outcomes of this kind that are not also of `other`. It keeps its name.
    #[must_use]
    pub fn except(self, other: impl Into<Self>) -> Self {
        let name = self.name.clone();
        Self::new(&name, Test::Except(Arc::new([self, other.into()])))
    }

    fn new(name: &str, test: Test) -> Self {
        let name = name.into();
        Self { name, test }
    }

    /// The kind's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn matches(&self, outcome: &Outcome<'_>) -> bool {
        let verdict = outcome.verdict();
        if let Test::Except(kinds) = &self.test {
            return kinds[0].matches(outcome) && !kinds[1].matches(outcome);
        }
        if [verdict.kind(), verdict.subkind()].contains(&Some(self.name())) {
            return true;
        }
        if let Test::AnyOf(kinds) = &self.test {
            return outcome.is_any_of(kinds);
        }
        match outcome.fault {
            Some(fault) => self.accepts(fault, outcome.reason()),
            // A value that a classifier has given a kind, such as a 503, is an error to these lists.
            None => {
                matches!(self.test, Test::AnyError)
                    && verdict.kind().is_some()
                    && !verdict.is_success()
            }
        }
    }

    /// An error that came too late is also a timeout, and so has a `reason` of its own.
    pub(crate) fn accepts(&self, fault: View<'_>, reason: Option<Reason>) -> bool {
        match &self.test {
            Test::NameOnly => false,
            Test::AnyError => true,
            Test::AnyOf(kinds) => kinds.iter().any(|kind| kind.accepts(fault, reason)),
            Test::Except(kinds) => {
                kinds[0].accepts(fault, reason) && !kinds[1].accepts(fault, reason)
            }
            Test::Cause(test) => {
                let by_reason = || reason.is_some_and(|reason| test(&reason));
                contain(|| fault.causes().any(&**test) || by_reason()) == Some(true)
            }
        }
    }
}

impl Outcome<'_> {
    pub(crate) fn is_any_of(&self, kinds: &[ErrorKind]) -> bool {
        kinds.iter().any(|kind| kind.matches(self))
    }

    /// Applies a policy's list of the only kinds that it acts on to the verdict's `answer`.
    ///
    /// A list overrules a default either way, but a classifier's "no" only if that `yields`. It says
    /// nothing about a value that has no kind, or about an injected fault.
    pub(crate) fn is_selected(&self, only: &[ErrorKind], answer: bool, yields: bool) -> bool {
        let has_no_kind = self.fault.is_none() && self.verdict().kind().is_none();
        if only.is_empty() || has_no_kind || self.is_injected() {
            return answer;
        }
        (answer || yields || !self.assessment.is_classified) && self.is_any_of(only)
    }
}

/// The rejections with this reason, from the same pipeline or from one nested in the operation. The
/// kind has the reason's [name](Reason::name).
impl From<Reason> for ErrorKind {
    fn from(reason: Reason) -> Self {
        Self::matching(reason.name(), move |seen: &Reason| *seen == reason)
    }
}

impl fmt::Debug for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ErrorKind").field(&self.name).finish()
    }
}
