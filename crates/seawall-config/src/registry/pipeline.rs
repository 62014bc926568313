//! All that the files say about one pipeline.

use std::sync::{Arc, OnceLock};

use seawall::{PipelineSettings, PolicyKind, Stage};

use crate::analysis::Analysis;
use crate::keys::Block;
use crate::tables::{EffectiveSettings, HttpConfig, MonitoringConfig};

/// All that the files say about one pipeline. Clones are cheap.
///
/// It serialises as `seawall check --json` prints it.
#[derive(Clone, Debug)]
pub struct PipelineConfig(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    format: &'static str,
    stages: Vec<Arc<BuiltStage>>,
    http: Option<Box<HttpConfig>>,
    /// A copy of the stages. It is made on first use, as checking a file does not need it.
    settings: OnceLock<PipelineSettings>,
}

/// A stage, and the keys that made it.
#[derive(Debug)]
pub(crate) struct BuiltStage {
    pub stage: Stage,
    pub keys: Block,
}

impl PipelineConfig {
    pub(crate) fn new(
        format: &'static str,
        stages: Vec<Arc<BuiltStage>>,
        http: Option<HttpConfig>,
    ) -> Self {
        Self(Arc::new(Inner {
            format,
            stages,
            http: http.map(Box::new),
            settings: OnceLock::new(),
        }))
    }

    pub(crate) fn core_stages(&self) -> impl Iterator<Item = &Stage> {
        self.0.stages.iter().map(|built| &built.stage)
    }

    pub(crate) fn is_made_of(&self, stages: &[Arc<BuiltStage>]) -> bool {
        let own = &self.0.stages;
        own.len() == stages.len() && (0..own.len()).all(|at| Arc::ptr_eq(&own[at], &stages[at]))
    }

    /// The top-level key that it came from, such as `seawall` or `resilience4j`.
    pub fn format(&self) -> &'static str {
        self.0.format
    }

    /// Its stages, to be built or changed.
    pub fn settings(&self) -> &PipelineSettings {
        (self.0.settings).get_or_init(|| self.core_stages().cloned().collect())
    }

    /// The effective settings of its stages, outermost first.
    pub fn stages(&self) -> Vec<EffectiveSettings> {
        let stages = self.0.stages.iter();
        stages
            .map(|built| EffectiveSettings::with_written(&built.stage, &built.keys))
            .collect()
    }

    /// The settings of its HTTP client, if the file has any.
    pub fn http(&self) -> Option<&HttpConfig> {
        self.0.http.as_deref()
    }

    /// How its outermost policy of this kind is to be monitored.
    pub fn monitoring(&self, kind: PolicyKind) -> MonitoringConfig {
        let found = (self.0.stages.iter()).find(|built| built.stage.kind() == kind);
        found
            .map(|built| MonitoringConfig::of(&built.keys))
            .unwrap_or_default()
    }

    /// Its worst case. An HTTP client's connect and read timeouts together limit an attempt.
    pub fn analysis(&self) -> Analysis {
        let limit = self.http().and_then(HttpConfig::attempt_limit);
        Analysis::of_stages(self.core_stages(), limit)
    }
}
