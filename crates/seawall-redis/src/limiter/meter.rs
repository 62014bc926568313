//! A node's dealings in one limit: its lease, what the store had left, and its share for an outage.

use std::mem;
use std::time::{Duration, Instant};

use seawall::fleet::{Correction, Ruling};

use super::demand::Demand;
use super::period::Period;
use super::quota::{Quota, times};
use super::share::{Call, LocalShare};
use crate::WhenUnreachable;
use crate::link::{LinkState, RETRY_INTERVAL, Reply, micros};

/// A smooth limit's permits are only good for the moment of their grant. They can still be used this
/// much later, which is no more than a request can be delayed on its way.
const GRANT_LIFE: Duration = Duration::from_millis(20);

pub(super) struct Meter {
    pub quota: Quota,
    lease: u64,
    /// When the leased permits expire, which is never after the period's end on the store's clock.
    lease_ends: Instant,
    /// When the latest of them came.
    leased_at: Instant,
    /// The settings have changed since the lease was asked for, so the next request gives it back.
    is_lease_void: bool,
    period: Period,
    balance: StoreBalance,
    pub demand: Demand,
    share: LocalShare,
    /// What calls have used beyond their permits, which the store has yet to hear.
    debt: u64,
    /// The thousandths of permits that a smooth limit has yet to give back to the store.
    refund: u64,
    /// Permits that were taken before this stay spent.
    drained_at: Option<Instant>,
    asked: Asked,
}

/// What the store had left at its latest reply.
struct StoreBalance {
    left: u64,
    /// When there will be more.
    refills_at: Instant,
    /// Other nodes may give permits back, so it is asked again after this.
    trusted_until: Instant,
    /// The store gave a smaller batch than was asked for.
    is_low: bool,
}

/// What the request in flight has said, which is needed to read its reply.
#[derive(Clone, Copy, Default)]
struct Asked {
    spare: u64,
    held: u64,
    period: u64,
    is_smooth: bool,
}

/// # Calls
impl Meter {
    pub fn new(quota: Quota, now: Instant) -> Self {
        Self {
            lease: 0,
            lease_ends: now,
            leased_at: now,
            is_lease_void: false,
            period: Period::guessed(now, quota.period),
            balance: StoreBalance {
                left: quota.capacity(),
                refills_at: now,
                trusted_until: now,
                is_low: false,
            },
            demand: Demand::new(now),
            share: LocalShare::new(now),
            debt: 0,
            refund: 0,
            drained_at: None,
            asked: Asked::default(),
            quota,
        }
    }

    fn leased(&self, now: Instant) -> u64 {
        u64::from(now < self.lease_ends && !self.is_lease_void) * self.lease
    }

    /// A call that takes nothing from a limit still waits while that has nothing.
    pub fn covers(&self, cost: u64, now: Instant) -> bool {
        match cost {
            0 => {
                self.leased(now) + self.balance.left > 0
                    || (self.debt == 0 && now >= self.balance.refills_at)
            }
            _ => cost <= self.leased(now),
        }
    }

    pub fn take_from_lease(&mut self, cost: u64) {
        self.lease -= cost;
    }

    /// The soonest that the fleet can have `permits`, if the store has just said that it has too few.
    pub fn due(&self, permits: u64, now: Instant) -> Option<Instant> {
        let short = permits.checked_sub(self.balance.left + self.leased(now) + 1)?;
        let later = match self.quota.burst {
            Some(_) => self.quota.earning(short),
            None => times(self.quota.period, (short / self.quota.limit) as f64),
        };
        (now < self.balance.trusted_until).then(|| self.balance.refills_at + later)
    }

    /// Rules on a call while the store is out of reach. A grant or a promise is made by `commit`.
    pub fn rule_alone(&mut self, call: Call, link: &LinkState) -> (Ruling, LocalShare) {
        self.advance_period_alone(link);
        let (quota, mut share) = (&self.quota, self.share.clone());
        let ruling = match (link.settings().when_unreachable, quota.burst) {
            (WhenUnreachable::Refuse, _) => Ruling::Refused(Some(RETRY_INTERVAL)),
            (WhenUnreachable::Admit, _) => Ruling::Granted,
            (WhenUnreachable::Share, Some(burst)) => {
                share.take_smoothly(call, burst, quota, link.nodes)
            }
            (WhenUnreachable::Share, None) => {
                share.take_in_period(call, self.period.ends, quota, link.nodes)
            }
        };
        (ruling, share)
    }

    pub fn commit(&mut self, (ruling, share): (Ruling, LocalShare), cost: u64) {
        self.share = share;
        self.period.held += u64::from(ruling == Ruling::Granted) * cost;
    }

    pub fn correct(&mut self, correction: &Correction, link: &LinkState) {
        self.advance_period_alone(link);
        let (now, amount) = (link.now, correction.permits.unsigned_abs());
        let is_of_this_period =
            self.period.ends.saturating_duration_since(now) + correction.age <= self.quota.period;
        let is_after_drain = self.drained_at.is_none_or(|at| now - at > correction.age);
        if correction.permits < 0
            && !(is_after_drain && (is_of_this_period || self.quota.burst.is_some()))
        {
            return;
        }
        match (correction.permits, self.quota.burst) {
            _ if link.is_degraded => {
                self.share
                    .correct(correction.permits, now, &self.quota, link.nodes);
                self.period.held = self.period.held.saturating_add_signed(correction.permits);
            }
            (0.., _) => {
                let from_lease = amount.min(self.leased(now));
                self.lease -= from_lease;
                self.debt += amount - from_lease;
                self.balance.left = self.balance.left.saturating_sub(amount - from_lease);
            }
            (..0, None) => self.lease += amount,
            (..0, Some(_)) if !correction.is_unsent => self.refund += amount * 1000,
            (..0, Some(_)) if correction.age < GRANT_LIFE => {
                self.add_to_lease(amount, now - correction.age, now)
            }
            (..0, Some(_)) => self.refund_unused(amount, correction.age),
        }
    }

    /// For permits that the store has `granted_at` some moment, and charged for then.
    pub fn add_to_lease(&mut self, permits: u64, granted_at: Instant, now: Instant) {
        if self.quota.burst.is_some() && permits > 0 {
            if now >= self.lease_ends {
                self.give_back_above(0, now);
            }
            (self.lease_ends, self.leased_at) =
                (self.lease_ends.max(granted_at + GRANT_LIFE), granted_at);
        }
        self.lease += permits;
    }

    /// The limit has been earning them back while they lay unused, so that part is not given back.
    fn refund_unused(&mut self, permits: u64, unused: Duration) {
        let earned = unused.div_duration_f64(self.quota.period) * self.quota.limit as f64;
        self.refund += (permits * 1000).saturating_sub((earned * 1000.0) as u64);
    }

    fn give_back_above(&mut self, kept: u64, now: Instant) {
        let excess = self.lease.saturating_sub(kept);
        self.lease -= excess;
        match self.asked.is_smooth {
            true => self.refund_unused(excess, now.saturating_duration_since(self.leased_at)),
            false => self.period.held = self.period.held.saturating_sub(excess),
        }
    }
}

/// # The limit as a whole
impl Meter {
    fn advance_period_alone(&mut self, link: &LinkState) {
        if !link.is_degraded {
            return;
        } else if !self.share.has_promised() {
            self.period.shorten(link.now, self.quota.period);
        }
        if let Some(skipped) = self.period.advance(link.now, self.quota.period) {
            self.period.held = self.share.begin_period(self.share_of_period(link), skipped);
        }
    }

    fn share_of_period(&self, link: &LinkState) -> u64 {
        let number = self.period.number(self.quota.period);
        self.share.of_period(number, &self.quota, link.nodes)
    }

    pub fn drain(&mut self, link: &LinkState) {
        self.advance_period_alone(link);
        self.share.drain(link.now, &self.quota);
        self.drained_at = Some(link.now);
        self.forget_permits();
    }

    pub fn forget_permits(&mut self) {
        (self.lease, self.balance.left, self.refund) = (0, 0, 0);
    }

    /// Whether a drain at this moment was in the period that is still going on.
    pub fn is_in_period(&self, moment: Instant) -> bool {
        moment + self.quota.period > self.period.ends
    }

    pub fn reconfigure(&mut self, quota: Quota, link: &LinkState) {
        let before = mem::replace(&mut self.quota, quota);
        if before == self.quota {
            return;
        }
        (self.balance.trusted_until, self.is_lease_void) = (link.now, true);
        self.share.change_quota(link.now, &before, &self.quota);
        if self.quota.limit < before.limit {
            let unspent = self.share_of_period(link).saturating_sub(self.period.held);
            self.share.left = self.share.left.min(unspent);
        }
    }

    /// How many permits it could take now, and when the limit is whole again.
    pub fn balance(&self, link: &LinkState) -> (u64, Duration) {
        let (quota, is_over) = (&self.quota, link.now >= self.period.ends);
        let available = match (
            link.is_degraded,
            link.settings().when_unreachable,
            quota.burst,
        ) {
            (false, _, None) if is_over => quota.limit,
            (false, ..) => self.leased(link.now) + self.balance.left + self.refund / 1000,
            (_, WhenUnreachable::Refuse, _) => 0,
            (_, WhenUnreachable::Admit, _) => quota.limit,
            (.., Some(burst)) => self
                .share
                .available_smoothly(link.now, burst, quota, link.nodes),
            _ if is_over => self.share_of_period(link),
            _ => self.share.left,
        };
        let available = available.min(quota.capacity());
        match quota.burst {
            Some(burst) => (available, quota.earning(burst - available)),
            None => (
                available,
                self.period.ends.saturating_duration_since(link.now),
            ),
        }
    }

    /// Whether the store would miss nothing if it lost all word of this node.
    pub fn is_idle(&self) -> bool {
        self.lease == 0 && self.period.held == 0
    }

    pub fn begin_outage(&mut self, link: &LinkState) {
        let unclaimed = self.share_of_period(link).saturating_sub(self.period.held);
        (self.share).begin_outage(self.leased(link.now) + unclaimed.min(self.balance.left));
        self.give_back_above(0, link.now);
        // Demand is not tracked while degraded. Old figures would lease permits that nobody uses.
        self.demand = Demand::new(link.now);
    }
}

/// # Messages
impl Meter {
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

    /// When its lease needs a request, although no call is waiting.
    pub fn next_request_at(&self, link: &LinkState) -> Option<Instant> {
        match self.quota.burst {
            _ if self.debt > 0 || self.refund > 0 => Some(link.now),
            // What has not been used by then is worth giving back only if permits are slow to earn.
            Some(_) => (self.quota.earning(self.lease) > self.lease_ends - self.leased_at)
                .then_some(self.lease_ends),
            None if link.now >= self.lease_ends => None,
            None if !self.balance.is_low && self.lease < self.wanted_lease(link) / 2 => {
                Some(link.now)
            }
            None => (self.lease > 0).then(|| link.sent_at + self.quota.horizon),
        }
    }

    /// Its ten numbers for the script.
    pub fn next_request(&mut self, link: &LinkState) -> [u64; 10] {
        let (now, is_smooth) = (link.now, self.quota.burst.is_some());
        self.advance_period_alone(link);
        self.demand.advance(now, self.quota.horizon);
        let wanted_lease = self.wanted_lease(link);
        // A lease that is too small for the first queued call is added to what the store has left.
        let is_useless =
            !link.queue.is_empty() || link.is_leaving || (is_smooth && now >= self.lease_ends);
        if mem::take(&mut self.is_lease_void) || is_useless {
            self.give_back_above(0, now);
        }
        self.lease = self.leased(now);
        if !is_smooth && self.lease > wanted_lease.saturating_mul(2) {
            self.give_back_above(wanted_lease, now);
        }
        let spare = u64::from(!is_smooth || !link.queue.is_empty())
            * wanted_lease.saturating_sub(self.lease);
        let most_held = if link.is_rejoining() {
            self.share_of_period(link)
        } else {
            self.quota.limit
        };
        let (Period { held, id, .. }, quota) = (self.period, &self.quota);
        self.asked = Asked {
            spare,
            held,
            period: id,
            is_smooth,
        };
        let (debt, refund) = (mem::take(&mut self.debt), mem::take(&mut self.refund));
        [
            quota.limit,
            micros(quota.period),
            quota.burst.unwrap_or(0),
            spare,
            debt,
            refund,
            micros(quota.horizon),
            held,
            id,
            most_held,
        ]
    }

    /// Reads its six numbers. Returns whether the store has yet to hear of permits that were used meanwhile.
    pub fn handle_reply(&mut self, reply: &mut Reply, link: &LinkState) -> bool {
        let (spare, left, refill, life) =
            (reply.number(), reply.number(), reply.span(), reply.span());
        let (period, held) = (reply.number(), reply.number());
        let (now, horizon) = (link.now, self.quota.horizon);
        // Counting from when the request was sent errs early, as the store read its clock later.
        let (lease_ends, mut has_unreported) = (link.sent_at + life, false);
        let trusted_until = if self.asked.is_smooth {
            if spare > 0 {
                (self.lease_ends, self.leased_at) = (lease_ends, now);
            }
            // Asking for each permit as it is earned would take a round trip for each.
            now + refill.max(horizon.min(GRANT_LIFE))
        } else {
            has_unreported = self.update_period(life, period, held, link);
            // The store may cut short a period that is longer than this node's.
            self.lease_ends = lease_ends.min(link.sent_at + self.quota.period);
            // With periods this short, a permit would always expire before its reply arrived.
            if 2 * (now - link.sent_at) > self.quota.period {
                self.lease_ends = now + Duration::from_nanos(1);
            }
            lease_ends.min(now + horizon)
        };
        self.balance = StoreBalance {
            left: left.saturating_sub(self.debt),
            refills_at: now + refill,
            // The request may have been sent under the old settings.
            trusted_until: if self.is_lease_void {
                now
            } else {
                trusted_until
            },
            is_low: spare < self.asked.spare,
        };
        self.lease += spare;
        has_unreported
    }

    fn update_period(&mut self, time_left: Duration, id: u64, held: u64, link: &LinkState) -> bool {
        if id != self.period.id {
            self.lease = 0;
        }
        // A degraded link admits calls during the round trip, so the store's count may lag.
        let unreported = match self.period.id {
            own if own != id => 0,
            own if own == self.asked.period => self.period.held.saturating_sub(self.asked.held),
            _ => self.period.held,
        };
        self.period = Period {
            id,
            ends: link.now + time_left,
            held: held + unreported,
        };
        unreported > 0
    }
}
