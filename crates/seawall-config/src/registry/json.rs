//! A report as JSON.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use serde::ser::{Error, Serialize, SerializeMap, SerializeSeq, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::keys::Convert;
use crate::registry::recent::Recent;
use crate::registry::{CheckReport, PipelineConfig};
use crate::tables::effective::Settings;
use crate::tables::extras;

impl CheckReport {
    /// Writes the JSON that it serialises as. This is faster, as what pipelines share is worded once.
    ///
    /// # Errors
    ///
    /// If `writer` fails.
    pub fn write_json(&self, writer: impl io::Write) -> io::Result<()> {
        let texts = Texts::default();
        Ok(serde_json::to_writer(writer, &Shown(self, Some(&texts)))?)
    }
}

impl Serialize for CheckReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Shown(self, None).serialize(serializer)
    }
}

impl Serialize for PipelineConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Shown(self, None).serialize(serializer)
    }
}

/// The JSON of the last few parts that pipelines share, by their addresses.
#[derive(Default)]
struct Texts(RefCell<Recent<(usize, Rc<RawValue>)>>);

/// Only a part that will come again is worth keeping.
fn if_shared<'a, T>(texts: Option<&'a Texts>, part: &Arc<T>) -> Option<&'a Texts> {
    texts.filter(|_| Arc::strong_count(part) > 1)
}

impl Texts {
    fn of<T, V: Serialize, E: Error>(
        &self,
        part: &Arc<T>,
        show: impl FnOnce() -> V,
    ) -> Result<Rc<RawValue>, E> {
        let address = Arc::as_ptr(part).addr();
        if let Some((_, text)) = self.0.borrow_mut().find(|(known, _)| *known == address) {
            return Ok(Rc::clone(text));
        }
        let text: Rc<RawValue> = to_raw_value(&show()).map_err(E::custom)?.into();
        self.0.borrow_mut().add((address, Rc::clone(&text)));
        Ok(text)
    }
}

/// Only serde_json's serialiser takes finished texts, so any other goes without.
struct Shown<'a, T>(T, Option<&'a Texts>);

struct Pipelines<'a>(&'a CheckReport);

struct Stages<'a>(&'a PipelineConfig);

impl Serialize for Shown<'_, &CheckReport> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(report, texts) = *self;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("valid", &report.is_valid())?;
        if !report.store_settings().is_empty() {
            map.serialize_entry("store", &Settings(report.store_settings()))?;
        }
        map.serialize_entry("pipelines", &Shown(Pipelines(report), texts))?;
        let groups: [(_, Vec<_>); 2] = [
            (extras::CACHES, report.caches().collect()),
            (extras::KEYED, report.keyed().collect()),
        ];
        for (key, group) in groups.iter().filter(|(_, group)| !group.is_empty()) {
            let entries = group.iter().map(|(name, it)| (name, Settings(it)));
            map.serialize_entry(key, &entries.collect::<BTreeMap<_, _>>())?;
        }
        map.serialize_entry("diagnostics", report.diagnostics())?;
        map.end()
    }
}

impl Serialize for Shown<'_, Pipelines<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(Pipelines(report), texts) = *self;
        let mut map = serializer.serialize_map(None)?;
        for (name, pipeline) in report.pipelines() {
            let show = || Shown(pipeline, texts);
            match if_shared(texts, &pipeline.0) {
                Some(texts) => map.serialize_entry(name, &*texts.of(&pipeline.0, show)?)?,
                None => map.serialize_entry(name, &show())?,
            }
        }
        map.end()
    }
}

impl Serialize for Shown<'_, &PipelineConfig> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(pipeline, texts) = *self;
        let analysis = pipeline.analysis();
        let without_deadline = analysis.worst_case_without_deadline();
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("format", pipeline.format())?;
        map.serialize_entry("stages", &Shown(Stages(pipeline), texts))?;
        if let Some(http) = pipeline.http() {
            map.serialize_entry("http", &Settings(&http.settings()))?;
        }
        map.serialize_entry("worst-case-ms", &analysis.worst_case().into_value())?;
        map.serialize_entry(
            "worst-case-without-deadline-ms",
            &without_deadline.into_value(),
        )?;
        map.serialize_entry("max-requests", &analysis.max_requests())?;
        map.serialize_entry("arithmetic", analysis.arithmetic())?;
        map.end()
    }
}

impl Serialize for Shown<'_, Stages<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(Stages(pipeline), texts) = *self;
        let stages = pipeline.built_stages();
        let mut list = serializer.serialize_seq(Some(stages.len()))?;
        for stage in stages {
            match if_shared(texts, stage) {
                Some(texts) => list.serialize_element(&*texts.of(stage, || stage.effective())?)?,
                None => list.serialize_element(&stage.effective())?,
            }
        }
        list.end()
    }
}
