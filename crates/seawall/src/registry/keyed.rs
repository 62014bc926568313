//! Keyed pipelines that follow a registry's settings.

use super::Registry;
use crate::error::SettingsError;
use crate::{KeyedPipelines, KeyedSettings};

/// Stands for a type that monitoring code does not know, as in `KeyedPipelines<Erased>` or a
/// cache. Such a handle has its name, metrics, events and settings, and cannot look anything up.
#[derive(Debug)]
pub enum Erased {}

impl Registry {
    /// A pipeline for each key, with the stages of [the pipeline of this name](Self::pipeline). New
    /// settings for the registry reach every key's pipeline, and the same name always gives the
    /// same state. They leave the registry when that pipeline does.
    ///
    /// Their other settings start as the defaults, and the registry leaves those alone:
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
    /// As for [`pipeline`](Self::pipeline).
    pub fn keyed<K>(&self, name: &str) -> Result<KeyedPipelines<K>, SettingsError> {
        loop {
            self.pipeline(name)?;
            let mut contents = self.write();
            let Some(entry) = contents.entries.get_mut(name) else {
                continue;
            };
            let keyed = entry.keyed.get_or_insert_with(|| {
                let settings = KeyedSettings::default().pipeline(entry.pipeline.settings());
                let keyed = KeyedPipelines::create(name, entry.pipeline.clock(), settings);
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
