//! What a call shares with the calls nested in its operation, apart from its deadline.
//!
//! A retry cannot see inside its operation, and the operation's error may not say that a write has
//! already gone out. So nested work reports such things to the [`Ledger`](ledger::Ledger) of each
//! call around it, which it finds through this thread's stack of [`Frame`]s.

mod budget_marks;
mod frames;
mod job;
mod ledger;

pub(crate) use budget_marks::{BudgetMark, BudgetMarks};
pub use frames::WriteClaim;
pub(crate) use frames::{Enclosing, Frame, is_nested};
pub(crate) use job::{JobEnd, JobWatch, Release};
pub(crate) use ledger::{AttemptLink, Input, Setback, WriteKey};
