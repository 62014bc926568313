//! The keys of a hedge.

use seawall::{BudgetSource, HedgeSettings, RetryBudgetSettings};

use super::budget::{self, HasBudget};
use super::table::{Table, or_current, property, shown};
use crate::keys::Type::{Count, Duration, Percentage};

type Key = super::table::Key<HedgeSettings>;

pub(super) static TABLE: Table<HedgeSettings> = Table {
    keys: &[
        &[
            property!("delay", Duration, delay, get_delay).doc(
                "The wait before each extra attempt. With a percentile, it holds until enough \
                 calls have been seen.",
            ),
            Key::new("percentile", Percentage)
                .doc(
                    "Waits as long as this percentage of recent calls took. A `delay` on its own \
                     turns it off.",
                )
                .setter("percentile")
                .read(|hedge, percent, _| hedge.percentile(or_current(percent, 0.0)))
                .show(|hedge| shown(hedge.get_percentile())),
            property!("min-delay", Duration, min_delay, get_min_delay)
                .doc("The shortest delay that a percentile can lead to."),
            property!("max-delay", Duration, max_delay, get_max_delay)
                .doc("The longest delay that a percentile can lead to.")
                .none_word("none"),
            property!("max-attempts", Count, max_attempts, get_max_attempts)
                .doc("How many attempts may run side by side, the first included."),
        ],
        &budget::keys(),
    ],
    combine: |hedge, block, _| budget::combine(hedge, block),
};

impl HasBudget for HedgeSettings {
    fn source(&self) -> Option<BudgetSource> {
        self.get_budget()
    }

    fn with_budget(self, budget: Option<RetryBudgetSettings>) -> Self {
        budget.into_iter().fold(self, Self::budget)
    }
}
