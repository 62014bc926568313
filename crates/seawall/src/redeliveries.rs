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
/// Nor does it count if a dependency has failed or timed out for other messages too, and no message has
/// been handled since this one's last delivery.
///
/// A success forgets the key, and so does a recovery that succeeds.
///
/// # Writes
///
/// A delivery that fails after it has made a [write](crate::Call::repeatable) is the message's last,
/// whatever went wrong. The next goes to recovery, unless the handler is [repeatable](RedeliveriesSettings::repeatable).
/// A write with an idempotency key does not count, so its key has to come from the message.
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
    recent: HashMap<u64, Tally>,
    older: HashMap<u64, Tally>,
    /// How many messages have been handled. It wraps, as it is only compared.
    handled: u32,
    recovered: u64,
    /// The last message for which a dependency has failed.
    last_let_down: Option<u64>,
}

#[derive(Clone, Copy)]
struct Tally {
    deliveries: u32,
    /// How many messages had been handled when it was last touched.
    handled: u32,
}

/// The count of a message that must not be run again. It is past any maximum, and is never refunded.
const WRITTEN: u32 = u32::MAX;

/// A delivery that is being handled. However it ends, a write that it has made is remembered.
struct Delivery<'a> {
    of: &'a Redeliveries,
    key: u64,
    /// It has been delivered before, and no message has been handled since.
    is_stalled: bool,
    link: Option<AttemptLink>,
}

/// The settings of [`Redeliveries`]. Each setter states its default.
#[derive(Clone, Debug)]
#[must_use = "settings do nothing until they are built"]
pub struct RedeliveriesSettings {
    max_deliveries: u32,
    max_keys: u32,
    repeatable: bool,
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
            repeatable: false,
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

    /// Says that the handler is safe to run again whatever it has written, as when it skips the steps that
    /// are done. The default is `false`.
    pub fn repeatable(mut self, is_safe: bool) -> Self {
        self.repeatable = is_safe;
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
    get_repeatable => repeatable: bool,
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
            Ok(mut delivery) => {
                let result = delivery.observe(handle);
                delivery.end(result)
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
            Ok(mut delivery) => {
                let mut handling = pin!(async { handle().await });
                let result =
                    poll_fn(|context| delivery.observe(|| handling.as_mut().poll(context))).await;
                delivery.end(result)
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
    fn begin(&self, key: &(impl Hash + ?Sized)) -> Result<Delivery<'_>, u64> {
        let (key, allowed) = (self.0.hasher.hash_one(key), self.0.settings.max_deliveries);
        let (made, is_stalled) = self.update(key, |made| made + u32::from(made < allowed));
        if made >= allowed {
            return Err(key);
        }
        Ok(Delivery {
            of: self,
            key,
            is_stalled,
            link: None,
        })
    }

    /// Returns whether the dependency's last failure before this one was for another message.
    fn note_let_down(&self, key: u64) -> bool {
        let last = self.0.counts.lock().last_let_down.replace(key);
        last.is_some_and(|it| it != key)
    }

    fn note_recovered(&self, key: u64) {
        self.update(key, |_| 0);
        self.0.counts.lock().recovered += 1;
    }

    fn note_handled(&self, key: u64) {
        self.update(key, |_| 0);
        let mut counts = self.0.counts.lock();
        counts.handled = counts.handled.wrapping_add(1);
    }

    /// Returns the count as it was, and whether it was made with no message handled since.
    fn update(&self, key: u64, change: impl FnOnce(u32) -> u32) -> (u32, bool) {
        let counts = &mut *self.0.counts.lock();
        let before = (counts.recent.remove(&key)).or_else(|| counts.older.remove(&key));
        let (made, handled) = (before.map_or(0, |it| it.deliveries), counts.handled);
        let deliveries = change(made);
        if deliveries > 0 {
            if counts.recent.len() >= self.0.settings.max_keys as usize {
                counts.older = mem::take(&mut counts.recent);
            }
            counts.recent.insert(
                key,
                Tally {
                    deliveries,
                    handled,
                },
            );
        }
        (made, before.is_some_and(|it| it.handled == handled))
    }
}

impl Delivery<'_> {
    /// Runs part of it, so that the guarded calls in that part report here.
    fn observe<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let _frame = Frame::enter(&mut self.link, self.of.0.settings.repeatable);
        work()
    }

    fn end<T, H: Fault<Via> + Into<E>, E, Via>(mut self, result: Result<T, H>) -> Result<T, E> {
        let Err(error) = &result else {
            self.link = None;
            self.of.note_handled(self.key);
            return result.map_err(Into::into);
        };
        let met = |setback| self.link.as_ref().is_some_and(|it| it.has_setback(setback));
        let is_widespread = met(Setback::DependencyFailed) && self.of.note_let_down(self.key);
        if met(Setback::Unavailable)
            || view(error).says_unavailable()
            || (is_widespread && self.is_stalled)
        {
            let refund = |made: u32| made.saturating_sub((made != WRITTEN).into());
            self.of.update(self.key, refund);
        }
        result.map_err(Into::into)
    }
}

impl Drop for Delivery<'_> {
    fn drop(&mut self) {
        if self.link.as_ref().is_some_and(AttemptLink::close) {
            self.of.update(self.key, |_| WRITTEN);
        }
    }
}

impl fmt::Debug for Redeliveries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Redeliveries").field(&self.0.name).finish()
    }
}
