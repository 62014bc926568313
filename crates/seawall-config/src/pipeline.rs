//! All that the files say about one pipeline.

use seawall::{PipelineSettings, PolicyKind, Stage};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::diagnostic::Diagnostics;
use crate::effective::Settings;
use crate::formats::Draft;
use crate::keys::{Block, Convert};
use crate::kinds::Kinds;
use crate::store::StoreConfig;
use crate::{Analysis, EffectiveSettings, HttpSettings, Monitoring, Setting, http};

/// All that the files say about one pipeline.
///
/// It serialises as `seawall check --json` prints it.
#[derive(Clone, Debug)]
pub struct PipelineConfig {
    format: &'static str,
    settings: PipelineSettings,
    /// The keys of each stage.
    blocks: Vec<Block>,
    http: Option<HttpSettings>,
}

impl PipelineConfig {
    pub(crate) fn build(
        format: &'static str,
        draft: Draft,
        store: &StoreConfig,
        kinds: &Kinds,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let stages = draft.stages.iter().map(|stage| {
            let (base, place) = (stage.base.as_ref(), stage.place.as_ref());
            let source = stage
                .policy
                .build(base, &stage.block, place, kinds, diagnostics);
            let source = store.share(source, &stage.block, diagnostics);
            match stage.label {
                Some(label) => Stage::labelled(label, source),
                None => source.into(),
            }
        });
        let settings = stages.collect();
        let http = (draft.http)
            .map(|block| http::TABLE.apply(HttpSettings::default(), &block, kinds, diagnostics));
        let mut pipeline = Self {
            format,
            settings,
            blocks: Vec::new(),
            http,
        };
        for finding in pipeline.analysis().findings() {
            let stage = &draft.stages[finding.stage()];
            let written = finding.keys.iter().find_map(|key| stage.block.place(key));
            // A format's own default is not the author's mistake.
            if written.is_some() || !finding.needs_written_key {
                diagnostics.warn(written.or(stage.place.as_ref()), finding.message());
            }
        }
        pipeline.blocks = draft.stages.into_iter().map(|stage| stage.block).collect();
        pipeline
    }

    /// The top-level key that it came from, such as `seawall` or `resilience4j`.
    pub fn format(&self) -> &'static str {
        self.format
    }

    /// Its stages, to be built or changed.
    pub fn settings(&self) -> &PipelineSettings {
        &self.settings
    }

    /// The effective settings of its stages, outermost first.
    pub fn stages(&self) -> Vec<EffectiveSettings> {
        let stages = self.settings.get_stages().iter().zip(&self.blocks);
        stages
            .map(|(stage, block)| EffectiveSettings::with_written(stage, block))
            .collect()
    }

    /// The settings of its HTTP client, if the file has any.
    pub fn http(&self) -> Option<&HttpSettings> {
        self.http.as_ref()
    }

    /// The same as keys and values, without the base URL.
    pub fn http_settings(&self) -> Vec<Setting> {
        let show = |http| http::TABLE.show(http, &Block::default());
        self.http.as_ref().map(show).unwrap_or_default()
    }

    /// How its outermost policy of this kind is to be monitored.
    pub fn monitoring(&self, kind: PolicyKind) -> Monitoring {
        let mut stages = self.settings.get_stages().iter().zip(&self.blocks);
        let found = stages.find(|(stage, _)| stage.kind() == kind);
        found
            .map(|(_, block)| Monitoring::of(block))
            .unwrap_or_default()
    }

    /// Its worst case. An HTTP client's connect and read timeouts together limit an attempt.
    pub fn analysis(&self) -> Analysis {
        let attempt = self.http.as_ref().and_then(HttpSettings::attempt_limit);
        Analysis::with_attempt_limit(&self.settings, attempt)
    }
}

impl Serialize for PipelineConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let analysis = self.analysis();
        let without_deadline = analysis.worst_case_without_deadline();
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("format", self.format)?;
        map.serialize_entry("stages", &self.stages())?;
        if self.http.is_some() {
            map.serialize_entry("http", &Settings(&self.http_settings()))?;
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
