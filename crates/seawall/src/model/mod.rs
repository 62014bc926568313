//! The vocabulary that every layer above shares: errors, verdicts, outcomes and states.

mod allowance;
mod breaker_state;
mod endpoint;
mod erased;
mod error;
mod error_kind;
mod fault;
mod outcome;
mod policy_kind;
mod priority;
mod rejection;
mod scope;
mod settings_error;
#[cfg(feature = "cache")]
mod shared_error;
mod stop_reason;
mod verdict;

pub use allowance::Allowance;
pub(crate) use allowance::{REQUESTS, unit_named};
pub use breaker_state::{BreakerState, HalfOpenExpiry};
pub(crate) use endpoint::authority;
pub use endpoint::{Connections, Endpoint};
pub use erased::Erased;
pub(crate) use error::Cause;
pub use error::Error;
pub use error_kind::ErrorKind;
pub use fault::Fault;
pub(crate) use fault::{View, Viewer, view};
pub use outcome::Outcome;
pub(crate) use outcome::{Assessment, CallResultKind, Ending};
pub use policy_kind::PolicyKind;
pub(crate) use policy_kind::{Name, Titled};
pub use priority::Priority;
pub use rejection::{Reason, Rejection};
pub use scope::Scope;
pub(crate) use settings_error::Checker;
pub use settings_error::{InvalidSetting, SettingsError};
pub use stop_reason::StopReason;
pub use verdict::Verdict;
pub(crate) use verdict::{Effect, Health};
