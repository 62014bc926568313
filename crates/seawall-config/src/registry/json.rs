//! A report as `seawall check --json` prints it.

use std::collections::BTreeMap;
use std::io;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{CheckReport, PipelineConfig};
use crate::keys::Convert;
use crate::tables::effective::Settings;
use crate::tables::extras;

impl CheckReport {
    /// Writes the JSON that it serialises as.
    ///
    /// # Errors
    ///
    /// If `writer` fails.
    pub fn write_json(&self, writer: impl io::Write) -> io::Result<()> {
        Ok(serde_json::to_writer(writer, self)?)
    }
}

impl Serialize for CheckReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("valid", &self.is_valid())?;
        if !self.store_settings().is_empty() {
            map.serialize_entry("store", &Settings(self.store_settings()))?;
        }
        map.serialize_entry("pipelines", &Pipelines(self))?;
        let groups: [(_, Vec<_>); 2] = [
            (extras::CACHES, self.caches().collect()),
            (extras::KEYED, self.keyed().collect()),
        ];
        for (key, group) in groups.iter().filter(|(_, group)| !group.is_empty()) {
            let entries = group.iter().map(|(name, it)| (name, Settings(it)));
            map.serialize_entry(key, &entries.collect::<BTreeMap<_, _>>())?;
        }
        map.serialize_entry("diagnostics", self.diagnostics())?;
        map.end()
    }
}

/// Serialises as a map, in the order of [`CheckReport::pipelines`].
struct Pipelines<'a>(&'a CheckReport);

impl Serialize for Pipelines<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.pipelines())
    }
}

impl Serialize for PipelineConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let analysis = self.analysis();
        let without_deadline = analysis.worst_case_without_deadline().into_value();
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("format", self.format())?;
        map.serialize_entry("stages", &self.stages())?;
        if let Some(http) = self.http() {
            map.serialize_entry("http", &Settings(&http.settings()))?;
        }
        map.serialize_entry("worst-case-ms", &analysis.worst_case().into_value())?;
        map.serialize_entry("worst-case-without-deadline-ms", &without_deadline)?;
        map.serialize_entry("max-requests", &analysis.max_requests())?;
        map.serialize_entry("arithmetic", analysis.arithmetic())?;
        map.end()
    }
}
