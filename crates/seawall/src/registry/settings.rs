//! What a registry can be told.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::Registry;
use super::keyed::KeyLimit;
use crate::model::{Checker, Name, SettingsError};
use crate::pipeline::{KeyedSettings, PipelineSettings};
use crate::time::Clock;

/// The settings of a [`Registry`]. By default it declares nothing, and refuses undeclared names.
#[derive(Clone, Debug, Default)]
#[must_use = "settings do nothing until they are built or applied"]
pub struct RegistrySettings {
    pub(super) declared: BTreeMap<Name, PipelineSettings>,
    on_demand: BTreeMap<Name, PipelineSettings>,
    undeclared: Undeclared,
    pub(super) key_limits: BTreeMap<Name, KeyLimit>,
    #[cfg(feature = "cache")]
    pub(super) caches: super::caches::Declared,
}

#[derive(Clone, Default)]
enum Undeclared {
    #[default]
    Refuse,
    Defaults(PipelineSettings),
    Factory(Arc<dyn Fn(&str) -> PipelineSettings + Send + Sync>),
}

impl RegistrySettings {
    /// Declares a pipeline, which is built with the registry. It replaces one of the same name.
    pub fn pipeline(mut self, name: &str, settings: PipelineSettings) -> Self {
        self.declared.insert(name.into(), settings);
        self
    }

    /// Gives a name settings of its own, but builds its pipeline only if that is asked for.
    pub fn on_demand(mut self, name: &str, settings: PipelineSettings) -> Self {
        self.on_demand.insert(name.into(), settings);
        self
    }

    /// The settings of every name that is not declared. It replaces a [`factory`](Self::factory).
    pub fn defaults(mut self, settings: PipelineSettings) -> Self {
        self.undeclared = Undeclared::Defaults(settings);
        self
    }

    /// Asks `factory` for the settings of every name that is not declared. It replaces the
    /// [`defaults`](Self::defaults).
    ///
    /// It runs under none of our locks, so threads that race for a new name may each call it. They
    /// all get the same pipeline.
    pub fn factory(
        mut self,
        factory: impl Fn(&str) -> PipelineSettings + Send + Sync + 'static,
    ) -> Self {
        self.undeclared = Undeclared::Factory(Arc::new(factory));
        self
    }

    /// Builds it on the system clock.
    ///
    /// # Errors
    ///
    /// Every problem with the declared pipelines and the defaults.
    pub fn build(self) -> Result<Registry, SettingsError> {
        self.build_with_clock(&Clock::system())
    }

    /// Like [`build`](Self::build), and hands `clock` to every pipeline that it creates.
    ///
    /// # Errors
    ///
    /// Every problem with the declared pipelines and the defaults.
    pub fn build_with_clock(self, clock: &Clock) -> Result<Registry, SettingsError> {
        let registry = Registry::empty(clock, Self::default());
        registry.reconfigure(self)?;
        Ok(registry)
    }

    pub(super) fn check(&self, checker: &mut Checker<'_>, clock: &Clock) {
        #[cfg(feature = "cache")]
        self.caches.check(checker);
        if let Undeclared::Defaults(settings) = &self.undeclared {
            checker.include(settings.check("defaults", clock));
        }
        for (name, limit) in &self.key_limits {
            checker.include(limit.over(KeyedSettings::default()).check(name, clock));
        }
        for (name, settings) in self.declared.iter().chain(&self.on_demand) {
            checker.include(settings.check(name, clock));
        }
    }

    /// The checked settings of `name`, or `None` if it is refused. This may run the factory.
    pub(super) fn resolve(
        &self,
        name: &str,
        clock: &Clock,
    ) -> Result<Option<PipelineSettings>, SettingsError> {
        Ok(
            match (
                self.declared.get(name).or(self.on_demand.get(name)),
                &self.undeclared,
            ) {
                (Some(settings), _) | (None, Undeclared::Defaults(settings)) => {
                    Some(settings.clone())
                }
                (None, Undeclared::Refuse) => None,
                (None, Undeclared::Factory(factory)) => {
                    let settings = factory(name);
                    settings.check(name, clock)?;
                    Some(settings)
                }
            },
        )
    }
}

impl fmt::Debug for Undeclared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refuse => f.write_str("Refuse"),
            Self::Defaults(settings) => f.debug_tuple("Defaults").field(settings).finish(),
            Self::Factory(_) => f.write_str("Factory"),
        }
    }
}
