//! Turns drafts into pipelines. What several of them inherit is built, checked and kept once.

use std::sync::Arc;

use seawall::{Registry, Stage, TestClock};

use crate::analysis::{self, Finding};
use crate::formats::{Draft, StageDraft};
use crate::keys::{Block, Reader};
use crate::registry::PipelineConfig;
use crate::registry::pipeline::BuiltStage;
use crate::registry::recent::Recent;
use crate::tables::store::StoreConfig;
use crate::tables::{HttpConfig, http};

pub(crate) struct Builder<'a> {
    store: &'a StoreConfig,
    /// The core checks settings as it gives them to a registry.
    checker: Registry,
    stages: Recent<(StageDraft, Arc<BuiltStage>)>,
    pipelines: Recent<(Option<Block>, PipelineConfig, Vec<Finding>)>,
}

impl<'a> Builder<'a> {
    pub fn new(store: &'a StoreConfig) -> Self {
        let checker = seawall::RegistrySettings::default().build_with_clock(&TestClock::manual());
        Self {
            store,
            checker: checker.expect("empty settings are valid"),
            stages: Recent::default(),
            pipelines: Recent::default(),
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
        let same = self.pipelines.find(|(http, pipeline, _)| {
            pipeline.is_made_of(&stages) && pipeline.format() == format && *http == draft.http
        });
        let (_, pipeline, findings) = match same {
            Some(same) => same,
            None => {
                let (kinds, diagnostics) = (reader.kinds, &mut *reader.diagnostics);
                let http = (draft.http.as_ref())
                    .map(|keys| http::TABLE.apply(HttpConfig::default(), keys, kinds, diagnostics));
                let pipeline = PipelineConfig::new(format, stages, http);
                let findings =
                    analysis::findings_of(pipeline.core_stages(), pipeline.attempt_limit());
                self.pipelines.add((draft.http, pipeline, findings))
            }
        };
        for finding in findings {
            let stage = &draft.stages[finding.stage()];
            let written = finding.keys.iter().find_map(|key| stage.block.place(key));
            // A format's own default is not the author's mistake.
            if written.is_some() || !finding.needs_written_key {
                let place = written.unwrap_or(&stage.place);
                reader.diagnostics.warn(place, finding.message());
            }
        }
        pipeline.clone()
    }

    fn stage(&mut self, draft: &StageDraft, reader: &mut Reader<'_>) -> Arc<BuiltStage> {
        if let Some((_, built)) = self.stages.find(|(other, _)| other.amounts_to(draft)) {
            return Arc::clone(built);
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
        let built = Arc::new(BuiltStage {
            stage: match draft.label {
                Some(label) => Stage::labelled(label, source),
                None => source.into(),
            },
            keys: draft.block.clone(),
        });
        // The same mistake in another place has to be reported there too.
        if diagnostics.raised() == problems_before {
            self.stages.add((draft.clone(), Arc::clone(&built)));
        }
        built
    }
}
