//! What a retry budget can be told, and how a policy comes by one.

use std::time::Duration;

use super::RetryBudget;
use crate::base::{AfterUnlock, Nanos};
use crate::model::{Checker, PolicyKind, SettingsError};
use crate::observe::Identity;
use crate::policies::getters;
use crate::time::Clock;

/// The settings of a [`RetryBudget`]. Each setter states its default.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct RetryBudgetSettings {
    pub(super) percent: f64,
    pub(super) minimum: u32,
    pub(super) window: Duration,
}

impl Default for RetryBudgetSettings {
    fn default() -> Self {
        Self {
            percent: 20.0,
            minimum: 10,
            window: Duration::from_secs(10),
        }
    }
}

impl RetryBudgetSettings {
    /// How many retries it allows for every hundred calls in the window. The default is 20.
    pub fn percent(mut self, percent: f64) -> Self {
        self.percent = percent;
        self
    }

    /// How many retries it allows in the window on top of that, so that a quiet client can retry
    /// too. The default is 10.
    pub fn minimum(mut self, retries: u32) -> Self {
        self.minimum = retries;
        self
    }

    /// How long calls and retries are remembered. The default is 10 seconds. They expire a tenth
    /// of it at a time.
    pub fn window(mut self, window: Duration) -> Self {
        self.window = window;
        self
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::RetryBudget, name);
        let holds = self.percent.is_finite() && self.percent >= 0.0;
        checker.require(holds, "percent", self.percent, "a finite number from 0 up");
        checker.not_zero("window", self.window);
        checker.finish()
    }
}

getters!(RetryBudgetSettings {
    get_percent => percent: f64,
    get_minimum => minimum: u32,
    get_window => window: Duration,
});

/// Where a policy's budget comes from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum BudgetSource {
    /// Each policy that is built from the settings gets a budget of its own.
    Own(RetryBudgetSettings),
    /// They all draw on this one.
    Shared(RetryBudget),
}

impl From<RetryBudgetSettings> for BudgetSource {
    fn from(settings: RetryBudgetSettings) -> Self {
        Self::Own(settings)
    }
}

impl From<&RetryBudget> for BudgetSource {
    fn from(budget: &RetryBudget) -> Self {
        Self::Shared(budget.clone())
    }
}

impl BudgetSource {
    pub(crate) fn shared_clock(&self) -> Option<&Clock> {
        match self {
            Self::Own(_) => None,
            Self::Shared(budget) => Some(&budget.0.identity.clock),
        }
    }

    pub(crate) fn check(&self, checker: &mut Checker<'_>, name: &str, clock: &Clock) {
        match self {
            Self::Own(settings) => checker.include(settings.check(name, clock)),
            Self::Shared(budget) => checker.same_clock("budget", &budget.0.identity.clock, clock),
        }
    }

    /// Until when its owner has to be kept for the sake of the `budget` that came from it.
    pub(crate) fn kept_until(&self, budget: &RetryBudget, now: Nanos) -> Nanos {
        match self {
            Self::Own(_) => budget.kept_until(now),
            Self::Shared(_) => Nanos::ZERO,
        }
    }

    /// The same source, with the current settings of the `budget` that came from it.
    pub(crate) fn as_now(&self, budget: &RetryBudget) -> Self {
        match self {
            Self::Own(_) => Self::Own(budget.settings()),
            Self::Shared(_) => self.clone(),
        }
    }

    /// The budget for `owner`, whose listeners hear it until it [leaves](RetryBudget::leave). One
    /// that it owned `before` is kept, with what has been spent of it.
    pub(crate) fn resolve(
        &self,
        owner: &Identity,
        before: Option<(&Self, &RetryBudget)>,
        after_unlock: &mut Vec<AfterUnlock>,
    ) -> RetryBudget {
        let budget = match (self, before) {
            (Self::Shared(budget), _) => budget.clone(),
            (Self::Own(settings), Some((Self::Own(_), budget))) => {
                after_unlock.push(budget.adopt(settings.clone()));
                budget.clone()
            }
            (Self::Own(settings), _) => {
                RetryBudget::create(&owner.name, &owner.clock, settings.clone())
            }
        };
        owner.emitter.adopt(|| budget.events());
        budget
    }
}
