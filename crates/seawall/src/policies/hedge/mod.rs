//! Sends a second attempt when the first is slow.

mod describe;
mod latencies;
mod settings;
mod stage;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use settings::HedgeSettings;

use crate::base::{AfterUnlock, AtomicNanos, Counters, Live, Mutex, Nanos};
use crate::model::PolicyKind;
use crate::observe::{Events, Identity};
use crate::policies::{BudgetSource, Retry, RetryBudget, handle};
use crate::time::Clock;
use latencies::Latencies;

/// Cuts the tail of a dependency's latency by starting another attempt beside one that is slow.
///
/// The first success wins, and the other attempts are dropped. One that fails leaves the rest
/// running, and the caller gets the last failure if none succeeds. It is not a retry: a failure with
/// nothing else running ends the call at once. Each attempt passes the stages inside the hedge on
/// its own, and all run in the caller's task. If one fails with a
/// [hint](crate::Verdict::with_retry_after), that wait holds back further attempts, and retries both
/// inside and outside. Only a retry that is already waiting keeps its own time.
///
/// Only hedge what is safe to repeat. `run_once` and permits pass through unhedged, and so do
/// blocking calls unless they are [offloaded](crate::Pipeline::offload). In a pipeline, so does a call
/// with a classifier, unless it [says that it may be hedged](crate::Call::hedged). An attempt that
/// reaches a nested call which is not repeatable goes on alone, and the others are dropped.
///
/// ```
/// use std::time::Duration;
/// use seawall::{Hedge, TestClock};
///
/// let clock = TestClock::manual();
/// let hedge = Hedge::builder().delay(Duration::from_millis(75)).build_with_clock("search", &clock)?;
///
/// let call = hedge.prepare(async |attempt| {
///     let latency = if attempt.number() == 1 { 1000 } else { 10 };
///     clock.sleep(Duration::from_millis(latency)).await;
///     Ok::<_, String>(attempt.number())
/// });
/// assert_eq!(clock.block_on(call.run())?, 2);
/// assert_eq!(clock.elapsed(), Duration::from_millis(85));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Defaults
///
/// One extra attempt once a call is slower than 95% of recent ones, or than a second while it has
/// seen too few. Extra attempts draw on a [`RetryBudget`], so an outage cannot double the load; if
/// that is spent, the first attempt runs on alone. See [`HedgeSettings`].
///
/// # Cancellation
///
/// Dropping the call drops all its attempts. The stages inside see each loser as a cancelled call.
#[derive(Clone)]
pub struct Hedge(Arc<Shared>);

struct Shared {
    identity: Identity,
    delay: AtomicNanos,
    plan: Live<Plan>,
    counters: Counters<4>,
    /// Its lock also orders changes of the plan.
    latencies: Mutex<Latencies>,
}

#[derive(Clone)]
struct Plan {
    settings: HedgeSettings,
    source: BudgetSource,
    budget: RetryBudget,
    /// The retry of the pipeline that owns the hedge.
    retry: Option<Retry>,
}

#[derive(Clone, Copy)]
enum Count {
    Calls,
    Hedges,
    Won,
    Rejected,
}

/// A snapshot of a [`Hedge`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct HedgeMetrics {
    /// How long it now waits before an extra attempt.
    pub delay: Duration,
    /// All the calls that it could have hedged.
    pub calls: u64,
    /// The extra attempts that it started.
    pub hedges: u64,
    /// How many of those won.
    pub won: u64,
    /// The extra attempts that its budget refused.
    pub rejected: u64,
}

handle!(Hedge, HedgeSettings, events_with_budget);

impl Hedge {
    /// Its current settings.
    pub fn settings(&self) -> HedgeSettings {
        self.0.plan.read(|plan| {
            let mut settings = plan.settings.clone();
            settings.budget = settings.budget.map(|source| source.as_now(&plan.budget));
            settings
        })
    }

    /// The budget that it draws on.
    pub fn budget(&self) -> RetryBudget {
        self.0.plan.read(Plan::budget)
    }

    /// Its delay and its totals.
    pub fn metrics(&self) -> HedgeMetrics {
        let count = |count| self.0.counters.get(count as usize);
        HedgeMetrics {
            delay: self.0.delay.load(Relaxed).duration(),
            calls: count(Count::Calls),
            hedges: count(Count::Hedges),
            won: count(Count::Won),
            rejected: count(Count::Rejected),
        }
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: HedgeSettings) -> Self {
        let identity = Identity::new(PolicyKind::Hedge, name, clock);
        let plan = Plan::new(&identity, settings, None, &mut Vec::new());
        Self(Arc::new(Shared {
            identity,
            delay: AtomicNanos::new(plan.settings.get_delay().into()),
            plan: Live::new(plan),
            counters: Counters::default(),
            latencies: Mutex::default(),
        }))
    }

    fn events_with_budget(&self) -> Events<'_> {
        let _alone = self.0.latencies.lock();
        (self.0.identity.emitter).events([self.0.plan.get().budget.events()])
    }

    fn apply(&self, settings: HedgeSettings) -> AfterUnlock {
        self.replan(|before, after_unlock| {
            Plan::new(&self.0.identity, settings, Some(before), after_unlock)
        })
    }

    /// Draws on the budget of `retry`, unless the settings name one.
    pub(crate) fn follow(&self, retry: Option<Retry>) -> AfterUnlock {
        self.replan(|before, _| Plan {
            retry,
            ..before.clone()
        })
    }

    fn replan(&self, change: impl FnOnce(&Plan, &mut Vec<AfterUnlock>) -> Plan) -> AfterUnlock {
        let (latencies, mut after_unlock) = (self.0.latencies.lock(), Vec::new());
        let plan = change(&self.0.plan.get(), &mut after_unlock);
        self.0.delay.store(plan.delay(&latencies), Relaxed);
        let replaced = self.0.plan.replace(plan);
        Box::new(move || {
            after_unlock.into_iter().for_each(|work| work());
            drop(replaced);
        })
    }
}

impl Plan {
    fn new(
        owner: &Identity,
        settings: HedgeSettings,
        before: Option<&Self>,
        after_unlock: &mut Vec<AfterUnlock>,
    ) -> Self {
        let source = (settings.budget.clone()).unwrap_or_else(|| RetryBudget::builder().into());
        let retry = before.and_then(|plan| plan.retry.clone());
        let before = before.map(|plan| (&plan.source, &plan.budget));
        let budget = source.resolve(owner, before, after_unlock);
        if let Some((_, budget)) = before {
            budget.leave(owner);
        }
        Self {
            settings,
            source,
            budget,
            retry,
        }
    }

    fn budget(&self) -> RetryBudget {
        let retry = (self.retry.as_ref()).filter(|_| self.settings.budget.is_none());
        (retry.and_then(Retry::budget)).unwrap_or_else(|| self.budget.clone())
    }

    fn delay(&self, latencies: &Latencies) -> Nanos {
        let settings = &self.settings;
        match (settings.get_percentile()).and_then(|percent| latencies.percentile(percent)) {
            Some(observed) => observed.clamp(settings.min_delay.into(), settings.max_delay.into()),
            None => settings.get_delay().into(),
        }
    }
}
