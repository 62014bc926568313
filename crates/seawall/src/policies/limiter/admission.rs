//! Who gets permits, who waits and who is refused. It is handed the time, and runs no user code.

use std::task::Waker;

use super::fleet::RemoteRequest;
use super::limits::Limits;
use super::line::Need;
use super::promises::Promise;
use super::quota::{Locked, Price, Quota};
use crate::base::Nanos;

/// A real timer fires late. If permits are earned more often than `FINE_INTERVAL`, that would cost a
/// good part of them, so a waiter's take is dated back by up to `TIMER_LAG`.
const FINE_INTERVAL: Nanos = Nanos(10 * Nanos::MILLISECOND.0);
const TIMER_LAG: Nanos = Nanos(2 * Nanos::MILLISECOND.0);

/// How a call that has just arrived is to wait.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    /// The last moment at which it could start.
    pub latest: Nanos,
    /// How much of its wait it has used before.
    pub waited: Nanos,
    /// It has had its permits once, and given them back.
    pub goes_first: bool,
}

pub(super) enum Decision {
    /// Its permits were taken at this moment.
    Taken(Nanos),
    Waits {
        place: u64,
        until: Nanos,
    },
    Refused(Nanos),
    TooCostly,
    Remote(RemoteRequest),
}

/// A waiter that is being polled.
#[derive(Clone, Copy)]
pub(super) struct Looking<'a> {
    pub place: u64,
    pub price: Price<'a>,
    pub since: Nanos,
    pub has_real_timer: bool,
}

/// # Calls
impl Quota {
    /// Decides on a call that has just arrived.
    pub fn decide(&self, now: Nanos, price: Price<'_>, patience: Patience) -> Decision {
        self.update(now, |locked, woken| {
            let (now, amounts) = (locked.now, price.amounts(&locked.settings));
            let max_wait = Nanos::from(locked.settings.max_wait) - patience.waited;
            let (max_wait, goes_first) = (max_wait.min(patience.latest - now), patience.goes_first);
            if price.is_free(&amounts) {
                return Decision::Taken(now);
            } else if locked.can_never_fit(&amounts) {
                return Decision::TooCostly;
            } else if let Some(remote) = locked.refer(
                amounts.clone(),
                max_wait,
                locked.settings.borrows(amounts[0]),
            ) {
                return remote;
            }
            locked.line.pass_over_absent(now, woken);
            let limits = locked.limits(&self.meter);
            let expected_wait = || match goes_first {
                true => limits.wait_for(&amounts, |_| Need::default()),
                false => locked.wait_at_back(&self.meter, &amounts),
            };
            if expected_wait() == Nanos::ZERO && limits.try_take(&amounts, now) {
                return Decision::Taken(now);
            }
            // A call without the lock may have been quicker.
            let wait = expected_wait().max(Nanos(1));
            if wait > max_wait {
                return Decision::Refused(wait);
            }
            let place = locked.line.new_place(goes_first);
            locked.line.insert(place, amounts, now + wait);
            Decision::Waits {
                place,
                until: now + max_wait,
            }
        })
    }

    /// Decides on a waiter that is polled, unless it has to go on waiting. One that has no `waker`
    /// is at the end of its wait, and takes any permits that are there.
    pub fn look(
        &self,
        now: Nanos,
        waiter: Looking<'_>,
        mut waker: Option<Waker>,
    ) -> Option<Decision> {
        let Looking {
            place,
            price,
            since,
            has_real_timer,
        } = waiter;
        let is_last_look = waker.is_none();
        let (decision, _waker) = self.update(now, |locked, woken| {
            let now = locked.now;
            let mut amounts = price.amounts(&locked.settings);
            if locked.can_never_fit(&amounts) {
                return (Some(Decision::TooCostly), locked.line.remove(place));
            } else if let Some(remote) = locked.refer(amounts.clone(), Nanos::ZERO, false) {
                return (Some(remote), None);
            }
            let looks_at = locked
                .line
                .get(place)
                .map(|it| it.looks_at)
                .unwrap_or_else(|| {
                    locked.line.insert(place, amounts.clone(), now);
                    now
                });
            locked.line.sleep(place, Nanos::NEVER);
            let next_check = locked.line.pass_over_absent(now, woken);
            let is_first = locked.line.first().is_some_and(|(first, _)| first == place);
            if is_first && locked.borrower.is_none() && locked.settings.borrows(amounts[0]) {
                locked
                    .limits(&self.meter)
                    .each()
                    .for_each(|(limit, meter)| meter.owe(limit, now, amounts[0]));
                locked.borrower = Some((place, amounts[0]));
            }
            if locked
                .borrower
                .is_some_and(|(borrower, _)| borrower == place)
            {
                locked.line.need_nothing(place);
                amounts[0] = 0;
            }
            let due = locked.due_at_front(&self.meter, place, &amounts);
            if is_last_look || (is_first && due <= now) {
                let limits = locked.limits(&self.meter);
                let is_fine = has_real_timer && limits.limits[0].interval() <= FINE_INTERVAL;
                let dated_back =
                    is_fine && limits.try_take(&amounts, looks_at.min(now).max(now - TIMER_LAG));
                if dated_back || limits.try_take(&amounts, now) {
                    locked.borrower.take_if(|(borrower, _)| *borrower == place);
                    return (Some(Decision::Taken(now)), locked.line.remove(place));
                } else if is_last_look {
                    return (
                        Some(Decision::Refused(due - now)),
                        self.remove(locked, place),
                    );
                }
            }
            let looks_at = match is_first {
                true => due.max(now + Nanos(1)),
                false if looks_at > now => looks_at,
                // Each look in vain puts off the next, so that a long line is not woken over and over.
                false => next_check.max(now + (now - since)),
            };
            locked.line.sleep(place, looks_at);
            locked.line.swap_waker(place, &mut waker);
            (None, None)
        });
        decision
    }

    pub fn next_look(&self, place: u64) -> Nanos {
        self.locked
            .lock()
            .line
            .get(place)
            .map_or(Nanos::ZERO, |it| it.looks_at)
    }

    pub fn leave_line(&self, now: Nanos, place: u64) {
        drop(self.update(now, |locked, _| self.remove(locked, place)));
    }

    /// A borrower that leaves is let off what it still owes.
    fn remove(&self, locked: &mut Locked, place: u64) -> Option<Waker> {
        if let Some((_, borrowed)) = locked.borrower.take_if(|(borrower, _)| *borrower == place) {
            for (limit, meter) in locked.limits(&self.meter).each() {
                let owed = meter.balance(limit, locked.now).min(0).unsigned_abs();
                meter.cancel(limit, owed.min(borrowed.into()));
            }
        }
        locked.line.remove(place)
    }
}

/// # Reservations
impl Quota {
    /// Takes permits that are due within the settings' wait. Those of several limits would be due at
    /// different times, so they have to be there now.
    pub fn reserve(&self, now: Nanos, cost: u32) -> Result<Option<Promise>, Decision> {
        let price = Price { cost, usage: None };
        let taken_now = || match self.decide(
            now,
            price,
            Patience {
                latest: now,
                waited: Nanos::ZERO,
                goes_first: false,
            },
        ) {
            Decision::Taken(_) => Ok(None),
            other => Err(other),
        };
        let promised = self.update(now, |locked, _| {
            let (amounts, max_wait) = (
                price.amounts(&locked.settings),
                locked.settings.max_wait.into(),
            );
            let is_free_in_fleet = cost == 0 && locked.settings.shared.is_some();
            if is_free_in_fleet
                || locked.can_never_fit(&amounts)
                || !locked.settings.has_one_plain_limit()
            {
                return None;
            } else if let Some(remote) = locked.refer(amounts, max_wait, true) {
                return Some(Err(remote));
            }
            let (limit, meter) = locked.limits(&self.meter).each().next()?;
            Some(
                match meter.reserve(limit, locked.now, cost, max_wait, locked.settings.borrowing) {
                    Ok((Nanos::ZERO, _)) => Ok(None),
                    Ok((wait, charged)) => Ok(Some(Promise {
                        wait,
                        charged,
                        place: locked.promises.add(charged),
                    })),
                    Err(wait) => Err(Decision::Refused(wait)),
                },
            )
        });
        promised.unwrap_or_else(taken_now)
    }

    pub fn cancel(&self, now: Nanos, promise: Promise) {
        self.update(now, |locked, _| {
            let Locked {
                settings,
                meters,
                promises,
                now,
                ..
            } = locked;
            let limits = Limits {
                limits: &settings.limits,
                meters,
                own: &self.meter,
                now: *now,
            };
            if let Some((limit, meter)) = limits.each().next() {
                let owed = meter.balance(limit, *now).min(0).unsigned_abs();
                meter.cancel(limit, promises.cancel(promise.place, promise.charged, owed));
            }
        });
    }
}
