//! Keyed pipelines that follow a registry's settings.

use std::any::{TypeId, type_name};

use super::{Contents, Registry, RegistrySettings};
use crate::base::AfterUnlock;
use crate::model::{PolicyKind, SettingsError};
use crate::pipeline::{KeyedPipelines, KeyedSettings, WhenFull};

/// The settings of keyed pipelines, without their stages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct KeyLimit {
    max_keys: u32,
    when_full: WhenFull,
}

impl KeyLimit {
    fn of(settings: &KeyedSettings) -> Self {
        Self {
            max_keys: settings.get_max_keys(),
            when_full: settings.get_when_full(),
        }
    }

    pub fn over(self, settings: KeyedSettings) -> KeyedSettings {
        settings.max_keys(self.max_keys).when_full(self.when_full)
    }
}

impl RegistrySettings {
    /// The settings of the [keyed pipelines](Registry::keyed) of this name. Their stages are those
    /// of the pipeline of that name, so settings that [have stages](KeyedSettings::pipeline) also
    /// [declare](Self::pipeline) it.
    pub fn keyed(mut self, name: &str, settings: KeyedSettings) -> Self {
        self.key_limits.insert(name.into(), KeyLimit::of(&settings));
        match settings.pipeline {
            Some(stages) => self.pipeline(name, stages),
            None => self,
        }
    }

    pub(super) fn key_limit_of(&self, name: &str) -> KeyLimit {
        let limit = self.key_limits.get(name).copied();
        limit.unwrap_or_else(|| KeyLimit::of(&KeyedSettings::default()))
    }
}

impl Contents {
    /// Passes on the limits that are not as they were in `earlier`.
    pub(super) fn apply_key_limits(&self, earlier: &RegistrySettings) -> Vec<AfterUnlock> {
        let all = self
            .entries
            .values()
            .filter_map(|entry| entry.keyed.as_ref());
        let changes = all.filter_map(|keyed| {
            let limit = self.settings.key_limit_of(keyed.name());
            let has_changed = limit != earlier.key_limit_of(keyed.name());
            has_changed.then(|| keyed.follow(|settings| limit.over(settings)))
        });
        changes.collect()
    }
}

impl Registry {
    /// A pipeline for each key, with the stages of [the pipeline of this name](Self::pipeline). New
    /// settings for the registry reach every key's pipeline, and the same name always gives the
    /// same state. They leave the registry when that pipeline does.
    ///
    /// Their other settings come from [`RegistrySettings::keyed`]. A change that code makes to
    /// those lasts until the registry is given others for the name:
    ///
    /// ```
    /// let registry = seawall::Registry::standard();
    /// let hosts = registry.keyed::<String>("hosts")?;
    /// hosts.reconfigure(hosts.settings().max_keys(50_000))?;
    ///
    /// assert_eq!(hosts.call("example.com", || "200".parse::<u16>())?, 200);
    /// assert_eq!(registry.keyed_pipelines()[0].metrics().keys, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`pipeline`](Self::pipeline), and if they were first asked for with another type of key.
    pub fn keyed<K: 'static>(&self, name: &str) -> Result<KeyedPipelines<K>, SettingsError> {
        loop {
            self.pipeline(name)?;
            let mut contents = self.write();
            let limit = contents.settings.key_limit_of(name);
            let Some(entry) = contents.entries.get_mut(name) else {
                continue;
            };
            if *entry.key_type.get_or_insert(TypeId::of::<K>()) != TypeId::of::<K>() {
                let asked = format_args!("`{}`", type_name::<K>());
                return Err(SettingsError::other_type(
                    PolicyKind::KeyedPipelines,
                    name,
                    asked,
                ));
            }
            let keyed = entry.keyed.get_or_insert_with(|| {
                let settings = KeyedSettings::default().pipeline(entry.pipeline.settings());
                let keyed =
                    KeyedPipelines::create(name, entry.pipeline.clock(), limit.over(settings));
                self.0.emitter.adopt(|| keyed.events());
                keyed
            });
            return Ok(keyed.with_keys());
        }
    }

    /// All that [`keyed`](Self::keyed) has given, in the order of their names.
    pub fn keyed_pipelines(&self) -> Vec<KeyedPipelines> {
        let contents = self.read();
        let entries = contents.entries.values();
        entries.filter_map(|entry| entry.keyed.clone()).collect()
    }
}
