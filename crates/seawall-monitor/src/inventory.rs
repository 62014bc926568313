//! A snapshot of a registry, with each pipeline and policy once and under its published name.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use seawall::{
    BreakerState, Cache, KeyedMetrics, KeyedPipelines, LatencyHistogram, Pipeline, PipelineMetrics,
    Policy, PolicyKind, Registry, RetryBudget, redacted_name,
};

#[derive(Default)]
pub struct Inventory {
    pub pipelines: Vec<PipelineView>,
    pub policies: UniqueNames<Policy>,
    pub budgets: UniqueNames<RetryBudget>,
    pub caches: Vec<Named<Cache>>,
    /// The published names of pipelines and caches, each with its index in its own list.
    names: UniqueNames<usize>,
}

/// One pipeline's figures. It holds no handle to the pipeline, which would keep a key from being
/// evicted.
pub struct PipelineView {
    pub name: Arc<str>,
    /// Its name in the registry, which for a key is that of its keyed pipelines.
    pub owner: Arc<str>,
    pub metrics: PipelineMetrics,
    pub latency: LatencyHistogram,
    pub stages: Vec<Named<Policy>>,
    /// The metrics of the keyed pipelines of the same name, if there are any.
    pub keyed: Option<KeyedMetrics>,
    /// Its calls are also in the totals of a set of keyed pipelines.
    pub is_key: bool,
}

#[derive(Clone)]
pub struct Named<T> {
    pub name: Arc<str>,
    pub item: T,
}

/// Given a pipeline's name in the registry and one of its policies, says whether the inventory must
/// include that policy even if its key is not shown.
pub type PolicyFilter<'a> = &'a dyn Fn(&str, &Policy) -> bool;

pub struct UniqueNames<T> {
    pub all: Vec<Named<T>>,
    indices: HashMap<(PolicyKind, Arc<str>), usize>,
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

impl PipelineView {
    pub fn running(&self) -> u64 {
        self.metrics.running + self.keyed.as_ref().map_or(0, |keyed| keyed.calls.running)
    }

    pub fn streaming(&self) -> u64 {
        self.metrics.streaming + self.keyed.as_ref().map_or(0, |keyed| keyed.calls.streaming)
    }
}

impl Inventory {
    /// Takes up to `keys_shown` keys of each keyed pipeline, and also its first key that `filter`
    /// accepts.
    pub fn of(registry: &Registry, keys_shown: usize, filter: Option<PolicyFilter<'_>>) -> Self {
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
        if let Some(filter) = filter {
            keyed
                .iter()
                .for_each(|family| inventory.add_matching_key(family, filter));
        }
        for (place, item) in registry.caches().into_iter().enumerate() {
            let named = (inventory.names).insert(PolicyKind::Cache, item.name(), &place);
            let name = Arc::clone(&named.name);
            inventory.caches.push(Named { name, item });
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

    /// If that key is shown anyway, its policies are still listed only once.
    fn add_matching_key(&mut self, family: &KeyedPipelines, filter: PolicyFilter<'_>) {
        let has_it = |key: &Pipeline| (key.policies().iter()).any(|it| filter(family.name(), it));
        if let Some(key) = family.pipelines().find(has_it) {
            self.add(&key, &family.name().into()).is_key = true;
        }
    }

    fn add(&mut self, pipeline: &Pipeline, owner: &Arc<str>) -> &mut PipelineView {
        let stages = pipeline.policies().into_iter().map(|policy| {
            if let Some(budget) = budget_of(&policy) {
                (self.budgets).insert(PolicyKind::RetryBudget, budget.name(), &budget);
            }
            self.policies
                .insert(policy.kind(), policy.name(), &policy)
                .clone()
        });
        let (stages, place) = (stages.collect(), self.pipelines.len());
        let named = (self.names).insert(PolicyKind::Pipeline, pipeline.name(), &place);
        self.pipelines.push_mut(PipelineView {
            name: Arc::clone(&named.name),
            owner: Arc::clone(owner),
            metrics: pipeline.metrics(),
            latency: pipeline.latency().unwrap_or_default(),
            stages,
            keyed: None,
            is_key: false,
        })
    }
}

/// The names that a policy's pipeline may have, longest first. A policy is named for its pipeline,
/// with a label or a key after that.
#[cfg(feature = "axum_0_8")]
pub fn possible_owners(policy: &str) -> impl Iterator<Item = &str> {
    let ends = policy.rmatch_indices(['/', '[', ':']);
    [policy]
        .into_iter()
        .chain(ends.map(|(end, _)| &policy[..end]))
}

pub fn budget_of(policy: &Policy) -> Option<RetryBudget> {
    match policy {
        Policy::Retry(retry) => retry.budget(),
        Policy::Hedge(hedge) => Some(hedge.budget()),
        _ => None,
    }
}

impl<T: Clone + PartialEq> UniqueNames<T> {
    /// Prometheus refuses a series that stands twice, so a name that is taken gets a number.
    fn insert(&mut self, kind: PolicyKind, name: &str, item: &T) -> &Named<T> {
        let public = redacted_name(name);
        let (mut name, mut number) = (Arc::<str>::from(&*public), 1);
        loop {
            match self.indices.entry((kind, Arc::clone(&name))) {
                Entry::Occupied(place) if self.all[*place.get()].item == *item => {
                    return &self.all[*place.get()];
                }
                Entry::Occupied(_) => {
                    number += 1;
                    name = format!("{public}~{number}").into();
                }
                Entry::Vacant(place) => {
                    place.insert(self.all.len());
                    let item = item.clone();
                    return self.all.push_mut(Named { name, item });
                }
            }
        }
    }
}

impl<T> Default for UniqueNames<T> {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            indices: HashMap::new(),
        }
    }
}
