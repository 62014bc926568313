//! Which endpoint gets an attempt. It is handed the time.
//!
//! A few endpoints are looked at, and one is drawn with a chance that falls as its penalty grows. Always
//! taking the best would starve one that is slower by a hair, and send every client to the same one.

use super::affinity;
use super::member::Member;
use super::table::{Table, Tier};
use crate::base::Nanos;

/// How many endpoints are looked at, so that a choice takes as long among a thousand as among five.
const SAMPLE: usize = 5;
/// An endpoint that has been passed over for so long and so many choices is given a call, in case it
/// has got better. That is too few calls to show in a 99th percentile, unless there are very few.
const NEGLECT: [(Nanos, u64); 2] = [(Nanos::SECOND, 300), (Nanos(10 * Nanos::SECOND.0), 20)];
/// Trials are at most one in so many choices, or one a second.
const TRIAL_GAP: (Nanos, u64) = (Nanos::SECOND, 10);

/// What a balancer knows of a call.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub tried: &'a [u32],
    /// How many of those it has reached.
    pub requests: usize,
    pub affinity: Option<u64>,
    /// It could be made again elsewhere after any failure.
    pub is_repeatable: bool,
    /// An open breaker has let it through, to find out if anything works.
    pub is_probe: bool,
}

impl Request<'_> {
    pub fn has_tried(&self, slot: usize) -> bool {
        self.tried.contains(&(slot as u32))
    }
}

/// A tier's choice, and how much of the tier's load its endpoints are ready for.
pub(super) struct Candidate {
    pub slot: usize,
    pub readiness: f32,
}

impl Table {
    /// Returns `None` if the call has tried every endpoint.
    pub fn choose(&mut self, request: Request<'_>, now: Nanos) -> Option<usize> {
        if now >= self.next_review {
            self.review(now);
        }
        let slot = match request.is_probe {
            true => None,
            false => self
                .choose_trial(request, now)
                .or_else(|| self.choose_in_service(request, now)),
        };
        let slot = slot.or_else(|| self.longest_unused(request))?;
        self.choices += 1;
        self.in_flight += 1;
        let member = &mut self.members[slot];
        member.load.note_sent(now);
        member.chosen = (now, self.choices);
        member.attempts += 1;
        Some(slot)
    }

    pub fn has_untried(&self, tried: &[u32]) -> bool {
        self.listed
            .iter()
            .any(|slot| !tried.contains(&(*slot as u32)))
    }

    /// Whether one is in service in another tier than that of `slot`.
    pub fn has_untried_standby(&self, slot: usize, tried: &[u32]) -> bool {
        let others = self
            .tiers
            .iter()
            .filter(|it| it.number != self.members[slot].tier);
        let mut standbys = others.flat_map(|tier| &tier.slots);
        standbys.any(|slot| !tried.contains(&(*slot as u32)))
    }

    fn choose_trial(&mut self, request: Request<'_>, now: Nanos) -> Option<usize> {
        let (at, number) = self.last_trial;
        if self.due.is_empty()
            || !request.tried.is_empty()
            || (now < at + TRIAL_GAP.0 && self.choices < number + TRIAL_GAP.1)
        {
            return None;
        }
        let may_try = |slot: &usize| {
            let ejection = self.members[*slot].ejection;
            request.is_repeatable || ejection.is_some_and(|it| now >= it.until_for_writes)
        };
        let slot = self
            .due
            .iter()
            .copied()
            .filter(may_try)
            .min_by_key(|it| self.members[*it].chosen)?;
        self.last_trial = (now, self.choices);
        self.begin_trial(slot, now);
        Some(slot)
    }

    fn choose_in_service(&mut self, request: Request<'_>, now: Nanos) -> Option<usize> {
        let mut passed_over = None;
        // A call that two endpoints have let down goes to a standby, while it has an attempt left.
        let first = usize::from(request.requests >= 2);
        for index in (first..self.tiers.len()).chain(0..first) {
            let candidate = match request.affinity {
                Some(key) => affinity::choose(self, &self.tiers[index], key, request, now),
                None => self.draw(index, request, now),
            };
            match candidate {
                Some(it) if it.readiness >= 1.0 || self.random.f32() < it.readiness => {
                    return Some(it.slot);
                }
                Some(it) => passed_over = passed_over.or(Some(it.slot)),
                None => {}
            }
        }
        passed_over
    }

    fn draw(&mut self, tier: usize, request: Request<'_>, now: Nanos) -> Option<Candidate> {
        let tier = &self.tiers[tier];
        let (count, is_sampled) = (tier.slots.len(), tier.slots.len() > SAMPLE);
        let (mut sample, mut size) = ([(0, 0.0); SAMPLE], 0);
        let (mut readiness, mut quickest) = (0.0_f32, f32::INFINITY);
        for index in 0..count.min(SAMPLE) {
            let slot = tier.slots[if is_sampled {
                tier.by_weight(&mut self.random)
            } else {
                index
            }];
            if request.has_tried(slot) {
                continue;
            }
            let member = &self.members[slot];
            readiness = readiness.max(member.readiness(now));
            if request.tried.is_empty() && member.is_neglected(self.choices, count, now) {
                return Some(Candidate { slot, readiness });
            }
            let latency = match self.settings.by_latency {
                true => member.load.expected_latency(self.usual_latency, now),
                false => 1.0,
            };
            (sample[size], quickest) = ((slot, latency), quickest.min(latency));
            size += 1;
        }
        let (mean_in_flight, mut totals, mut total) =
            (self.in_flight as f32 / count as f32, [0.0; SAMPLE], 0.0);
        for (&(slot, latency), so_far) in sample[..size].iter().zip(&mut totals) {
            let member = &self.members[slot];
            let chance = member.chance(latency / quickest, mean_in_flight, now);
            // A sample has been drawn by weight already.
            total += if is_sampled {
                chance
            } else {
                chance * f64::from(member.size)
            };
            *so_far = total;
        }
        let mark = total * self.random.f64();
        match totals.iter().position(|so_far| mark < *so_far) {
            Some(index) => Some(Candidate {
                slot: sample[index].0,
                readiness,
            }),
            None => {
                let (before, after) = tier.slots.split_at(self.random.usize(..count));
                let slot = *after
                    .iter()
                    .chain(before)
                    .find(|it| !request.has_tried(**it))?;
                Some(Candidate {
                    slot,
                    readiness: 1.0,
                })
            }
        }
    }

    /// When nothing is known to work, each endpoint has its turn.
    fn longest_unused(&self, request: Request<'_>) -> Option<usize> {
        let untried = self
            .listed
            .iter()
            .copied()
            .filter(|it| !request.has_tried(*it));
        untried.min_by_key(|slot| {
            (
                self.members[*slot].unhealthy_until.is_some(),
                self.members[*slot].chosen,
            )
        })
    }
}

impl Tier {
    #[inline]
    fn by_weight(&self, random: &mut fastrand::Rng) -> usize {
        let Some(total) = self.weights.last() else {
            return random.usize(..self.slots.len());
        };
        let mark = random.u64(..*total);
        self.weights.partition_point(|so_far| *so_far <= mark)
    }
}

impl Member {
    #[inline]
    fn chance(&self, slowness: f32, mean_in_flight: f32, now: Nanos) -> f64 {
        let warmth = self.warmth(now);
        let mut in_flight = self.load.in_flight as f32 / (self.size * warmth);
        if warmth < 1.0 {
            // It has few calls because it is held back, which must not win it more.
            in_flight = in_flight.max(mean_in_flight);
        }
        f64::from(warmth)
            / self
                .load
                .penalty(slowness, in_flight / (mean_in_flight + 1.0))
    }

    /// How much of its load it can be trusted with, if a standby can take the rest.
    #[inline]
    pub fn readiness(&self, now: Nanos) -> f32 {
        match self.is_returning {
            _ if self.load.seems_hung(now) => 0.1,
            true => self.warmth(now),
            false => 1.0,
        }
    }

    #[inline]
    fn is_neglected(&self, choices: u64, peers: usize, now: Nanos) -> bool {
        let (time, count) = (now - self.chosen.0, choices - self.chosen.1);
        // One that has yet to answer its last calls would only keep this one waiting too.
        let rules = &NEGLECT[usize::from(self.load.is_silent())..];
        time >= NEGLECT[0].0
            && count as f32 * self.size > 10.0 * peers as f32
            && rules.iter().any(|rule| time >= rule.0 && count >= rule.1)
    }
}
