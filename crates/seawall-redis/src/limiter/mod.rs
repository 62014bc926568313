//! A rate limiter's link: permits leased from the store in batches.
//!
//! A call is decided locally if the lease covers it, or if the store has just said that nothing is
//! left. Otherwise it is queued, and the next request asks for its permits and for a new batch.

mod demand;
mod period;
mod protocol;
mod quota;
mod share;

use std::mem;
use std::time::{Duration, Instant};

use seawall::RateLimiterSettings;
use seawall::fleet::{Answer, Claim, LimiterLink, Ruling};

use crate::WhenUnreachable;
use crate::link::{Decision, FOREVER, Link, LinkState, RETRY_INTERVAL};
use demand::Demand;
use period::Period;
use protocol::InFlight;
use quota::Quota;
use share::{Call, LocalShare};

/// Further calls are refused while this many are waiting for the store.
const MAX_QUEUED: usize = 16_384;

pub(crate) struct LimiterProtocol {
    quota: Quota,
    lease: u64,
    /// When the leased permits expire, which is never after the period's end on the store's clock.
    lease_ends: Instant,
    /// The settings have changed since the lease was asked for, so the next request gives it back.
    is_lease_void: bool,
    period: Period,
    balance: StoreBalance,
    demand: Demand,
    share: LocalShare,
    in_flight: InFlight,
    /// When the limiter was last drained, until the store has acknowledged that.
    drained_at: Option<Instant>,
    /// The node has used permits, or has new settings, that the store does not know of yet.
    has_unsent_changes: bool,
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

impl LimiterProtocol {
    pub fn new(settings: &RateLimiterSettings) -> Self {
        let (quota, now) = (Quota::new(settings), Instant::now());
        Self {
            quota,
            lease: 0,
            lease_ends: now,
            is_lease_void: false,
            period: Period::guessed(now, quota.period),
            balance: StoreBalance {
                left: quota.burst.unwrap_or(quota.limit),
                refills_at: now,
                trusted_until: now,
                is_low: false,
            },
            demand: Demand::new(now),
            share: LocalShare::new(now),
            in_flight: InFlight::default(),
            drained_at: None,
            has_unsent_changes: false,
        }
    }

    fn leased(&self, now: Instant) -> u64 {
        u64::from(now < self.lease_ends && !self.is_lease_void) * self.lease
    }

    /// Whether the lease and the store's last known balance together fall short of `cost`.
    fn is_exhausted(&self, cost: u64, now: Instant) -> bool {
        now < self.balance.trusted_until && cost > self.balance.left + self.leased(now)
    }

    /// The ruling on a call, unless that needs the store.
    fn try_decide(&mut self, Call { cost, now, until }: Call, is_first: bool) -> Option<Ruling> {
        if is_first && cost <= self.leased(now) {
            self.lease -= cost;
            return Some(Ruling::Granted);
        }
        let is_too_late = self.is_exhausted(cost, now) && until < self.balance.refills_at;
        is_too_late.then(|| Ruling::Refused(Some(self.balance.refills_at - now)))
    }

    fn decide(&mut self, permits: u32, max_wait: Duration, link: &mut LinkState) -> Decision {
        let (cost, now) = (u64::from(permits), link.now);
        let until = now + max_wait.min(FOREVER);
        let call = Call { cost, now, until };
        if link.is_degraded {
            return Decision::Made(self.decide_locally(call, link));
        }
        self.demand.add(cost, now, self.quota.horizon);
        match self.try_decide(call, link.queue.is_empty()) {
            Some(ruling) => Decision::Made(ruling),
            None if link.queue.len() >= MAX_QUEUED => Decision::Made(Ruling::Refused(None)),
            None => Decision::Queued(link.queue.join(permits, until, Some(now))),
        }
    }

    fn decide_locally(&mut self, call: Call, link: &LinkState) -> Ruling {
        let (quota, nodes) = (self.quota, link.nodes);
        self.advance_period_locally(link);
        let ruling = match (link.settings().when_unreachable, quota.burst) {
            (WhenUnreachable::Refuse, _) => Ruling::Refused(Some(RETRY_INTERVAL)),
            (WhenUnreachable::Admit, _) => Ruling::Granted,
            (WhenUnreachable::Share, Some(burst)) => {
                self.share.take_smoothly(call, burst, &quota, nodes)
            }
            (WhenUnreachable::Share, None) => {
                (self.share).take_in_period(call, self.period.ends, &quota, nodes)
            }
        };
        if ruling == Ruling::Granted {
            self.period.held += call.cost;
        }
        ruling
    }

    fn advance_period_locally(&mut self, link: &LinkState) {
        if link.is_degraded && !self.share.has_promised() {
            self.period.shorten(link.now, self.quota.period);
        }
        if let Some(skipped) = self.period.advance(link.now, self.quota.period) {
            let permits = self.share_of_period(link);
            self.period.held = self.share.begin_period(permits, skipped);
        }
    }

    fn share_of_period(&self, link: &LinkState) -> u64 {
        let number = self.period.number(self.quota.period);
        self.share.of_period(number, &self.quota, link.nodes)
    }

    fn drain(&mut self, link: &LinkState) {
        self.advance_period_locally(link);
        (self.lease, self.balance.left) = (0, 0);
        self.share.drain(link.now, &self.quota);
        self.drained_at = Some(link.now);
    }

    fn reconfigure(&mut self, quota: Quota, link: &LinkState) {
        let before = mem::replace(&mut self.quota, quota);
        if before == quota {
            return;
        }
        self.balance.trusted_until = link.now;
        self.has_unsent_changes = true;
        self.is_lease_void = true;
        self.share.change_quota(link.now, &before, &quota);
        if quota.limit < before.limit {
            let unspent = self.share_of_period(link).saturating_sub(self.period.held);
            self.share.left = self.share.left.min(unspent);
        }
    }

    fn available(&self, link: &LinkState) -> u64 {
        let is_over = link.now >= self.period.ends;
        match (
            link.is_degraded,
            link.settings().when_unreachable,
            self.quota.burst,
        ) {
            (false, _, None) if is_over => self.quota.limit,
            (false, ..) => self.leased(link.now) + self.balance.left,
            (_, WhenUnreachable::Refuse, _) => 0,
            (_, WhenUnreachable::Admit, _) => self.quota.limit,
            (.., Some(burst)) => {
                self.share
                    .available_smoothly(link.now, burst, &self.quota, link.nodes)
            }
            _ if is_over => self.share_of_period(link),
            _ => self.share.left,
        }
    }
}

impl LimiterLink for Link<LimiterProtocol> {
    fn take(&self, claim: &Claim) -> Answer {
        self.admit(|permits, link| permits.decide(claim.permits(), claim.patience(), link))
    }

    fn drain(&self) {
        self.with(|permits, link| permits.drain(link));
    }

    fn available(&self) -> u32 {
        self.with(|permits, link| permits.available(link).min(permits.quota.limit) as u32)
    }

    fn reconfigure(&self, settings: &RateLimiterSettings) {
        self.with(|permits, link| permits.reconfigure(Quota::new(settings), link));
    }
}
