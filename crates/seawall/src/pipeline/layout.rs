//! Which policy fills which place, and which of them carry over to new settings.

use std::mem;
use std::sync::Arc;

use super::{PipelineSettings, Policy, Stage, StageSource};
use crate::base::{AfterUnlock, Nanos};
use crate::engine::StageHooks;
use crate::model::Name;
use crate::observe::{Events, Identity};
use crate::policies::RateLimiter;

#[derive(Clone, Default)]
pub(super) struct Layout(Vec<Place>);

#[derive(Clone)]
struct Place {
    label: Option<Arc<Name>>,
    policy: Policy,
    is_owned: bool,
}

impl Layout {
    pub fn policies(&self) -> Vec<Policy> {
        self.0.iter().map(|place| place.policy.clone()).collect()
    }

    pub fn events(&self) -> impl Iterator<Item = Events<'_>> {
        self.0.iter().map(|place| place.policy.events())
    }

    pub fn labelled(&self, label: &str) -> Option<Policy> {
        let place =
            (self.0.iter()).find(|place| place.label.as_deref().is_some_and(|it| it == label));
        place.map(|place| place.policy.clone())
    }

    /// A shared policy outlives the pipeline, and so gives no reason to keep it.
    pub fn kept_until(&self, now: Nanos) -> Nanos {
        let owned = self.0.iter().filter(|place| place.is_owned);
        let moments = owned.map(|place| place.policy.kept_until(now));
        moments.max().unwrap_or_default()
    }

    /// Its own rate limiters, if what they have spent is all that is worth keeping.
    pub fn only_limiters_kept(&self, now: Nanos) -> Option<Vec<RateLimiter>> {
        let is_kept = |place: &Place| match (&place.policy, place.policy.kept_until(now)) {
            (Policy::RateLimiter(_), until) => until == Nanos::NEVER,
            (_, until) => until > now,
        };
        (!self.0.iter().any(|place| place.is_owned && is_kept(place))).then(|| self.limiters())
    }

    pub fn limiters(&self) -> Vec<RateLimiter> {
        let limiter = |place: &Place| match &place.policy {
            Policy::RateLimiter(limiter) if place.is_owned => Some(limiter.clone()),
            _ => None,
        };
        self.0.iter().filter_map(limiter).collect()
    }

    pub fn settings(self) -> PipelineSettings {
        let stage = |place: Place| Stage {
            label: place.label,
            gives_way: false,
            source: match place.is_owned {
                true => place.policy.source(),
                false => StageSource::Shared(place.policy),
            },
        };
        self.0.into_iter().map(stage).collect()
    }

    /// An owned policy goes on in the first new stage that has its kind and its label.
    pub fn rearrange(
        &mut self,
        pipeline: &Identity,
        settings: PipelineSettings,
    ) -> Vec<AfterUnlock> {
        let before = mem::take(self);
        let mut unclaimed: Vec<&Place> = before.0.iter().filter(|old| old.is_owned).collect();
        let mut after_unlock = Vec::new();
        self.0.reserve_exact(settings.stages.len());
        for stage in settings.stages {
            let name = stage.policy_name(&pipeline.name);
            let Stage { label, source, .. } = stage;
            let is_owned = !matches!(source, StageSource::Shared(_));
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
            self.0.push(Place {
                label,
                policy,
                is_owned,
            });
        }
        // A stage that is taken out can live as long as the pipeline, and would count as a node.
        for old in unclaimed {
            let alone = old.policy.source().without_store();
            after_unlock.extend(alone.map(|source| old.policy.adopt(source)));
            if let Policy::Pacer(pacer) = &old.policy {
                after_unlock.push(pacer.follow(None));
            }
        }
        for old in &before.0 {
            pipeline.emitter.disown(&old.policy.identity().emitter);
        }
        after_unlock.extend(self.link_hedges());
        after_unlock.extend(self.link_pacers());
        after_unlock.push(Box::new(|| drop(before)));
        after_unlock
    }

    fn link_pacers(&self) -> Vec<AfterUnlock> {
        let store = self.0.iter().find_map(|place| match &place.policy {
            Policy::RateLimiter(limiter) => limiter.settings().get_shared(),
            _ => None,
        });
        let link = |place: &Place| match &place.policy {
            Policy::Pacer(pacer) if place.is_owned => Some(pacer.follow(store.clone())),
            _ => None,
        };
        self.0.iter().filter_map(link).collect()
    }

    fn link_hedges(&self) -> Vec<AfterUnlock> {
        let retry = self.0.iter().find_map(|place| match &place.policy {
            Policy::Retry(retry) => Some(retry),
            _ => None,
        });
        let link = |place: &Place| match &place.policy {
            Policy::Hedge(hedge) if place.is_owned => Some(hedge.follow(retry.cloned())),
            _ => None,
        };
        self.0.iter().filter_map(link).collect()
    }
}
