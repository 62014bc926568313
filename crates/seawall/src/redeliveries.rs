//! Counts a message's attempts across its deliveries, and sets aside one that keeps failing.

use std::collections::HashMap;
use std::future::poll_fn;
use std::hash::{BuildHasher, Hash, RandomState};
use std::pin::pin;
use std::sync::Arc;
use std::{fmt, mem};

use crate::base::Mutex;
use crate::model::{Checker, Fault, Name, PolicyKind, SettingsError, view};
use crate::nesting::{AttemptLink, Frame, Setback};
use crate::policies::getters;

/// A retry whose attempts are the deliveries of a message, as Spring Retry's stateful retry is.
///
/// The queue does the waiting and the repeating, and this counts by key. Once a message has failed
/// in all the deliveries that it is allowed, the next goes to your recovery step and is not run.
/// Clones share their counts.
///
/// ```
/// use seawall::{Pipeline, Redeliveries};
///
/// let (orders, redeliveries) = (Pipeline::standard("orders"), Redeliveries::builder().build("orders")?);
/// let mut dead_letters = Vec::new();
/// let mut deliver = |id: u32| {
///     let handle = || orders.call_once(|| Err("cannot be parsed"));
///     redeliveries.call(&id, handle, || anyhow::Ok(dead_letters.push(id)))
/// };
///
/// // Acknowledge a message when this is `Ok`.
/// assert!(deliver(7).is_err() && deliver(7).is_err() && deliver(7).is_err());
/// assert!(deliver(7).is_ok());
/// assert_eq!(dead_letters, [7]);
/// # Ok::<(), seawall::SettingsError>(())
/// ```
///
/// # What counts
///
/// A delivery counts if it fails, panics or is dropped. It does not count if the dependency was taking
/// no work at all, since that is not the message's fault. That is so if a guarded call in the delivery:
///
/// - was refused by a policy or a stop, or failed as the probe of an open breaker;
/// - could make no connection;
/// - got a verdict that is [`unavailable`](crate::Verdict::unavailable), such as an HTTP 429 or 503.
///
/// A success forgets the key, and so does a recovery that succeeds.
///
/// The counts are in this process's memory, so each consumer has its own, and a restart clears them.
#[doc(alias = "stateful-retry")]
#[derive(Clone)]
pub struct Redeliveries(Arc<Shared>);

struct Shared {
    name: Name,
    settings: RedeliveriesSettings,
    /// Only a hash of each key is kept, so long keys take no more room. It is keyed, as they are input.
    hasher: RandomState,
    counts: Mutex<Counts>,
}

/// Keys move to `recent` when they are used. When that is full, the older generation is forgotten.
#[derive(Default)]
struct Counts {
    recent: HashMap<u64, u32>,
    older: HashMap<u64, u32>,
    recovered: u64,
}

/// The settings of [`Redeliveries`]. Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built"]
pub struct RedeliveriesSettings {
    max_deliveries: u32,
    max_keys: u32,
}

/// A snapshot of [`Redeliveries`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RedeliveriesMetrics {
    /// The messages that it has a count for.
    pub keys: u64,
    /// All the messages that a recovery step has dealt with.
    pub recovered: u64,
}

impl Default for RedeliveriesSettings {
    fn default() -> Self {
        Self {
            max_deliveries: 3,
            max_keys: 100_000,
        }
    }
}

impl RedeliveriesSettings {
    /// How many deliveries of a message are run. The default is 3.
    pub fn max_deliveries(mut self, deliveries: u32) -> Self {
        self.max_deliveries = deliveries;
        self
    }

    /// How many failing messages it is sure to remember. It keeps twice as many at most, and a message that
    /// it has forgotten starts from zero. The default is 100,000, which takes under 5 MB.
    pub fn max_keys(mut self, keys: u32) -> Self {
        self.max_keys = keys;
        self
    }

    /// Builds it.
    ///
    /// # Errors
    ///
    /// Every setting that is out of range.
    pub fn build(self, name: &str) -> Result<Redeliveries, SettingsError> {
        let mut checker = Checker::new(PolicyKind::Retry, name);
        checker.at_least_one("max_deliveries", self.max_deliveries);
        checker.at_least_one("max_keys", self.max_keys);
        checker.finish()?;
        Ok(Redeliveries(Arc::new(Shared {
            name: name.into(),
            settings: self,
            hasher: RandomState::new(),
            counts: Mutex::default(),
        })))
    }
}

getters!(RedeliveriesSettings {
    get_max_deliveries => max_deliveries: u32,
    get_max_keys => max_keys: u32,
});

impl Redeliveries {
    /// The default settings, to be changed and then built.
    pub fn builder() -> RedeliveriesSettings {
        RedeliveriesSettings::default()
    }

    /// The name that it was built with.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its settings.
    pub fn settings(&self) -> RedeliveriesSettings {
        self.0.settings.clone()
    }

    /// Deals with one delivery of the message `key`, through `handle` or else through `recover`.
    /// `handle` may make any number of guarded calls, or use a guarded client.
    ///
    /// # Errors
    ///
    /// That of the step which ran. If `recover` fails, the next delivery goes to it again.
    pub fn call<T, H: Fault<Via> + Into<E>, E, Via>(
        &self,
        key: &(impl Hash + ?Sized),
        handle: impl FnOnce() -> Result<T, H>,
        recover: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        match self.begin(key) {
            Ok(key) => {
                let mut link = None;
                let result = observe(&mut link, handle);
                self.note_handled(key, result, link)
            }
            Err(key) => recover().inspect(|_| self.note_recovered(key)),
        }
    }

    /// Like [`call`](Self::call), for async steps.
    ///
    /// # Errors
    ///
    /// As for `call`.
    pub async fn run<F, R, T, H, E, Via>(
        &self,
        key: &(impl Hash + ?Sized),
        handle: impl FnOnce() -> F,
        recover: impl FnOnce() -> R,
    ) -> Result<T, E>
    where
        F: Future<Output = Result<T, H>>,
        R: Future<Output = Result<T, E>>,
        H: Fault<Via> + Into<E>,
    {
        match self.begin(key) {
            Ok(key) => {
                let (mut link, mut handling) = (None, pin!(async { handle().await }));
                let result =
                    poll_fn(|context| observe(&mut link, || handling.as_mut().poll(context))).await;
                self.note_handled(key, result, link)
            }
            Err(key) => recover().await.inspect(|_| self.note_recovered(key)),
        }
    }

    /// How many messages are failing, and its total.
    pub fn metrics(&self) -> RedeliveriesMetrics {
        let counts = self.0.counts.lock();
        RedeliveriesMetrics {
            keys: (counts.recent.len() + counts.older.len()) as u64,
            recovered: counts.recovered,
        }
    }

    /// Counts a delivery before it runs, in case it never returns. Gives the key's hash, as an error if
    /// the message has no delivery left.
    fn begin(&self, key: &(impl Hash + ?Sized)) -> Result<u64, u64> {
        let (key, allowed) = (self.0.hasher.hash_one(key), self.0.settings.max_deliveries);
        let made = self.update(key, |made| made.saturating_add(1).min(allowed));
        if made < allowed { Ok(key) } else { Err(key) }
    }

    fn note_handled<T, H: Fault<Via> + Into<E>, E, Via>(
        &self,
        key: u64,
        result: Result<T, H>,
        link: Option<AttemptLink>,
    ) -> Result<T, E> {
        let met_outage = link.is_some_and(|it| it.has_setback(Setback::Unavailable));
        let refund = match &result {
            Ok(_) => u32::MAX,
            Err(error) => (met_outage || view(error).says_unavailable()).into(),
        };
        self.update(key, |made| made.saturating_sub(refund));
        result.map_err(Into::into)
    }

    fn note_recovered(&self, key: u64) {
        self.update(key, |_| 0);
        self.0.counts.lock().recovered += 1;
    }

    /// Returns the count as it was.
    fn update(&self, key: u64, change: impl FnOnce(u32) -> u32) -> u32 {
        let counts = &mut *self.0.counts.lock();
        let before = counts
            .recent
            .remove(&key)
            .or_else(|| counts.older.remove(&key))
            .unwrap_or(0);
        let after = change(before);
        if after > 0 {
            if counts.recent.len() >= self.0.settings.max_keys as usize {
                counts.older = mem::take(&mut counts.recent);
            }
            counts.recent.insert(key, after);
        }
        before
    }
}

/// Runs part of a delivery, so that the guarded calls in it report to `link`.
fn observe<R>(link: &mut Option<AttemptLink>, work: impl FnOnce() -> R) -> R {
    let _frame = Frame::enter(link, false);
    work()
}

impl fmt::Debug for Redeliveries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Redeliveries").field(&self.0.name).finish()
    }
}
