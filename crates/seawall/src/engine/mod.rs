//! Takes an operation in through a list of stages, and its outcome back out.
//!
//! A [`CallDriver`] enters the stages from the outside in, and keeps a [`Ticket`] from each. The
//! operation runs. The driver then *unwinds*: it hands each ticket back with the outcome, from the
//! inside out, until it is out or a retry asks for another attempt. A driver that is dropped unwinds
//! as cancelled, which covers dropped futures and panics.
//!
//! Blocking and async calls share all of that, and differ only in how they wait. Both first try the
//! [fast path](fast_path), which needs no driver while every stage admits at once and the first
//! attempt succeeds.

mod assess;
mod attempt;
mod attempt_loop;
pub(crate) mod blocking;
mod callbacks;
mod context;
mod deadlines;
mod driver;
mod effects;
mod evidence;
mod exit;
mod extras;
mod fast_path;
mod future;
mod options;
mod pauses;
mod quotas;
mod race;
mod settle;
mod stage;
mod stage_list;
mod stop;
mod usage;

pub use attempt::Attempt;
pub(crate) use attempt_loop::AttemptLoop;
pub(crate) use callbacks::{Blocking, Callbacks, Classifier, Operation, Unset, Waits};
pub(crate) use context::CallContext;
pub(crate) use driver::CallDriver;
pub(crate) use evidence::Evidence;
pub(crate) use exit::{Exit, GaveUp, Replacement};
pub(crate) use extras::{Extras, Route};
pub(crate) use future::CallFuture;
pub(crate) use options::{CallOptions, Flag, NoOptions};
pub(crate) use race::HedgeRules;
pub(crate) use stage::{Halt, Pause, StageHooks, Ticket, TimeoutRules, when_free};
pub(crate) use stage_list::{EnteredStages, StageList};
pub use stop::Stop;
pub(crate) use stop::StopListener;
pub(crate) use usage::Account;
pub use usage::Usage;
