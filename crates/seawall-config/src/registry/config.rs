//! A valid configuration, and how it reaches a registry.

use std::path::PathBuf;
use std::sync::Arc;

use seawall::{Clock, Pipeline, PolicyKind, Registry, RegistrySettings, SettingsError};
use serde::de::{Deserialize, Deserializer, Error};

use crate::diagnostic::{ConfigError, Diagnostic};
use crate::formats::hystrix;
use crate::registry::{CheckReport, Latest, Loader, PipelineConfig, Section};
use crate::tables::EffectiveSettings;

/// The pipelines of some valid files. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Config(
    pub(crate) Arc<CheckReport>,
    Arc<[Diagnostic]>,
    pub(crate) Latest,
);

impl Config {
    pub(crate) fn new(report: CheckReport) -> Self {
        let warnings = report.diagnostics().into();
        let report = Arc::new(report);
        Self(Arc::clone(&report), warnings, Latest::new(report))
    }

    /// Makes it the next version of `before`, with the warnings about the edit.
    pub(crate) fn following(self, before: &Self, more: Vec<Diagnostic>) -> Self {
        before.2.set(Arc::clone(&self.0));
        Self(
            self.0,
            self.1.iter().cloned().chain(more).collect(),
            before.2.clone(),
        )
    }

    /// What is in force as [a watch](Self::watch) of it goes on, for settings that are not a registry's.
    pub fn latest(&self) -> Latest {
        self.2.clone()
    }

    /// Loads one file or folder, with the process's environment.
    ///
    /// # Errors
    ///
    /// Every problem, if any is an error.
    pub fn load(path: impl Into<PathBuf>) -> Result<Self, ConfigError> {
        Self::loader().file(path).load()
    }

    /// A loader with no files yet, and the process's environment.
    pub fn loader() -> Loader {
        Loader::new()
    }

    /// What may not be as its author meant. Log these.
    ///
    /// After a reload, they also say what the edit took away, and what of it could not be applied.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.1
    }

    /// What a name gets: its own settings, or else the defaults.
    pub fn pipeline(&self, name: &str) -> Option<&PipelineConfig> {
        self.0.resolve(name)
    }

    /// The declared pipelines, in the order of their names.
    pub fn pipelines(&self) -> impl Iterator<Item = (&str, &PipelineConfig)> {
        self.0
            .named
            .iter()
            .map(|(name, pipeline)| (name.as_str(), pipeline))
    }

    /// What undeclared names get. If there is nothing, a registry refuses them.
    pub fn defaults(&self) -> Option<&PipelineConfig> {
        self.0.defaults()
    }

    /// The names and values of Resilience4j's `tags` for policies of this kind.
    pub fn tags(&self, kind: PolicyKind) -> impl Iterator<Item = (&str, &str)> {
        let tags = self.0.tags.iter().filter(move |(of, ..)| *of == kind);
        tags.map(|(_, name, value)| (&**name, &**value))
    }

    /// The store that the files name, for caches and for policies that are built in code.
    #[cfg(feature = "redis")]
    pub fn store(&self) -> Option<&seawall_redis::RedisStore> {
        self.0.loader.store.redis.as_ref()
    }

    /// The registry's cache of this name. If the files say that it is `shared`, its entries are in their
    /// [store](Self::store), as JSON.
    ///
    /// # Errors
    ///
    /// As for [`Registry::cache_with_store`].
    #[cfg(feature = "redis")]
    pub fn cache<K, V>(
        &self,
        registry: &Registry,
        name: &str,
    ) -> Result<seawall::Cache<K, V>, SettingsError>
    where
        K: serde::Serialize + std::hash::Hash + Eq + Send + Sync + 'static,
        V: serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static,
    {
        match self.store().filter(|_| self.0.extras.is_shared_cache(name)) {
            Some(store) => registry.cache_with_store(name, store.cache(name)),
            None => registry.cache(name),
        }
    }

    /// The settings of a registry that holds these pipelines and caches.
    pub fn registry_settings(&self) -> RegistrySettings {
        let mut settings = self.0.extras.declare(self.0.loader.base.clone());
        for (name, pipeline) in self.pipelines() {
            settings = settings.pipeline(name, pipeline.settings().clone());
        }
        for (name, pipeline) in &self.0.on_demand {
            settings = settings.on_demand(name, pipeline.settings().clone());
        }
        match self.defaults().cloned() {
            Some(defaults) if defaults.format() == hystrix::FORMAT.root => {
                let report = Arc::clone(&self.0);
                settings.factory(move |name| {
                    hystrix::in_group_of(name, report.resolve(name).unwrap_or(&defaults).settings())
                })
            }
            Some(defaults) => settings.defaults(defaults.settings().clone()),
            None => settings,
        }
    }

    /// Builds a registry on the system clock.
    ///
    /// # Errors
    ///
    /// Only if settings that came [from code](Loader::on_top_of) are bad.
    pub fn registry(&self) -> Result<Registry, SettingsError> {
        self.registry_with_clock(&Clock::system())
    }

    /// Like [`registry`](Self::registry), with time and randomness from `clock`.
    ///
    /// # Errors
    ///
    /// As for `registry`.
    pub fn registry_with_clock(&self, clock: &Clock) -> Result<Registry, SettingsError> {
        self.registry_settings().build_with_clock(clock)
    }

    /// Gives a registry these settings. Its pipelines keep their state, and those that already have
    /// these settings are neither touched nor announced.
    ///
    /// # Errors
    ///
    /// As for [`Registry::reconfigure`]. Nothing is changed then.
    pub fn apply(&self, registry: &Registry) -> Result<(), SettingsError> {
        self.apply_after(None, registry)
    }

    /// Like `apply`, but skips each pipeline whose settings are the same in `before`. Such a
    /// pipeline keeps any changes that code has made to it.
    pub(crate) fn apply_after(
        &self,
        before: Option<&Self>,
        registry: &Registry,
    ) -> Result<(), SettingsError> {
        let is_unchanged = |pipeline: &&Pipeline| {
            let stages = |config: &Self| {
                Some(EffectiveSettings::of_pipeline(
                    config.pipeline(pipeline.name())?.settings(),
                ))
            };
            let (old, new) = (before.map(stages), stages(self));
            old.as_ref() == Some(&new)
                || new == Some(EffectiveSettings::of_pipeline(&pipeline.settings()))
        };
        let pipelines = registry.pipelines();
        let unchanged = pipelines.iter().filter(is_unchanged).map(Pipeline::name);
        registry.reconfigure_except(self.registry_settings(), unchanged)
    }
}

impl Latest {
    /// The configuration as it is now.
    pub fn get(&self) -> Config {
        let report = self.report();
        let warnings = report.diagnostics().into();
        Config(report, warnings, self.clone())
    }
}

/// As a [`Section`] that is loaded at once.
impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let section = Section::deserialize(deserializer)?;
        Self::loader()
            .section(section)
            .load()
            .map_err(D::Error::custom)
    }
}
