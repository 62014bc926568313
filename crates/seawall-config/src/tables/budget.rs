//! The keys of a retry budget, which retries and hedges both have.

use seawall::{BudgetSource, RetryBudgetSettings};

use super::table::{Key, shown};
use crate::keys::Block;
use crate::keys::Type::{Count, Duration, Flag, Percentage};

/// Settings that may draw on a budget.
pub(super) trait HasBudget: Sized {
    fn source(&self) -> Option<BudgetSource>;
    fn with_budget(self, budget: Option<RetryBudgetSettings>) -> Self;

    fn budget_settings(&self) -> Option<RetryBudgetSettings> {
        match self.source()? {
            BudgetSource::Own(settings) => Some(settings),
            BudgetSource::Shared(budget) => Some(budget.settings()),
            _ => None,
        }
    }
}

pub(super) const fn keys<S: HasBudget>() -> [Key<S>; 4] {
    [
        Key::new("budget.enabled", Flag)
            .doc(
                "Whether it has a budget of its own for extra attempts. Any other key of the \
                 budget turns that on.",
            )
            .show(|settings: &S| shown(settings.source().is_some())),
        Key::new("budget.percent", Percentage)
            .doc(
                "The extra attempts allowed for every hundred calls in the window; 20 unless it \
                 is set.",
            )
            .setter("percent")
            .show(|settings: &S| shown(settings.budget_settings()?.get_percent())),
        Key::new("budget.minimum", Count)
            .doc(
                "The extra attempts allowed in the window on top of the percentage; 10 unless it \
                 is set.",
            )
            .show(|settings: &S| shown(settings.budget_settings()?.get_minimum())),
        Key::new("budget.window", Duration)
            .doc("How long calls and extra attempts are remembered; 10s unless it is set.")
            .setter("window")
            .show(|settings: &S| shown(settings.budget_settings()?.get_window())),
    ]
}

pub(super) fn combine<S: HasBudget>(settings: S, block: &Block) -> S {
    if !block.iter().any(|(key, _)| key.starts_with("budget.")) {
        return settings;
    }
    let base = settings.budget_settings().unwrap_or_default();
    let budget = RetryBudgetSettings::default()
        .percent(block.get("budget.percent").unwrap_or(base.get_percent()))
        .minimum(block.get("budget.minimum").unwrap_or(base.get_minimum()))
        .window(block.get("budget.window").unwrap_or(base.get_window()));
    settings.with_budget(
        block
            .get("budget.enabled")
            .unwrap_or(true)
            .then_some(budget),
    )
}
