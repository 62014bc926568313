//! Takes an operation through a list of stages, and back.
//!
//! A [`Course`](course::Course) walks the stages inwards and keeps a [`Ticket`] from each. The
//! operation runs, and the course walks outwards until a retry wants another go. Whatever is still
//! held when it is dropped is released as cancelled, which covers dropped futures and panics.
//!
//! Blocking and async calls share all of that. They differ only in how they wait. Both first try
//! a quick way, with no course, which serves the calls that no stage has to think about.

mod attempt;
mod blocking;
#[cfg(feature = "cache")]
mod cached;
mod checkpoint;
mod course;
mod fallback;
mod future;
mod held;
mod job;
mod lane;
mod offload;
mod outcome;
mod passage;
mod permit;
mod prepared;
mod priority;
mod race;
mod settle;
#[cfg(feature = "stream")]
mod stream;
mod then;
mod verbs;
mod walk;

pub use attempt::Attempt;
pub(crate) use blocking::call;
#[cfg(feature = "cache")]
pub use cached::CachedCall;
pub(crate) use checkpoint::{Checkpoint, Guard, Halt, Pause, Tally, Ticket};
pub use fallback::FallbackIf;
pub(crate) use future::Run;
pub(crate) use job::Job;
pub use offload::Offloaded;
pub use outcome::Outcome;
pub(crate) use outcome::{Ending, Exit, GaveUp};
pub(crate) use passage::Passage;
pub use permit::Permit;
pub use prepared::Call;
pub use priority::Priority;
#[cfg(feature = "stream")]
pub use stream::GuardedStream;
pub(crate) use verbs::{permit_verbs, verbs};
pub(crate) use walk::{Terms, Walk};
