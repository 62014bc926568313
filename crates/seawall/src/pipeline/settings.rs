//! What a pipeline can be told: its stages, outermost first.

use std::collections::HashSet;
use std::fmt::Display;
use std::time::Duration;

use super::{Pipeline, Stage, StageSource};
use crate::engine::StageHooks;
use crate::model::{Checker, PolicyKind, SettingsError};
use crate::policies::{Gate, Timeout};
use crate::time::Clock;

const MAX_STAGES: usize = 64;

/// The settings of a [`Pipeline`]: up to 64 stages, outermost first. By default there are none.
#[derive(Clone, Debug, Default)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct PipelineSettings {
    pub(super) stages: Vec<Stage>,
    mistakes: Vec<Mistake>,
}

/// An edit that could not be made, which is reported when the settings are checked.
#[derive(Clone, Debug)]
struct Mistake {
    method: &'static str,
    given: String,
    allowed: String,
}

impl Mistake {
    fn no_such_stage(method: &'static str, wanted: impl Display) -> Self {
        Self {
            method,
            given: format!("given {wanted}"),
            allowed: "a stage that the pipeline has".to_owned(),
        }
    }
}

impl PipelineSettings {
    /// Adds a stage inside those so far: a policy's settings, or a reference to a policy to share.
    pub fn stage(self, stage: impl Into<Stage>) -> Self {
        self.insert(usize::MAX, stage)
    }

    /// Adds a [`Timeout`] inside the stages so far. To change one that is there, as in a preset,
    /// [`replace`](Self::replace) it. If this one could never expire before a timeout directly
    /// outside it, the settings are invalid.
    pub fn timeout(mut self, duration: Duration) -> Self {
        let limit = |stage: &Stage| match stage.source() {
            StageSource::Timeout(timeout) => Some(timeout.get_duration()),
            _ => None,
        };
        // An adaptive timeout has no duration, so those further out decide.
        let around = match self.stages.last().and_then(limit) {
            Some(Duration::MAX) => self.stages.iter().filter_map(limit).min(),
            directly => directly,
        };
        if let Some(outer) = around.filter(|outer| *outer <= duration) {
            self.mistakes.push(Mistake {
                method: "timeout",
                given: format!("{duration:?}"),
                allowed: format!(
                    "under the {outer:?} of the timeout around it, which `replace` can change"
                ),
            });
        }
        self.stage(Timeout::builder().duration(duration))
    }

    /// Adds a policy of your own inside the stages so far.
    pub fn gate(self, gate: impl Gate) -> Self {
        self.stage(Stage::gate(gate))
    }

    /// Adds a stage inside the first `index` stages, or inside all of them if there are fewer.
    /// However it is added, an adaptive limit or a pacer of your own takes over from a preset's.
    pub fn insert(mut self, index: usize, stage: impl Into<Stage>) -> Self {
        let stage = stage.into();
        let replaced = (!stage.gives_way).then(|| stage.kind());
        self.stages.insert(index.min(self.stages.len()), stage);
        self.stages
            .retain(|old| !old.gives_way || Some(old.kind()) != replaced);
        self
    }

    /// Adds a stage just inside the outermost one of a kind. If there is none, the settings are
    /// invalid.
    ///
    /// ```
    /// use seawall::{PipelineSettings, PolicyKind, RateLimiter};
    ///
    /// let quota = RateLimiter::builder().limit(100);
    /// let stages = PipelineSettings::standard().insert_inside(PolicyKind::CircuitBreaker, quota);
    /// assert_eq!(stages.get_stages()[3].kind(), PolicyKind::RateLimiter);
    /// ```
    pub fn insert_inside(mut self, kind: PolicyKind, stage: impl Into<Stage>) -> Self {
        match self.stages.iter().position(|old| old.kind() == kind) {
            Some(index) => return self.insert(index + 1, stage),
            None => self
                .mistakes
                .push(Mistake::no_such_stage("insert_inside", format!("a {kind}"))),
        }
        self
    }

    /// Puts a stage in the place of the one with its label or, if it has none, of the outermost of
    /// its kind. If there is no such stage, the settings are invalid.
    pub fn replace(mut self, stage: impl Into<Stage>) -> Self {
        let stage = stage.into();
        let found = self.stages.iter_mut().find(|old| match stage.label() {
            Some(label) => old.label() == Some(label),
            None => old.kind() == stage.kind(),
        });
        match (found, stage.label()) {
            (Some(old), _) => (old.source, old.gives_way) = (stage.source, stage.gives_way),
            (None, Some(label)) => self.mistakes.push(Mistake::no_such_stage(
                "replace",
                format!("the stage labelled {label:?}"),
            )),
            (None, None) => self.mistakes.push(Mistake::no_such_stage(
                "replace",
                format!("a {}", stage.kind()),
            )),
        }
        self
    }

    /// Removes every stage of a kind.
    pub fn without(mut self, kind: PolicyKind) -> Self {
        self.stages.retain(|stage| stage.kind() != kind);
        self
    }

    /// Takes its own stages out of their [fleet](crate::fleet), for a test or a simulation that must
    /// not spend the fleet's quota. Each then has the whole limit to itself.
    pub fn without_store(mut self) -> Self {
        for stage in &mut self.stages {
            if let Some(alone) = stage.source.without_store() {
                stage.source = alone;
            }
        }
        self
    }

    /// The stages, outermost first. To rearrange them freely, collect them into new settings.
    pub fn get_stages(&self) -> &[Stage] {
        &self.stages
    }

    /// Builds it on the clock of the policies that it shares, or else on the system clock.
    ///
    /// # Errors
    ///
    /// Every setting of every stage that is out of range, or that contradicts another.
    pub fn build(self, name: &str) -> Result<Pipeline, SettingsError> {
        let clock = self.natural_clock();
        self.build_with_clock(name, &clock)
    }

    pub(crate) fn natural_clock(&self) -> Clock {
        let shared = self.stages.iter().find_map(|stage| match &stage.source {
            StageSource::Shared(policy) => Some(&policy.identity().clock),
            StageSource::Retry(retry) => retry.shared_clock(),
            StageSource::Hedge(hedge) => hedge.shared_clock(),
            _ => None,
        });
        shared.cloned().unwrap_or_default()
    }

    /// Like [`build`](Self::build), with time and randomness from `clock`.
    ///
    /// # Errors
    ///
    /// As for `build`, and if a shared policy is on another clock.
    pub fn build_with_clock(self, name: &str, clock: &Clock) -> Result<Pipeline, SettingsError> {
        self.check(name, clock)?;
        Ok(Pipeline::create(name, clock, self))
    }

    pub(crate) fn check(&self, name: &str, clock: &Clock) -> Result<(), SettingsError> {
        let mut checker = Checker::new(PolicyKind::Pipeline, name);
        let (count, allowed) = (self.stages.len(), format!("at most {MAX_STAGES}"));
        checker.require(count <= MAX_STAGES, "stages", count, &allowed);
        let balancers = self
            .stages
            .iter()
            .filter(|it| it.kind() == PolicyKind::Balancer)
            .count();
        let found = format_args!("a list with {balancers} balancers");
        checker.require(balancers <= 1, "stages", found, "a list with one at most");
        let (mut labels, mut in_fleet) = (HashSet::new(), HashSet::new());
        for stage in self.stages.iter().take(MAX_STAGES) {
            checker.include(stage.source.check(&stage.policy_name(name), clock));
            if let StageSource::Shared(policy) = &stage.source {
                checker.same_clock("stage", &policy.identity().clock, clock);
            }
            if let Some(label) = stage.label() {
                checker.require(
                    labels.insert(label),
                    "label",
                    label,
                    "used by one stage only",
                );
            } else if stage.source.without_store().is_some() {
                // A store tells policies apart by their kinds and names alone.
                let allowed = format!("set on all but one shared {}", stage.kind());
                checker.require(
                    in_fleet.insert(stage.kind()),
                    "label",
                    format_args!("missing"),
                    &allowed,
                );
            }
        }
        for mistake in &self.mistakes {
            let given = format_args!("{}", mistake.given);
            checker.require(false, mistake.method, given, &mistake.allowed);
        }
        checker.finish()
    }
}

impl<S: Into<Stage>> FromIterator<S> for PipelineSettings {
    fn from_iter<I: IntoIterator<Item = S>>(stages: I) -> Self {
        stages.into_iter().fold(Self::default(), Self::stage)
    }
}
