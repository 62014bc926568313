//! The policies that several pipelines of a registry have in common.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::{Pipeline, PipelineSettings, Policy, StageSource};
use crate::base::{AfterUnlock, Nanos};
use crate::engine::StageHooks;
use crate::model::PolicyKind;
use crate::time::Clock;

/// A kind and a name, which is the group's with any label after it.
type Key = (PolicyKind, String);

#[derive(Default)]
pub(crate) struct Groups {
    policies: HashMap<Key, Policy>,
    /// Those that had no member when the registry last took new settings, and so have missed them.
    outdated: HashSet<Key>,
}

impl Groups {
    /// Puts the group's policy in each [grouped](super::Stage::grouped) stage, and creates it if need be. One
    /// that exists takes the stage's settings only if they are new to it, so that a new member undoes no change.
    pub fn fill(
        &mut self,
        settings: &mut PipelineSettings,
        clock: &Clock,
        are_new: bool,
    ) -> AfterUnlock {
        let mut after_unlock: Vec<AfterUnlock> = Vec::new();
        for stage in &mut settings.stages {
            let is_filled = matches!(stage.source, StageSource::Shared(_));
            let Some(group) = stage.group().filter(|_| !is_filled) else {
                continue;
            };
            let key = (stage.kind(), stage.policy_name(group));
            let are_new = self.outdated.remove(&key) || are_new;
            let policy = (self.policies.entry(key))
                .or_insert_with_key(|(_, name)| stage.source.clone().create(name, clock));
            let source = mem::replace(&mut stage.source, StageSource::Shared(policy.clone()));
            after_unlock.push(match are_new {
                true => policy.adopt(source),
                false => Box::new(|| drop(source)),
            });
        }
        Box::new(|| after_unlock.into_iter().for_each(|work| work()))
    }

    /// Takes out those that none of these pipelines has, unless their state still matters.
    pub fn take_unused<'a>(
        &mut self,
        current: impl Iterator<Item = &'a Pipeline>,
        retired: impl Iterator<Item = &'a Pipeline>,
        now: Nanos,
    ) -> Vec<Policy> {
        if self.policies.is_empty() {
            return Vec::new();
        }
        let (current, retired) = (self.keys_in(current), self.keys_in(retired));
        let is_unused = |key: &Key, policy: &mut Policy| {
            !current.contains(key) && !retired.contains(key) && policy.kept_until(now) <= now
        };
        let unused = self
            .policies
            .extract_if(is_unused)
            .map(|(_, policy)| policy)
            .collect();
        self.outdated = self
            .policies
            .keys()
            .filter(|key| !current.contains(*key))
            .cloned()
            .collect();
        unused
    }

    fn keys_in<'a>(&self, pipelines: impl Iterator<Item = &'a Pipeline>) -> HashSet<Key> {
        let keys = pipelines.flat_map(Pipeline::policies).filter_map(|policy| {
            Some((policy.kind(), policy.name().to_owned()))
                .filter(|key| self.policies.get(key) == Some(&policy))
        });
        keys.collect()
    }
}
