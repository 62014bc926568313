//! Composes policies in any order.

mod description;
mod groups;
mod keyed;
mod latency;
mod layout;
mod policy;
mod preset;
mod retention;
mod settings;
mod stage;

use std::fmt;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

pub use description::Description;
pub use keyed::{KeyedMetrics, KeyedPipelines, KeyedSettings, WhenFull};
pub use latency::LatencyHistogram;
pub use policy::{Policy, StageSource};
pub use preset::Preset;
pub use settings::PipelineSettings;
pub use stage::Stage;

use crate::base::{AfterUnlock, Counters, Live, Mutex, Version};
use crate::engine::{CallContext, EnteredStages, StageHooks, StageList, Ticket};
use crate::model::{CallResultKind, PolicyKind, Rejection, SettingsError};
use crate::observe::{EventKind, Events, Identity, Level};
use crate::time::Clock;
pub(crate) use groups::Groups;
use layout::Layout;

/// Policies that a call passes one after the other. The first stage is the outermost.
///
/// It has no type parameters: one pipeline serves blocking and async operations with any value and
/// error. Clones share their stages. Start with [`standard`](Self::standard), or compose your own:
///
/// ```
/// use std::time::Duration;
/// use seawall::{Bulkhead, CircuitBreaker, Pipeline, Retry};
///
/// let connections = Bulkhead::builder().max_concurrent_calls(10).build("database")?;
/// let reads = Pipeline::builder()
///     .timeout(Duration::from_secs(5)) // the whole call
///     .stage(Retry::builder().max_attempts(4))
///     .stage(CircuitBreaker::builder())
///     .stage(&connections) // shared with other pipelines
///     .timeout(Duration::from_secs(1)) // each attempt
///     .build("reads")?;
///
/// assert_eq!(reads.call(|| "42".parse::<u32>())?, 42);
/// assert_eq!(connections.metrics().admitted, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Stages outside a retry see one call, and those inside it see each attempt.
///
/// # Cancellation
///
/// A call that is dropped or panics leaves every stage that it had entered, innermost first.
#[derive(Clone)]
pub struct Pipeline(Arc<Shared>);

const BEGUN: usize = 5;
const STREAMING: usize = 6;

struct Shared {
    identity: Identity,
    stages: Live<Box<[Policy]>>,
    /// One for each `CallResultKind`, and then the two above.
    counters: Counters<{ STREAMING + 1 }>,
    latency: OnceLock<Box<latency::Recorder>>,
    layout: Mutex<Layout>,
}

/// The totals of a [`Pipeline`]. Each finished call is in one of the first four.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PipelineMetrics {
    /// Calls that gave a value which did not count as a failure.
    pub succeeded: u64,
    /// Calls that started the operation and failed or timed out, even if a fallback then stood in.
    pub failed: u64,
    /// Calls that never started the operation.
    pub rejected: u64,
    /// Calls that were dropped or panicked.
    pub cancelled: u64,
    /// How many times a fallback ran.
    pub fallbacks: u64,
    /// The calls that have begun and not finished, with those that wait in a stage.
    pub running: u64,
    /// Those of the running calls that have been answered, and whose body or stream goes on.
    pub streaming: u64,
}

impl Pipeline {
    /// Settings with no stages, to be added and then built.
    pub fn builder() -> PipelineSettings {
        PipelineSettings::default()
    }

    /// A pipeline that needs no tuning. It serves as many calls as no protection would, and under
    /// overload nearly as many as the dependency can answer.
    ///
    /// | Stage | What it does |
    /// |---|---|
    /// | timeout `total` | allows 10 s for the answer, and then 10 s for each silence in a body or a stream |
    /// | retry | makes 3 attempts, about 100 and 200 ms apart, within a budget of 10 and 20% of calls |
    /// | breaker | opens only [when nothing succeeds](crate::CircuitBreakerSettings::outage_after), and then probes four times a second |
    /// | pacer | does nothing until the provider says to wait or what is left, and then [keeps to that](crate::Pacer) |
    /// | adaptive limit | does nothing until the dependency is overloaded, and then [sends what it can take](crate::AdaptiveLimit) |
    /// | timeout `attempt` | [gives up on an attempt that is stuck](crate::Timeout#adaptive-timeouts), if a retry will follow |
    ///
    /// [`PipelineSettings::standard`] gives the same stages to change.
    pub fn standard(name: &str) -> Self {
        Self::create(name, &Clock::system(), PipelineSettings::standard())
    }

    /// The name that its errors, events and metrics carry.
    pub fn name(&self) -> &str {
        &self.0.identity.name
    }

    /// The clock that it and all its stages run on.
    pub fn clock(&self) -> &Clock {
        &self.0.identity.clock
    }

    /// Its events, with those of its stages.
    pub fn events(&self) -> Events<'_> {
        let layout = self.0.layout.lock();
        self.0.identity.emitter.events(layout.events())
    }

    /// Its totals.
    pub fn metrics(&self) -> PipelineMetrics {
        use CallResultKind::{Cancelled, Failed, FellBack, Rejected, Succeeded};
        // This is read first, so that calls which come and go meanwhile do not seem to be running.
        let begun = self.0.counters.get(BEGUN);
        let [succeeded, failed, rejected, cancelled, fallbacks] =
            [Succeeded, Failed, Rejected, Cancelled, FellBack]
                .map(|kind| self.0.counters.get(kind as usize));
        PipelineMetrics {
            succeeded,
            failed,
            rejected,
            cancelled,
            fallbacks,
            running: begun.saturating_sub(succeeded + failed + rejected + cancelled),
            streaming: self.0.counters.level(STREAMING),
        }
    }

    /// Its policies, outermost first. Each can be inspected, changed and called on its own.
    pub fn policies(&self) -> Vec<Policy> {
        self.0.stages.read(|stages| stages.to_vec())
    }

    /// The policy of the stage with this [label](Stage::labelled).
    pub fn policy(&self, label: &str) -> Option<Policy> {
        self.0.layout.lock().labelled(label)
    }

    /// Its stages, as they are set now.
    pub fn settings(&self) -> PipelineSettings {
        let layout = self.0.layout.lock().clone();
        layout.settings()
    }

    /// Takes new stages while it is in use. Every clone sees the change, and calls in flight finish
    /// on the list that they started with.
    ///
    /// A policy that it owns keeps its state and its listeners if a new stage has the same kind and
    /// label. Stages without labels are matched in order. One that is removed and later put back has its
    /// state again, such as its spent permits, for as long as that would have mattered.
    ///
    /// The stages that it was built with are dropped only with the pipeline, because calls borrow
    /// that first list at no cost. Once removed they get no new calls and its listeners no longer
    /// hear them, but a gate keeps what it owns and a breaker still makes its timed transitions. A
    /// stage that was added later is dropped once its calls have finished, or with a later change if its
    /// state still matters.
    ///
    /// ```
    /// use seawall::{BreakerState, Pipeline, PolicyKind};
    ///
    /// let pipeline = Pipeline::standard("orders");
    /// let breaker = pipeline.circuit_breaker().expect("the standard pipeline has one");
    /// breaker.transition_to(BreakerState::Open);
    ///
    /// pipeline.reconfigure(pipeline.settings().without(PolicyKind::Retry))?;
    /// assert!(pipeline.retry().is_none());
    /// assert!(pipeline.call(|| Ok::<_, String>(())).is_err());
    /// # Ok::<(), seawall::SettingsError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Every problem with the settings. Nothing is changed then.
    pub fn reconfigure(&self, settings: PipelineSettings) -> Result<(), SettingsError> {
        settings.check(self.name(), self.clock())?;
        self.adopt(settings)();
        Ok(())
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: PipelineSettings) -> Self {
        let identity = Identity::new(PolicyKind::Pipeline, name, clock);
        let mut layout = Layout::default();
        layout.rearrange(&identity, settings);
        Self(Arc::new(Shared {
            identity,
            stages: Live::new(layout.policies()),
            counters: Counters::default(),
            latency: OnceLock::new(),
            layout: Mutex::new(layout),
        }))
    }

    pub(crate) fn adopt(&self, settings: PipelineSettings) -> AfterUnlock {
        let mut layout = self.0.layout.lock();
        let after_unlock = layout.rearrange(&self.0.identity, settings);
        // Calls read the first list for nothing, so it stays while only settings change.
        let policies = layout.policies();
        let has_changed = self.0.stages.read(|stages| *stages != policies);
        let replaced = has_changed.then(|| self.0.stages.replace(policies));
        let this = self.clone();
        Box::new(move || {
            after_unlock.into_iter().for_each(|work| work());
            if this.0.latency.get().is_some() {
                this.measure_latency();
            }
            (this.0.identity).emit(Level::Notable, || EventKind::Reconfigured);
            drop(replaced);
        })
    }
}

impl StageList for Pipeline {
    type Stage = Policy;
    type Version = Version<Box<[Policy]>>;
    type Tickets = SmallVec<[Ticket; 8]>;

    #[inline(always)]
    fn owner(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn version(&self) -> Self::Version {
        self.0.stages.version()
    }

    #[inline(always)]
    fn at<'a>(&'a self, version: &'a Self::Version) -> &'a [Policy] {
        self.0.stages.at(version)
    }

    #[inline(always)]
    fn count_call(&self, kind: CallResultKind) {
        self.0.counters.add(kind as usize);
    }

    #[inline(always)]
    fn count_stream(&self, has_ended: bool) {
        self.0
            .counters
            .change(STREAMING, if has_ended { -1 } else { 1 });
    }

    #[inline(always)]
    fn begin_call(&self, call: &mut CallContext) {
        self.0.counters.add(BEGUN);
        if self.0.latency.get().is_some() {
            call.began = call.now(self.clock());
        }
    }

    #[inline(always)]
    fn stop_timing(&self, call: &mut CallContext) {
        if let Some(began) = call.began.finite()
            && let Some(recorder) = self.0.latency.get()
        {
            recorder.add(began, call.now(self.clock()));
        }
    }

    fn try_enter_all(&self, entered: &mut EnteredStages<Self>) -> Option<Result<(), Rejection>> {
        entered.version = self.version();
        self.begin_call(&mut entered.call);
        policy::try_enter_each(
            self.at(&entered.version),
            &mut entered.call,
            &mut entered.tickets,
        )
    }

    fn succeed_all(&self, entered: &mut EnteredStages<Self>) {
        let held = self.at(&entered.version).iter().zip(&entered.tickets);
        for (stage, ticket) in held.rev() {
            stage.succeed(*ticket, &mut entered.call);
        }
        self.stop_timing(&mut entered.call);
        self.count_call(CallResultKind::Succeeded);
    }
}

/// Pipelines are equal when they are clones, and so share their stages.
impl PartialEq for Pipeline {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Pipeline {}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pipeline = f.debug_tuple("Pipeline");
        pipeline
            .field(&self.name())
            .field(&self.policies())
            .finish()
    }
}
