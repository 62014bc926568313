//! Which types an operation may fail with, and how they are looked into.

use std::borrow::Cow;
use std::error::Error;
use std::ops::DerefMut;
use std::{fmt, io, iter};

use super::Reason;

/// A type that an operation can fail with.
///
/// Every `'static` [`std::error::Error`] is one, and so are `anyhow::Error`, `eyre::Report`, boxed errors,
/// strings, `()` and integers. The marker `Via` only keeps those implementations apart, and is
/// always inferred. Any other type needs one line:
///
/// ```
/// #[derive(Debug)]
/// enum Refusal { Busy, Closed }
///
/// impl seawall::Fault for Refusal {}
/// ```
///
/// For a type from another crate, name any type of your own as the marker:
/// `impl seawall::Fault<MyMarker> for Theirs {}`. Leave that to applications, as a second marker for
/// the same type makes calls ambiguous.
///
/// A generic function takes the marker as a parameter, since `E: Fault` alone means only such a line:
///
/// ```
/// use seawall::{Fault, Pipeline};
///
/// fn works<E: Fault<Via>, Via>(pipeline: &Pipeline, probe: fn() -> Result<(), E>) -> bool {
///     pipeline.call(probe).is_ok()
/// }
///
/// assert!(works(&Pipeline::standard("disk"), || std::io::Result::Ok(())));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the error of a guarded operation",
    note = "implement `std::error::Error` for it, or write `impl seawall::Fault for {Self} {{}}`"
)]
pub trait Fault<Via = ()> {
    /// This fault as a standard error, which keeps its cause visible to [`ErrorKind`]s, to events
    /// and to the `source` of an [`Error`](crate::Error).
    ///
    /// [`ErrorKind`]: crate::ErrorKind
    fn as_error(&self) -> Option<&(dyn Error + 'static)> {
        None
    }

    /// A message for a fault that is not a standard error.
    fn as_message(&self) -> Option<&dyn fmt::Display> {
        None
    }
}

mod via {
    #[derive(Debug)]
    pub enum Std {}
    #[derive(Debug)]
    pub enum Deref {}
    #[derive(Debug)]
    pub enum Plain {}
}

impl<E: Error + 'static> Fault<via::Std> for E {
    fn as_error(&self) -> Option<&(dyn Error + 'static)> {
        Some(self)
    }
}

// `Deref` alone would also match `Arc<dyn Error>`, which is a standard error already.
impl<E: DerefMut<Target = dyn Error + Send + Sync>> Fault<via::Deref> for E {
    fn as_error(&self) -> Option<&(dyn Error + 'static)> {
        Some(&**self)
    }
}

impl Fault<via::Plain> for Box<dyn Error> {
    fn as_error(&self) -> Option<&(dyn Error + 'static)> {
        Some(&**self)
    }
}

impl Fault<via::Plain> for Box<dyn Error + Send> {
    fn as_error(&self) -> Option<&(dyn Error + 'static)> {
        Some(&**self)
    }
}

impl Fault<via::Plain> for () {}

macro_rules! printable_faults {
    ($($fault:ty),*) => {$(
        impl Fault<via::Plain> for $fault {
            fn as_message(&self) -> Option<&dyn fmt::Display> {
                Some(self)
            }
        }
    )*};
}

printable_faults!(String, &str, Cow<'_, str>, io::ErrorKind);
printable_faults!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

/// A fault with its type erased.
#[derive(Clone, Copy)]
pub enum View<'a> {
    Error(&'a (dyn Error + 'static)),
    Message(&'a dyn fmt::Display),
    Opaque,
}

/// Stored in place of a `Fault` bound, so that the marker appears in no type.
pub type Viewer<E> = fn(&E) -> View<'_>;

pub fn view<E: Fault<Via>, Via>(fault: &E) -> View<'_> {
    let error = fault.as_error().map(View::Error);
    let message = || fault.as_message().map(View::Message);
    error.or_else(message).unwrap_or(View::Opaque)
}

/// A chain of sources is followed no further than this, in case it is a loop.
const LONGEST_CHAIN: usize = 64;

impl<'a> View<'a> {
    pub fn error(self) -> Option<&'a (dyn Error + 'static)> {
        match self {
            Self::Error(error) => Some(error),
            Self::Message(_) | Self::Opaque => None,
        }
    }

    /// The error and its sources, outermost first.
    pub fn chain(self) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
        iter::successors(self.error(), |&error| error.source()).take(LONGEST_CHAIN)
    }

    /// Whether a policy nested in the operation turned the call away, which says as little about the
    /// dependency as a refusal by one of the call's own stages.
    pub fn is_nested_refusal(self) -> bool {
        use Reason::{InjectedFault, TimedOut, UnwantedValue};
        (self.reason())
            .is_some_and(|reason| !matches!(reason, TimedOut | UnwantedValue | InjectedFault))
    }

    /// Whether the work was never taken on: a policy turned it away for now, or the connection was refused.
    pub fn says_unavailable(self) -> bool {
        let is_for_now =
            |it: Reason| it == Reason::Stopped || (it.is_temporary() && !it.is_timeout());
        let mut io_errors = self
            .causes()
            .filter_map(<dyn Error>::downcast_ref::<io::Error>);
        self.reason().is_some_and(is_for_now)
            || io_errors.any(|it| it.kind() == io::ErrorKind::ConnectionRefused)
    }

    /// The reason of the outermost rejection among its causes.
    pub fn reason(self) -> Option<Reason> {
        self.causes().find_map(<dyn Error>::downcast_ref).copied()
    }

    /// Like `chain`, with the errors that an `io::Error` wraps, which its `source` skips.
    pub fn causes(self) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
        self.chain().flat_map(|error| {
            iter::successors(Some(error), |&error| {
                Some(error.downcast_ref::<io::Error>()?.get_ref()? as _)
            })
        })
    }
}

/// The whole chain, joined with colons.
impl fmt::Display for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => {
                write!(f, "{error}")?;
                let mut sources = self.chain().skip(1);
                sources.try_for_each(|source| write!(f, ": {source}"))
            }
            Self::Message(message) => write!(f, "{message}"),
            Self::Opaque => f.write_str("an error"),
        }
    }
}

impl fmt::Debug for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
