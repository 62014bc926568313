//! When a rate limiter sends a request, what it asks for, and how it applies the reply.

use std::mem;
use std::time::{Duration, Instant};

use seawall::fleet::Ruling;

use super::demand::Demand;
use super::period::Period;
use super::share::Call;
use super::{LimiterProtocol, StoreBalance};
use crate::link::{FOREVER, LinkState, Protocol, Reply, Request, micros, script};

const CALLS_PER_MESSAGE: usize = 1024;
/// While the store has no permits, calls are collected for this long to share one request.
const BATCH_DELAY: Duration = Duration::from_millis(10);

/// What the request in flight asks for, which is needed to read its reply.
#[derive(Default)]
pub(super) struct InFlight {
    /// The id and the cost of each queued call.
    calls: Vec<(u64, u64)>,
    spare: u64,
    held: u64,
    period: u64,
    is_smooth: bool,
}

impl LimiterProtocol {
    /// How many permits the node should hold for the calls that it expects.
    fn wanted_lease(&self, link: &LinkState) -> u64 {
        if link.is_leaving || link.is_degraded {
            return 0;
        }
        let (expected, horizon) = (self.demand.expected(), self.quota.horizon);
        match (
            self.quota.burst,
            self.period.ends.checked_duration_since(link.now),
        ) {
            (Some(burst), _) => expected.min(burst / 2),
            (None, Some(left)) if left < horizon => {
                (expected as f64 * left.div_duration_f64(horizon)) as u64
            }
            (None, _) => expected,
        }
    }

    /// Gives back the leased permits beyond `kept`. A smooth limiter loses them instead.
    fn give_back_above(&mut self, kept: u64) {
        let excess = self.lease.saturating_sub(kept);
        self.lease -= excess;
        if !self.in_flight.is_smooth {
            self.period.held = self.period.held.saturating_sub(excess);
        }
    }

    fn update_period(&mut self, time_left: Duration, id: u64, held: u64, link: &LinkState) {
        if id != self.period.id {
            self.lease = 0;
        }
        // A degraded link admits calls during the round trip, so the store's count may lag.
        let unreported = match self.period.id {
            own if own != id => 0,
            own if own == self.in_flight.period => {
                self.period.held.saturating_sub(self.in_flight.held)
            }
            _ => self.period.held,
        };
        self.has_unsent_changes |= unreported > 0;
        self.period = Period {
            id,
            ends: link.now + time_left,
            held: held + unreported,
        };
    }

    fn answer_calls(&mut self, reply: &mut Reply, link: &mut LinkState) {
        // With periods this short, a permit would always expire before its reply arrived.
        let outlasts_period = 2 * (link.now - link.sent_at) > self.quota.period;
        for (id, cost) in mem::take(&mut self.in_flight.calls) {
            let Some(wait) = reply.signed() else { return };
            let span = Duration::from_micros(wait.unsigned_abs()).min(FOREVER);
            match wait {
                0 if self.in_flight.is_smooth || outlasts_period => {
                    link.queue.answer(id, Ruling::Granted);
                }
                // The permits go through the lease, so that they expire if their period ended
                // during the round trip.
                0 => self.lease += cost,
                1.. => link.queue.answer(id, Ruling::Promised(span)),
                _ => link.queue.answer(id, Ruling::Refused(Some(span))),
            }
        }
    }
}

/// Offers each queued call to `judge` in order, and answers those that it rules on.
fn review(link: &mut LinkState, mut judge: impl FnMut(Call, &LinkState) -> Option<Ruling>) {
    let (mut queue, now) = (mem::take(&mut link.queue), link.now);
    queue.review(|_, waiter| {
        let (cost, until) = (waiter.cost.into(), waiter.until);
        judge(Call { cost, now, until }, link)
    });
    link.queue = queue;
}

impl Protocol for LimiterProtocol {
    const KIND: &str = "limiter";
    const KEYS: &[&str] = &["period", "holders", "smooth", "cuts"];

    fn next_request_at(&self, link: &LinkState) -> Option<Instant> {
        let now = link.now;
        if self.has_unsent_changes || self.drained_at.is_some() {
            return Some(now);
        }
        if let Some((_, first)) = link.queue.first() {
            let delay = BATCH_DELAY.min(link.settings().timeout / 4);
            return Some(match self.is_exhausted(first.cost.into(), now) {
                true => self.balance.refills_at.min(link.sent_at + delay),
                false => now,
            });
        }
        if self.quota.burst.is_some() || now >= self.lease_ends {
            return None;
        }
        if !self.balance.is_low && self.lease < self.wanted_lease(link) / 2 {
            return Some(now);
        }
        (self.lease > 0).then(|| link.sent_at + self.quota.horizon)
    }

    fn next_request(&mut self, link: &mut LinkState) -> Request {
        let (now, quota) = (link.now, self.quota);
        if link.is_degraded {
            self.advance_period_locally(link);
        }
        if mem::take(&mut self.is_lease_void) {
            self.give_back_above(0);
        }
        self.lease = self.leased(now);
        self.demand.advance(now, quota.horizon);
        let wanted_lease = self.wanted_lease(link);
        if !link.queue.is_empty() {
            // The lease is too small for the first queued call. Giving it back lets the store add
            // it to what it has left.
            self.give_back_above(0);
        } else if self.lease > wanted_lease.saturating_mul(2) && quota.burst.is_none() {
            self.give_back_above(wanted_lease);
        }
        let tops_up = quota.burst.is_none() || !link.queue.is_empty();
        let spare = u64::from(tops_up) * wanted_lease.saturating_sub(self.lease);

        // A drain that the store missed means nothing once its period is over.
        let is_current = |at: &Instant| !link.is_degraded || *at + quota.period > self.period.ends;
        self.drained_at = self.drained_at.filter(is_current);
        let drains = self.drained_at.is_some().into();
        let mut numbers = vec![quota.limit, micros(quota.period), drains, spare];
        let script = if let Some(burst) = quota.burst {
            numbers.extend([burst, micros(quota.horizon)]);
            script!("smooth.lua")
        } else {
            let most = match link.is_rejoining() {
                true => self.share_of_period(link),
                false => quota.limit,
            };
            numbers.extend([self.period.held, self.period.id, most]);
            script!("periodic.lua")
        };
        let calls = || link.queue.iter().take(CALLS_PER_MESSAGE);
        numbers.extend(calls().flat_map(|(_, call)| [call.cost.into(), micros(call.until - now)]));
        self.has_unsent_changes = false;
        self.in_flight = InFlight {
            calls: calls().map(|(id, call)| (id, call.cost.into())).collect(),
            spare,
            held: self.period.held,
            period: self.period.id,
            is_smooth: quota.burst.is_some(),
        };
        Request { script, numbers }
    }

    fn handle_reply(&mut self, reply: &mut Reply, link: &mut LinkState) {
        let (spare, left, refill, life) =
            (reply.number(), reply.number(), reply.span(), reply.span());
        let (period, held) = (reply.number(), reply.number());
        let (now, horizon) = (link.now, self.quota.horizon);
        // Counting from when the request was sent errs early, as the store read its clock later.
        let lease_ends = link.sent_at + life;
        let (refills_at, trusted_until) = if self.in_flight.is_smooth {
            if spare > 0 {
                self.lease_ends = lease_ends;
            }
            // Asking for each permit as it is earned would take a round trip for each.
            let refills_at = now + refill.max(horizon.min(2 * BATCH_DELAY));
            (refills_at, refills_at)
        } else {
            self.update_period(life, period, held, link);
            // The store may cut short a period that is longer than this node's.
            self.lease_ends = lease_ends.min(link.sent_at + self.quota.period);
            (now + refill, lease_ends.min(now + horizon))
        };
        self.balance = StoreBalance {
            left,
            refills_at,
            trusted_until,
            is_low: spare < self.in_flight.spare,
        };
        if self.is_lease_void {
            // The request was sent under the old settings.
            self.balance.trusted_until = now;
        }
        self.lease += spare;
        self.answer_calls(reply, link);
        self.drained_at = self.drained_at.filter(|at| *at > link.sent_at);
        if self.drained_at.is_some() {
            (self.lease, self.balance.left) = (0, 0);
        }
        review(link, |call, _| self.try_decide(call, true));
    }

    fn on_degraded(&mut self, link: &mut LinkState) {
        let unclaimed = self.share_of_period(link).saturating_sub(self.period.held);
        (self.share).begin_outage(self.leased(link.now) + unclaimed.min(self.balance.left));
        self.give_back_above(0);
        // Demand is not tracked while degraded. Old figures would lease permits that nobody uses.
        self.demand = Demand::new(link.now);
        review(link, |call, link| Some(self.decide_locally(call, link)));
    }
}
