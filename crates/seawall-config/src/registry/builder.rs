//! Turns drafts into pipelines. What several of them inherit is built, checked and kept once.

use std::mem;
use std::sync::Arc;

use seawall::{Registry, Stage, StageSource, TestClock};

use crate::analysis::{Finding, Reported};
use crate::diagnostic::Severity;
use crate::formats::{Draft, StageDraft};
use crate::keys::{Block, Reader};
use crate::registry::PipelineConfig;
use crate::registry::pipeline::BuiltStage;
use crate::tables::store::StoreConfig;
use crate::tables::{HttpConfig, http};

/// How many of the latest stages, and of the latest pipelines, are searched for an equal one.
const SEARCH_DEPTH: usize = 32;

pub(crate) struct Builder<'a> {
    store: &'a StoreConfig,
    /// A scratch registry, because the core validates settings when a registry is given them.
    checker: Registry,
    stages: Vec<(StageDraft, Arc<BuiltStage>)>,
    pipelines: Vec<(Option<Block>, PipelineConfig, Vec<Finding>)>,
}

impl<'a> Builder<'a> {
    pub fn new(store: &'a StoreConfig) -> Self {
        let checker = seawall::RegistrySettings::default().build_with_clock(&TestClock::manual());
        Self {
            store,
            checker: checker.expect("empty settings are valid"),
            stages: Vec::new(),
            pipelines: Vec::new(),
        }
    }

    pub fn pipeline(
        &mut self,
        format: &'static str,
        draft: Draft,
        reader: &mut Reader<'_>,
    ) -> PipelineConfig {
        let stages: Vec<_> = (draft.stages.iter())
            .map(|stage| self.stage(stage, reader))
            .collect();
        let same = take_latest(&mut self.pipelines, |(http, pipeline, _)| {
            pipeline.is_made_of(&stages) && pipeline.format() == format && *http == draft.http
        });
        let (http, pipeline, findings) = match same {
            Some(same) => same,
            None => {
                let (kinds, diagnostics) = (reader.kinds, &mut *reader.diagnostics);
                let http = (draft.http.as_ref())
                    .map(|keys| http::TABLE.apply(HttpConfig::default(), keys, kinds, diagnostics));
                let pipeline = PipelineConfig::new(format, stages, http);
                let findings = pipeline.analysis().findings().to_vec();
                (draft.http, pipeline, findings)
            }
        };
        if let Some(keys) = &http {
            let balancer = pipeline
                .core_stages()
                .find_map(|stage| match stage.source() {
                    StageSource::Balancer(balancer) => Some(balancer),
                    _ => None,
                });
            http::check(keys, balancer, reader.diagnostics);
        }
        for finding in &findings {
            let stage = &draft.stages[finding.stage()];
            let written = finding.keys.iter().find_map(|key| stage.block.place(key));
            let is_reported = match finding.reported {
                Reported::Always => true,
                Reported::IfWritten => written.is_some(),
                Reported::Unless(key) => !stage.block.has(key),
            };
            if is_reported {
                let place = written.unwrap_or(&stage.place);
                reader.diagnostics.warn(place, finding.message());
            }
        }
        self.pipelines.push((http, pipeline.clone(), findings));
        pipeline
    }

    /// A pipeline that may never be used, so that its problems are nobody's. `None` if it has an error.
    pub fn template(
        &mut self,
        format: &'static str,
        draft: Draft,
        reader: &mut Reader<'_>,
    ) -> Option<PipelineConfig> {
        let heard = mem::take(reader.diagnostics);
        let pipeline = self.pipeline(format, draft, reader);
        let problems = mem::replace(reader.diagnostics, heard).into_sorted();
        let is_valid = problems.iter().all(|it| it.severity() != Severity::Error);
        is_valid.then_some(pipeline)
    }

    fn stage(&mut self, draft: &StageDraft, reader: &mut Reader<'_>) -> Arc<BuiltStage> {
        if let Some((same, built)) =
            take_latest(&mut self.stages, |(it, _)| it.is_equivalent_to(draft))
        {
            self.stages.push((same, Arc::clone(&built)));
            return built;
        }
        let diagnostics = &mut *reader.diagnostics;
        let problems_before = diagnostics.raised();
        let source = (draft.policy).build(
            draft.base.as_deref(),
            &draft.block,
            &draft.place,
            &self.checker,
            reader.kinds,
            diagnostics,
        );
        let source = self.store.share(source, &draft.block, diagnostics);
        let stage = match draft.label {
            Some(label) => Stage::labelled(label, source),
            None => source.into(),
        };
        let built = Arc::new(BuiltStage {
            stage: match &draft.group {
                Some(group) => Stage::grouped(group, stage),
                None => stage,
            },
            keys: draft.block.clone(),
        });
        // The same mistake in another place has to be reported there too.
        if diagnostics.raised() == problems_before {
            self.stages.push((draft.clone(), Arc::clone(&built)));
        }
        built
    }
}

/// Takes out the latest entry that `is_wanted` accepts, and forgets those past the search depth.
fn take_latest<T>(entries: &mut Vec<T>, is_wanted: impl FnMut(&T) -> bool) -> Option<T> {
    entries.drain(..entries.len().saturating_sub(SEARCH_DEPTH));
    Some(entries.remove(entries.iter().rposition(is_wanted)?))
}
