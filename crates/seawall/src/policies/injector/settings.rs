//! What a fault injector can be told.

use std::time::Duration;

use crate::model::{Checker, PolicyKind, SettingsError};
use crate::policies::getters;
use crate::time::Clock;

/// The settings of a [`FaultInjector`](crate::FaultInjector). Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct FaultInjectorSettings {
    pub(super) active: bool,
    pub(super) failure_rate: f64,
    pub(super) latency: Duration,
    pub(super) latency_rate: f64,
    pub(super) seed: Option<u64>,
}

impl Default for FaultInjectorSettings {
    fn default() -> Self {
        Self {
            active: true,
            failure_rate: 0.0,
            latency: Duration::ZERO,
            latency_rate: 100.0,
            seed: None,
        }
    }
}

impl FaultInjectorSettings {
    /// Whether it injects anything. By default it does.
    pub fn active(mut self, is_on: bool) -> Self {
        self.active = is_on;
        self
    }

    /// The percentage of attempts that fail. The default is 0.
    pub fn failure_rate(mut self, percent: f64) -> Self {
        self.failure_rate = percent;
        self
    }

    /// How long it holds up an attempt, before that runs or fails. The default is zero.
    pub fn latency(mut self, latency: Duration) -> Self {
        self.latency = latency;
        self
    }

    /// The percentage of attempts that get the [`latency`](Self::latency). The default is 100.
    pub fn latency_rate(mut self, percent: f64) -> Self {
        self.latency_rate = percent;
        self
    }

    /// Makes it pick the same attempts in every run. By default the seed comes from its clock.
    pub fn seed(mut self, seed: impl Into<Option<u64>>) -> Self {
        self.seed = seed.into();
        self
    }

    pub(super) fn injects_anything(&self) -> bool {
        let delays = self.latency_rate > 0.0 && !self.latency.is_zero();
        self.active && (self.failure_rate > 0.0 || delays)
    }

    pub(crate) fn check(&self, name: &str, _: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::FaultInjector, name);
        for (setting, rate) in [
            ("failure_rate", self.failure_rate),
            ("latency_rate", self.latency_rate),
        ] {
            let holds = (0.0..=100.0).contains(&rate);
            checker.require(holds, setting, rate, "a percentage from 0 to 100");
        }
        checker.finish()
    }
}

getters!(listed FaultInjectorSettings {
    get_active => active: bool,
    get_failure_rate => failure_rate: f64,
    get_latency => latency: Duration,
    get_latency_rate => latency_rate: f64,
    get_seed => seed: Option<u64>,
});
