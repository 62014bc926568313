//! A rate limiter's permits, in either mode. It is handed the time, and runs no user code.

use std::sync::Arc;

use super::RateLimiterSettings;
use super::periodic::Periodic;
use super::promises::Promises;
use super::smooth::Smooth;
use crate::clock::Nanos;
use crate::sync::{Live, Mutex};

/// A permit that is there takes one compare-and-swap. Everything else takes the lock.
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

#[derive(Clone, Copy, Debug)]
pub(super) enum Denial {
    DueIn(Nanos),
    AboveBurst,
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
                now,
            }),
        };
        quota.start(&settings, now, settings.capacity());
        quota
    }

    fn start(&self, settings: &RateLimiterSettings, now: Nanos, balance: i64) {
        let balance = balance.min(settings.capacity());
        match settings.smooth {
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
        if locked.settings.smooth.is_none() {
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
                 now,
             }| {
                let patience = Nanos::from(settings.max_wait).min(latest - *now);
                let wait = match settings.smooth {
                    Some(burst) if permits > burst => return Err(Denial::AboveBurst),
                    Some(_) => self.smooth.reserve(*now, permits, patience),
                    None => self.periodic.reserve(settings, *now, permits, patience),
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
            let owed = self.balance_of(locked).min(0).unsigned_abs();
            let refund = locked.promises.cancel(place, permits, owed);
            match locked.settings.smooth {
                Some(_) => self.smooth.refund(refund),
                None => self.periodic.refund(&locked.settings, refund),
            }
        });
    }

    pub fn drain(&self, now: Nanos) {
        self.update(now, |locked| {
            locked.promises.drain();
            match locked.settings.smooth {
                Some(_) => self.smooth.drain(locked.now),
                None => self.periodic.drain(),
            }
        });
    }

    pub fn balance(&self, now: Nanos) -> i64 {
        self.update(now, |locked| self.balance_of(locked))
    }

    /// When every spent permit will have been earned back.
    pub fn full_at(&self, now: Nanos) -> Nanos {
        self.update(now, |locked| match locked.settings.smooth {
            Some(_) => self.smooth.full_at(),
            None => self.periodic.full_at(&locked.settings),
        })
    }

    fn balance_of(&self, locked: &Locked) -> i64 {
        match locked.settings.smooth {
            Some(_) => self.smooth.balance(locked.now),
            None => self.periodic.balance(),
        }
    }

    /// Spent permits stay spent. Returns the old settings, which hold user code.
    pub fn reconfigure(&self, now: Nanos, settings: RateLimiterSettings) -> impl Sized + use<> {
        let settings = Arc::new(settings);
        self.update(now, |locked| {
            let (before, now) = (&locked.settings, locked.now);
            let pace =
                |settings: &RateLimiterSettings| (settings.limit, settings.period, settings.smooth);
            if pace(before) != pace(&settings) {
                locked.promises.seal();
                match (before.smooth, settings.smooth) {
                    (None, None) => {}
                    (Some(_), Some(burst)) => self.smooth.change_pace(&settings, burst, now),
                    (None, Some(_)) => self.start(&settings, now, self.periodic.stop()),
                    (Some(_), None) => self.start(&settings, now, self.smooth.stop(now)),
                }
            }
            let replaced = self.settings.replace(Arc::clone(&settings));
            (replaced, std::mem::replace(&mut locked.settings, settings))
        })
    }
}

impl RateLimiterSettings {
    fn capacity(&self) -> i64 {
        self.smooth.unwrap_or(self.limit).into()
    }
}
