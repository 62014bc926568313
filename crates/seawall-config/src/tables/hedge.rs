//! The keys of a hedge.

use seawall::{BudgetSource, HedgeSettings, RetryBudgetSettings};

use super::budget::{self, Budgeted};
use super::table::{Table, or_current, plain, shown};
use crate::keys::Type::{Count, Duration, Percentage};

type Key = super::table::Key<HedgeSettings>;

pub(super) static TABLE: Table<HedgeSettings> = Table {
    keys: &[
        &[
            plain!("delay", Duration, delay, get_delay).doc(
                "The wait before each extra attempt. With a percentile, it holds until enough \
                 calls have been seen.",
            ),
            Key::new("percentile", Percentage)
                .doc(
                    "Waits as long as this percentage of recent calls took. A `delay` on its own \
                     turns it off.",
                )
                .core("percentile")
                .read(|hedge, percent, _| hedge.percentile(or_current(percent, 0.0)))
                .show(|hedge| shown(hedge.get_percentile())),
            plain!("min-delay", Duration, min_delay, get_min_delay)
                .doc("The shortest delay that a percentile can lead to."),
            plain!("max-delay", Duration, max_delay, get_max_delay)
                .doc("The longest delay that a percentile can lead to.")
                .or("none"),
            plain!("max-attempts", Count, max_attempts, get_max_attempts)
                .doc("How many attempts may run side by side, the first included."),
        ],
        &budget::keys(),
    ],
    combine: |hedge, block, _| budget::combine(hedge, block),
};

impl Budgeted for HedgeSettings {
    fn source(&self) -> Option<BudgetSource> {
        self.get_budget()
    }

    fn with_budget(self, budget: Option<RetryBudgetSettings>) -> Self {
        budget.into_iter().fold(self, Self::budget)
    }
}
