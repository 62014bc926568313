//! Tries a failed operation again.

mod describe;
mod plan;
mod settings;
mod stage;
mod waits;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::model::StopReason;
pub use settings::RetrySettings;

use crate::base::{AfterUnlock, BriefMutex, Counters, Live};
use crate::model::PolicyKind;
use crate::observe::{Events, Identity};
use crate::policies::{RetryBudget, handle};
use crate::time::Clock;
use plan::Plan;

/// Repeats an operation that failed, after a wait.
///
/// By default it retries every error and every timeout inside it, and no refusal. A
/// [classifier](crate::Call::classify) can rule errors out and values in. It never sleeps past a
/// deadline: it returns the last real failure at once, with its [`StopReason`].
///
/// It makes no further attempt once one has made a write that is
/// [not repeatable](crate::Call::repeatable). `call_once` and `run_once` pass through without repeats.
///
/// ```
/// use std::time::Duration;
/// use seawall::Retry;
///
/// let retry = Retry::builder().max_attempts(5).wait(Duration::from_millis(1)).build("feed")?;
/// let page = retry
///     .prepare(|attempt| if attempt.number() < 3 { Err("reset") } else { Ok("news") })
///     .call()?;
///
/// assert_eq!(page, "news");
/// assert_eq!(retry.metrics().retries, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Defaults
///
/// 3 attempts, about 100 and then 200 ms apart, with no budget. See [`RetrySettings`].
///
/// # Nested retries
///
/// Three layers that each make three attempts would send 27 requests. So once a call nested in the
/// operation has failed although it was retried, a retry makes no further attempt, unless you have
/// set its [`max_attempts`](RetrySettings::max_attempts). `seawall-http` carries that across services.
///
/// # Cancellation
///
/// Dropping the call ends its wait, and no further attempt is made.
#[derive(Clone)]
pub struct Retry(Arc<Shared>);

struct Shared {
    identity: Identity,
    is_plain: AtomicBool,
    counters: Counters<6>,
    plan: Live<Plan>,
    reconfiguring: BriefMutex<()>,
}

#[derive(Clone, Copy)]
enum Count {
    SucceededWithoutRetry,
    SucceededWithRetry,
    FailedWithoutRetry,
    FailedWithRetry,
    Cancelled,
    Retries,
}

/// The totals of a [`Retry`]. Each finished call is in one of the first five.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RetryMetrics {
    /// Calls whose first attempt succeeded.
    pub succeeded_without_retry: u64,
    /// Calls whose later attempt succeeded.
    pub succeeded_with_retry: u64,
    /// Calls that ended in an error that is not retried, or were stopped before any retry.
    pub failed_without_retry: u64,
    /// Calls that used all their attempts, or were stopped after a retry.
    pub failed_with_retry: u64,
    /// Calls that were dropped or panicked.
    pub cancelled: u64,
    /// How many times it decided to try again.
    pub retries: u64,
}

handle!(Retry, RetrySettings, events_with_budget);

impl Retry {
    /// Its current settings.
    pub fn settings(&self) -> RetrySettings {
        self.0.plan.read(|plan| {
            let settings = RetrySettings(Arc::clone(&plan.settings));
            match plan.settings.budget.clone().zip(plan.budget.as_ref()) {
                Some((source, budget)) => settings.budget(source.as_now(budget)),
                None => settings,
            }
        })
    }

    /// The budget that it draws on, if it has one.
    pub fn budget(&self) -> Option<RetryBudget> {
        self.0.plan.read(|plan| plan.budget.clone())
    }

    /// Its totals.
    pub fn metrics(&self) -> RetryMetrics {
        let count = |count| self.0.counters.get(count as usize);
        RetryMetrics {
            succeeded_without_retry: count(Count::SucceededWithoutRetry),
            succeeded_with_retry: count(Count::SucceededWithRetry),
            failed_without_retry: count(Count::FailedWithoutRetry),
            failed_with_retry: count(Count::FailedWithRetry),
            cancelled: count(Count::Cancelled),
            retries: count(Count::Retries),
        }
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: RetrySettings) -> Self {
        let identity = Identity::new(PolicyKind::Retry, name, clock);
        let plan = make_plan(&identity, settings, None, &mut Vec::new());
        Self(Arc::new(Shared {
            identity,
            is_plain: AtomicBool::new(plan.is_plain()),
            counters: Counters::default(),
            plan: Live::new(plan),
            reconfiguring: BriefMutex::new(()),
        }))
    }

    fn events_with_budget(&self) -> Events<'_> {
        let _alone = self.0.reconfiguring.lock();
        let budget = self.budget();
        (self.0.identity.emitter).events(budget.as_ref().map(RetryBudget::events))
    }

    fn apply(&self, settings: RetrySettings) -> AfterUnlock {
        let _alone = self.0.reconfiguring.lock();
        let (before, mut after_unlock) = (self.0.plan.get(), Vec::new());
        let plan = make_plan(&self.0.identity, settings, Some(&before), &mut after_unlock);
        self.0.is_plain.store(plan.is_plain(), Relaxed);
        let replaced = self.0.plan.replace(plan);
        Box::new(move || {
            after_unlock.into_iter().for_each(|work| work());
            drop(replaced);
        })
    }
}

fn make_plan(
    identity: &Identity,
    settings: RetrySettings,
    before: Option<&Plan>,
    after_unlock: &mut Vec<AfterUnlock>,
) -> Plan {
    let before = before.and_then(|plan| plan.settings.budget.as_ref().zip(plan.budget.as_ref()));
    let budget =
        (settings.0.budget.as_ref()).map(|source| source.resolve(identity, before, after_unlock));
    if let Some((_, budget)) = before {
        budget.leave(identity);
    }
    Plan::new(settings, budget)
}
