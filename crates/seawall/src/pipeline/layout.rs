//! Which policy fills which place, and which of them carry over to new settings.

use std::mem;
use std::sync::Arc;

use super::{PipelineSettings, Policy, Stage, StageSource};
use crate::base::{AfterUnlock, Nanos};
use crate::engine::StageHooks;
use crate::model::Name;
use crate::observe::{Events, Identity};
use crate::policies::RateLimiter;

/// Code that makes up labels must not fill the memory with stages that it has removed.
const MAX_RETIRED: usize = 64;

#[derive(Clone, Default)]
pub(super) struct Layout(Box<[Place]>);

#[derive(Clone)]
struct Place {
    label: Option<Arc<Name>>,
    policy: Policy,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Owned,
    Shared,
    /// Shared through a registry's group, whose name the policy has.
    Grouped,
    /// It was owned and has been removed, and its state still matters. It goes on if it is put back.
    Retired,
}

impl Place {
    /// A gate may own anything, and its user expects that to go with the stage.
    fn is_worth_keeping(&self, now: Nanos) -> bool {
        !matches!(self.policy, Policy::Gate(_)) && self.policy.kept_until(now) > now
    }

    fn group(&self) -> Option<Arc<Name>> {
        let name = Some(self.policy.name()).filter(|_| self.role == Role::Grouped)?;
        let label = self.label.as_ref().map_or(0, |label| label.len() + 1);
        Some(Arc::new(name.get(..name.len().checked_sub(label)?)?.into()))
    }
}

impl Layout {
    fn in_use(&self) -> impl Iterator<Item = &Place> {
        self.0.iter().filter(|place| place.role != Role::Retired)
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Place> {
        self.0.iter().filter(move |place| place.role == role)
    }

    /// Of the retired stages, only a spent quota is worth a key's room.
    fn retired_limiters(&self) -> impl Iterator<Item = &Place> {
        (self.with_role(Role::Retired))
            .filter(|place| matches!(place.policy, Policy::RateLimiter(_)))
    }

    pub fn policies(&self) -> Box<[Policy]> {
        self.in_use().map(|place| place.policy.clone()).collect()
    }

    pub fn events(&self) -> impl Iterator<Item = Events<'_>> {
        self.in_use().map(|place| place.policy.events())
    }

    pub fn labelled(&self, label: &str) -> Option<Policy> {
        let place =
            (self.in_use()).find(|place| place.label.as_deref().is_some_and(|it| it == label));
        place.map(|place| place.policy.clone())
    }

    /// A shared policy outlives the pipeline, and so gives no reason to keep it.
    pub fn kept_until(&self, now: Nanos) -> Nanos {
        let kept = self.with_role(Role::Owned).chain(self.retired_limiters());
        let moments = kept.map(|place| place.policy.kept_until(now));
        moments.max().unwrap_or_default()
    }

    /// Its own rate limiters, if what they have spent is all that is worth keeping.
    pub fn only_limiters_kept(&self, now: Nanos) -> Option<Vec<RateLimiter>> {
        let is_kept = |place: &Place| match (&place.policy, place.policy.kept_until(now)) {
            (Policy::RateLimiter(_), until) => until == Nanos::NEVER,
            (_, until) => until > now,
        };
        let has_more = self.with_role(Role::Owned).any(is_kept)
            || self
                .retired_limiters()
                .any(|place| place.is_worth_keeping(now));
        (!has_more).then(|| self.limiters())
    }

    pub fn limiters(&self) -> Vec<RateLimiter> {
        let limiter = |place: &Place| match &place.policy {
            Policy::RateLimiter(limiter) if place.role == Role::Owned => Some(limiter.clone()),
            _ => None,
        };
        self.in_use().filter_map(limiter).collect()
    }

    pub fn settings(&self) -> PipelineSettings {
        let stage = |place: &Place| Stage {
            label: place.label.clone(),
            group: place.group(),
            gives_way: false,
            source: match place.role {
                Role::Owned => place.policy.source(),
                _ => StageSource::Shared(place.policy.clone()),
            },
        };
        self.in_use().map(stage).collect()
    }

    /// An owned policy, or a retired one, goes on in the first new stage that has its kind and its label.
    pub fn rearrange(
        &mut self,
        pipeline: &Identity,
        settings: PipelineSettings,
    ) -> Vec<AfterUnlock> {
        let (before, now) = (mem::take(self), pipeline.clock.now());
        let retired = before
            .with_role(Role::Retired)
            .filter(|old| old.is_worth_keeping(now));
        let mut unclaimed = Vec::from_iter(before.with_role(Role::Owned).chain(retired));
        let (mut places, mut after_unlock) = (Vec::new(), Vec::new());
        for stage in settings.stages {
            let name = stage.policy_name(&pipeline.name);
            let Stage {
                label,
                group,
                source,
                ..
            } = stage;
            let role = match (&source, group) {
                (StageSource::Shared(_), Some(_)) => Role::Grouped,
                (StageSource::Shared(_), None) => Role::Shared,
                _ => Role::Owned,
            };
            let continues = |old: &&Place| old.label == label && source.can_continue(&old.policy);
            let policy = match unclaimed.iter().position(continues) {
                Some(index) => {
                    let policy = unclaimed.remove(index).policy.clone();
                    after_unlock.push(policy.adopt(source));
                    policy
                }
                None => source.create(&name, &pipeline.clock),
            };
            pipeline.emitter.adopt(|| policy.events());
            places.push(Place {
                label,
                policy,
                role,
            });
        }
        let retired = unclaimed.iter().filter(|old| old.is_worth_keeping(now));
        places.extend(retired.take(MAX_RETIRED).map(|old| Place {
            role: Role::Retired,
            ..Place::clone(old)
        }));
        self.0 = places.into();
        // A stage that is taken out can live as long as the pipeline, and would count as a node.
        for old in unclaimed {
            let alone = old.policy.source().without_store();
            after_unlock.extend(alone.map(|source| old.policy.adopt(source)));
            if let Policy::Pacer(pacer) = &old.policy {
                after_unlock.push(pacer.follow(None));
            }
        }
        for old in before.in_use() {
            pipeline.emitter.disown(&old.policy.identity().emitter);
        }
        after_unlock.extend(self.carry_quotas_from(&before));
        after_unlock.extend(self.link_hedges());
        after_unlock.extend(self.link_pacers());
        after_unlock.push(Box::new(|| drop(before)));
        after_unlock
    }

    /// A rate limiter that moves into a group or out of one is another policy, with the same provider behind it.
    fn carry_quotas_from(&self, before: &Self) -> Vec<AfterUnlock> {
        let carry = |new: &Place| -> Option<AfterUnlock> {
            let is_alike =
                |old: &&Place| old.label == new.label && old.policy.kind() == new.policy.kind();
            let old = before
                .in_use()
                .filter(is_alike)
                .find(|old| !self.has(&old.policy))?;
            let has_moved =
                [old.role, new.role].contains(&Role::Grouped) && !before.has(&new.policy);
            match (old.policy.clone(), new.policy.clone()) {
                (Policy::RateLimiter(old), Policy::RateLimiter(new)) if has_moved => {
                    Some(Box::new(move || new.take_over_from(&old)))
                }
                _ => None,
            }
        };
        self.in_use().filter_map(carry).collect()
    }

    fn has(&self, policy: &Policy) -> bool {
        self.in_use().any(|place| place.policy == *policy)
    }

    fn link_pacers(&self) -> Vec<AfterUnlock> {
        let store = self.in_use().find_map(|place| match &place.policy {
            Policy::RateLimiter(limiter) => limiter.settings().get_shared(),
            _ => None,
        });
        let link = |place: &Place| match &place.policy {
            Policy::Pacer(pacer) if place.role == Role::Owned => Some(pacer.follow(store.clone())),
            _ => None,
        };
        self.in_use().filter_map(link).collect()
    }

    fn link_hedges(&self) -> Vec<AfterUnlock> {
        let retry = self.in_use().find_map(|place| match &place.policy {
            Policy::Retry(retry) => Some(retry),
            _ => None,
        });
        let link = |place: &Place| match &place.policy {
            Policy::Hedge(hedge) if place.role == Role::Owned => Some(hedge.follow(retry.cloned())),
            _ => None,
        };
        self.in_use().filter_map(link).collect()
    }
}
