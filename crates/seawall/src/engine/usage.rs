//! What a call takes of quotas that count something other than requests.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::base::{Mutex, Nanos};
use crate::model::Name;

/// Only the latest charge can be settled. A few are kept, as later ones may be given back.
const MOST_CHARGES: usize = 8;

/// How many tokens, bytes or rows one call uses: an estimate at first, and the truth once it is known.
///
/// A [`RateLimiter`](crate::RateLimiter) takes the estimate from each of its [limits](crate::Limit)
/// with that unit. [`settle`](Self::settle) then gives back what was not needed, or takes what is
/// missing. Clones are the same usage, so one can go with a stream and be settled at its end.
///
/// ```
/// use std::time::Duration;
/// use seawall::{Limit, RateLimiter, Usage};
///
/// # fn complete(_: &str) -> std::io::Result<(String, u32)> { Ok(("Paris".into(), 1000)) }
/// let tokens = Limit::new(10_000, Duration::from_secs(60)).unit("tokens");
/// let limiter = RateLimiter::builder().limits([tokens]).build("llm")?;
///
/// let usage = Usage::estimate("tokens", 4000);
/// let (answer, used) = limiter.prepare(|_| complete("France's capital?")).usage(&usage).call()?;
/// usage.settle("tokens", used);
/// assert_eq!(limiter.metrics().available, 9000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Make a new one for each call that you settle. A unit that no limit has is ignored, so a file can
/// add that limit later. A limiter that finds none of its own units [says so](crate::EventKind::UnitMissing).
#[derive(Clone)]
#[must_use = "a usage does nothing until a call has it"]
pub struct Usage {
    estimate: Amounts,
    charges: Arc<Mutex<Vec<Charge>>>,
}

type Amounts = SmallVec<[(Name, u32); 2]>;

/// A limiter, as a usage sees it.
pub trait Account: Send + Sync {
    /// The call that took `charged` of `unit` at `taken_at` has used `used`.
    fn settle(&self, unit: &str, taken_at: Nanos, charged: u32, used: u32);
}

struct Charge {
    account: Arc<dyn Account>,
    taken_at: Nanos,
    amounts: Amounts,
}

impl Usage {
    /// A call that is expected to use `amount` of `unit`.
    pub fn estimate(unit: &str, amount: u32) -> Self {
        let (estimate, charges) = Default::default();
        Self { estimate, charges }.and(unit, amount)
    }

    /// Adds the estimate for another unit, or replaces that for the same.
    pub fn and(mut self, unit: &str, amount: u32) -> Self {
        replace(&mut self.estimate, unit, amount);
        self
    }

    /// Says how much of `unit` the call has really used. It can be said again as the figure grows.
    ///
    /// A refund goes back only to the period that it was taken from, and never above a burst. A debt
    /// delays later calls. This corrects the latest attempt. An earlier one keeps its estimate, unless
    /// it was never sent.
    pub fn settle(&self, unit: &str, used: u32) {
        let mut corrections = Vec::<(Arc<dyn Account>, _, _)>::new();
        for charge in self.charges.lock().iter_mut().rev() {
            if !corrections
                .iter()
                .any(|(it, ..)| Arc::ptr_eq(it, &charge.account))
            {
                let charged = replace(&mut charge.amounts, unit, used);
                corrections.push((Arc::clone(&charge.account), charge.taken_at, charged));
            }
        }
        for (account, taken_at, charged) in corrections {
            account.settle(unit, taken_at, charged, used);
        }
    }

    pub(crate) fn has(&self, unit: &str) -> bool {
        self.estimate.iter().any(|(name, _)| name == unit)
    }

    pub(crate) fn estimate_of(&self, unit: &str) -> u32 {
        let found = self.estimate.iter().find(|(name, _)| name == unit);
        found.map_or(0, |(_, amount)| *amount)
    }

    pub(crate) fn add_charge(&self, account: Arc<dyn Account>, taken_at: Nanos) {
        let mut charges = self.charges.lock();
        let oldest = (charges.len() == MOST_CHARGES).then(|| charges.remove(0));
        charges.push(Charge {
            account,
            taken_at,
            amounts: self.estimate.clone(),
        });
        drop((charges, oldest));
    }

    pub(crate) fn remove_charge(&self, account: &dyn Account, taken_at: Nanos) {
        let is_it =
            |it: &Charge| std::ptr::addr_eq(&*it.account, account) && it.taken_at == taken_at;
        let mut charges = self.charges.lock();
        let removed = charges
            .iter()
            .rposition(is_it)
            .map(|index| charges.remove(index));
        drop((charges, removed));
    }
}

/// Returns the earlier amount.
fn replace(amounts: &mut Amounts, unit: &str, amount: u32) -> u32 {
    match amounts.iter_mut().find(|(name, _)| name == unit) {
        Some((_, earlier)) => std::mem::replace(earlier, amount),
        None => {
            amounts.push((unit.into(), amount));
            0
        }
    }
}

impl fmt::Debug for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Usage").field(&self.estimate).finish()
    }
}
