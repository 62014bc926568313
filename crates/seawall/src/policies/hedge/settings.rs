//! What a hedge can be told.

use std::time::Duration;

use crate::model::{Checker, PolicyKind, SettingsError};
use crate::policies::{BudgetSource, getters};
use crate::time::Clock;

const MOST_ATTEMPTS: u32 = 100;

/// The settings of a [`Hedge`](crate::Hedge). Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct HedgeSettings {
    delay: Option<Duration>,
    percentile: Option<f64>,
    pub(super) min_delay: Duration,
    pub(super) max_delay: Option<Duration>,
    pub(super) max_attempts: u32,
    pub(super) budget: Option<BudgetSource>,
}

impl Default for HedgeSettings {
    fn default() -> Self {
        Self {
            delay: None,
            percentile: None,
            min_delay: Duration::from_millis(1),
            max_delay: None,
            max_attempts: 2,
            budget: None,
        }
    }
}

impl HedgeSettings {
    /// How long it waits before each extra attempt. With a [`percentile`](Self::percentile), that
    /// holds only until enough calls have been seen. The default is one second.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = Some(delay);
        self
    }

    /// Waits as long as this percentage of the last 1000 first attempts needed, from 1 to 99.9. If
    /// neither this nor a [`delay`](Self::delay) is set, it is 95.
    pub fn percentile(mut self, percent: f64) -> Self {
        self.percentile = Some(percent);
        self
    }

    /// The shortest delay that a percentile can lead to. The default is one millisecond.
    pub fn min_delay(mut self, delay: Duration) -> Self {
        self.min_delay = delay;
        self
    }

    /// The longest delay that a percentile can lead to. Without one, which is the default, the delay
    /// keeps growing while more attempts hang than the percentile leaves out.
    pub fn max_delay(mut self, delay: impl Into<Option<Duration>>) -> Self {
        self.max_delay = delay.into();
        self
    }

    /// How many attempts it may start side by side, the first included, up to 100. One that fails is
    /// not replaced. The default is 2.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts;
        self
    }

    /// Draws each extra attempt from a budget: a [`&RetryBudget`](crate::RetryBudget) that it
    /// shares, or the settings of one of its own. By default it is that of the retry in the pipeline
    /// that owns the hedge, or else a default one of its own.
    pub fn budget(mut self, budget: impl Into<BudgetSource>) -> Self {
        self.budget = Some(budget.into());
        self
    }

    /// The value of [`delay`](Self::delay).
    pub fn get_delay(&self) -> Duration {
        self.delay.unwrap_or(Duration::from_secs(1))
    }

    /// The value of [`percentile`](Self::percentile), or `None` if the delay is fixed.
    pub fn get_percentile(&self) -> Option<f64> {
        self.percentile.or(self.delay.is_none().then_some(95.0))
    }

    pub(crate) fn shared_clock(&self) -> Option<&Clock> {
        self.budget.as_ref()?.shared_clock()
    }

    pub(crate) fn check(&self, name: &str, clock: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::Hedge, name);
        if let Some(percent) = self.percentile {
            checker.require(
                (1.0..=99.9).contains(&percent),
                "percentile",
                percent,
                "from 1 to 99.9",
            );
            checker.not_zero("delay", self.delay);
        }
        checker.not_zero("min_delay", self.min_delay);
        if let Some(max) = self.max_delay {
            let allowed = format!("at least `min_delay`, which is {:?}", self.min_delay);
            checker.require(max >= self.min_delay, "max_delay", max, &allowed);
        }
        let (attempts, allowed) = (self.max_attempts, format!("from 1 to {MOST_ATTEMPTS}"));
        checker.require(
            (1..=MOST_ATTEMPTS).contains(&attempts),
            "max_attempts",
            attempts,
            &allowed,
        );
        if let Some(budget) = &self.budget {
            budget.check(&mut checker, name, clock);
        }
        checker.finish()
    }
}

getters!(listed HedgeSettings {
    get_min_delay => min_delay: Duration,
    get_max_delay => max_delay: Option<Duration>,
    get_max_attempts => max_attempts: u32,
    get_budget => budget: Option<BudgetSource>,
});
