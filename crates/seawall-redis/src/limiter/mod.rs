//! A rate limiter's link: permits leased from the store in batches.
//!
//! A call is decided here if the lease covers it, or if the store has just said that nothing is
//! left. Otherwise it joins the line, and the next message asks for it and for a new batch.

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
use crate::link::{Decision, FOREVER, Link, RETRY, Scene};
use demand::Demand;
use period::Period;
use protocol::Asked;
use quota::Pace;
use share::{Call, Share};

/// Further calls are refused while this many are waiting for the store.
const LONGEST_LINE: usize = 16_384;

pub(crate) struct Permits {
    pace: Pace,
    lease: u64,
    /// Never later than the end of the period on the store's clock.
    lease_ends: Instant,
    /// The lease, and any on its way, is from other settings. The next message gives it back.
    is_lease_void: bool,
    period: Period,
    pool: Pool,
    demand: Demand,
    share: Share,
    asked: Asked,
    /// Set by each drain, until the store has heard of it.
    drained_at: Option<Instant>,
    /// It has used permits, or taken settings, that the store has not heard of.
    has_news: bool,
}

/// What the store had left at its latest reply.
struct Pool {
    left: u64,
    /// When there will be more.
    refills_at: Instant,
    /// Other nodes may give permits back, so it is asked again after this.
    trusted_until: Instant,
    /// It gave a smaller batch than was asked for.
    is_low: bool,
}

impl Permits {
    pub fn new(settings: &RateLimiterSettings) -> Self {
        let (pace, now) = (Pace::new(settings), Instant::now());
        Self {
            pace,
            lease: 0,
            lease_ends: now,
            is_lease_void: false,
            period: Period::guessed(now, pace.period),
            pool: Pool {
                left: pace.burst.unwrap_or(pace.limit),
                refills_at: now,
                trusted_until: now,
                is_low: false,
            },
            demand: Demand::new(now),
            share: Share::new(now),
            asked: Asked::default(),
            drained_at: None,
            has_news: false,
        }
    }

    fn leased(&self, now: Instant) -> u64 {
        u64::from(now < self.lease_ends && !self.is_lease_void) * self.lease
    }

    /// Whether the store is known not to have the rest of `cost`.
    fn is_dry(&self, cost: u64, now: Instant) -> bool {
        now < self.pool.trusted_until && cost > self.pool.left + self.leased(now)
    }

    /// The ruling on a call, unless that needs the store.
    fn try_decide(&mut self, Call { cost, now, until }: Call, is_first: bool) -> Option<Ruling> {
        if is_first && cost <= self.leased(now) {
            self.lease -= cost;
            return Some(Ruling::Granted);
        }
        let is_hopeless = self.is_dry(cost, now) && until < self.pool.refills_at;
        is_hopeless.then(|| Ruling::Refused(Some(self.pool.refills_at - now)))
    }

    fn decide(&mut self, permits: u32, patience: Duration, scene: &mut Scene) -> Decision {
        let (cost, now) = (u64::from(permits), scene.now);
        let until = now + patience.min(FOREVER);
        let call = Call { cost, now, until };
        if scene.is_degraded {
            return Decision::Made(self.decide_alone(call, scene));
        }
        self.demand.add(cost, now, self.pace.horizon);
        match self.try_decide(call, scene.line.is_empty()) {
            Some(ruling) => Decision::Made(ruling),
            None if scene.line.len() >= LONGEST_LINE => Decision::Made(Ruling::Refused(None)),
            None => Decision::Queued(scene.line.join(permits, until, Some(now))),
        }
    }

    fn decide_alone(&mut self, call: Call, scene: &Scene) -> Ruling {
        let (pace, nodes) = (self.pace, scene.nodes);
        self.keep_time_alone(scene);
        let ruling = match (scene.settings().when_unreachable, pace.burst) {
            (WhenUnreachable::Refuse, _) => Ruling::Refused(Some(RETRY)),
            (WhenUnreachable::Admit, _) => Ruling::Granted,
            (WhenUnreachable::Share, Some(burst)) => {
                self.share.take_smoothly(call, burst, &pace, nodes)
            }
            (WhenUnreachable::Share, None) => {
                (self.share).take_in_period(call, self.period.ends, &pace, nodes)
            }
        };
        if ruling == Ruling::Granted {
            self.period.held += call.cost;
        }
        ruling
    }

    fn keep_time_alone(&mut self, scene: &Scene) {
        if scene.is_degraded && !self.share.has_promised() {
            self.period.shorten(scene.now, self.pace.period);
        }
        if let Some(skipped) = self.period.advance(scene.now, self.pace.period) {
            let permits = self.share_of_period(scene);
            self.period.held = self.share.begin_period(permits, skipped);
        }
    }

    fn share_of_period(&self, scene: &Scene) -> u64 {
        let number = self.period.number(self.pace.period);
        self.share.of_period(number, &self.pace, scene.nodes)
    }

    fn drain(&mut self, scene: &Scene) {
        self.keep_time_alone(scene);
        (self.lease, self.pool.left) = (0, 0);
        self.share.drain(scene.now, &self.pace);
        self.drained_at = Some(scene.now);
    }

    fn reconfigure(&mut self, pace: Pace, scene: &Scene) {
        let before = mem::replace(&mut self.pace, pace);
        if before == pace {
            return;
        }
        self.pool.trusted_until = scene.now;
        self.has_news = true;
        self.is_lease_void = true;
        self.share.change_pace(scene.now, &before, &pace);
        if pace.limit < before.limit {
            let unspent = self.share_of_period(scene).saturating_sub(self.period.held);
            self.share.left = self.share.left.min(unspent);
        }
    }

    fn available(&self, scene: &Scene) -> u64 {
        let is_over = scene.now >= self.period.ends;
        match (
            scene.is_degraded,
            scene.settings().when_unreachable,
            self.pace.burst,
        ) {
            (false, _, None) if is_over => self.pace.limit,
            (false, ..) => self.leased(scene.now) + self.pool.left,
            (_, WhenUnreachable::Refuse, _) => 0,
            (_, WhenUnreachable::Admit, _) => self.pace.limit,
            (.., Some(burst)) => self
                .share
                .saved_up(scene.now, burst, &self.pace, scene.nodes),
            _ if is_over => self.share_of_period(scene),
            _ => self.share.left,
        }
    }
}

impl LimiterLink for Link<Permits> {
    fn take(&self, claim: &Claim) -> Answer {
        self.admit(|permits, scene| permits.decide(claim.permits(), claim.patience(), scene))
    }

    fn drain(&self) {
        self.with(|permits, scene| permits.drain(scene));
    }

    fn available(&self) -> u32 {
        self.with(|permits, scene| permits.available(scene).min(permits.pace.limit) as u32)
    }

    fn reconfigure(&self, settings: &RateLimiterSettings) {
        self.with(|permits, scene| permits.reconfigure(Pace::new(settings), scene));
    }
}
