//! What a user's own policy implements, and what it is told.

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use crate::model::{Outcome, Priority};

/// A policy of your own, which decides whether a call may go on and learns how it went.
///
/// Each admission is released exactly once, whether the call succeeds, fails, is refused further
/// in, is dropped or panics. A refusal is not released. Both methods run on the caller's thread
/// and under none of our locks.
///
/// ```
/// use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
/// use seawall::{Admission, Gate, Pipeline, Reason, GateRelease, GateRequest};
///
/// /// Gives up for good after three failures.
/// #[derive(Default)]
/// struct Fuse(AtomicU32);
///
/// impl Gate for Fuse {
///     fn admit(&self, _: &GateRequest) -> Admission {
///         if self.0.load(Relaxed) < 3 { Admission::granted() } else { Admission::refused() }
///     }
///
///     fn release(&self, release: &GateRelease<'_>) {
///         self.0.fetch_add(release.outcome().verdict().is_failure().into(), Relaxed);
///     }
/// }
///
/// let pipeline = Pipeline::builder().gate(Fuse::default()).build("legacy")?;
/// let reasons = [(); 4].map(|()| pipeline.call(|| Err::<(), _>("down")).unwrap_err().reason());
/// assert_eq!(reasons, [None, None, None, Some(Reason::Refused)]);
/// # Ok::<(), seawall::SettingsError>(())
/// ```
pub trait Gate: Send + Sync + 'static {
    /// Decides on one call. It should not block: to make the call wait, return
    /// [`Admission::pending`]. A panic here takes the call with it, and frees its other permits.
    fn admit(&self, request: &GateRequest) -> Admission;

    /// An admitted call is over. A panic here is contained.
    fn release(&self, release: &GateRelease<'_>) {
        let _ = release;
    }
}

impl fmt::Debug for dyn Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").finish_non_exhaustive()
    }
}

/// Lets the application keep a reference to a gate that a pipeline owns.
impl<G: Gate + ?Sized> Gate for std::sync::Arc<G> {
    fn admit(&self, request: &GateRequest) -> Admission {
        G::admit(self, request)
    }

    fn release(&self, release: &GateRelease<'_>) {
        G::release(self, release);
    }
}

/// A call that asks a [`Gate`] to let it in.
#[derive(Clone, Debug)]
pub struct GateRequest {
    pub(super) cost: u32,
    pub(super) priority: Priority,
    pub(super) remaining: Option<Duration>,
    pub(super) may_wait: bool,
}

impl GateRequest {
    /// The call's [cost](crate::Call::cost).
    pub fn cost(&self) -> u32 {
        self.cost
    }

    /// The call's [priority](crate::Call::priority).
    pub fn priority(&self) -> Priority {
        self.priority
    }

    /// The time left until the call's deadline, or `None` if it has none.
    pub fn remaining(&self) -> Option<Duration> {
        self.remaining
    }

    /// Whether the caller will wait. If not, a pending admission is dropped and the call refused.
    pub fn may_wait(&self) -> bool {
        self.may_wait
    }
}

/// A [`Gate`]'s answer to a [`GateRequest`].
#[must_use]
pub struct Admission(pub(super) Answer);

pub(super) type Waiting = Pin<Box<dyn Future<Output = Admission> + Send>>;

pub(super) enum Answer {
    Granted(u64),
    Refused(Option<Duration>),
    Pending(Waiting),
}

impl Admission {
    /// The call may go on.
    pub fn granted() -> Self {
        Self::granted_with(0)
    }

    /// The call may go on, and `token` comes back in its [`GateRelease`].
    pub fn granted_with(token: u64) -> Self {
        Self(Answer::Granted(token))
    }

    /// The call is rejected with [`Reason::Refused`](crate::Reason::Refused).
    pub fn refused() -> Self {
        Self(Answer::Refused(None))
    }

    /// Like [`refused`](Self::refused), and tells the caller when to come back.
    pub fn refused_for(wait: Duration) -> Self {
        Self(Answer::Refused(Some(wait)))
    }

    /// The call waits for `answer`, which a blocking call polls on its own thread.
    ///
    /// If the caller leaves or its deadline comes first, `answer` is dropped and nothing is
    /// released, so it has to give back whatever it holds when it is dropped.
    pub fn pending(answer: impl Future<Output = Self> + Send + 'static) -> Self {
        Self(Answer::Pending(Box::pin(answer)))
    }
}

impl fmt::Debug for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Answer::Granted(token) => f.debug_tuple("Granted").field(token).finish(),
            Answer::Refused(wait) => f.debug_tuple("Refused").field(wait).finish(),
            Answer::Pending(_) => f.write_str("Pending"),
        }
    }
}

/// The end of a call that a [`Gate`] admitted.
#[derive(Clone, Debug)]
pub struct GateRelease<'a> {
    pub(super) token: u64,
    pub(super) duration: Duration,
    pub(super) outcome: Outcome<'a>,
}

impl<'a> GateRelease<'a> {
    /// The token that it was [admitted with](Admission::granted_with), or else zero.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// The time since it was admitted.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// How it ended.
    pub fn outcome(&self) -> &Outcome<'a> {
        &self.outcome
    }
}
