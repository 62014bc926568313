//! What a call shares with the calls nested in its operation, apart from its deadline.

mod budget_marks;

pub(crate) use budget_marks::{BudgetMark, BudgetMarks};
