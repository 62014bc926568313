//! One entry in a pipeline's settings.

use std::sync::Arc;

use super::{Policy, StageSource};
use crate::model::{Name, PolicyKind};
use crate::policies::Gate;

/// A place in a pipeline, and what fills it.
///
/// A policy's settings convert into a stage that the pipeline builds and owns, and a reference to a
/// policy into one that it shares. An owned policy takes the pipeline's name.
#[derive(Clone, Debug)]
pub struct Stage {
    /// The pipelines that are built from one preset share it.
    pub(super) label: Option<Arc<Name>>,
    pub(super) group: Option<Arc<Name>>,
    pub(super) source: StageSource,
    /// A preset has it only in case the user adds none of its kind.
    pub(super) gives_way: bool,
}

impl Stage {
    /// A stage with a label, which tells it from others of its kind. An owned policy is then named
    /// `pipeline/label`, and keeps its state wherever new settings move that label.
    pub fn labelled(label: &str, stage: impl Into<Self>) -> Self {
        let label = Some(Arc::new(label.into()));
        Self {
            label,
            ..stage.into()
        }
    }

    /// A stage that several pipelines of a [`Registry`](crate::Registry) have in common. All the stages of one
    /// group, kind and label are one policy there, which takes the group's name.
    ///
    /// ```
    /// use seawall::{Bulkhead, Pipeline, Registry, Stage};
    ///
    /// let connections = Stage::grouped("database", Bulkhead::builder().max_concurrent_calls(10));
    /// let registry = Registry::builder().defaults(Pipeline::builder().stage(connections)).build()?;
    ///
    /// assert_eq!(registry.pipeline("reads")?.policies(), registry.pipeline("writes")?.policies());
    /// # Ok::<(), seawall::SettingsError>(())
    /// ```
    ///
    /// Give them all the same settings, as the last to be applied hold for all. A pipeline that no registry
    /// has built owns the policy as usual.
    pub fn grouped(group: &str, stage: impl Into<Self>) -> Self {
        let group = Some(Arc::new(group.into()));
        Self {
            group,
            ..stage.into()
        }
    }

    /// A stage that asks `gate`.
    pub fn gate(gate: impl Gate) -> Self {
        StageSource::Gate(Arc::new(gate)).into()
    }

    /// Its label, if it has one.
    pub fn label(&self) -> Option<&str> {
        self.label.as_deref().map(Name::as_str)
    }

    /// Its [group](Self::grouped), if it has one.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref().map(Name::as_str)
    }

    /// What sort of policy fills it.
    pub fn kind(&self) -> PolicyKind {
        self.source.kind()
    }

    /// That policy's settings, or the policy itself if it is shared.
    pub fn source(&self) -> &StageSource {
        &self.source
    }

    pub(super) fn giving_way(stage: impl Into<Self>) -> Self {
        Self {
            gives_way: true,
            ..stage.into()
        }
    }

    pub(super) fn policy_name(&self, pipeline: &str) -> String {
        (self.label()).map_or_else(
            || pipeline.to_owned(),
            |label| format!("{pipeline}/{label}"),
        )
    }
}

impl From<StageSource> for Stage {
    fn from(source: StageSource) -> Self {
        Self {
            label: None,
            group: None,
            source,
            gives_way: false,
        }
    }
}

impl From<&Policy> for Stage {
    fn from(policy: &Policy) -> Self {
        StageSource::Shared(policy.clone()).into()
    }
}
