//! Takes an operation through a list of stages, and back.
//!
//! A [`Course`](course::Course) walks the stages inwards and keeps a [`Ticket`] from each. The
//! operation runs, and the course walks outwards until a retry wants another go. Whatever is still
//! held when it is dropped is released as cancelled, which covers dropped futures and panics.
//!
//! Blocking and async calls share all of that. They differ only in how they wait.

mod attempt;
mod blocking;
mod checkpoint;
mod course;
mod fallback;
mod future;
mod outcome;
mod permit;
mod prepared;
mod settle;
mod verbs;
mod walk;

pub use attempt::Attempt;
pub(crate) use checkpoint::{Checkpoint, Guard, Halt, Pause, Tally, Ticket};
pub use fallback::FallbackIf;
pub use outcome::Outcome;
pub(crate) use outcome::{Ending, Exit, GaveUp};
pub use permit::Permit;
pub(crate) use permit::permit_verbs;
pub use prepared::Call;
pub(crate) use verbs::verbs;
pub(crate) use walk::Walk;
