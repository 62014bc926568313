//! A limiter's state behind its lock. It is handed the time, and runs no user code.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::admission::Decision;
use super::fleet::RemoteRequest;
use super::limits::{Limits, Meters};
use super::line::{Line, Need, is_ordinary};
use super::meter::{Meter, Refund, Spent};
use super::promises::Promises;
use super::{LimitMetrics, RateLimiterSettings};
use crate::base::{AtomicBool, Live, Mutex, Nanos};
use crate::engine::Usage;
use crate::policies::Granted;
use crate::policies::fleet::{
    ActiveLink, Amounts, Claim, Correction, FleetMetrics, LimiterLink, SharedPolicy, StoreLink,
};

/// The longest that the line rests after a call has given its permits back.
const LONGEST_REST: Nanos = Nanos::SECOND;
/// With one limit and nobody waiting, a permit takes one compare-and-swap. Everything else takes the lock.
#[derive(Debug)]
pub(super) struct Quota {
    pub meter: Meter,
    /// Whether a call may take from `meter` without the lock.
    is_open: AtomicBool,
    pub settings: Live<RateLimiterSettings>,
    pub locked: Mutex<Locked>,
}

#[derive(Debug)]
pub(super) struct Locked {
    pub settings: Arc<RateLimiterSettings>,
    pub meters: Meters,
    pub line: Line,
    /// A permit that a stage further in has turned back would draw every waiter after it to be
    /// turned back too. So they then go on at the limit's pace.
    rests_until: Nanos,
    /// The place of the waiter that has taken its permits as a debt, and how many those are.
    pub borrower: Option<(u64, u32)>,
    pub promises: Promises,
    store_link: StoreLink<dyn LimiterLink>,
    /// Never goes back, although threads hand in their readings out of order.
    pub now: Nanos,
}

/// What a call costs.
#[derive(Clone, Copy)]
pub(super) struct Price<'a> {
    pub cost: u32,
    pub usage: Option<&'a Usage>,
}

/// Corrections for a link, which is user code and so gets them outside the lock.
#[must_use]
pub(super) struct ForLink(
    pub Option<Arc<ActiveLink<dyn LimiterLink>>>,
    pub Vec<Correction>,
);

impl Price<'_> {
    pub fn amounts(self, settings: &RateLimiterSettings) -> Amounts {
        let of_unit = |unit| self.usage.map_or(0, |usage| usage.estimate_of(unit));
        settings
            .limits
            .iter()
            .map(|limit| limit.get_unit().map_or(self.cost, of_unit))
            .collect()
    }

    /// Such a call passes even while permits are owed.
    pub fn is_free(self, amounts: &[u32]) -> bool {
        self.cost == 0 && amounts.iter().all(|permits| *permits == 0)
    }
}

impl Locked {
    pub fn limits<'a>(&'a self, own: &'a Meter) -> Limits<'a> {
        Limits {
            limits: &self.settings.limits,
            meters: &self.meters,
            own,
            now: self.now,
        }
    }

    pub fn can_never_fit(&self, amounts: &[u32]) -> bool {
        let mut all = self.settings.limits.iter().zip(amounts);
        !self.settings.borrows(amounts[0])
            && all.any(|(limit, permits)| *permits > limit.capacity())
    }

    /// The least time until a call can have `amounts`, if it stands behind all who wait.
    pub fn wait_at_back(&self, own: &Meter, amounts: &[u32]) -> Nanos {
        // A borrower can use any odd permits.
        let ahead = |index| match self.line.need(index) {
            need if self.settings.borrowing => Need { grain: 1, ..need },
            need => need,
        };
        self.limits(own).wait_for(amounts, ahead)
    }

    /// When the waiter in this place could start, if it were the first.
    pub fn due_at_front(&self, own: &Meter, place: u64, amounts: &[u32]) -> Nanos {
        let due = self.now + self.limits(own).wait_for(amounts, |_| Need::default());
        if is_ordinary(place) {
            due.max(self.rests_until)
        } else {
            due
        }
    }

    pub fn refer(
        &self,
        amounts: Amounts,
        patience: Nanos,
        wants_promise: bool,
    ) -> Option<Decision> {
        let link = Arc::clone(self.store_link.link()?);
        Some(Decision::Remote(RemoteRequest {
            link,
            claim: Claim {
                amounts,
                patience,
                wants_promise,
            },
        }))
    }
}

impl Quota {
    pub fn new(settings: RateLimiterSettings, now: Nanos) -> Self {
        let (settings, meter, mut meters) =
            (Arc::new(settings), Meter::default(), Meters::default());
        meters.rearrange(&meter, &[], &settings, now);
        Self {
            meter,
            is_open: AtomicBool::new(settings.has_one_plain_limit()),
            settings: Live::new(Arc::clone(&settings)),
            locked: Mutex::new(Locked {
                settings,
                meters,
                line: Line::default(),
                rests_until: Nanos::ZERO,
                borrower: None,
                promises: Promises::default(),
                store_link: StoreLink::default(),
                now,
            }),
        }
    }

    #[inline]
    pub fn try_take(&self, now: Nanos, permits: u32) -> bool {
        self.is_open.load(Acquire) && self.meter.try_take(now, permits)
    }

    /// Afterwards it wakes the first waiter if its turn has come closer.
    pub fn update<R>(&self, now: Nanos, change: impl FnOnce(&mut Locked, &mut Granted) -> R) -> R {
        let mut woken = Granted::default();
        let locked = &mut *self.locked.lock();
        locked.now = locked.now.max(now);
        locked
            .limits(&self.meter)
            .each()
            .for_each(|(limit, meter)| meter.advance(limit, locked.now));
        let result = change(locked, &mut woken);
        if let Some((place, first)) = locked.line.first() {
            let is_yet_to_borrow =
                locked.borrower.is_none() && locked.settings.borrows(first.amounts[0]);
            let due = if is_yet_to_borrow {
                locked.now
            } else {
                locked.due_at_front(&self.meter, place, &first.amounts)
            };
            locked.line.hurry_first(due, &mut woken);
        }
        let is_open = locked.line.is_empty()
            && locked.settings.has_one_plain_limit()
            && locked.meters.has_only_own();
        if self.is_open.load(Acquire) != is_open {
            self.is_open.store(is_open, Release);
        }
        result
    }

    /// Takes back the permits of a request that did not go out.
    pub fn give_back(&self, now: Nanos, price: Price<'_>, taken_at: Nanos, why: Refund) -> ForLink {
        self.update(now, |locked, _| {
            let amounts = price.amounts(&locked.settings);
            for ((limit, meter), permits) in locked.limits(&self.meter).each().zip(&amounts) {
                meter.refund(limit, now, *permits, taken_at, why);
            }
            if !locked.line.is_empty() {
                let rest = locked.settings.limits[0].interval() * amounts[0].max(1).into();
                locked.rests_until = locked.now + rest.min(LONGEST_REST);
            }
            let refunds = amounts
                .iter()
                .enumerate()
                .map(|(limit, permits)| (limit, -i64::from(*permits)));
            for_link(locked, refunds, now - taken_at, true)
        })
    }

    /// Changes what a call took of `unit` at `taken_at` by so many `more` permits.
    pub fn settle(&self, now: Nanos, unit: &str, taken_at: Nanos, more: i64) -> ForLink {
        self.update(now, |locked, _| {
            let permits = more.unsigned_abs() as u32;
            for (limit, meter) in locked.limits(&self.meter).each() {
                match more {
                    _ if limit.get_unit() != Some(unit) => {}
                    ..0 => meter.refund(limit, now, permits, taken_at, Refund::Settled),
                    0.. => meter.owe(limit, locked.now, permits),
                }
            }
            let of_unit = locked
                .settings
                .limits
                .iter()
                .enumerate()
                .filter(|(_, it)| it.get_unit() == Some(unit));
            for_link(
                locked,
                of_unit.map(|(limit, _)| (limit, more)),
                locked.now - taken_at,
                false,
            )
        })
    }
}

fn for_link(
    locked: &Locked,
    changes: impl Iterator<Item = (usize, i64)>,
    age: Nanos,
    is_unsent: bool,
) -> ForLink {
    let link = locked.store_link.link().cloned();
    let correction = |(limit, permits)| Correction {
        limit,
        permits,
        age: age.duration(),
        is_unsent,
    };
    let corrections = changes
        .filter(|(_, permits)| *permits != 0 && link.is_some())
        .map(correction)
        .collect();
    ForLink(link, corrections)
}

impl Quota {
    /// Returns the link to drain instead, if the limiter is shared.
    pub fn drain(&self, now: Nanos) -> Option<Arc<ActiveLink<dyn LimiterLink>>> {
        self.update(now, |locked, _| {
            locked.promises.drain();
            locked
                .limits(&self.meter)
                .each()
                .for_each(|(limit, meter)| meter.drain(limit, locked.now));
            locked.store_link.link().cloned()
        })
    }

    pub fn fleet(&self) -> Option<FleetMetrics> {
        self.locked.lock().store_link.metrics()
    }

    pub fn metrics(&self, now: Nanos) -> Vec<LimitMetrics> {
        self.update(now, |locked, _| self.metrics_of(locked))
    }

    fn metrics_of(&self, locked: &Locked) -> Vec<LimitMetrics> {
        let Some(link) = locked.store_link.link() else {
            let each = locked.limits(&self.meter).each().enumerate();
            return Vec::from_iter(each.map(|(index, (limit, meter))| {
                LimitMetrics {
                    limit: limit.clone(),
                    available: meter
                        .balance(limit, locked.now)
                        .saturating_sub_unsigned(locked.line.need(index).permits),
                    resets_in: Some((meter.resets_at(limit) - locked.now).duration()),
                }
            }));
        };
        Vec::from_iter(
            locked
                .settings
                .limits
                .iter()
                .enumerate()
                .map(|(index, limit)| {
                    let balance = link.balance(index);
                    LimitMetrics {
                        limit: limit.clone(),
                        available: balance.map_or_else(|| link.available(), |it| it.0).into(),
                        resets_in: balance.map(|it| it.1),
                    }
                }),
        )
    }

    /// When every spent permit will have been earned back.
    pub fn full_at(&self, now: Nanos) -> Nanos {
        self.update(now, |locked, _| match locked.store_link.metrics() {
            // The store remembers what has been spent, for as long as it can be reached.
            Some(fleet) => Nanos::never_if(fleet.is_degraded),
            None => locked
                .limits(&self.meter)
                .each()
                .map(|(limit, meter)| meter.full_at(limit))
                .max()
                .unwrap_or_default(),
        })
    }

    pub fn next_permit_in(&self, now: Nanos) -> Option<Nanos> {
        self.update(now, |locked, _| {
            let amounts = Price {
                cost: 1,
                usage: None,
            }
            .amounts(&locked.settings);
            (locked.settings.shared.is_none()).then(|| locked.wait_at_back(&self.meter, &amounts))
        })
    }

    pub fn spent(&self, now: Nanos) -> Vec<Spent> {
        self.update(now, |locked, _| {
            locked
                .limits(&self.meter)
                .each()
                .map(|(limit, meter)| meter.spent(limit, locked.now))
                .collect()
        })
    }

    pub fn resume(&self, now: Nanos, spent: &[Spent]) {
        self.update(now, |locked, _| {
            for ((limit, meter), spent) in locked.limits(&self.meter).each().zip(spent) {
                meter.resume(limit, *spent);
            }
        });
    }

    /// Each limit goes on from the one of `others` that has its unit, and if possible its period.
    pub fn take_over(&self, now: Nanos, others: &[(super::Limit, Spent)]) {
        self.update(now, |locked, _| {
            for (limit, meter) in locked.limits(&self.meter).each() {
                let alike = others
                    .iter()
                    .filter(|(it, _)| it.get_unit() == limit.get_unit());
                if let Some((other, spent)) =
                    alike.min_by_key(|(it, _)| it.get_period().abs_diff(limit.get_period()))
                {
                    meter.take_over(limit, locked.now, other, *spent);
                }
            }
        });
    }

    /// Spent permits stay spent. Returns the old settings and link and the waiters to wake, which are
    /// all user code.
    pub fn reconfigure<H: SharedPolicy>(
        &self,
        now: Nanos,
        settings: RateLimiterSettings,
        host: &Arc<H>,
    ) -> impl Sized + use<H> {
        let settings = Arc::new(settings);
        self.update(now, |locked, woken| {
            let pace =
                |it: &RateLimiterSettings| (it.limits.clone(), it.shared.is_some(), it.borrowing);
            if pace(&locked.settings) != pace(&settings) {
                self.is_open.store(false, Release);
                locked.promises.seal();
                locked.line.disband(woken);
                locked.borrower = None;
                let in_fleet = locked
                    .store_link
                    .link()
                    .is_some()
                    .then(|| self.metrics_of(locked));
                locked.meters.rearrange(
                    &self.meter,
                    &locked.settings.limits,
                    &settings,
                    locked.now,
                );
                let limits = Limits {
                    limits: &settings.limits,
                    ..locked.limits(&self.meter)
                };
                for ((limit, meter), left) in limits.each().zip(in_fleet.unwrap_or_default()) {
                    meter.stop(limit, locked.now);
                    meter.start(limit, locked.now, left.available);
                }
            }
            let unlinked = locked.store_link.follow(
                settings.shared.as_ref(),
                host,
                |link| link.reconfigure(&settings),
                |store, member| store.rate_limiter(member, &settings),
            );
            let replaced = self.settings.replace(Arc::clone(&settings));
            let before = std::mem::replace(&mut locked.settings, settings);
            (replaced, before, unlinked, std::mem::take(woken))
        })
    }
}
