//! What keyed pipelines can be told.

use super::KeyedPipelines;
use crate::model::{Checker, PolicyKind, SettingsError};
use crate::pipeline::PipelineSettings;
use crate::policies::getters;
use crate::time::Clock;

/// The settings of [`KeyedPipelines`]. Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct KeyedSettings {
    pub(crate) pipeline: Option<PipelineSettings>,
    pub(super) max_keys: u32,
    pub(super) when_full: WhenFull,
}

/// What a new key gets while [`KeyedPipelines`] are at their cap and none of them can be evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// One overflow pipeline with the same stages, which it shares with every other such key. Its
    /// calls stay guarded, but those keys have one quota and one breaker between them. One that
    /// later gets a pipeline of its own starts with what is left of that quota.
    Share,
    /// A rejection, with [`Reason::TooManyKeys`](crate::Reason::TooManyKeys).
    Refuse,
    /// The place of a key that is protected only by its spent quota, and has spent little. What that
    /// key had spent is remembered, and it goes on from there if it comes back. If no key can make
    /// way like that, it is as for `Share`.
    ///
    /// Up to 65,536 such keys are remembered, or four times the cap if that is more. Past that, those
    /// that have spent least are forgotten.
    Displace,
}

impl Default for KeyedSettings {
    fn default() -> Self {
        Self {
            pipeline: None,
            max_keys: 20_000,
            when_full: WhenFull::Displace,
        }
    }
}

impl KeyedSettings {
    /// The stages of each key's pipeline. The default is [`PipelineSettings::standard`]. A stage
    /// that was given as `&policy` is shared by all the keys.
    pub fn pipeline(mut self, settings: PipelineSettings) -> Self {
        self.pipeline = Some(settings);
        self
    }

    /// How many keys may have a pipeline at once. The default is 20,000. If it is lowered, protected
    /// keys stay until they can be evicted, and no new key gets a pipeline until there is room.
    pub fn max_keys(mut self, keys: u32) -> Self {
        self.max_keys = keys;
        self
    }

    /// What a new key gets when there is no room for it. The default is [`WhenFull::Displace`].
    pub fn when_full(mut self, choice: WhenFull) -> Self {
        self.when_full = choice;
        self
    }

    /// The value of [`pipeline`](Self::pipeline).
    pub fn get_pipeline(&self) -> PipelineSettings {
        (self.pipeline.clone()).unwrap_or_else(PipelineSettings::standard)
    }

    /// Builds them on the clock of the policies that they share, or else on the system clock.
    ///
    /// # Errors
    ///
    /// Every setting that is out of range, or that contradicts another.
    pub fn build<K>(self, name: &str) -> Result<KeyedPipelines<K>, SettingsError> {
        let clock = self.get_pipeline().natural_clock();
        self.build_with_clock(name, &clock)
    }

    /// Like [`build`](Self::build), with time and randomness from `clock`.
    ///
    /// # Errors
    ///
    /// As for `build`, and if a shared policy is on another clock.
    pub fn build_with_clock<K>(
        self,
        name: &str,
        clock: &Clock,
    ) -> Result<KeyedPipelines<K>, SettingsError> {
        self.check(name, clock)?;
        Ok(KeyedPipelines::create(name, clock, self))
    }

    pub(crate) fn check(&self, name: &str, clock: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::KeyedPipelines, name);
        checker.at_least_one("max_keys", self.max_keys);
        checker.include(self.get_pipeline().check(name, clock));
        checker.finish()
    }
}

getters!(KeyedSettings {
    get_max_keys => max_keys: u32,
    get_when_full => when_full: WhenFull,
});
