//! Takes an operation through a list of stages, and back.
//!
//! A [`Course`](driver::Course) walks the stages inwards and keeps a [`Ticket`] from each. The
//! operation runs, and the course walks outwards until a retry wants another go. Whatever is still
//! held when it is dropped is released as cancelled, which covers dropped futures and panics.
//!
//! Blocking and async calls share all of that. They differ only in how they wait. Both first try
//! a quick way, with no course, which serves the calls that no stage has to think about.

mod attempt;
mod attempt_loop;
mod blocking;
mod callbacks;
mod context;
mod driver;
mod entered;
mod exit;
mod future;
mod race;
mod settle;
mod stage;

pub use attempt::Attempt;
pub(crate) use attempt_loop::Lane;
pub(crate) use blocking::call;
pub(crate) use callbacks::{Blocking, Classifier, Job, Operation, Unset, Waits};
pub(crate) use context::{Terms, Walk};
pub(crate) use driver::Course;
pub(crate) use entered::Passage;
pub(crate) use exit::{Exit, GaveUp};
pub(crate) use future::Run;
pub(crate) use stage::{Checkpoint, Guard, Halt, Pause, Ticket};
