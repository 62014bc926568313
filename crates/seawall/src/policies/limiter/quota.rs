//! A rate limiter's permits, in either mode. It is handed the time, and runs no user code.

use std::sync::Arc;

use super::RateLimiterSettings;
use super::fleet::RemoteRequest;
use super::periodic::Periodic;
use super::promises::Promises;
use super::smooth::Smooth;
use crate::base::{Live, Mutex, Nanos};
use crate::policies::fleet::{
    ActiveLink, Claim, FleetMetrics, LimiterLink, SharedPolicy, StoreLink,
};

/// A permit that is there takes one compare-and-swap. Everything else takes the lock. While the
/// limiter is shared, both modes are stopped, so that every call comes to be referred to its link.
#[derive(Debug)]
pub(super) struct Quota {
    periodic: Periodic,
    smooth: Smooth,
    pub settings: Live<RateLimiterSettings>,
    locked: Mutex<Locked>,
}

#[derive(Debug)]
struct Locked {
    settings: Arc<RateLimiterSettings>,
    promises: Promises,
    store_link: StoreLink<dyn LimiterLink>,
    /// Never goes back, although threads hand in their readings out of order.
    now: Nanos,
}

/// Permits that have been taken, and may be used from `due` on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grant {
    pub due: Nanos,
    /// Its place among the promises, if it has to wait.
    pub place: Option<u64>,
}

pub(super) enum Denial {
    DueIn(Nanos),
    AboveBurst,
    Remote(RemoteRequest),
}

impl Quota {
    pub fn new(settings: RateLimiterSettings, now: Nanos) -> Self {
        let settings = Arc::new(settings);
        let quota = Self {
            periodic: Periodic::default(),
            smooth: Smooth::default(),
            settings: Live::new(Arc::clone(&settings)),
            locked: Mutex::new(Locked {
                settings: Arc::clone(&settings),
                promises: Promises::default(),
                store_link: StoreLink::default(),
                now,
            }),
        };
        quota.start(&settings, now, settings.capacity());
        quota
    }

    fn start(&self, settings: &RateLimiterSettings, now: Nanos, balance: i64) {
        let balance = balance.min(settings.capacity());
        match settings.smooth_burst {
            Some(burst) => self.smooth.start(settings, burst, now, balance),
            None => self.periodic.start(settings, now, balance),
        }
    }

    /// A call that costs nothing passes even while permits are owed.
    #[inline]
    pub fn try_take(&self, now: Nanos, permits: u32) -> bool {
        let is_taken = if self.periodic.is_current(now) {
            self.periodic.try_take(permits)
        } else {
            self.smooth.try_take(now, permits)
        };
        is_taken || permits == 0
    }

    fn update<R>(&self, now: Nanos, change: impl FnOnce(&mut Locked) -> R) -> R {
        let locked = &mut *self.locked.lock();
        locked.now = locked.now.max(now);
        if locked.settings.smooth_burst.is_none() && locked.settings.shared.is_none() {
            self.periodic.roll_over(&locked.settings, locked.now);
        }
        change(locked)
    }

    /// The permits have to be due within the settings' wait, and by `latest`.
    pub fn reserve(&self, now: Nanos, permits: u32, latest: Nanos) -> Result<Grant, Denial> {
        self.update(
            now,
            |Locked {
                 settings,
                 promises,
                 store_link,
                 now,
             }| {
                let patience = Nanos::from(settings.max_wait).min(latest - *now);
                let wait = match (settings.smooth_burst, store_link.link().cloned()) {
                    (Some(burst), _) if permits > burst => return Err(Denial::AboveBurst),
                    (_, Some(link)) => {
                        return Err(Denial::Remote(RemoteRequest {
                            link,
                            claim: Claim { permits, patience },
                        }));
                    }
                    (Some(_), None) => self.smooth.reserve(*now, permits, patience),
                    (None, None) => self.periodic.reserve(settings, *now, permits, patience),
                };
                let wait = wait.map_err(Denial::DueIn)?;
                Ok(Grant {
                    due: *now + wait,
                    place: (wait != Nanos::ZERO).then(|| promises.add(permits)),
                })
            },
        )
    }

    pub fn cancel(&self, now: Nanos, place: u64, permits: u32) {
        self.update(now, |locked| {
            if locked.settings.shared.is_some() {
                return;
            }
            let owed = self.balance_of(locked).min(0).unsigned_abs();
            let refund = locked.promises.cancel(place, permits, owed);
            match locked.settings.smooth_burst {
                Some(_) => self.smooth.refund(refund),
                None => self.periodic.refund(&locked.settings, refund),
            }
        });
    }

    /// Returns the link to drain instead, if the limiter is shared.
    pub fn drain(&self, now: Nanos) -> Option<Arc<ActiveLink<dyn LimiterLink>>> {
        self.update(now, |locked| {
            if let Some(link) = locked.store_link.link() {
                return Some(Arc::clone(link));
            }
            locked.promises.drain();
            match locked.settings.smooth_burst {
                Some(_) => self.smooth.drain(locked.now),
                None => self.periodic.drain(),
            }
            None
        })
    }

    pub fn fleet(&self) -> Option<FleetMetrics> {
        self.locked.lock().store_link.metrics()
    }

    pub fn balance(&self, now: Nanos) -> i64 {
        self.update(now, |locked| self.balance_of(locked))
    }

    /// When every spent permit will have been earned back.
    pub fn full_at(&self, now: Nanos) -> Nanos {
        self.update(now, |locked| match locked.settings.smooth_burst {
            // The store remembers what has been spent, for as long as it can be reached.
            _ if locked.settings.shared.is_some() => Nanos::never_if(
                locked
                    .store_link
                    .metrics()
                    .is_some_and(|fleet| fleet.is_degraded),
            ),
            Some(_) => self.smooth.full_at(),
            None => self.periodic.full_at(&locked.settings),
        })
    }

    pub fn next_permit_in(&self, now: Nanos) -> Option<Nanos> {
        self.update(now, |Locked { settings, now, .. }| {
            match settings.smooth_burst {
                _ if settings.shared.is_some() => None,
                Some(_) => Some(self.smooth.next_permit_in(*now)),
                None => Some(
                    self.periodic
                        .wait_for(settings, *now, 1 - self.periodic.balance()),
                ),
            }
        })
    }

    fn balance_of(&self, locked: &Locked) -> i64 {
        if let Some(link) = locked.store_link.link() {
            return link.available().into();
        }
        match locked.settings.smooth_burst {
            Some(_) => self.smooth.balance(locked.now),
            None => self.periodic.balance(),
        }
    }

    /// Spent permits stay spent. Returns the old settings and link, which hold user code.
    pub fn reconfigure<H: SharedPolicy>(
        &self,
        now: Nanos,
        settings: RateLimiterSettings,
        host: &Arc<H>,
    ) -> impl Sized + use<H> {
        let settings = Arc::new(settings);
        self.update(now, |locked| {
            if locked.settings.pace() != settings.pace() {
                locked.promises.seal();
                self.change_pace(locked, &settings);
            }
            let unlinked = locked.store_link.follow(
                settings.shared.as_ref(),
                host,
                |link| link.reconfigure(&settings),
                |store, member| store.rate_limiter(member, &settings),
            );
            let replaced = self.settings.replace(Arc::clone(&settings));
            let before = std::mem::replace(&mut locked.settings, settings);
            (replaced, before, unlinked)
        })
    }

    fn change_pace(&self, locked: &Locked, settings: &RateLimiterSettings) {
        let (now, is_local) = (locked.now, settings.shared.is_none());
        let balance = match (locked.settings.smooth_burst, settings.smooth_burst) {
            _ if locked.settings.shared.is_some() => self.balance_of(locked),
            (None, None) if is_local => return self.periodic.shorten(settings, now),
            (Some(_), Some(burst)) if is_local => {
                return self.smooth.change_pace(settings, burst, now);
            }
            (None, _) => self.periodic.stop(),
            (Some(_), _) => self.smooth.stop(now),
        };
        if is_local {
            self.start(settings, now, balance);
        }
    }
}

impl RateLimiterSettings {
    fn pace(&self) -> impl PartialEq + use<> {
        (
            self.limit,
            self.period,
            self.smooth_burst,
            self.shared.is_some(),
        )
    }

    fn capacity(&self) -> i64 {
        self.smooth_burst.unwrap_or(self.limit).into()
    }
}
