//! A rate limiter's link: permits leased from the store in batches.
//!
//! A call is decided locally if the leases cover it, or if the store has just said that nothing is
//! left. Otherwise it is queued, and the next request asks for its permits and for a new batch. A call
//! that may wait stays in the queue until the store has its permits, and holds none meanwhile.

mod demand;
mod meter;
mod period;
mod protocol;
mod quota;
mod share;

use std::mem;
use std::time::{Duration, Instant};

use seawall::RateLimiterSettings;
use seawall::fleet::{Answer, Claim, Correction, LimiterLink, Ruling};

use crate::WhenUnreachable;
use crate::link::{Decision, FOREVER, Link, LinkState};
use meter::Meter;
use quota::Quota;
use share::Call;

/// Further calls are refused while this many are waiting.
const MAX_QUEUED: usize = 16_384;

pub(crate) struct LimiterProtocol {
    meters: Vec<Meter>,
    borrows: bool,
    /// The ids of the calls that the request in flight asks about, unless the limits have changed since.
    asked_about: Option<Vec<(u64, Claim)>>,
    /// When to ask again for the calls that are waiting for permits.
    asks_at: Instant,
    /// When the limiter was last drained, until the store has acknowledged that.
    drained_at: Option<Instant>,
    /// The node has used permits, or has new settings, that the store does not know of yet.
    has_unsent_changes: bool,
}

/// What a call needs of each limit, in their order.
fn costs(claim: &Claim) -> impl Iterator<Item = u64> {
    claim
        .amounts()
        .iter()
        .map(|it| u64::from(*it))
        .chain(std::iter::repeat(0))
}

fn quotas(settings: &RateLimiterSettings) -> Vec<Quota> {
    settings
        .get_limits()
        .iter()
        .enumerate()
        .map(Quota::new)
        .collect()
}

impl LimiterProtocol {
    pub fn new(settings: &RateLimiterSettings) -> Self {
        let now = Instant::now();
        Self {
            meters: quotas(settings)
                .into_iter()
                .map(|quota| Meter::new(quota, now))
                .collect(),
            borrows: settings.get_borrowing(),
            asked_about: None,
            asks_at: now,
            drained_at: None,
            has_unsent_changes: false,
        }
    }

    fn try_take_from_leases(&mut self, claim: &Claim, now: Instant) -> bool {
        let is_covered = self
            .meters
            .iter()
            .zip(costs(claim))
            .all(|(meter, cost)| meter.covers(cost, now));
        if is_covered {
            (self.meters.iter_mut().zip(costs(claim)))
                .for_each(|(meter, cost)| meter.take_from_lease(cost));
        }
        is_covered
    }

    /// The soonest that a call can start, if that is known to be later. Each of the calls `ahead` of
    /// it needs at least one permit.
    fn due(&self, claim: &Claim, ahead: usize, now: Instant) -> Option<Instant> {
        let each = self.meters.iter().zip(costs(claim));
        each.filter_map(|(meter, cost)| meter.due(cost.max(1) + cost.min(1) * ahead as u64, now))
            .max()
    }

    fn decide(&mut self, claim: &Claim, link: &mut LinkState) -> Decision {
        let (now, ahead) = (link.now, link.queue.len());
        let until = now + claim.patience().min(FOREVER);
        let (is_patient, must_queue) = (
            until > now && !claim.wants_promise(),
            ahead > 0 && !claim.wants_promise(),
        );
        let due = if link.is_degraded {
            match (!must_queue).then(|| self.rule_alone(claim, until, link)) {
                Some(Ruling::Refused(Some(wait)))
                    if link.settings().when_unreachable == WhenUnreachable::Share =>
                {
                    Some(now + wait)
                }
                Some(ruling) => return Decision::Made(ruling),
                None => Some(self.asks_at.max(now + Duration::from_nanos(1))),
            }
        } else {
            for (meter, cost) in self.meters.iter_mut().zip(costs(claim)) {
                meter.demand.add(cost, now, meter.quota.horizon);
            }
            if ahead == 0 && self.try_take_from_leases(claim, now) {
                return Decision::Made(Ruling::Granted);
            }
            self.due(claim, if must_queue { ahead } else { 0 }, now)
        };
        if due > Some(until) || ahead >= MAX_QUEUED {
            return Decision::Made(Ruling::Refused(
                due.map(|due| due.saturating_duration_since(now)),
            ));
        } else if ahead == 0 {
            self.asks_at = due.unwrap_or(now);
        }
        let awaits_store = !(link.is_degraded || (is_patient && ahead > 0));
        Decision::Queued(link.queue.join(claim, until, awaits_store.then_some(now)))
    }

    /// Takes from the node's share of every limit, or of none.
    fn rule_alone(&mut self, claim: &Claim, until: Instant, link: &LinkState) -> Ruling {
        let (now, until) = (
            link.now,
            if claim.wants_promise() {
                until
            } else {
                link.now
            },
        );
        let each = self.meters.iter_mut().zip(costs(claim));
        let rulings = Vec::from_iter(
            each.map(|(meter, cost)| meter.rule_alone(Call { cost, now, until }, link)),
        );
        let gravity = |ruling: &Ruling| match *ruling {
            Ruling::Refused(wait) => (2, wait),
            Ruling::Promised(wait) => (1, Some(wait)),
            _ => (0, None),
        };
        let ruling = rulings
            .iter()
            .map(|(ruling, _)| *ruling)
            .max_by_key(gravity)
            .unwrap_or(Ruling::Granted);
        if !matches!(ruling, Ruling::Refused(_)) {
            for ((meter, cost), own) in self.meters.iter_mut().zip(costs(claim)).zip(rulings) {
                meter.commit(own, cost);
            }
        }
        ruling
    }

    /// Admits the calls at the front of the queue that the leases cover.
    fn serve_from_leases(&mut self, link: &mut LinkState) {
        while let Some((id, first)) = link.queue.first()
            && self.try_take_from_leases(&first.claim, link.now)
        {
            link.queue.answer(id, Ruling::Granted);
        }
    }

    fn correct(&mut self, correction: &Correction, link: &mut LinkState) {
        if let Some(meter) = self.meters.get_mut(correction.limit) {
            meter.correct(correction, link);
        }
        // A permit that a stage further in has turned back is not passed on at once, or every waiter
        // would be drawn after it and be turned back too.
        if !correction.is_unsent {
            self.asks_at = link.now;
        }
    }

    fn reconfigure(&mut self, settings: &RateLimiterSettings, link: &mut LinkState) {
        let quotas = quotas(settings);
        self.borrows = settings.get_borrowing();
        if self.meters.iter().map(|it| &it.quota).eq(&quotas) {
            return;
        }
        (self.has_unsent_changes, self.asks_at) = (true, link.now);
        // A queued call's costs go by the order of the limits, and so does the reply that is on its way.
        let is_rearranged = !self
            .meters
            .iter()
            .map(|it| &it.quota.key_prefix)
            .eq(quotas.iter().map(|it| &it.key_prefix));
        let mut before = mem::take(&mut self.meters);
        for quota in quotas {
            let found = before
                .iter()
                .position(|it| it.quota.key_prefix == quota.key_prefix);
            let mut meter = found.map_or_else(
                || Meter::new(quota.clone(), link.now),
                |index| before.remove(index),
            );
            meter.reconfigure(quota, link);
            self.meters.push(meter);
        }
        self.asked_about.take_if(|_| is_rearranged);
        link.queue.review(|_, call| {
            let fits = self.borrows
                || self
                    .meters
                    .iter()
                    .zip(costs(&call.claim))
                    .all(|(it, cost)| cost <= it.quota.capacity());
            (is_rearranged || !fits).then_some(Ruling::Refused(None))
        });
    }
}

impl LimiterLink for Link<LimiterProtocol> {
    fn take(&self, claim: &Claim) -> Answer {
        self.admit(|permits, link| permits.decide(claim, link))
    }

    fn correct(&self, correction: &Correction) {
        self.with(|permits, link| permits.correct(correction, link));
    }

    fn drain(&self) {
        self.with(|permits, link| {
            permits
                .meters
                .iter_mut()
                .for_each(|meter| meter.drain(link));
            permits.drained_at = Some(link.now);
        });
    }

    fn available(&self) -> u32 {
        self.balance(0).map_or(0, |(available, _)| available)
    }

    fn balance(&self, limit: usize) -> Option<(u32, Duration)> {
        let (available, resets_in) =
            self.with(|permits, link| Some(permits.meters.get(limit)?.balance(link)))?;
        Some((available as u32, resets_in))
    }

    fn reconfigure(&self, settings: &RateLimiterSettings) {
        self.with_policy_locked(|permits, link| permits.reconfigure(settings, link));
    }
}
