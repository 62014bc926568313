//! What a balancer learns from each attempt, and when an endpoint goes and returns. It is handed the time.

use smallvec::SmallVec;

use super::load::{SAMPLE_WEIGHT, Timing};
use super::member::Ejection;
use super::table::Table;
use crate::base::Nanos;
use crate::observe::EventKind;

/// The failure rate at which an endpoint can be ejected. Five failures in a row reach it.
const FAILING: f32 = 0.4;
/// Where failures are common, a few in a row are chance. The rate then has to be higher, up to this.
const SURELY_FAILING: f32 = 0.8;
const FLEET_WEIGHT: f32 = 0.005;
/// A request that got no answer at all counts for so much that two in a row reach that rate.
const SILENCE_WEIGHT: f32 = 0.25;
/// An endpoint is alone in failing if the others fail this many times less often.
const CONTRAST: f32 = 3.0;
const MOST_PEERS: usize = 9;
const FIRST_EJECTION: Nanos = Nanos::SECOND;
/// Each such time in service makes up for one ejection.
const FORGIVEN_AFTER: Nanos = Nanos(10 * Nanos::SECOND.0);
const FAILED_CHECKS: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Failure {
    /// No connection was made.
    Unreachable,
    /// It was given up after this long.
    Unanswered { waited: Nanos },
    /// An error, or a refusal that asks for this wait.
    Answered { wait: Nanos },
}

impl Table {
    /// Without a `timing`, the answer was not the usual sort, and may have been quick for that reason.
    #[inline]
    pub fn note_success(
        &mut self,
        slot: usize,
        sent_at: Nanos,
        timing: Option<Timing>,
        now: Nanos,
    ) {
        let member = &self.members[slot];
        if member.ejection.is_some() && sent_at >= member.changed_at && member.endpoint.is_some() {
            self.bring_back(slot, now);
        }
        let load = &mut self.members[slot].load;
        load.note_success(now);
        self.usual_failure_rate = (self.usual_failure_rate * (1.0 - FLEET_WEIGHT) - 1e-6).max(0.0);
        if let Some(timing) = timing {
            load.note_latency(timing, self.usual_latency, now);
            let weight = if self.usual_latency > 0.0 { 0.02 } else { 1.0 };
            self.usual_latency += (load.latency - self.usual_latency) * weight;
        }
    }

    /// Returns whether the fault is this endpoint's alone.
    pub fn note_failure(
        &mut self,
        slot: usize,
        sent_at: Nanos,
        failure: Failure,
        now: Nanos,
    ) -> bool {
        let member = &mut self.members[slot];
        member.failures += 1;
        // A queue that has grown too long is no fault of the endpoint. Taking it out would overload the rest.
        if let Failure::Unanswered { waited } = failure
            && (waited.0 as f32) < 2.0 * member.load.latency_since(sent_at).max(self.usual_latency)
        {
            return false;
        }
        let is_news = sent_at >= member.changed_at && member.endpoint.is_some();
        if is_news {
            let is_answer = matches!(failure, Failure::Answered { .. });
            member.load.note_failure(
                if is_answer {
                    SAMPLE_WEIGHT
                } else {
                    SILENCE_WEIGHT
                },
                now,
            );
        }
        let (rate, is_ejected) = (member.load.failure_rate, member.ejection.is_some());
        let peers = self.failure_rate_of_peers(slot);
        let is_alone = peers * CONTRAST <= rate.max(SAMPLE_WEIGHT);
        // The failures that have brought it this far are no sign that failures are common.
        let chance = (2.0 * self.usual_failure_rate - 0.1).max(0.0);
        let is_telling =
            failure == Failure::Unreachable || rate >= (FAILING + chance).min(SURELY_FAILING);
        if !is_ejected {
            self.usual_failure_rate += (1.0 - self.usual_failure_rate) * FLEET_WEIGHT;
        }
        if is_news && rate >= FAILING {
            if is_alone && (is_ejected || (is_telling && self.can_spare(slot, failure))) {
                self.eject(slot, failure, now);
            } else if peers >= FAILING && !is_ejected {
                self.end_ejections(now);
            }
        }
        is_alone
    }

    #[inline]
    pub fn note_ended(&mut self, slot: usize) {
        self.members[slot].load.note_ended();
        self.in_flight -= 1;
    }

    /// How the others in service are doing: the median of some of them, in the tier that does best.
    fn failure_rate_of_peers(&mut self, slot: usize) -> f32 {
        let mut lowest = f32::INFINITY;
        for tier in &self.tiers {
            let (before, after) = tier.slots.split_at(self.random.usize(..tier.slots.len()));
            let others = after
                .iter()
                .chain(before)
                .filter(|it| **it != slot)
                .map(|it| &self.members[*it]);
            let others = others.take(MOST_PEERS).filter(|it| it.is_usable());
            let mut rates =
                SmallVec::<[f32; MOST_PEERS]>::from_iter(others.map(|it| it.load.failure_rate));
            rates.sort_unstable_by(f32::total_cmp);
            if !rates.is_empty() {
                lowest = lowest.min(rates[(rates.len() - 1) / 2]);
            }
        }
        lowest
    }

    /// An endpoint that fails some calls may still be serving others, and the rest would have to take
    /// those on. So at most half of a tier goes, unless there is a standby or they cannot be reached.
    fn can_spare(&self, slot: usize, failure: Failure) -> bool {
        let tier = self.members[slot].tier;
        let members = self
            .listed
            .iter()
            .map(|it| &self.members[*it])
            .filter(|it| it.tier == tier);
        let (all, out) = members.fold((0, 0), |(all, out), it| {
            (all + 1, out + u32::from(it.ejection.is_some()))
        });
        failure == Failure::Unreachable
            || self.tiers.iter().any(|it| it.number != tier)
            || 2 * (out + 1) <= all
    }

    fn eject(&mut self, slot: usize, failure: Failure, now: Nanos) {
        let (member, longest) = (
            &mut self.members[slot],
            Nanos::from(self.settings.max_ejection),
        );
        let is_new = member.ejection.is_none();
        if is_new {
            let forgiven = (now - member.changed_at).0 / FORGIVEN_AFTER.0;
            member.strikes = u64::from(member.strikes).saturating_sub(forgiven) as u32;
        }
        let doubled = FIRST_EJECTION * 2_u64.saturating_pow(member.strikes);
        member.strikes += u32::from(doubled < longest);
        // Clients that ejected it together do not all come back together.
        let mut length = doubled.min(longest).scale(1.0 - 0.2 * self.random.f64());
        if let Failure::Answered { wait } = failure {
            length = length.max(wait.min(longest));
        }
        // A write that fails is lost, unless it was never sent. So reads get the first chance.
        let for_writes = length * (1 + u64::from(failure != Failure::Unreachable));
        member.ejection = Some(Ejection {
            until: now + length,
            until_for_writes: now + for_writes,
        });
        member.changed_at = now;
        if is_new {
            member.ejections += 1;
            self.news.push(EventKind::Ejected {
                endpoint: member.label(),
                by_health_check: false,
            });
        }
        self.regroup(now);
    }

    /// Only one call at a time tries it. If that comes to nothing, another does later.
    pub fn begin_trial(&mut self, slot: usize, now: Nanos) {
        let until = now + self.settings.max_ejection.into();
        self.members[slot].ejection = Some(Ejection {
            until,
            until_for_writes: until,
        });
        self.due.retain(|it| *it != slot);
        self.next_review = self.next_review.min(until);
    }

    #[cold]
    fn bring_back(&mut self, slot: usize, now: Nanos) {
        let member = &mut self.members[slot];
        (member.ejection, member.changed_at) = (None, now);
        member.load.start_afresh();
        self.welcome(slot, now);
        self.regroup(now);
    }

    fn welcome(&mut self, slot: usize, now: Nanos) {
        let member = &mut self.members[slot];
        if member.is_usable() {
            member.start_ramp(self.settings.ramp.into(), true, now);
            self.news.push(EventKind::Returned {
                endpoint: member.label(),
            });
        }
    }

    /// Those in service are failing too, so any endpoint may be the first to recover. They keep their
    /// failure rates, and so get few calls if another does better.
    fn end_ejections(&mut self, now: Nanos) {
        if self.due.is_empty() && self.next_review == Nanos::NEVER {
            return;
        }
        for &slot in &self.listed {
            let member = &mut self.members[slot];
            if member.ejection.take().is_some() && member.is_usable() {
                member.changed_at = now;
                self.news.push(EventKind::Returned {
                    endpoint: member.label(),
                });
            }
        }
        self.regroup(now);
    }

    /// Ends what has run out.
    #[cold]
    pub fn review(&mut self, now: Nanos) {
        for index in 0..self.listed.len() {
            let slot = self.listed[index];
            let member = &mut self.members[slot];
            if member
                .unhealthy_until
                .take_if(|until| *until <= now)
                .is_some()
            {
                member.failed_checks = 0;
                self.welcome(slot, now);
            }
        }
        self.regroup(now);
    }

    /// A failed check stands `until` then.
    pub fn note_check(&mut self, slot: usize, has_passed: bool, until: Nanos, now: Nanos) {
        let member = &mut self.members[slot];
        member.failed_checks = if has_passed {
            0
        } else {
            member.failed_checks.saturating_add(1)
        };
        let was_healthy = member.unhealthy_until.is_none();
        member.unhealthy_until = (member.failed_checks >= FAILED_CHECKS).then_some(until);
        match (was_healthy, member.unhealthy_until.is_none()) {
            (true, false) => {
                member.ejections += 1;
                self.news.push(EventKind::Ejected {
                    endpoint: member.label(),
                    by_health_check: true,
                });
            }
            (false, true) => self.welcome(slot, now),
            _ => return,
        }
        self.regroup(now);
    }
}
