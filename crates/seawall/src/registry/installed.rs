//! The one registry in which `#[resilient]` looks for names.

use std::error::Error;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use super::Registry;
use crate::model::{PolicyKind, Reason, Rejection};
use crate::observe::{Event, EventKind, Identity, Level};

static INSTALLED: OnceLock<Registry> = OnceLock::new();

/// [`Registry::install`] was called a second time. The first registry stays.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AlreadyInstalled;

/// # For `#[resilient]`
impl Registry {
    /// Makes this the registry in which [`#[resilient]`](crate::resilient) looks for names, for the
    /// rest of the process. It can still be [reconfigured](Self::reconfigure). Until then, every
    /// function that is guarded by name is rejected. This is for an application to do, not a library.
    ///
    /// ```
    /// use seawall::{Reason, Registry, Rejection, resilient};
    ///
    /// #[resilient("greetings")]
    /// fn greet() -> Result<&'static str, Rejection> {
    ///     Ok("hello")
    /// }
    ///
    /// assert_eq!(greet().unwrap_err().reason(), Reason::NoRegistry);
    /// Registry::standard().install()?;
    /// assert_eq!(greet()?, "hello");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If one has been installed already.
    pub fn install(&self) -> Result<(), AlreadyInstalled> {
        INSTALLED.set(self.clone()).map_err(|_| AlreadyInstalled)
    }

    /// The registry that was [installed](Self::install), if one was.
    #[inline]
    pub fn installed() -> Option<&'static Self> {
        INSTALLED.get()
    }

    /// While this stays the same, each name keeps its pipeline.
    #[inline]
    pub(crate) fn removals(&self) -> u64 {
        self.0.removals.load(Relaxed)
    }

    /// A fallback would hide the mistake, so it is also logged and announced.
    pub(crate) fn refuse_undeclared(&self, name: &str) -> Rejection {
        let missing = Identity::new(PolicyKind::Pipeline, name, &self.0.clock);
        let reason = Reason::Undeclared;
        let kind = || EventKind::Rejected { reason };
        missing.report(kind);
        let event = || Event::new(&missing, self.0.clock.now(), kind().into());
        self.0.emitter.deliver(Level::Notable, event);
        missing.rejection(reason, None)
    }
}

impl fmt::Display for AlreadyInstalled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a registry is already installed")
    }
}

impl Error for AlreadyInstalled {}
