//! What a registry holds at one moment, each thing once and under the name that is published.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use seawall::{
    BreakerState, Cache, KeyedMetrics, KeyedPipelines, LatencyHistogram, Pipeline, PipelineMetrics,
    Policy, PolicyKind, Registry, RetryBudget,
};

use crate::redact::redact;

#[derive(Default)]
pub struct Inventory {
    pub pipelines: Vec<PipelineView>,
    pub policies: Roster<Policy>,
    pub budgets: Roster<RetryBudget>,
    pub caches: Vec<Named<Cache>>,
    /// Those of pipelines and caches, each with its place in their list.
    names: Roster<usize>,
}

/// It holds no handle to its pipeline, as that would keep a key from being evicted.
pub struct PipelineView {
    pub name: Arc<str>,
    pub metrics: PipelineMetrics,
    pub latency: LatencyHistogram,
    pub stages: Vec<Named<Policy>>,
    /// Those of the keyed pipelines that have its name.
    pub keyed: Option<KeyedMetrics>,
    /// Its calls are also in the totals of a set of keyed pipelines.
    pub is_key: bool,
}

#[derive(Clone)]
pub struct Named<T> {
    pub name: Arc<str>,
    /// The name in the registry of the first pipeline that has it.
    pub pipeline: Arc<str>,
    pub item: T,
}

pub struct Roster<T> {
    pub all: Vec<Named<T>>,
    places: HashMap<(PolicyKind, Arc<str>), usize>,
}

/// The names and handles of one kind of policy.
macro_rules! each {
    ($inventory:expr, $kind:ident) => {
        ($inventory.policies.all.iter()).filter_map(|named| match &named.item {
            seawall::Policy::$kind(policy) => Some((named, policy)),
            _ => None,
        })
    };
}

pub(crate) use each;

impl Inventory {
    pub fn of(registry: &Registry, keys_shown: usize) -> Self {
        let mut inventory = Self::default();
        let keyed = registry.keyed_pipelines();
        for pipeline in registry.pipelines() {
            let family = keyed.binary_search_by(|keyed| keyed.name().cmp(pipeline.name()));
            let (family, owner) = (
                family.ok().map(|index| &keyed[index]),
                pipeline.name().into(),
            );
            inventory.add(&pipeline, &owner).keyed = family.map(KeyedPipelines::metrics);
            if let Some(family) = family {
                inventory.add_keys(family, &owner, keys_shown);
            }
        }
        for (place, item) in registry.caches().into_iter().enumerate() {
            let named = (inventory.names).enter(
                PolicyKind::Cache,
                item.name(),
                &place,
                &item.name().into(),
            );
            let Named { name, pipeline, .. } = named.clone();
            inventory.caches.push(Named {
                name,
                pipeline,
                item,
            });
        }
        inventory
    }

    fn add_keys(&mut self, family: &KeyedPipelines, owner: &Arc<str>, most: usize) {
        let is_troubled = |pipeline: &Pipeline| {
            (pipeline.circuit_breaker())
                .is_some_and(|breaker| breaker.state() != BreakerState::Closed)
        };
        let limit = self.pipelines.len().saturating_add(most);
        let mut shown = HashSet::new();
        for only_troubled in [true, false] {
            if self.pipelines.len() == limit {
                return;
            }
            let room = limit - self.pipelines.len();
            let chosen = family.pipelines().filter(|pipeline| {
                (!only_troubled || is_troubled(pipeline))
                    && shown.insert(pipeline.name().to_owned())
            });
            for pipeline in chosen.take(room) {
                pipeline.measure_latency();
                self.add(&pipeline, owner).is_key = true;
            }
        }
    }

    fn add(&mut self, pipeline: &Pipeline, owner: &Arc<str>) -> &mut PipelineView {
        let stages = pipeline.policies().into_iter().map(|policy| {
            if let Some(budget) = budget_of(&policy) {
                (self.budgets).enter(PolicyKind::RetryBudget, budget.name(), &budget, owner);
            }
            self.policies
                .enter(policy.kind(), policy.name(), &policy, owner)
                .clone()
        });
        let (stages, place) = (stages.collect(), self.pipelines.len());
        let named = (self.names).enter(PolicyKind::Pipeline, pipeline.name(), &place, owner);
        self.pipelines.push_mut(PipelineView {
            name: Arc::clone(&named.name),
            metrics: pipeline.metrics(),
            latency: pipeline.latency().unwrap_or_default(),
            stages,
            keyed: None,
            is_key: false,
        })
    }
}

pub fn budget_of(policy: &Policy) -> Option<RetryBudget> {
    match policy {
        Policy::Retry(retry) => retry.budget(),
        Policy::Hedge(hedge) => Some(hedge.budget()),
        _ => None,
    }
}

impl<T: Clone + PartialEq> Roster<T> {
    /// Prometheus refuses a series that stands twice, so a name that is taken gets a number.
    fn enter(&mut self, kind: PolicyKind, name: &str, item: &T, pipeline: &Arc<str>) -> &Named<T> {
        let public = redact(name);
        let (mut name, mut number) = (Arc::<str>::from(&*public), 1);
        loop {
            match self.places.entry((kind, Arc::clone(&name))) {
                Entry::Occupied(place) if self.all[*place.get()].item == *item => {
                    return &self.all[*place.get()];
                }
                Entry::Occupied(_) => {
                    number += 1;
                    name = format!("{public}~{number}").into();
                }
                Entry::Vacant(place) => {
                    place.insert(self.all.len());
                    let (pipeline, item) = (Arc::clone(pipeline), item.clone());
                    return self.all.push_mut(Named {
                        name,
                        pipeline,
                        item,
                    });
                }
            }
        }
    }
}

impl<T> Default for Roster<T> {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            places: HashMap::new(),
        }
    }
}
