//! Takes an operation through a list of stages, and back.
//!
//! A [`CallDriver`](driver::CallDriver) walks the stages inwards and keeps a [`Ticket`] from each. The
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
pub(crate) use attempt_loop::AttemptLoop;
pub(crate) use blocking::call;
pub(crate) use callbacks::{Blocking, Callbacks, Classifier, Operation, Unset, Waits};
pub(crate) use context::{CallContext, CallOptions};
pub(crate) use driver::CallDriver;
pub(crate) use entered::EnteredStages;
pub(crate) use exit::{Exit, GaveUp};
pub(crate) use future::CallFuture;
pub(crate) use stage::{Halt, Pause, StageHooks, StageList, Ticket};
