//! What policies report as it happens: events, log lines and spans.

mod buffer;
mod emitter;
mod event;
mod event_kind;
mod failure;
mod identity;
mod lazy;
mod names;
mod subscription;
pub(crate) mod trace;

pub use buffer::EventBuffer;
pub(crate) use emitter::Level;
pub use event::Event;
pub use event_kind::EventKind;
pub(crate) use failure::{Described, Draft};
pub(crate) use identity::Identity;
pub(crate) use lazy::LazyEmitter;
pub use names::redacted_name;
pub use subscription::{Events, Subscription};
pub(crate) use trace::{Origin, Spans};
