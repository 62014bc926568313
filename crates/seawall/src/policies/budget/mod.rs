//! Bounds the extra load that retries put on a dependency.

mod settings;

use std::sync::Arc;

pub use settings::{BudgetSource, RetryBudgetSettings};

use crate::base::{AfterUnlock, Buckets, DeferredCounts, Mutex, Nanos};
use crate::model::PolicyKind;
use crate::nesting::{BudgetMark, BudgetMarks};
use crate::observe::{EventKind, Identity, Level};
use crate::policies::handle;
use crate::time::Clock;

/// Allows retries in proportion to recent calls, so that an outage cannot multiply the load.
///
/// When a few calls fail, all are retried. When all fail, three attempts each would triple the
/// load, and a budget of 20% holds it to 1.2 times. A retry is drawn before its wait. If there is
/// none to draw, the caller gets the last real failure.
///
/// Several retries can share one budget. A call is counted once however many of them it passes,
/// even when they are nested, unless three other budgets lie between them.
///
/// ```
/// use std::time::Duration;
/// use seawall::{Retry, RetryBudget, StopReason};
///
/// let budget = RetryBudget::builder().percent(10.0).minimum(1).build("database")?;
/// let settings = Retry::builder().wait(Duration::ZERO).budget(&budget);
/// let (reads, writes) = (settings.clone().build("reads")?, settings.build("writes")?);
///
/// assert_eq!(reads.call(|| Err::<(), _>("down")).unwrap_err().attempts(), 2);
/// let error = writes.call(|| Err::<(), _>("down")).unwrap_err();
/// assert_eq!((error.attempts(), error.stop_reason()), (1, Some(StopReason::BudgetSpent)));
/// # Ok::<(), seawall::SettingsError>(())
/// ```
///
/// # Defaults
///
/// 10 retries, and 20 more for every hundred calls, over the last 10 seconds.
///
/// # Cancellation
///
/// A retry that was drawn stays spent, even if its call is dropped during the wait.
#[derive(Clone)]
pub struct RetryBudget(Arc<Shared>);

struct Shared {
    identity: Identity,
    mark: BudgetMark,
    calls: DeferredCounts,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    settings: RetryBudgetSettings,
    /// Calls and retries.
    recent: Buckets<2>,
    granted: u64,
    rejected: u64,
}

const BUCKETS: u64 = 10;
/// Deferred counts are tagged with a generation, and a budget has only one.
const TAG: u64 = 1;

/// A snapshot of a [`RetryBudget`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RetryBudgetMetrics {
    /// The calls in its window.
    pub window_calls: u64,
    /// The retries in its window.
    pub window_retries: u64,
    /// How many more retries it would allow now.
    pub available: u64,
    /// All the retries that it ever allowed.
    pub granted: u64,
    /// All the retries that it ever refused.
    pub rejected: u64,
}

handle!(RetryBudget, RetryBudgetSettings);

impl RetryBudget {
    /// Its current settings.
    pub fn settings(&self) -> RetryBudgetSettings {
        self.0.ledger.lock().settings.clone()
    }

    /// What is left of it, and its totals.
    pub fn metrics(&self) -> RetryBudgetMetrics {
        self.update(self.0.identity.clock.now(), |ledger| {
            let [window_calls, window_retries] = ledger.recent.totals();
            RetryBudgetMetrics {
                window_calls,
                window_retries,
                available: ledger.available(),
                granted: ledger.granted,
                rejected: ledger.rejected,
            }
        })
    }

    pub(crate) fn create(name: &str, clock: &Clock, settings: RetryBudgetSettings) -> Self {
        Self(Arc::new(Shared {
            identity: Identity::new(PolicyKind::RetryBudget, name, clock),
            mark: BudgetMark::next(),
            calls: DeferredCounts::default(),
            ledger: Mutex::new(Ledger {
                recent: Buckets::new(bucket_width(&settings), BUCKETS),
                settings,
                granted: 0,
                rejected: 0,
            }),
        }))
    }

    fn apply(&self, settings: RetryBudgetSettings) -> AfterUnlock {
        self.update(self.0.identity.clock.now(), |ledger| {
            self.0.calls.close_all();
            ledger.recent.reshape(bucket_width(&settings), BUCKETS);
            ledger.settings = settings;
        });
        Box::new(|| {})
    }

    pub(crate) fn leave(&self, owner: &Identity) {
        owner.emitter.disown(&self.0.identity.emitter);
    }

    /// Counts a call, unless it already has. Returns the marks with its own among them.
    #[inline]
    pub(crate) fn deposit(&self, now: Nanos, counted_by: BudgetMarks) -> BudgetMarks {
        if counted_by.contains(self.0.mark) {
            return counted_by;
        }
        if !self.0.calls.try_count(TAG, || now) {
            self.deposit_under_lock(now);
        }
        counted_by.with(self.0.mark)
    }

    #[cold]
    fn deposit_under_lock(&self, now: Nanos) {
        self.update(now, |ledger| {
            ledger.recent.add(now, [1, 0]);
            self.0
                .calls
                .open(TAG, now, ledger.recent.end_of_bucket(now));
        });
    }

    pub(crate) fn try_withdraw(&self, now: Nanos) -> bool {
        let is_granted = self.update(now, |ledger| {
            let is_granted = ledger.available() > 0;
            if is_granted {
                ledger.recent.add(now, [0, 1]);
                ledger.granted += 1;
            } else {
                ledger.rejected += 1;
            }
            is_granted
        });
        if !is_granted {
            (self.0.identity).emit(Level::Notable, || EventKind::BudgetSpent);
        }
        is_granted
    }

    pub(crate) fn can_spare_one(&self, now: Nanos) -> bool {
        self.update(now, |ledger| ledger.available() > 0)
    }

    /// While it has nothing left, the next moment at which it might.
    fn kept_until(&self, now: Nanos) -> Nanos {
        self.update(now, |ledger| match ledger.recent.totals() {
            [_, retries] if retries > 0 && ledger.available() == 0 => {
                ledger.recent.end_of_bucket(now)
            }
            _ => Nanos::ZERO,
        })
    }

    fn update<R>(&self, now: Nanos, change: impl FnOnce(&mut Ledger) -> R) -> R {
        let ledger = &mut *self.0.ledger.lock();
        (self.0.calls).collect(|batch| ledger.recent.add(batch.at, [batch.count, 0]));
        ledger.recent.expire(now);
        change(ledger)
    }
}

impl Ledger {
    fn available(&self) -> u64 {
        let [calls, retries] = self.recent.totals();
        let earned = (calls as f64 * self.settings.percent / 100.0) as u64;
        (earned.saturating_add(self.settings.minimum.into())).saturating_sub(retries)
    }
}

fn bucket_width(settings: &RetryBudgetSettings) -> Nanos {
    Nanos(Nanos::from(settings.window).0.div_ceil(BUCKETS))
}

/// Budgets are equal when they are clones, and so share their state.
impl PartialEq for RetryBudget {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for RetryBudget {}
