//! The policies that several pipelines of a registry have in common.

use std::collections::HashMap;
use std::mem;

use super::{PipelineSettings, Policy, StageSource};
use crate::base::{AfterUnlock, Nanos};
use crate::engine::StageHooks;
use crate::model::PolicyKind;
use crate::time::Clock;

/// By kind and by name, which is the group's with any label after it.
#[derive(Default)]
pub(crate) struct Groups(HashMap<(PolicyKind, String), Policy>);

impl Groups {
    /// Puts the group's policy in each [grouped](super::Stage::grouped) stage, and creates it if need be. One
    /// that exists takes the stage's settings only if they are new, so that a new member undoes no change.
    pub fn fill(
        &mut self,
        settings: &mut PipelineSettings,
        clock: &Clock,
        are_new: bool,
    ) -> AfterUnlock {
        let mut after_unlock: Vec<AfterUnlock> = Vec::new();
        for stage in &mut settings.stages {
            let Some(group) = stage
                .group()
                .filter(|_| !matches!(stage.source, StageSource::Shared(_)))
            else {
                continue;
            };
            let policy = (self.0.entry((stage.kind(), stage.policy_name(group))))
                .or_insert_with_key(|(_, name)| stage.source.clone().create(name, clock));
            let source = mem::replace(&mut stage.source, StageSource::Shared(policy.clone()));
            after_unlock.push(match are_new {
                true => policy.adopt(source),
                false => Box::new(|| drop(source)),
            });
        }
        Box::new(|| after_unlock.into_iter().for_each(|work| work()))
    }

    /// Takes out those that are not `in_use`, and have no state that still matters.
    pub fn take_unused(&mut self, in_use: impl Iterator<Item = Policy>, now: Nanos) -> Vec<Policy> {
        let mut unused = mem::take(&mut self.0);
        for policy in in_use {
            let key = (policy.kind(), policy.name().to_owned());
            if unused.get(&key) == Some(&policy) {
                self.0.extend(unused.remove_entry(&key));
            }
        }
        self.0
            .extend(unused.extract_if(|_, policy| policy.kept_until(now) > now));
        unused.into_values().collect()
    }
}
