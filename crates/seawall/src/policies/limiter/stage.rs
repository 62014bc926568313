//! A rate limiter as a stage of a call.
//!
//! An admission's ticket has the moment of its take, and below its flags how long the call has
//! waited for it in all. A pause's has the moment from which its wait counts, and its place in line.

use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::admission::{Decision, Looking, Patience};
use super::meter::Refund;
use super::quota::Price;
use super::{Limit, RateLimiter, Shared};
use crate::base::Nanos;
use crate::engine::{Account, CallContext, Exit, Halt, Pause, StageHooks, Ticket, Usage};
use crate::model::{Reason, Rejection};
use crate::observe::{EventKind, Identity};

const HOLDS_PERMITS: u64 = 1 << 62;
const GIVEN_BACK: u64 = 1 << 61;
/// The call has been counted as admitted before.
pub(super) const IS_REPEAT: u64 = 1 << 60;
/// Its permits are the store's. Asking for those is a wait of its own, so they are taken again only
/// once, or two shared limiters would keep each other going for ever.
pub(super) const IS_FROM_FLEET: u64 = 1 << 59;
/// The lowest bit of the call's attempts at the take, which shows whether one has started since.
const ODD_ATTEMPTS: u64 = 1 << 58;
const VALUE: u64 = ODD_ATTEMPTS - 1;

fn price(call: &CallContext) -> Price<'_> {
    Price {
        cost: call.options.cost,
        usage: call.usage(),
    }
}

#[inline(always)]
fn holding(call: &CallContext) -> u64 {
    HOLDS_PERMITS | (u64::from(call.attempts & 1) * ODD_ATTEMPTS)
}

impl StageHooks for RateLimiter {
    #[inline(always)]
    fn identity(&self) -> &Identity {
        &self.0.identity
    }

    #[inline(always)]
    fn try_enter(&self, call: &mut CallContext) -> Option<Result<Ticket, Rejection>> {
        let since = call.now(&self.0.identity.clock);
        if !self.0.quota.try_take(since, call.options.cost) {
            return None;
        }
        self.count_admission(Duration::ZERO);
        Some(Ok(Ticket {
            since,
            word: holding(call),
        }))
    }

    fn enter(&self, call: &mut CallContext) -> Result<Ticket, Halt> {
        call.usage().inspect(|usage| self.check_units(usage));
        self.take(call, Nanos::ZERO, 0)
    }

    fn give_back(&self, ticket: &mut Ticket, call: &mut CallContext) {
        if ticket.word & HOLDS_PERMITS == 0 {
            return;
        }
        let has_started = ticket.word & ODD_ATTEMPTS != holding(call) & ODD_ATTEMPTS;
        let why = if has_started {
            Refund::NotSent
        } else {
            Refund::NotStarted
        };
        let now = call.now(&self.0.identity.clock);
        self.0
            .quota
            .give_back(now, price(call), ticket.since, why)
            .send();
        if let Some(usage) = call.usage() {
            usage.remove_charge(&*self.0, ticket.since);
        }
        ticket.word = ticket.word & VALUE | GIVEN_BACK | IS_REPEAT;
    }

    fn keeps_permits_while_waiting(&self, ticket: Ticket) -> bool {
        ticket.word & IS_FROM_FLEET != 0 && ticket.word & IS_REPEAT != 0
    }

    fn take_again(&self, ticket: Ticket, call: &mut CallContext) -> Result<Ticket, Halt> {
        match ticket.word & GIVEN_BACK {
            0 => Ok(ticket),
            _ => self.take(call, Nanos(ticket.word & VALUE), ticket.word & IS_REPEAT),
        }
    }

    #[inline(always)]
    fn succeed(&self, _: Ticket, _: &mut CallContext) {}

    fn leave(&self, _: Ticket, _: &mut CallContext, exit: &mut Exit<'_>) -> Option<Pause> {
        if (self.0.quota.settings).read(|settings| exit.outcome.is_any_of(&settings.drain_on)) {
            self.drain();
        }
        None
    }

    fn admits_at(&self, now: Nanos) -> Nanos {
        now + self.0.quota.next_permit_in(now).unwrap_or_default()
    }

    fn kept_until(&self, now: Nanos) -> Nanos {
        self.0.quota.full_at(now)
    }

    fn poll_pause(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        context: &mut Context<'_>,
    ) -> Poll<Result<Ticket, Rejection>> {
        match ticket.is_remote() {
            true => self.poll_fleet(ticket, call, context),
            false => self
                .look(ticket, call, Some(context.waker().clone()))
                .map_or(Poll::Pending, Poll::Ready),
        }
    }

    fn next_look(&self, ticket: Ticket) -> Option<Nanos> {
        (!ticket.is_remote()).then(|| self.0.quota.next_look(ticket.word & VALUE))
    }

    fn end_pause(&self, ticket: Ticket, call: &mut CallContext) -> Result<Ticket, Rejection> {
        if ticket.is_remote() {
            self.0.remote.remove(ticket);
            return Err(self.refuse(Reason::RateLimited, None));
        }
        self.look(ticket, call, None)
            .expect("the last look decides")
    }

    fn abandon_pause(&self, ticket: Ticket, _: &mut CallContext) {
        if ticket.is_remote() {
            return drop(self.0.remote.remove(ticket));
        }
        self.0.waiting.fetch_sub(1, Relaxed);
        self.0.quota.leave_line(self.now(), ticket.word & VALUE);
    }
}

impl RateLimiter {
    /// Says once that a usage has none of the units that the limits count.
    fn check_units(&self, usage: &Usage) {
        let missing = self.0.quota.settings.read(|settings| {
            let units = || settings.limits.iter().filter_map(Limit::get_unit);
            units()
                .next()
                .filter(|_| !units().any(|unit| usage.has(unit)))
                .map(str::to_owned)
        });
        if let Some(unit) = missing
            && !self.0.has_missed_unit.swap(true, Relaxed)
        {
            self.0
                .identity
                .report(|| EventKind::UnitMissing { unit: unit.clone() });
        }
    }

    /// For a call that has `waited` for so long before.
    fn take(&self, call: &mut CallContext, waited: Nanos, flags: u64) -> Result<Ticket, Halt> {
        let now = call.now(&self.0.identity.clock);
        // A permit that comes at the deadline would be wasted.
        let latest = if call.options.may_wait {
            call.deadline() - Nanos(1)
        } else {
            now
        };
        let patience = Patience {
            latest,
            waited,
            goes_first: flags & IS_REPEAT != 0,
        };
        let arrival = Ticket {
            since: now - waited,
            word: flags,
        };
        match self.0.quota.decide(now, price(call), patience) {
            Decision::Waits { place, until } => {
                self.0.waiting.fetch_add(1, Relaxed);
                Err(Halt::Paused(Pause {
                    ticket: Ticket {
                        word: flags | place,
                        ..arrival
                    },
                    until,
                }))
            }
            Decision::Remote(request) => self.enter_fleet(&request, arrival, call),
            decision => self
                .conclude(decision, arrival, call)
                .map_err(Halt::Refused),
        }
    }

    fn look(
        &self,
        ticket: Ticket,
        call: &mut CallContext,
        waker: Option<Waker>,
    ) -> Option<Result<Ticket, Rejection>> {
        let clock = &self.0.identity.clock;
        let now = call.now(clock);
        let waiter = Looking {
            place: ticket.word & VALUE,
            price: price(call),
            since: ticket.since,
            has_real_timer: clock.is_system(),
        };
        let decision = self.0.quota.look(now, waiter, waker)?;
        self.0.waiting.fetch_sub(1, Relaxed);
        Some(self.conclude(decision, ticket, call))
    }

    /// Ends a wait that began with the ticket `arrival`.
    pub(super) fn conclude(
        &self,
        decision: Decision,
        arrival: Ticket,
        call: &mut CallContext,
    ) -> Result<Ticket, Rejection> {
        let waited = call.now(&self.0.identity.clock) - arrival.since;
        let word = arrival.word & (IS_REPEAT | IS_FROM_FLEET) | waited.0.min(VALUE);
        match decision {
            Decision::Taken(since) => {
                if word & IS_REPEAT == 0 {
                    self.count_admission(waited.duration());
                }
                if let Some(usage) = call.usage() {
                    usage.add_charge(self.0.clone(), since);
                }
                Ok(Ticket {
                    since,
                    word: word | holding(call),
                })
            }
            Decision::Refused(wait) => Err(self.refuse(Reason::RateLimited, wait.finite())),
            Decision::TooCostly => Err(self.refuse(Reason::CostTooHigh, None)),
            // The limiter has become shared while the call was in line, so it has to ask afresh.
            Decision::Waits { .. } | Decision::Remote(_) => Ok(Ticket {
                word: word | GIVEN_BACK,
                ..arrival
            }),
        }
    }
}

impl Account for Shared {
    fn settle(&self, unit: &str, taken_at: Nanos, charged: u32, used: u32) {
        let more = i64::from(used) - i64::from(charged);
        (self.quota)
            .settle(self.identity.clock.now(), unit, taken_at, more)
            .send();
    }
}
