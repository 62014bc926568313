//! When a rate limiter turns to the store, what it asks, and what it makes of the reply.

use std::mem;
use std::time::{Duration, Instant};

use seawall::fleet::Ruling;

use super::demand::Demand;
use super::period::Period;
use super::share::Call;
use super::{Permits, Pool};
use crate::link::{FOREVER, Party, Question, Reply, Scene, micros, script};

const CALLS_PER_MESSAGE: usize = 1024;
/// Calls that will have to wait for their permits anyway are gathered for this long.
const GATHERING: Duration = Duration::from_millis(10);

/// What the message under way says.
#[derive(Default)]
pub(super) struct Asked {
    /// A place in the line and a cost.
    calls: Vec<(u64, u64)>,
    spare: u64,
    held: u64,
    period: u64,
    is_smooth: bool,
}

impl Permits {
    /// The lease that it would like to hold.
    fn batch(&self, scene: &Scene) -> u64 {
        if scene.is_leaving || scene.is_degraded {
            return 0;
        }
        let (expected, horizon) = (self.demand.expected(), self.pace.horizon);
        match (
            self.pace.burst,
            self.period.ends.checked_duration_since(scene.now),
        ) {
            (Some(burst), _) => expected.min(burst / 2),
            (None, Some(left)) if left < horizon => {
                (expected as f64 * left.div_duration_f64(horizon)) as u64
            }
            (None, _) => expected,
        }
    }

    /// In smooth mode they are lost instead.
    fn give_back_above(&mut self, kept: u64) {
        let excess = self.lease.saturating_sub(kept);
        self.lease -= excess;
        if !self.asked.is_smooth {
            self.period.held = self.period.held.saturating_sub(excess);
        }
    }

    fn hear_of_period(&mut self, time_left: Duration, id: u64, held: u64, scene: &Scene) {
        if id != self.period.id {
            self.lease = 0;
        }
        // A degraded link goes on admitting calls while it asks.
        let unheard = match self.period.id {
            own if own != id => 0,
            own if own == self.asked.period => self.period.held.saturating_sub(self.asked.held),
            _ => self.period.held,
        };
        self.has_news |= unheard > 0;
        self.period = Period {
            id,
            ends: scene.now + time_left,
            held: held + unheard,
        };
    }

    fn hear_of_calls(&mut self, reply: &mut Reply, scene: &mut Scene) {
        // If periods are this short, no reply would come back within its own.
        let is_blurred = 2 * (scene.now - scene.asked_at) > self.pace.period;
        for (place, cost) in mem::take(&mut self.asked.calls) {
            let Some(wait) = reply.signed() else { return };
            let span = Duration::from_micros(wait.unsigned_abs()).min(FOREVER);
            match wait {
                0 if self.asked.is_smooth || is_blurred => {
                    scene.line.answer(place, Ruling::Granted);
                }
                // By way of the lease, whose period may have ended while the reply was on its way.
                0 => self.lease += cost,
                1.. => scene.line.answer(place, Ruling::Promised(span)),
                _ => scene.line.answer(place, Ruling::Refused(Some(span))),
            }
        }
    }
}

/// Rules on the calls in the line, in order.
fn review(scene: &mut Scene, mut judge: impl FnMut(Call, &Scene) -> Option<Ruling>) {
    let (mut line, now) = (mem::take(&mut scene.line), scene.now);
    line.review(|_, waiter| {
        let (cost, until) = (waiter.cost.into(), waiter.until);
        judge(Call { cost, now, until }, scene)
    });
    scene.line = line;
}

impl Party for Permits {
    const KIND: &str = "limiter";
    const KEYS: &[&str] = &["period", "holders", "smooth", "cuts"];

    fn due(&self, scene: &Scene) -> Option<Instant> {
        let now = scene.now;
        if self.has_news || self.drained_at.is_some() {
            return Some(now);
        }
        if let Some((_, first)) = scene.line.first() {
            let gathering = GATHERING.min(scene.settings().timeout / 4);
            return Some(match self.is_dry(first.cost.into(), now) {
                true => self.pool.refills_at.min(scene.asked_at + gathering),
                false => now,
            });
        }
        if self.pace.burst.is_some() || now >= self.lease_ends {
            return None;
        }
        if !self.pool.is_low && self.lease < self.batch(scene) / 2 {
            return Some(now);
        }
        (self.lease > 0).then(|| scene.asked_at + self.pace.horizon)
    }

    fn ask(&mut self, scene: &mut Scene) -> Question {
        let (now, pace) = (scene.now, self.pace);
        if scene.is_degraded {
            self.keep_time_alone(scene);
        }
        if mem::take(&mut self.is_lease_void) {
            self.give_back_above(0);
        }
        self.lease = self.leased(now);
        self.demand.advance(now, pace.horizon);
        let batch = self.batch(scene);
        if !scene.line.is_empty() {
            // It is too small for the first call, which may need it on top of what the store has.
            self.give_back_above(0);
        } else if self.lease > batch.saturating_mul(2) && pace.burst.is_none() {
            self.give_back_above(batch);
        }
        let tops_up = pace.burst.is_none() || !scene.line.is_empty();
        let spare = u64::from(tops_up) * batch.saturating_sub(self.lease);

        // A drain that the store missed means nothing once its period is over.
        let is_current = |at: &Instant| !scene.is_degraded || *at + pace.period > self.period.ends;
        self.drained_at = self.drained_at.filter(is_current);
        let drains = self.drained_at.is_some().into();
        let mut numbers = vec![pace.limit, micros(pace.period), drains, spare];
        let script = if let Some(burst) = pace.burst {
            numbers.extend([burst, micros(pace.horizon)]);
            script!("smooth.lua")
        } else {
            let most = match scene.is_settling() {
                true => self.share_of_period(scene),
                false => pace.limit,
            };
            numbers.extend([self.period.held, self.period.id, most]);
            script!("periodic.lua")
        };
        let calls = || scene.line.iter().take(CALLS_PER_MESSAGE);
        numbers.extend(calls().flat_map(|(_, call)| [call.cost.into(), micros(call.until - now)]));
        self.has_news = false;
        self.asked = Asked {
            calls: calls()
                .map(|(place, call)| (place, call.cost.into()))
                .collect(),
            spare,
            held: self.period.held,
            period: self.period.id,
            is_smooth: pace.burst.is_some(),
        };
        Question { script, numbers }
    }

    fn hear(&mut self, reply: &mut Reply, scene: &mut Scene) {
        let (spare, left, refill, life) =
            (reply.number(), reply.number(), reply.span(), reply.span());
        let (period, held) = (reply.number(), reply.number());
        let (now, horizon) = (scene.now, self.pace.horizon);
        // The store read its clock some time after the question left.
        let lease_ends = scene.asked_at + life;
        let (refills_at, trusted_until) = if self.asked.is_smooth {
            if spare > 0 {
                self.lease_ends = lease_ends;
            }
            // Asking for each permit as it is earned would take a round trip for each.
            let refills_at = now + refill.max(horizon.min(2 * GATHERING));
            (refills_at, refills_at)
        } else {
            self.hear_of_period(life, period, held, scene);
            // The store may cut short a period that is longer than this node's.
            self.lease_ends = lease_ends.min(scene.asked_at + self.pace.period);
            (now + refill, lease_ends.min(now + horizon))
        };
        self.pool = Pool {
            left,
            refills_at,
            trusted_until,
            is_low: spare < self.asked.spare,
        };
        if self.is_lease_void {
            // The question was asked under the old settings.
            self.pool.trusted_until = now;
        }
        self.lease += spare;
        self.hear_of_calls(reply, scene);
        self.drained_at = self.drained_at.filter(|at| *at > scene.asked_at);
        if self.drained_at.is_some() {
            (self.lease, self.pool.left) = (0, 0);
        }
        review(scene, |call, _| self.try_decide(call, true));
    }

    fn lose_store(&mut self, scene: &mut Scene) {
        let unclaimed = self.share_of_period(scene).saturating_sub(self.period.held);
        (self.share).resume(self.leased(scene.now) + unclaimed.min(self.pool.left));
        self.give_back_above(0);
        // It is not followed meanwhile, and a lease for calls that are past would be stranded.
        self.demand = Demand::new(scene.now);
        review(scene, |call, scene| Some(self.decide_alone(call, scene)));
    }
}
